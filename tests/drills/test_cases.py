import json
import uuid
from datetime import timedelta

import pytest
from pydantic import BaseModel
from temporalio.common import RetryPolicy

from stateward import Agent, App, Machine, Refused, effect
from stateward.errors import InvalidInput, RunEnded, RunHeld
from stateward.models import ModelFault, ScriptedModel, ToolCall
from stateward.testing import Case, case_files, export_case
from tests.drills.apps import ASK, SCRIPT, Bank, careful, judged, refunds, screening
from tests.models.provider import Provider, answer, call

FINANCE = {"by": "dana", "roles": ["finance"]}
QUICK = RetryPolicy(initial_interval=timedelta(milliseconds=1), maximum_attempts=2)


def offline(**changes):
    """The refund agent, with nothing in it that could answer."""
    return refunds(None, model=ScriptedModel(), **changes)


async def start(env, name="support", input=ASK, **options):
    return await env.client.start(name, input, by="sam", id=f"c-{uuid.uuid4().hex}", **options)


async def saved(env, id, tmp_path):
    file = tmp_path / "cases" / "one.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text((await export_case(env.client, id)).to_json())
    return file.parent


def identical(result):
    assert (result.verdict, result.gaps, result.after) == ("same", [], result.before)
    return result.after


async def test_a_troubled_run_replays_the_same_with_no_tool_hook_or_model(env, replay, tmp_path):
    bank = Bank()

    def lossy(key, amount):
        bank.pay(key, amount)
        raise ConnectionError("lost")

    async with env.worker(refunds(bank, pay=lossy)):
        run = await start(env)
        first = await run.next_approval(timeout=60)
        bank.change()
        await first.approve(**FINANCE)
        await (await run.next_approval(timeout=60)).approve(**FINANCE, edit={"amount": 20})
        await run.result(timeout=60)
    [result] = await replay(offline(), await saved(env, run.id, tmp_path))
    after = identical(result)
    assert (after.turns, after.retries, after.writes[0].arguments["amount"]) == (3, 1, 20)
    assert len(bank.paid) == 1


async def test_a_dead_letter_replays_as_held_and_then_with_its_repair(env, replay, tmp_path):
    def lost(key, amount):
        raise ConnectionError("lost")

    bare = {"lookup": None, "verify": None, "options": {"approval": None}}
    async with env.worker(refunds(Bank(), pay=lost, **bare)):
        run = await start(env)
        with pytest.raises(RunHeld) as held:
            await run.result(timeout=60)
        case = await export_case(env.client, held.value.letters[0].id)
        [letter] = await env.client.dead_letters()
        await letter.resolve({"id": "rf-9"}, by="olu")
        await run.result(timeout=60)
    assert identical(*await replay(offline(**bare), case)).status == "held"
    [guess] = await replay(offline(options={"approval": None}), case)
    assert guess.verdict == "unrecorded" and "lookup hook" in guess.gaps[0]
    repaired = identical(*await replay(offline(**bare), await saved(env, run.id, tmp_path)))
    assert (repaired.status, repaired.holds) == ("completed", 1)


async def test_new_code_is_told_apart_as_fixed_or_changed(env, replay):
    async def broken(run):
        return run.go({"fail": "rejected"}[(await judged(run)).outcome])

    async def harsh(run):
        await judged(run)
        return run.go("rejected")

    cases = []
    for handler in (broken, careful):
        async with env.worker(screening(handler)):
            run = await start(env, "screening", {})
            with pytest.raises((RunHeld, RunEnded)):
                await run.next_approval(timeout=60)
        cases.append(await export_case(env.client, run.id))
    [fixed] = await replay(screening(), cases[0])
    assert (fixed.verdict, fixed.before.holds, fixed.after.holds) == ("fixed", 1, 0)
    [changed] = await replay(screening(harsh), cases[1])
    assert not changed.ok and changed.differences == ["state: accepted -> rejected"]


async def test_model_faults_replay_and_another_model_is_compared(env, replay, monkeypatch):
    down = ScriptedModel(ModelFault("server_error", "503", retryable=True))
    async with env.worker(App(Agent("desk", model=down, retry_policy=QUICK))):
        run = await start(env, "desk")
        with pytest.raises(RunHeld):
            await run.result(timeout=60)
    case, app = await export_case(env.client, run.id), App(Agent("desk", model=SCRIPT))
    [more] = await replay(app, case)
    assert (more.after.status, more.before.retries, more.after.retries) == ("held", 2, 5)
    with Provider(lambda body: answer("Hello.", usage=(1000, 100))) as provider:
        provider.point(monkeypatch)
        [other] = await replay(app, case, model="openai:gpt-4o")
    assert (other.verdict, other.after.turns, other.after.retries) == ("fixed", 1, 0)
    assert (other.before.cost, other.after.cost) == (0, pytest.approx(0.0035))


