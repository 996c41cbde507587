"""Cancel, pause and resume."""

import asyncio
import random
from collections import Counter
from datetime import timedelta

import pytest

from stateward import Agent, App, Approval
from stateward.errors import NotCounted
from stateward.models import ScriptedModel, ToolCall
from tests.machines.support import (
    DANA,
    asked,
    ended,
    entries,
    finished,
    held,
    moves,
    one_state,
    reaches,
    running,
    start,
    until,
)


def two_writes(service, **options):
    pay, ship = service.effect("pay", **options), service.effect("ship")

    @one_state(tools=[pay, ship])
    async def orders(run):
        await run.call(pay)
        await run.call(ship)
        return run.go("done")

    return orders


async def test_a_cancel_is_a_transition_that_closes_the_open_request(env, service):
    async with running(env, two_writes(service, approval=Approval())) as run:
        request = await asked(run)
        await run.cancel(by="sam", reason="wrong customer")
        assert (await ended(run)).error == "cancelled by sam: wrong customer"
        with pytest.raises(NotCounted, match="withdrawn"):
            await request.approve(**DANA)
    assert (await moves(run))[-1] == ("orders", "cancelled", "sam")
    assert not service.writes


async def test_the_letter_of_an_unknown_write_outlives_a_cancel(env, service):
    service.faults["pay"] = ["lose"]
    async with running(env, two_writes(service)) as run:
        await held(env, run)
        await run.cancel(by="sam")
        report = await reaches(run, "cancelled")
    assert [each.phase for each in report.unsettled] == ["unknown"]
    (letter,) = await env.client.dead_letters()
    assert "retry" not in letter.actions
    await letter.resolve(service.writes[0], by="ops")
    assert [each.receipt for each in (await run.show()).receipts] == service.writes
    assert service.written == ["pay A"]


async def test_a_pause_lets_a_write_in_flight_finish_and_begins_no_other(env, service):
    release, orders = service.stall("pay"), two_writes(service)
    async with running(env, orders) as run:
        await until(lambda: service.calls["pay"])
        await run.pause(by="ops", reason="audit")
        release.set()
        await until(lambda: entries(run, "effect", "confirmed"))
    async with env.worker(App(orders)):
        assert "already paused" in (await run.pause(by="ops")).detail
        assert ((await run.show()).status, service.written) == ("paused", ["pay A"])
        await run.resume(by="lee")
        await finished(run)
    assert (await moves(run))[1:3] == [("orders", "(paused)", "ops"), ("(paused)", "orders", "lee")]
    assert service.written == ["pay A", "ship A"]


async def test_a_yes_during_a_pause_writes_nothing_and_may_lapse(env, service):
    approval = Approval(valid_for=timedelta(hours=1))
    async with running(env, two_writes(service, approval=approval)) as run:
        first = await asked(run)
        await run.pause(by="ops")
        await first.approve(**DANA)
        await run.pause(by="ops")
        await env.skip(timedelta(hours=2))
        await run.resume(by="ops")
        assert (await asked(run)).id != first.id
        await run.pause(by="ops")
        await run.cancel(by="ops")
        assert (await ended(run)).status == "cancelled"
    assert not service.writes


@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_a_hundred_runs_cancelled_at_seeded_moments_tell_the_truth(env, service):
    """Case: Temporal: cancel is unreliable"""
    dice, moments = random.Random(3), ["start", "model", "approval", "pay", "ship", "last"]
    plans = {
        f"n{n}": (
            dice.choice(moments),
            dice.random() / 20,
            dice.random() < 0.3,
            dice.random() < 0.3,
        )
        for n in range(100)
    }
    arrived = {order: asyncio.Event() for order in plans}
    released = {order: asyncio.Event() for order in plans}

    async def passing(order, moment):
        if plans[order][0] == moment:
            arrived[order].set()
            await released[order].wait()

    def stalling(name, **options):
        made = service.effect(name, **options)
        send = made.body

        async def body(ctx, order, amount):
            await passing(order, name)
            receipt = await asyncio.to_thread(send, ctx, order, amount)
            if plans[order][0] == name and plans[order][2]:
                raise ConnectionError("the response was lost")
            return receipt

        made.body = body
        return made

    async def propose(request):
        await passing(order := request.messages[0].text, "model")
        return ToolCall("pay", {"order": order})

    pay = stalling("pay", approval=Approval(when=lambda order: plans[order][0] == "approval"))
    ship, clerk = stalling("ship"), Agent("clerk", model=ScriptedModel(propose, "ok"), tools=[pay])

    @one_state(tools=[pay, ship])
    async def orders(run):
        await run.ask(clerk, run.data.order)
        await run.call(ship, order=run.data.order)
        return run.go("done")

    async def cancel_one(order):
        moment, delay, _, through_temporal = plans[order]
        async with few_at_once:
            run = await start(env, {"order": order})
            if moment == "approval":
                await asked(run)
            elif moment == "last":
                await until(lambda: f"ship {order}" in service.written)
            elif moment != "start":
                await until(arrived[order].is_set)
            await asyncio.sleep(delay)
            if through_temporal and moment in ("model", "approval"):
                await env.temporal.get_workflow_handle(run.id).cancel()
                await reaches(run, "cancelled")
            else:
                try:
                    assert (await run.cancel(by="ops")).status == "counted"
                except NotCounted:
                    assert moment in ("start", "last")
                    return await finished(run), await run.journal()
            released[order].set()
            return await reaches(run, "cancelled"), await run.journal()

    few_at_once = asyncio.Semaphore(5)
    async with env.worker(App(orders)):
        results = await asyncio.gather(*map(cancel_one, plans))

    letters = {each.run for each in await env.client.dead_letters()}
    expected = {"model": [], "approval": [], "pay": ["pay"]}
    for (order, (moment, _, lost, _)), (report, journal) in zip(
        plans.items(), results, strict=True
    ):
        real = [each for each in service.writes if each["order"] == order]
        if moment != "start":
            assert [each["name"] for each in real] == expected.get(moment, ["pay", "ship"])
        assert [each.key for each in report.effects] == [each["key"] for each in real]
        unknown = lost and moment in ("pay", "ship")
        assert [each.phase for each in report.unsettled] == ["unknown"] * unknown
        assert len(report.receipts) == len(real) - unknown
        assert (report.id in letters) == unknown
        calls = await env.client.run(report.id).calls()
        assert all(each.done for each in calls)
        assert [each.result for each in calls if not each.error] == [
            each.receipt for each in report.receipts
        ]
        last = [each for each in journal if each.kind == "transition"][-1]
        assert last.detail["to"] == report.state
        stop = next(
            (e.seq for e in journal if (e.kind, e.outcome) == ("signal", "counted")), last.seq
        )
        assert not [each for each in journal if each.outcome == "queued" and each.seq > stop]
    assert await env.client.approvals() == []
    assert min(Counter(plan[0] for plan in plans.values()).values()) >= 10
