"""Handlers are plain async Python, run again and again against their recorded steps."""

import asyncio
import random
import threading
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
import pytest
from pydantic import BaseModel

from stateward import Agent, App, Refused
from stateward.core import limits
from stateward.models import ScriptedModel
from tests.machines.support import (
    Order,
    finished,
    held,
    machine,
    one_state,
    reaches,
    running,
    start,
    until,
)


async def test_an_agents_answer_is_typed_and_a_wrong_one_goes_back_to_it(env):
    clerk = Agent("clerk", model=ScriptedModel({"amount": "lots"}, Order(amount=7)))

    @one_state()
    async def orders(run):
        answer = await run.ask(clerk, "How much?", output=Order)
        return run.go("done", output=answer.amount + 1)

    async with running(env, orders) as run:
        assert (await finished(run)).output == 8


@pytest.mark.parametrize(("fast", "slow"), [("left", "right"), ("right", "left")])
async def test_branches_that_finish_in_either_order_keep_their_own_calls(env, service, fast, slow):
    reads = {name: service.tool(name) for name in ("left", "right")}
    pay, release = service.effect("pay", target=None), service.stall(slow)

    @one_state(tools=[*reads.values(), pay])
    async def orders(run):
        async def branch(name):
            await run.call(reads[name])
            return (await run.call(pay, order=name))["order"]

        return run.go("done", output=await asyncio.gather(branch("left"), branch("right")))

    async with running(env, orders) as run:
        await until(lambda: service.writes and service.calls[slow])
        release.set()
        assert (await finished(run)).output == ["left", "right"]
    assert service.written == [f"pay {fast}", f"pay {slow}"]
    assert service.calls == {"left": 1, "right": 1, "pay": 2}


async def test_as_completed_gives_each_result_once(env, service):
    pay, names = service.effect("pay", target=None), list("ABCDEFGH")

    @one_state(tools=[pay])
    async def orders(run):
        calls = asyncio.as_completed([run.call(pay, order=name) for name in names])
        return run.go("done", output=[(await call)["order"] for call in calls])

    async with running(env, orders) as run:
        assert sorted((await finished(run)).output) == names
    assert sorted(service.written) == [f"pay {name}" for name in names]


async def test_a_failure_in_a_task_group_takes_its_route(env, service):
    pay = service.effect("pay")
    service.faults["pay"] = ["refuse"]

    @one_state(tools=[pay], on={"refused": "triage"})
    async def orders(run):
        async with asyncio.TaskGroup() as group:
            group.create_task(run.call(pay))
            group.create_task(run.sleep(timedelta(days=1)))
        return run.go("done")

    async with running(env, orders) as run:
        assert (await finished(run)).state == "triage"


async def test_a_write_that_loses_a_race_is_settled_before_the_state_is_left(env, service):
    pay, release = service.effect("pay"), service.stall("pay")

    @one_state(tools=[pay])
    async def orders(run):
        racers = [run.call(pay), run.sleep(timedelta(seconds=20))]
        await asyncio.wait(map(asyncio.create_task, racers), return_when=asyncio.FIRST_COMPLETED)
        return run.go("done")

    async with running(env, orders) as run:
        await until(lambda: service.calls["pay"])
        await env.skip(timedelta(seconds=21))
        assert (await reaches(run, "running")).state == "orders"
        release.set()
        report = await finished(run)
    assert [each.receipt for each in report.receipts] == service.writes != []


async def test_a_handler_may_catch_a_refusal(env, service):
    pay = service.effect("pay")
    service.faults["pay"] = ["refuse"]

    @one_state(tools=[pay])
    async def orders(run):
        try:
            await run.call(pay, order="A")
        except Refused as refusal:
            run.data.note = str(refusal)
            await run.call(pay, order="B")
        return run.go("done")

    async with running(env, orders) as run:
        assert (await finished(run)).output["note"] == "the service said no"
    assert service.written == ["pay B"]


