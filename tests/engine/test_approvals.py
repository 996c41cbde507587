"""What a request shows, and what a yes or a no then lets happen."""

import functools
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator

from stateward import Approval, Context, effect
from stateward.errors import NotFound
from stateward.models import ToolCall
from tests.engine.bank import Receipt, pay, pay_blocking, refunds
from tests.engine.support import (
    DANA,
    ERIN,
    FINANCE,
    app_of,
    asked,
    call,
    entries,
    heard,
    held,
    open_requests,
    refusal,
    running,
    start,
    until,
)

HOUR = timedelta(hours=1)


async def test_a_request_says_what_who_why_and_until_when(env, bank):
    approval = Approval(role="finance", when=lambda amount: amount >= 50, timeout=HOUR)
    turns = [call("1", "49.99"), call("2", 50)]
    async with running(env, [refunds(bank.url, approval=approval)], *turns) as run:
        request = await asked(run)
        assert request.arguments == {"order_id": "2", "amount": "50", "note": ""}
        assert (request.evidence, request.role) == ({"status": "delivered"}, "finance")
        assert (request.requesters, request.deadline - request.opened_at) == (["sam"], HOUR)
        assert "refund runs" in request.on_yes
        assert "Nothing is written" in request.on_no
        assert ((await run.show()).status, bank.paid) == ("waiting", [("1", "49.99")])
        assert (await request.approve(**DANA)).status == "counted"
        await heard(run)
    assert bank.paid == [("1", "49.99"), ("2", "50")]


async def test_each_decision_touches_only_its_own_call(env, bank):
    """Case: Approval: parallel requests mixed up."""
    app = app_of([refunds(bank.url, approval=FINANCE)], [call(n, id="same") for n in "123"])
    async with env.worker(app):
        run = await start(env)
        by_order = {each.arguments["order_id"]: each for each in await open_requests(env, run, 3)}
        assert len({each.id for each in by_order.values()}) == 3
        await by_order["3"].approve(**DANA)
        await by_order["1"].reject(**DANA)
        await until(lambda: entries(run, "effect", "confirmed"))
    async with env.worker(app):
        assert [each.id for each in await env.client.approvals()] == [by_order["2"].id]
        await by_order["2"].approve(**DANA)
        first, second, third = await heard(run)
    assert ("rejected" in first, "w2" in second, "w1" in third) == (True, True, True)
    assert bank.paid == [("3", "60"), ("2", "60")]


async def test_what_is_shown_is_what_runs_through_validators_and_a_new_default(env, bank):
    """Case: Approval: shown differs from run."""
    with_fee = Annotated[Decimal, AfterValidator(lambda amount: amount + 1)]

    def deployed(default):
        @effect(approval=FINANCE)
        async def refund(amount: with_fee, ctx: Context, order_id: str = default) -> Receipt:
            return await pay(bank.url, order_id, amount, ctx.key)

        return app_of([refund], ToolCall("refund", {"amount": 60}))

    async with env.worker(deployed("old")):
        run = await start(env)
        request = await asked(run)
    assert request.arguments == {"amount": "61", "order_id": "old"}
    async with env.worker(deployed("new")):
        forged = request.model_copy(update={"digest": "0" * 64})
        assert await refusal(forged.approve(**DANA)) == "another_digest"
        await request.approve(**DANA)
        await heard(run)
    assert bank.paid == [("old", "61")]


async def test_a_rejection_keeps_out_of_the_body_however_the_effect_was_defined(env, bank):
    """Case: Approval: refusal not enforced."""

    def blocking(order_id: str, amount: int) -> Receipt:
        return pay_blocking(bank.url, order_id, amount, "key")

    async def awaiting(order_id: str, amount: int) -> Receipt:
        return await pay(bank.url, order_id, amount, "key")

    class Service:
        async def method(self, order_id: str, amount: int) -> Receipt:
            return await awaiting(order_id, amount)

    @functools.wraps(awaiting)
    def wrapped(**arguments):
        return awaiting(**arguments)

    tools = [effect(blocking), effect(awaiting), effect(Service().method)]
    tools += [
        effect(name="wrapped", approval=FINANCE)(wrapped),
        refunds(bank.url, approval=FINANCE),
    ]
    async with running(env, tools, [call(name=each.name) for each in tools]) as run:
        requests = await open_requests(env, run, len(tools))
        for request in requests:
            await request.reject(**DANA, reason="not ours")
        assert all("rejected by a person (dana): not ours" in each for each in await heard(run))
        assert await env.client.retry_all(by="olga") == {}
        with pytest.raises(NotFound):
            await env.client.dead_letter(requests[0].id)
        assert await refusal(requests[0].approve(**ERIN)) == "already_decided"
    assert [each.cause for each in (await run.result()).refusals] == ["rejected"] * len(tools)
    assert bank.requests == []


