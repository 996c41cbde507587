"""Outcomes that are not a receipt: try again, unknown, and a readback that disagrees."""

from datetime import timedelta

import pytest
from temporalio.common import RetryPolicy

from stateward import Approval, TryAgain, effect
from tests.engine.bank import Receipt, pay, quickly, refunds
from tests.engine.support import (
    DANA,
    asked,
    call,
    entries,
    heard,
    held,
    logged,
    running,
    until,
    waits_for,
)

HOUR = timedelta(hours=1)
HOURLY = RetryPolicy(HOUR)


async def test_try_again_resends_the_same_key_with_no_lookup(env, bank):
    bank.faults += ["busy", "busy"]
    async with running(env, [refunds(bank.url)], call()) as run:
        await heard(run)
    assert (len(bank.requests), len(set(bank.references))) == (3, 1)
    assert (len(bank.writes), bank.lookups) == (1, [])


@pytest.mark.parametrize("fault", ["busy", "drop"])
async def test_a_spent_budget_holds_the_run_and_a_retry_renews_it(env, bank, fault):
    bank.faults += [fault] * 3
    async with running(env, [refunds(bank.url, retry_policy=quickly(2))], call()) as run:
        letter = await held(env, run)
        assert (letter.error_class, letter.attempts) == ("retries_exhausted", 2)
        assert (len(bank.requests), letter.unknown) == (2, None)
        await letter.retry(by="olga")
        await heard(run)
    assert (len(bank.requests), len(set(bank.references)), len(bank.writes)) == (4, 1, 1)


async def test_an_error_that_the_policy_calls_final_is_not_resent(env, bank):
    bank.faults.append("drop")
    policy = RetryPolicy(non_retryable_error_types=["HTTPStatusError"])
    async with running(env, [refunds(bank.url, retry_policy=policy)], call()) as run:
        assert "500" in (await held(env, run)).error
    assert len(bank.requests) == 1


async def test_try_again_is_not_tried_before_the_time_it_names(env, bank):
    attempts = []

    @effect(approval=None, retry_policy=quickly())
    async def refund(order_id: str, amount: int, ctx) -> Receipt:
        attempts.append(ctx.key)
        if len(attempts) == 1:
            raise TryAgain(after=HOUR)
        return await pay(bank.url, order_id, amount, ctx.key)

    async with running(env, [refund], call()) as run:
        await waits_for(run, "retry refund, attempt 2 of 3")
        await env.skip(timedelta(minutes=50))
        with pytest.raises(TimeoutError):
            await run.result(timeout=0.5)
        await env.skip(timedelta(minutes=11))
        await heard(run)
    assert (len(attempts), len(bank.writes)) == (2, 1)


async def test_not_found_counts_only_after_settle_and_then_the_evidence_is_read_again(env, bank):
    bank.faults.append("drop")
    async with running(env, [refunds(bank.url, settle=HOUR)], call()) as run:
        await waits_for(run, "may still land")
        bank.orders["1"] = {"status": "returned"}
        await env.skip(HOUR)
        assert await heard(run) == ["Error: the order is returned"]
    assert len(bank.requests) == 1


async def test_a_failing_lookup_is_not_not_found(env, bank):
    bank.faults.append("drop")
    bank.lookup_is_down = True
    async with running(env, [refunds(bank.url)], call()) as run:
        letter = await held(env, run)
        assert (letter.error_class, letter.retry_resends) == ("unknown_outcome", False)
        assert (len(bank.lookups), len(bank.requests)) == (3, 1)
        bank.lookup_is_down = False
        await letter.retry(by="olga")
        await heard(run)
    assert len(bank.writes) == 1


async def test_an_empty_answer_from_a_lookup_is_neither_a_receipt_nor_not_found(env, bank):
    bank.faults.append("drop")
    answers = [False, [], {}, "", 0]
    refund = refunds(bank.url, lookup=False)
    refund.lookup(lambda: answers[0] if answers else None)
    async with running(env, [refund], call()) as run:
        while answers:
            letter = await held(env, run)
            assert "return None" in letter.error
            assert len(bank.requests) == 1
            answers.pop(0)
            await letter.retry(by="olga")
        await heard(run)
    assert len(bank.writes) == 1