@pytest.mark.parametrize("form", ["length", "time"])
async def test_a_sleep_outlasts_its_worker_and_ends_on_time(env, service, form):
    pay, day = service.effect("pay"), timedelta(days=1)

    @one_state(tools=[pay])
    async def orders(run):
        began = run.now()
        await run.sleep(day if form == "length" else began + day)
        await run.call(pay)
        return run.go("done", output=(run.now() - began) // timedelta(hours=1))

    async with running(env, orders) as run:
        (waiting,) = (await reaches(run, "waiting")).waiting
    assert abs(waiting.until - day - datetime.now(UTC)) < timedelta(minutes=5)
    async with env.worker(App(orders)):
        await env.skip(timedelta(hours=23))
        await run.resume(by="ops")
        assert not service.writes
        await env.skip(timedelta(hours=1))
        assert (await finished(run)).output == 24
    assert service.written == ["pay A"]


@pytest.mark.parametrize("unsteady", [time.time_ns, lambda: random.getrandbits(60)])
async def test_a_handler_that_reads_the_clock_or_dice_is_held_after_one_write(
    env, service, unsteady
):
    pay = service.effect("pay", target=None)

    @one_state(tools=[pay])
    async def orders(run):
        await run.call(pay, amount=unsteady())
        return run.go("done")

    async with running(env, orders) as run:
        letter = await held(env, run)
        assert letter.error_class == "diverged"
        assert "run.now()" in letter.error
        await letter.retry(by="ops")
        assert (await held(env, run)).error_class == "diverged"
    assert service.written == ["pay A"]


async def test_a_handler_that_waits_or_does_io_by_itself_is_held_and_told_how(env, service):
    async def post():
        url = f"http://127.0.0.1:{service.port}/write"
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            await client.post(url, json={"name": "pay"})

    ways = {
        "timer": (lambda run: asyncio.sleep(1), "run.sleep()"),
        "thread": (lambda run: asyncio.to_thread(service.request, "write", name="x"), "run.call()"),
        "http": (lambda run: post(), "run.call()"),
        "event": (lambda run: asyncio.Event().wait(), "not a step"),
        "no zone": (lambda run: run.sleep(run.now().replace(tzinfo=None)), "with a zone"),
        "no go": (lambda run: asyncio.sleep(0), "must return run.go"),
    }

    @one_state()
    async def orders(run):
        await ways[run.data.note][0](run)

    async with env.worker(App(orders)):
        for name, (_, advice) in ways.items():
            assert advice in (await held(env, await start(env, {"note": name}))).error, name
    assert not service.calls


class Loose(BaseModel):
    fault: str
    value: Any = None
    count: int = 0


@pytest.mark.parametrize(
    ("fault", "error_class", "cause"),
    [
        ("key error", "handler_error", "KeyError"),
        ("unserializable", "invalid_data", "lock"),
        ("wrong type", "invalid_data", "count"),
        ("polls", "handler_error", "may take 6 steps"),
        ("circles", "transition_limit", "6 transitions"),
    ],
)
async def test_a_faulty_handler_is_held_with_its_cause_and_resumes_after_a_fix(
    env, service, monkeypatch, fault, error_class, cause
):
    """Case: Temporal: running for ever"""
    monkeypatch.setattr(limits, "STEPS_PER_VISIT", 6)
    monkeypatch.setattr(limits, "UNATTENDED_TRANSITIONS", 6)
    pay, find, fixed = service.effect("pay"), service.tool("find"), []
    service.values["find"] = None
    orders = machine(data=Loose)

    @orders.state(initial=True, to=["work", "done"], tools=[pay, find])
    async def work(run):
        await run.call(pay)
        match None if fixed else run.data.fault:
            case "key error":
                {}["missing"]
            case "unserializable":
                run.data.value = threading.Lock()
            case "wrong type":
                run.data.count = "several"
            case "polls":
                while await run.call(find) is None:
                    pass
            case "circles":
                return run.go("work")
        return run.go("done")

    async with running(env, orders, {"fault": fault}) as run:
        letter = await held(env, run)
        assert (letter.error_class, letter.state) == (error_class, "work")
        assert cause in letter.error
        fixed.append(True)
        await letter.retry(by="ops")
        await finished(run)
    assert service.written == ["pay A"]


async def test_a_handler_that_blocks_is_held(env, monkeypatch):
    """Case: Temporal: running for ever"""
    monkeypatch.setattr(limits, "HANDLER_SECONDS", 0.2)
    release = threading.Event()

    @one_state()
    async def orders(run):
        release.wait(60)
        return run.go("done")

    async with running(env, orders) as run:
        letter = await held(env, run)
        release.set()
    assert "0.2 s" in letter.error
