"""Dead letters, and what an operator does about them."""

import pytest

from stateward import Agent, App
from stateward.core.messages import ModelFault
from stateward.errors import NotCounted
from stateward.models import ScriptedModel
from tests.machines.support import ended, finished, held, machine, one_state, running, start


def shipping(service):
    orders, stock = machine(), service.tool("stock")
    pay, ship = service.effect("pay", target=None), service.effect("ship", "requires")

    @orders.state(initial=True, to=["send"], tools=[stock])
    async def check(run):
        await run.observe(stock)
        return run.go("send")

    @orders.state(to=["done"], tools=[pay, ship])
    async def send(run):
        await run.call(pay, order=run.data.order)
        return run.go("done", output=await run.call(ship, order=run.data.order))

    return orders


async def test_a_letter_says_what_failed_and_its_retry_repeats_no_write(env, service):
    service.faults["ship"] = ["busy", "busy"]
    async with running(env, shipping(service)) as run:
        letter = await held(env, run)
        assert (letter.run, letter.state, letter.step) == (run.id, "send", "ship")
        assert (letter.intended, letter.error_class) == (["done"], "retries_exhausted")
        assert (letter.attempts, letter.known) == (2, "The write has not happened.")
        assert letter.next_eligible_at == letter.opened_at
        assert letter.evidence["arguments"] == {"order": "A", "amount": 10}
        assert letter.evidence["evidence"] == {"version": 1}
        assert letter.evidence["observed"][0]["source"] == "stock"
        assert {"retry", "abandon"} <= letter.actions.keys()
        await letter.retry(by="ops")
        (kept,) = (await finished(run)).dead_letters
        await letter.retry(by="ops")
        with pytest.raises(NotCounted, match="already closed"):
            await letter.abandon(by="ops")
    assert (kept.status, kept.closed_by, kept.evidence) == ("retry", "ops", letter.evidence)
    assert (service.written, service.calls["stock"]) == (["pay A", "ship A"], 1)


async def test_a_resolved_write_gives_the_handler_the_operators_receipt(env, service):
    service.faults["ship"] = ["lose"]
    async with running(env, shipping(service)) as run:
        await (await held(env, run)).resolve({"parcel": 7}, by="ops")
        assert (await finished(run)).output == {"parcel": 7}
    assert service.written == ["pay A", "ship A"]


async def test_abandoning_fails_the_run_and_keeps_its_receipts(env, service):
    service.faults["ship"] = ["refuse"]
    async with running(env, shipping(service)) as run:
        letter = await held(env, run)
        with pytest.raises(NotCounted, match="does not apply"):
            await letter.resolve({}, by="ops")
        await letter.abandon(by="ops", reason="no such address")
        report = await ended(run)
    assert (report.state, report.error) == ("failed", "abandoned by ops: no such address")
    assert [each.receipt for each in report.receipts] == service.writes != []


async def test_a_bulk_retry_resumes_an_outage_and_leaves_unknown_writes_to_a_person(env, service):
    async with env.worker(App(shipping(service))):
        service.faults["ship"] = ["lose"]
        doubtful = await held(env, await start(env, {"order": "X"}))
        service.faults["ship"] = ["busy"] * 6
        runs = [await start(env, {"order": order}) for order in "ABC"]
        letters = [await held(env, run) for run in runs]
        assert (await env.client.retry_all(by="ops")).keys() == {each.id for each in letters}
        for run in runs:
            await finished(run)
    assert [each.id for each in await env.client.dead_letters()] == [doubtful.id]
    assert sorted(service.written) == [f"{a} {b}" for a in ("pay", "ship") for b in "ABCX"]


async def test_a_retry_waits_for_the_letters_next_eligible_time(env):
    replies = [ModelFault("rate_limited", "tomorrow", retryable=True, retry_after=86_400), "ok"]
    clerk = Agent("clerk", model=ScriptedModel(lambda _: replies.pop(0)))

    @one_state()
    async def orders(run):
        await run.ask(clerk, "Hello?")
        return run.go("done", output=run.now().timestamp())

    async with running(env, orders) as run:
        letter = await held(env, run)
        wait = letter.next_eligible_at - letter.opened_at
        assert wait.total_seconds() == pytest.approx(86_400)
        await letter.retry(by="ops")
        await run.resume(by="ops")
        await env.skip(wait)
        assert (await finished(run)).output >= letter.next_eligible_at.timestamp() - 1


async def test_a_repair_does_not_journal_a_kept_decision_again(env, service):
    pay, check = service.effect("pay"), service.tool("check")
    service.faults["check"] = ["refuse"]

    @one_state(tools=[pay, check])
    async def orders(run):
        run.decide("pass", "worth paying")
        await run.call(pay)
        await run.call(check)
        return run.go("done")

    async with running(env, orders) as run:
        await (await held(env, run)).retry(by="ops")
        assert [each.summary for each in (await finished(run)).decisions] == ["worth paying"]