async def test_inside_the_dedupe_window_an_unknown_is_resent_under_its_key(env, bank):
    bank.dedupes = bank.marks_orders = True
    bank.faults += ["lose", "lose"]
    async with running(env, [refunds(bank.url, dedupe_window=HOUR)], call()) as run:
        assert "w1" in (await heard(run))[0]
    assert (len(bank.requests), len(bank.writes), bank.lookups) == (3, 1, [])


@pytest.mark.parametrize("lookup", [True, False], ids=["lookup", "no-lookup"])
async def test_outside_the_dedupe_window_nothing_is_resent(env, bank, lookup):
    bank.faults.append("lose")
    refund = refunds(bank.url, lookup=lookup, dedupe_window=HOUR / 2, retry_policy=HOURLY)
    async with running(env, [refund], call()) as run:
        await waits_for(run, "retry refund")
        await env.skip(HOUR)
        if lookup:
            assert "w1" in (await heard(run))[0]
        else:
            assert (await held(env, run)).error_class == "unknown_outcome"
    assert len(bank.requests) == 1


async def test_a_lapsed_approval_ends_resending_inside_the_window(env, bank):
    bank.faults.append("drop")
    options = {"dedupe_window": 24 * HOUR, "approval": Approval(valid_for=HOUR / 2)}
    async with running(env, [refunds(bank.url, retry_policy=HOURLY, **options)], call()) as run:
        first = await asked(run)
        await first.approve(**DANA)
        await waits_for(run, "retry refund")
        await env.skip(HOUR)
        assert (await asked(run)).id != first.id
    assert len(bank.requests) == 1


@pytest.mark.parametrize("second", ["refuse", "busy"])
async def test_a_later_no_does_not_settle_an_unknown(env, bank, second):
    bank.faults += ["lose", second]
    refund = refunds(bank.url, lookup=False, dedupe_window=HOUR, retry_policy=quickly(2))
    async with running(env, [refund], call()) as run:
        assert (await held(env, run)).error_class == "unknown_outcome"
    report = await run.show()
    assert (report.refusals, [each.phase for each in report.unsettled]) == ([], ["unknown"])


async def test_already_refunded_after_an_unknown_is_settled_by_the_lookup(env, bank):
    bank.faults += ["lose", "refuse"]
    async with running(env, [refunds(bank.url, dedupe_window=HOUR)], call()) as run:
        assert "w1" in (await heard(run))[0]
    assert (len(bank.requests), len(bank.writes)) == (2, 1)


async def test_a_refusal_stands_once_the_lookup_shows_that_nothing_landed(env, bank):
    bank.faults += ["drop", "refuse"]
    async with running(env, [refunds(bank.url)], call()) as run:
        assert await heard(run) == ["Error: the bank said no"]
    assert (len(bank.requests), bank.writes) == (2, [])


@pytest.mark.parametrize("repair", ["retry", "resolve"])
async def test_a_readback_that_disagrees_holds_the_run_and_never_resends(env, bank, repair):
    refund, shown = refunds(bank.url), [6]
    refund.verify(lambda receipt, amount: receipt.amount == amount == shown[0])
    async with running(env, [refund], call()) as run:
        letter = await held(env, run)
        assert (letter.error_class, letter.evidence["receipt"]["id"]) == ("readback_mismatch", "w1")
        assert (await run.show()).receipts == []
        await letter.retry(by="olga")
        await logged(run, "letter", "opened", count=2)
        letter = await held(env, run)
        shown[0] = 60 if repair == "retry" else 6
        await getattr(letter, repair)(by="olga")
        assert "w1" in (await heard(run))[0]
    assert len(bank.requests) == 1
    assert len(await entries(run, "effect", "mismatch")) == 2


async def test_a_readback_that_raises_is_tried_again_without_a_resend(env, bank):
    refund, readbacks = refunds(bank.url), []

    @refund.verify
    async def flaky(receipt):
        readbacks.append(receipt)
        return 1 / (len(readbacks) - 1) > 0

    async with running(env, [refund], call()) as run:
        await until(lambda: len(readbacks) == 2)
        await heard(run)
    assert (readbacks, len(bank.requests)) == ([Receipt(id="w1", amount=60)] * 2, 1)
