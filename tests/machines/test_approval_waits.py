"""A state that asks for approval of a call which a later state makes."""

from datetime import timedelta

import pytest

from stateward import Approval
from stateward.errors import NotCounted
from tests.machines.support import (
    DANA,
    arguments,
    asked,
    entries,
    finished,
    machine,
    moves,
    reaches,
    running,
    until,
)

HOUR = timedelta(hours=1)
WAYS = {"no": "declined", "expired": "lapsed"}


def gated(service, **policy):
    approval = Approval(role="finance", timeout=8 * HOUR, valid_for=2 * HOUR, **policy)
    return service.effect("pay", "requires", approval=approval)


def reviewed(pay, *, delay=None, review=None):
    """review, then perhaps a delay in which the amount grows by `note`, then the call."""
    orders = machine("declined", "lapsed", "rework")
    orders.wait_for_approval(
        "review", pay, arguments, yes="approved", review=review, initial=True, **WAYS
    )

    @orders.state(to=["apply"])
    async def approved(run):
        if delay:
            await run.sleep(delay)
        run.data.amount += int(run.data.note or 0)
        run.data.note = ""
        return run.go("apply")

    @orders.state(to=["done"], tools=[pay], needs=[pay])
    async def apply(run):
        await run.call(pay, **arguments(run.data))
        return run.go("done")

    return orders


async def test_a_yes_lets_the_later_state_write_without_asking_again(env, service):
    async with running(env, reviewed(gated(service))) as run:
        request = await asked(run)
        assert (request.name, request.role) == ("pay", "finance")
        assert (request.arguments, request.evidence) == (
            {"order": "A", "amount": 10},
            {"version": 1},
        )
        assert request.deadline - request.opened_at == 8 * HOUR
        assert "approved" in request.on_yes
        assert "declined" in request.on_no
        assert "lapsed" in request.on_timeout
        for wrong in ({"by": "sam", "roles": ["finance"]}, {"by": "eve"}):
            with pytest.raises(NotCounted):
                await request.approve(**wrong)
        assert ((await run.show()).status, service.writes) == ("waiting", [])
        await request.approve(**DANA)
        report = await finished(run)
    assert ("review", "approved", "dana") in await moves(run)
    assert (len(report.approvals), service.written) == (1, ["pay A"])


async def test_a_no_leads_where_it_was_declared_to(env, service):
    async with running(env, reviewed(gated(service))) as run:
        await (await asked(run)).reject(reason="too dear", **DANA)
        report = await finished(run)
    assert (report.state, service.writes) == ("declined", [])
    assert "too dear" in report.refusals[0].reason


async def test_silence_leads_where_it_was_declared_to_and_a_late_yes_is_refused(env, service):
    async with running(env, reviewed(gated(service))) as run:
        request = await asked(run)
        await env.skip(9 * HOUR)
        with pytest.raises(NotCounted, match="expired"):
            await request.approve(**DANA)
        assert (await finished(run)).state == "lapsed"
    assert not service.writes


async def test_nobody_is_asked_about_a_call_that_its_requirement_refuses(env, service):
    service.faults["pay evidence"] = ["refuse"]
    async with running(env, reviewed(gated(service))) as run:
        report = await finished(run)
    assert (report.state, report.approvals, service.writes) == ("declined", [], [])


async def test_a_call_that_grows_past_the_threshold_after_review_is_still_asked_about(env, service):
    pay = gated(service, when=lambda amount: amount >= 50)
    async with running(env, reviewed(pay), {"note": "90"}) as run:
        request = await asked(run)
        assert (request.arguments["amount"], service.writes) == (100, [])
        await request.approve(**DANA)
        await finished(run)
    assert [each["amount"] for each in service.writes] == [100]


@pytest.mark.parametrize(
    ("change", "cause", "amount"),
    [("time", "lapsed", 10), ("arguments", "amount", 15), ("evidence", "version", 10)],
)
async def test_an_approval_that_no_longer_holds_goes_back_to_review(
    env, service, change, cause, amount
):
    input = {"note": "5"} if change == "arguments" else {}
    async with running(env, reviewed(gated(service), delay=HOUR), input) as run:
        first = await asked(run)
        await first.approve(**DANA)
        await reaches(run, "waiting", "approved")
        service.values["pay evidence"] = 2 if change == "evidence" else 1
        await env.skip(3 * HOUR if change == "time" else HOUR)
        second = await asked(run)
        assert (second.id != first.id, service.writes) == (True, [])
        assert len(second.changes) == (change != "time")
        back = (await entries(run, "transition"))[-1]
        assert (back.detail["source"], back.detail["to"]) == ("apply", "review")
        assert cause in back.summary
        await second.approve(**DANA)
        await reaches(run, "waiting", "approved")
        await env.skip(HOUR)
        await finished(run)
    assert [each["amount"] for each in service.writes] == [amount]


async def test_review_may_be_another_state(env, service):
    async with running(env, reviewed(gated(service), review="rework"), {"note": "1"}) as run:
        await (await asked(run)).approve(**DANA)
        assert (await finished(run)).state == "rework"
    assert not service.writes


async def test_an_edited_approval_is_what_the_later_state_writes(env, service):
    async with running(env, reviewed(gated(service))) as run:
        request = await asked(run)
        with pytest.raises(NotCounted, match="amount"):
            await request.approve(edit={"amount": "half"}, **DANA)
        await request.approve(edit={"amount": 5}, **DANA)
        report = await finished(run)
    assert [each["amount"] for each in service.writes] == [5]
    assert report.receipts[0].arguments["amount"] == 5


async def test_one_yes_covers_one_write(env, service):
    pay, orders = service.effect("pay", target=None, approval=Approval()), machine(*WAYS.values())
    orders.wait_for_approval("review", pay, arguments, yes="apply", initial=True, **WAYS)

    @orders.state(to=["done"], tools=[pay])
    async def apply(run):
        for _ in range(2):
            await run.call(pay, **arguments(run.data))
        return run.go("done")

    async with running(env, orders) as run:
        await (await asked(run)).approve(**DANA)
        await asked(run)
    assert service.written == ["pay A"]


async def test_a_later_no_takes_back_an_earlier_yes(env, service):
    pay, orders = gated(service), machine("lapsed")
    ways = {"yes": "review", "no": "apply", "expired": "lapsed"}
    orders.wait_for_approval("review", pay, arguments, initial=True, **ways)

    @orders.state(to=["done"], tools=[pay])
    async def apply(run):
        await run.call(pay, **arguments(run.data))
        return run.go("done")

    async with running(env, orders) as run:
        await (await asked(run)).approve(**DANA)
        await (await asked(run)).reject(**DANA)
        await until(lambda: service.writes or env.client.approvals())
    assert not service.writes


async def test_two_approvals_of_one_effect_each_cover_their_own_call(env, service):
    pay, orders = gated(service), machine(*WAYS.values())
    orders.wait_for_approval("one", pay, lambda _: {"order": "A"}, yes="two", initial=True, **WAYS)
    orders.wait_for_approval("two", pay, lambda _: {"order": "B"}, yes="apply", **WAYS)

    @orders.state(to=["done"], tools=[pay])
    async def apply(run):
        await run.call(pay, order="A")
        await run.call(pay, order="B")
        return run.go("done")

    async with running(env, orders) as run:
        for _ in range(2):
            await (await asked(run)).approve(**DANA)
        await until(lambda: len(service.writes) == 2 or env.client.approvals())
    assert service.written == ["pay A", "pay B"]
