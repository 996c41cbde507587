"""`inline=True`: fewer activities, and nothing else that anyone can tell."""

import asyncio
import json
import signal
from collections import Counter

import pytest

from stateward import Agent, App, Budget, Queue, tool
from stateward.core import limits, wire
from stateward.core.messages import UserMessage
from stateward.errors import DeclarationError
from stateward.models import ScriptedModel, ToolCall
from tests.engine.bank import Bank, refunds
from tests.engine.support import (
    DANA,
    FINANCE,
    WAIT,
    app_of,
    as_told,
    asked,
    call,
    entries,
    heard,
    held,
    histories,
    orders,
    start,
    until,
    waits_for,
    worker_process,
)


@pytest.fixture
def bank():
    with Bank() as bank:
        yield bank


def look(n):
    return ToolCall("look", {"n": n})


class Reads:
    """A tool that counts its calls, and stays in the one for 2 until it is let go."""

    def __init__(self):
        self.made, self.go = [], asyncio.Event()

        @tool
        async def look(n: int) -> int:
            self.made.append(n)
            if n == 2:
                await self.go.wait()
            if n < 0 and self.made.count(n) == 1:
                raise ConnectionError("try again")
            return n

        self.tool = look

    async def midway(self, env, **options):
        run = await start(env, orders(*map(look, range(1, 6))), **options)
        await until(lambda: 2 in self.made)
        return run


async def activities(env, run):
    (history,) = await histories(env, run)
    found = (each.activity_task_scheduled_event_attributes for each in history.events)
    return [each.activity_type.name for each in found if each.activity_type.name]


async def test_the_journal_is_the_same_and_only_a_write_keeps_its_activities(env, bank):
    journals, scheduled = [], []
    for inline in (False, True):
        reads, order = Reads(), str(inline)
        tools = [reads.tool, refunds(bank.url, approval=FINANCE)]
        turns = orders(look(1), ToolCall("none"), look("x"), look(3), call(order), look(4))
        async with env.worker(app_of(tools, inline=inline)):
            run = await start(env, turns)
            await (await asked(run)).approve(**DANA)
            scheduled.append(await activities(env, run))
        told = ("seq", "kind", "outcome", "state", "place", "owner", "error")
        journals.append([[getattr(each, name) for name in told] for each in await run.journal()])
        assert reads.made == [1, 3, 4]
    assert journals[0] == journals[1]
    assert Counter(scheduled[0]) == {wire.MODEL: 7, wire.TOOL: 4, wire.EFFECT: 2, wire.RECEIVE: 1}
    assert scheduled[1] == [wire.MODEL, wire.EFFECT, wire.RECEIVE, wire.EFFECT, wire.MODEL]
    assert sorted(bank.paid) == [("False", "60"), ("True", "60")]


async def test_reads_run_side_by_side_and_one_that_fails_is_retried_by_the_workflow(env):
    reads = Reads()
    async with env.worker(app_of([reads.tool], inline=True)):
        run = await start(env, orders([look(2), look(-1), look(3)], look(4)))
        await until(lambda: 3 in reads.made)
        reads.go.set()
        assert await heard(run) == ["2", "-1", "3", "4"]
        assert Counter(reads.made) == {2: 1, -1: 2, 3: 1, 4: 1}
        assert Counter(await activities(env, run))[wire.MODEL] == 2


async def test_pause_cancel_steering_and_a_budget_act_within_one_step(env):
    reads, requests = Reads(), []
    model = ScriptedModel(lambda request: requests.append(request) or as_told(request))
    async with env.worker(app_of([reads.tool], model=model, inline=True)):
        run = await reads.midway(env)
        await run.pause(by="ops")
        reads.go.set()
        await waits_for(run, "paused")
        assert (reads.made, len(requests)) == ([1, 2], 2)
        await run.resume(by="ops")
        assert await heard(run) == ["1", "2", "3", "4", "5"]

        for each in (reads.made, requests, reads.go):
            each.clear()
        run = await reads.midway(env)
        await run.send("Be brief.", by="sam", steer=True)
        reads.go.set()
        await heard(run)
        assert requests[2].messages[-1] == UserMessage("Be brief.")

        for each in (reads.made, requests, reads.go):
            each.clear()
        run = await reads.midway(env)
        await run.cancel(by="ops")
        reads.go.set()
        assert (await run.ended(timeout=WAIT)).status == "cancelled"
        assert (reads.made, len(requests)) == ([1, 2], 2)

        requests.clear()
        letter = await held(env, await reads.midway(env, budget=Budget(turns=3)))
        assert (letter.error_class, len(requests)) == ("budget", 3)


async def test_a_queue_a_sub_agent_and_the_time_limit_each_end_the_activity(env, monkeypatch):
    reads, helper = Reads(), Agent("helper", model=ScriptedModel("helped"))

    @tool
    async def rationed() -> str:
        return "rationed"

    tools = [reads.tool, rationed, helper.as_tool()]
    agent = Agent("support", model=ScriptedModel(as_told), tools=tools, inline=True)
    async with env.worker(App(agent, queues=[Queue("slow", rationed, at_once=1)])):
        turns = look(1), ToolCall("rationed"), ToolCall("helper", {"task": "Help."}), look(3)
        run = await start(env, orders(*turns))
        assert await heard(run) == ["1", "rationed", "helped", "3"]
        model, read = wire.MODEL, wire.TOOL
        assert await activities(env, run) == [model, read, model, read, read, model]

        monkeypatch.setattr(limits, "INLINE_SECONDS", 0)
        assert await activities(env, await start(env, orders(look(1)))) == [model, read, model]


@pytest.mark.slow
async def test_a_kill_loses_only_the_step_in_hand(env, bank, capfd):
    """The first read for 2 hangs. The app notes each of its calls in a file."""
    app = "tests.agents.inline_app:app"
    with worker_process(env, bank, app) as process:
        run = await start(env, orders(*map(look, range(1, 4))))
        await until(
            lambda: (env.settings.home / "calls").exists() and calls(env)[-1:] == ["read 2"]
        )
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with worker_process(env, bank, app):
        assert json.loads((await run.result(timeout=WAIT)).output) == ["1", "2", "3"]
    again = ["read 1", "model", "read 2", "read 2", "model", "read 3", "model"]
    assert calls(env) == ["model", *again]
    assert not await entries(run, "provider", "timeout")
    assert "its calls are still open  calls=look" in capfd.readouterr().err


def calls(env):
    return (env.settings.home / "calls").read_text().splitlines()


def test_inline_is_true_or_false():
    with pytest.raises(DeclarationError, match="inline must be True or False"):
        Agent("a", model=ScriptedModel("hi"), inline="yes")
