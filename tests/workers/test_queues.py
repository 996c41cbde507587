"""Task queues and rate limits for tools and models."""

import asyncio
import time

import pytest
from temporalio import activity

from stateward import Agent, App, Queue, tool
from stateward.errors import DeclarationError, InvalidInput
from stateward.models import ModelFault, ScriptedModel, ToolCall
from tests.engine.bank import refunds
from tests.engine.support import DANA, FINANCE, asked, call, echo, heard, start, until


def queue_in_hand():
    return activity.info().task_queue.partition(":")[2]


@tool
async def where() -> str:
    return queue_in_hand()


async def test_each_tool_and_model_runs_on_its_own_queue(env, bank):
    seen, refund = [], refunds(bank.url, approval=FINANCE)

    def noting(name, answer):
        def turn(request):
            seen.append((name, queue_in_hand()))
            return answer(request)

        return turn

    def refuse(request):
        raise ModelFault("authentication", "no", retryable=False)

    @refund.verify
    async def readback():
        seen.append(("refund", queue_in_hand()))
        return True

    first = ScriptedModel(noting("first", refuse))
    turns = noting("second", lambda _: [ToolCall("where"), call()]), noting("second", echo)
    second = ScriptedModel(*turns)
    second.name = "second"
    agent = Agent("support", model=[first, second], tools=[where, refund])
    queues = [Queue("gpu", where), Queue("bank", refund), Queue("spare", second)]
    async with env.worker(App(agent, queues=queues)):
        run = await start(env)
        await (await asked(run)).approve(**DANA)
        assert (await heard(run))[0] == "gpu"
        assert await env.client.workers() == 1
    assert set(seen) == {("first", ""), ("second", "spare"), ("refund", "bank")}
    assert len(bank.writes) == 1


async def test_a_queue_can_be_left_to_other_workers_and_a_run_says_when_none_serves_it(env):
    agent = Agent("support", model=ScriptedModel(ToolCall("where"), echo), tools=[where])
    app = App(agent, queues=[Queue("gpu", where)])
    async with env.worker(app, queues="main"):
        run = await start(env)
        await until(run.calls)
        assert "no worker serves the queue gpu" in (await run.show()).problem
        async with env.worker(app, queues=" gpu, "):
            assert await heard(run) == ["gpu"]
    with pytest.raises(InvalidInput, match="no queue 'GPU'; it has main, gpu"):
        async with env.worker(app, queues="GPU"):
            pass


async def test_a_rate_holds_over_two_workers_and_at_once_within_one(env):
    began, busy = [], []

    @tool
    async def limited(n: int) -> None:
        began.append(time.monotonic())

    @tool
    async def alone(n: int) -> int:
        busy.append(n)
        await asyncio.sleep(0.1)
        count = len(busy)
        busy.remove(n)
        return count

    calls = [ToolCall("limited", {"n": n}) for n in range(12)]
    calls += [ToolCall("alone", {"n": n}) for n in range(4)]
    agent = Agent("support", model=ScriptedModel(calls, echo), tools=[limited, alone])
    app = App(agent, queues=[Queue("slow", limited, per_second=2), Queue("one", alone, at_once=1)])
    async with env.worker(app), env.worker(app, queues="slow"):
        assert (await heard(await start(env)))[12:] == ["1"] * 4
    # Temporal allows a first burst. A slow machine can only make this longer.
    assert len(began) == 12 and max(began) - min(began) > 3.5


@pytest.mark.parametrize(
    ("queues", "problem"),
    [
        (lambda: [Queue("a", where), Queue("b", where)], "where is in two queues"),
        (lambda: [Queue("a", where), Queue("a", "openai:x")], "two queues named 'a'"),
        (lambda: [Queue("a", refunds(""))], "refund, which the app does not"),
        (lambda: [Queue("a", "where")], "openai:NAME"),
        (lambda: [Queue("a")], "needs tools"),
        (lambda: [Queue("main", where)], "own task queue"),
        (lambda: [Queue("a", where, per_second=0)], "above zero"),
        (lambda: Queue("a", where), "a list"),
    ],
)
def test_a_wrong_queue_is_refused_at_declaration(queues, problem):
    with pytest.raises(DeclarationError, match=problem):
        App(Agent("support", model=ScriptedModel("hi"), tools=[where]), queues=queues())