async def test_a_model_that_repeats_a_rejected_call_pages_nobody_and_is_stopped(env, bank):
    """Case: Approval: model ignores the human."""
    seen = []

    def stubborn(request):
        seen.append(request.messages[-1].text)
        return call()

    async with running(env, [refunds(bank.url, approval=FINANCE)], *[stubborn] * 20) as run:
        await (await asked(run)).reject(**DANA, reason="it was a gift")
        letter = await held(env, run)
        assert letter.error_class == "no_progress"
        assert len(seen) == 6
        assert all("rejected by a person (dana): it was a gift" in each for each in seen[1:])
        await letter.retry(by="olga")
        assert (await held(env, run)).id != letter.id
    assert (len((await run.show()).approvals), bank.requests) == (1, [])


async def test_a_rejected_call_in_other_words_pages_nobody(env, bank):
    refund = refunds(bank.url, approval=FINANCE, incidental=["note"])
    turns = [call(), call(amount="60.00"), call(note="please"), call(amount=30)]
    async with running(env, [refund], *turns) as run:
        await (await asked(run)).reject(**DANA)
        assert (await asked(run)).arguments["amount"] == "30"


async def test_invalid_or_refused_calls_reach_no_person(env, bank):
    bank.orders["2"] = {"status": "pending"}
    calls = [call(amount="lots"), call(colour="red"), call("2"), call(ctx={"key": "mine"})]
    async with running(env, [refunds(bank.url, approval=FINANCE)], calls) as run:
        amount, colour, pending, context = await heard(run)
    assert "invalid arguments: amount" in amount
    assert "colour: no such parameter" in colour
    assert "ctx: no such parameter" in context
    assert pending == "Error: the order is pending"
    assert ((await run.show()).approvals, bank.requests) == ([], [])


@pytest.mark.parametrize("gate", ["when", "requires"])
async def test_a_gate_that_raises_fails_closed(env, bank, gate):
    def broken(amount):
        raise KeyError("limit")

    refund = refunds(bank.url, approval=Approval(when=broken) if gate == "when" else None)
    if gate == "requires":
        refund.requires(broken)
    async with running(env, [refund], call()) as run:
        assert "KeyError: 'limit'" in (await held(env, run)).error
    assert bank.requests == []


async def test_a_rule_that_returns_nothing_asks_and_a_false_requirement_refuses(env, bank):
    refund = refunds(bank.url, approval=Approval(when=lambda amount: None))
    refund.requires(lambda amount: amount < 100)
    async with running(env, [refund], call(amount=100), call(amount=99)) as run:
        assert (await asked(run)).arguments["amount"] == "99"
    assert bank.requests == []


async def test_changed_evidence_opens_a_new_request_that_shows_the_change(env, bank):
    bank.orders["1"]["total"] = 100
    async with running(env, [refunds(bank.url, approval=FINANCE)], call()) as run:
        first = await asked(run)
        bank.orders["1"]["total"] = 40
        await first.approve(**DANA)
        second = await asked(run)
        assert [dict(each) for each in second.changes] == [
            {"field": "evidence.total", "before": 100, "after": 40}
        ]
        await first.approve(**DANA)
        assert [each.id for each in await env.client.approvals()] == [second.id]
        assert bank.requests == []
        await second.approve(**DANA)
        await heard(run)
    assert (len(bank.writes), len(await entries(run, "evidence", "stale"))) == (1, 1)


async def test_an_approved_call_whose_requirement_now_fails_is_refused(env, bank):
    async with running(env, [refunds(bank.url, approval=FINANCE)], call()) as run:
        request = await asked(run)
        bank.orders["1"] = {"status": "returned"}
        await request.approve(**DANA)
        assert await heard(run) == ["Error: the order is returned"]
    assert bank.requests == []


async def test_evidence_that_changes_a_third_time_holds_the_run_and_names_the_field(env, bank):
    async with running(env, [refunds(bank.url, approval=FINANCE)], call()) as run:
        for second in range(3):
            request = await asked(run)
            bank.orders["1"]["read_at"] = second
            await request.approve(**DANA)
        letter = await held(env, run)
        assert letter.error_class == "unstable_evidence"
        assert "evidence.read_at" in letter.error
        await letter.retry(by="olga")
        request = await asked(run)
        assert bank.requests == []
        await request.approve(**DANA)
        await heard(run)
    assert len(bank.writes) == 1


async def test_a_yes_older_than_valid_for_is_asked_for_again(env, bank):
    app = app_of([refunds(bank.url, approval=Approval(valid_for=HOUR))], call())
    async with env.worker(app):
        run = await start(env)
        first = await asked(run)
    await first.approve(**DANA)
    await env.skip(2 * HOUR)
    async with env.worker(app):
        second = await asked(run)
        assert (second.id != first.id, bank.requests) == (True, [])
        await second.approve(**DANA)
        await heard(run)
    assert len(bank.writes) == 1


async def test_an_unanswered_request_expires_and_the_agent_goes_on(env, bank):
    approval = Approval(timeout=timedelta(seconds=0.5))
    async with running(env, [refunds(bank.url, approval=approval)], call()) as run:
        assert "nobody approved refund in time" in (await heard(run))[0]
    report = await run.show()
    assert [each.cause for each in report.refusals] == ["expired"]
    assert (await env.client.approvals(), bank.requests) == ([], [])
    assert (
        await refusal((await env.client.request(report.approvals[0].id)).approve(**DANA)) == "late"
    )