async def test_a_rejection_is_replayed_and_lent_to_no_other_call(env, replay, monkeypatch):
    async with env.worker(refunds(Bank())):
        run = await start(env)
        await (await run.next_approval(timeout=60)).reject(**FINANCE, reason="no")
        await run.result(timeout=60)
    case = await export_case(env.client, run.id)
    assert identical(*await replay(offline(), case)).rejections == 1
    greedy = answer("", call("refund", {"order_id": "1042", "amount": 800}))
    with Provider(lambda body: greedy) as provider:
        provider.point(monkeypatch)
        [other] = await replay(offline(), case, model="openai:gpt-4o")
    assert other.verdict == "unrecorded" and '"amount": 800' in other.gaps[0]


async def test_a_conversation_with_an_expiry_and_a_cancellation_replays(env, replay):
    model = ScriptedModel(ToolCall("refund", {"order_id": "1", "amount": 5}), "Expired.", "Bye.")
    async with env.worker(refunds(Bank(), model=model)):
        run = await start(env, conversation=True)
        await run.next_approval(timeout=60)
        await env.skip(timedelta(days=4))
        await run.reply(timeout=60)
        await run.send("thanks", by="kim")
        await run.reply(timeout=60)
        await run.cancel(by="olu")
        with pytest.raises(RunEnded):
            await run.result(timeout=60)
    after = identical(*await replay(offline(), await export_case(env.client, run.id)))
    assert (after.status, after.turns, after.rejections) == ("cancelled", 3, 1)


class Go(BaseModel):
    seat: int = 0


class Trip(BaseModel):
    go: Go = Go()
    why: str = ""


async def test_events_answers_refusals_and_undos_replay(env, replay):
    done = []

    @effect(approval=None)
    def book(reference: str, seat: int) -> str:
        done.append("book")
        return "b-1"

    book.undo(lambda: done.append("undo"))

    @effect(approval=None)
    def charge() -> None:
        done.append("charge")
        raise Refused("declined")

    trip = Machine("trip", data=Trip)
    trip.wait_for_event("idle", Go, into="go", then="asking", initial=True)
    trip.wait_for_answer("asking", "Why?", into="why", then="booking", expired="failed")

    @trip.state(to=["done"], tools=[book, charge], on={"refused": "back"})
    async def booking(run):
        await run.call(book, reference=run.id, seat=run.data.go.seat)
        await run.call(charge)
        return run.go("done")

    trip.end("done")
    trip.end("back", status="failed", undo=True)
    async with env.worker(App(trip)):
        run = await start(env, "trip", {})
        await run.send(Go(seat=12), by="sam")
        await (await run.next_approval(timeout=60)).answer("work", by="sam")
        with pytest.raises(RunEnded):
            await run.result(timeout=60)
    after = identical(*await replay(App(trip), await export_case(env.client, run.id)))
    assert after.writes[0].phase == "undone" and done == ["book", "charge", "undo"]


SMALLEST = {
    "stateward_case": 1,
    "run": "r",
    "workflow": "support",
    "input": "h\u00e9",
    "by": "sam",
    "started_at": "2026-01-01T00:00:00Z",
    "recorded": {"status": "held", "state": "working"},
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_loads_the_same(tmp_path, encoding):
    file = tmp_path / "CASE.JSON"
    file.write_text(json.dumps(SMALLEST, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert [Case.load(each) for each in case_files(tmp_path)] == [Case(**SMALLEST)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[1]", "not a case file"),
        ("[" * 100_000, "nested too deeply"),
        (json.dumps(SMALLEST | {"stateward_case": 2}), "its format is 2"),
        (json.dumps(SMALLEST | {"decisons": []}), "decisons: Extra inputs"),
        (json.dumps(SMALLEST | {"asks": [{"agent": "a"}]}), "asks.0.turns: Field required"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InvalidInput, match=f"bad.json: .*{cause}"):
        Case.load(tmp_path / "bad.json")


def test_a_folder_with_no_cases_is_an_error_and_not_a_pass(tmp_path):
    with pytest.raises(InvalidInput, match=r"no \.json file"):
        case_files(tmp_path)
    with pytest.raises(InvalidInput, match="no folder"):
        case_files(tmp_path / "missing")


async def test_a_sub_agent_is_drilled_within_and_replayed_as_a_tool(env, drill, replay):
    bank = Bank()
    clerk = refunds(bank, options={"approval": None}).members[0]
    model = ScriptedModel(ToolCall("support", {"task": ASK}), "Done.")
    tools = [clerk.as_tool("Refunds."), clerk.tools["refund"]]
    app = App(Agent("desk", model=model, tools=tools))
    async with env.worker(app):
        run = await start(env, "desk")
        await run.result(timeout=60)
    [result] = await replay(app, await export_case(env.client, run.id))
    assert (result.verdict, result.gaps, len(bank.paid)) == ("same", [], 1)
    report = await drill(app, "desk", ASK, only=["lost_response"])
    assert [each.verdict for each in report.results] == ["passed", "passed"] and len(bank.paid) == 3
