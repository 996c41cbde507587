import asyncio
import json
import os
import sys
import uuid
from asyncio.subprocess import DEVNULL, PIPE

from stateward.demo.bank import open_bank
from tests.drills.apps import screening
from tests.models.provider import Provider, answer, call

SHOP = """
import os
import httpx
from stateward import Agent, App, Context, effect

print("loading")
URL = os.environ["BANK"] + "/refunds"

@effect(target="order_id")
def refund(order_id: str, ctx: Context) -> dict:
    return httpx.post(URL, json={"reference": ctx.key}, trust_env=False).json()

@refund.lookup
def find(ctx: Context) -> dict | None:
    found = httpx.get(URL, params={"reference": ctx.key}, trust_env=False).json()
    return found[0] if found else None

app = App(Agent("support", model="openai:gpt-5", tools=[refund]))
"""
BUGGY = """
from stateward.testing import Drills
from tests.drills.apps import Bank, refunds
import pytest

pytestmark = pytest.mark.slow

bank = Bank()
app = refunds(bank, verify=lambda: True)
drills = bank.hooks
"""


async def stateward(*arguments, cwd, **variables):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "stateward", *arguments),
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
    )
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def test_a_plain_app_is_drilled_with_one_recording_and_only_after_a_yes(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)

    def respond(body):
        done = body["messages"][-1]["role"] == "tool"
        return "Done." if done else answer("", call("refund", {"order_id": "1042"}))

    with open_bank() as bank, Provider(respond) as provider:
        bank.may_answer.set()
        # The drill has a server and a ledger of its own, whatever is configured.
        real = {"STATEWARD_DATABASE_URL": f"sqlite:///{tmp_path}/real.db"}
        where = {"cwd": tmp_path, "BANK": bank.url, **provider.env, **real}
        command = ("drill", "shop:app", "support", "Refund 1042", "--only", "kill_after_send,7")
        code, _, err = await stateward(*command, **where)
        assert code == 1 and "really runs" in err and "--yes" in err and not provider.requests
        code, out, err = await stateward(*command, "--yes", "--json", **where)
        assert code == 0, err
        assert (len(bank.refunds), len(provider.requests)) == (2, 2)
    report = json.loads(out)
    assert report["ok"] and [(each["drill"], each["verdict"]) for each in report["results"]] == [
        ("clean", "passed"),
        ("readback_mismatch", "not applicable"),
        ("kill_after_send", "passed"),
    ]
    assert {path.name for path in tmp_path.iterdir()} <= {"shop.py", "__pycache__"}


async def test_a_failure_is_tabled_with_its_fix_and_exits_non_zero(tmp_path):
    (tmp_path / "buggy.py").write_text(BUGGY)
    command = ("drill", "buggy:app", "support", "Refund", "--only", "7", "--yes")
    code, out, _ = await stateward(*command, cwd=tmp_path)
    assert code == 1 and out.split()[:5] == ["DRILL", "STEP", "EXPECTED", "OBSERVED", "VERDICT"]
    assert "FAILED" in out and "@refund.verify" in out and "counted at the service" in out


async def test_a_run_is_exported_and_replayed_against_new_code(env, tmp_path):
    async with env.worker(screening()):
        run = await env.client.start("screening", {}, by="sam", id=f"c-{uuid.uuid4().hex}")
        await run.result(timeout=60)
    command = ("export", run.id, "--to", "cases/lead.json")
    assert (await stateward(*command, cwd=tmp_path, **env.variables))[0] == 0
    (tmp_path / "new.py").write_text(
        "from tests.drills.apps import screening\n"
        "async def lazy(run): return run.go('unsure')\n"
        "app = screening(lazy)\n"
    )
    code, out, _ = await stateward("replay", "new:app", "cases", cwd=tmp_path)
    assert code == 1 and "state: accepted -> unsure" in out
    assert out.splitlines()[1].split()[:8] == "lead.json completed 0 0 0 1 -> 0".split()  # noqa: SIM905
