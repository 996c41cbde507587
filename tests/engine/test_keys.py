"""What counts as the same write."""

from datetime import timedelta

from temporalio.common import RetryPolicy

from tests.engine.bank import refunds
from tests.engine.support import (
    DANA,
    FINANCE,
    app_of,
    asked,
    call,
    entries,
    heard,
    logged,
    open_requests,
    orders,
    running,
    start,
)


async def test_a_repeat_gets_the_first_receipt_and_another_amount_is_a_conflict(env, bank):
    """Case: Effect: the model repeats it."""
    turns = [
        call(id="a", note="it broke"),
        call(id="b", amount="60.00", note="it arrived broken"),
        call(id="c", amount=61),
    ]
    async with running(env, [refunds(bank.url, incidental=["note"])], *turns) as run:
        first, repeat, other = await heard(run)
    assert "already done" in repeat
    assert repeat.endswith(first)
    assert other.startswith("Error: conflict")
    assert len(bank.requests) == 1
    outcome = await run.result()
    assert len(outcome.receipts) == 1
    assert [each.cause for each in outcome.refusals] == ["conflict"]


async def test_with_no_business_key_identical_calls_all_run(env, bank):
    """Case: Effect: the model repeats it (two identical actions that are both wanted)."""
    tools = [refunds(bank.url, once_per=None), refunds(bank.url, name="tip", target=None)]
    turns = [[call(id="same"), call(id="same")], call(id="same"), *[call(name="tip")] * 2]
    async with running(env, tools, *turns) as run:
        await heard(run)
    assert len(bank.writes) == len(set(bank.references)) == 5


async def test_the_same_call_twice_in_one_turn_is_written_once(env, bank):
    async with running(env, [refunds(bank.url)], [call()] * 3) as run:
        assert all("w1" in each for each in await heard(run))
    assert len(bank.requests) == 1


async def test_once_per_run_lets_another_run_write_under_another_key(env, bank):
    async with running(env, [refunds(bank.url)], call()) as run:
        await heard(run)
        await heard(await start(env))
    assert len(set(bank.references)) == len(bank.writes) == 2


async def test_once_per_app_tells_a_later_run_who_did_it_and_asks_nobody(env, bank):
    async with env.worker(app_of([refunds(bank.url, once_per="app", approval=FINANCE)])):
        first = await start(env, orders(call()))
        await (await asked(first)).approve(**DANA)
        await heard(first)
        later = await start(env, orders(call(), call(amount=5)))
        repeat, other = await heard(later)
    assert f"already done by the run {first.id}" in repeat
    assert "conflict" in other
    report = await later.show()
    assert ([each.run for each in report.receipts], report.approvals) == ([first.id], [])
    assert len(bank.requests) == 1


async def test_once_per_app_holds_for_runs_that_race(env, bank):
    bank.faults.append("lose")
    async with env.worker(app_of([refunds(bank.url, once_per="app")], call())):
        runs = [await start(env) for _ in range(5)]
        for run in runs:
            assert "w1" in (await heard(run))[0]
    assert len(bank.requests) == 1


async def test_a_definite_refusal_frees_the_target_under_a_new_key(env, bank):
    bank.faults.append("refuse")
    async with running(env, [refunds(bank.url)], call(amount=900), call(amount=60)) as run:
        refused, made = await heard(run)
    assert (refused, "w1" in made) == ("Error: the bank said no", True)
    assert len(set(bank.references)) == 2
    assert [each.phase for each in (await run.show()).effects] == ["refused", "confirmed"]


async def test_one_calls_refusal_is_not_the_answer_to_another(env, bank):
    bank.faults += ["busy", "refuse"]
    patient = RetryPolicy(timedelta(minutes=10))
    refund = refunds(bank.url, approval=FINANCE, retry_policy=patient)
    async with running(env, [refund], [call(amount=60), call(amount=900)]) as run:
        found = await open_requests(env, run, 2)
        fair, greedy = sorted(found, key=lambda each: each.arguments["amount"])
        await fair.approve(**DANA)
        await logged(run, "effect", "refused")
        await greedy.approve(**DANA)
        await logged(run, "effect", "refused", count=2)
        await env.skip(timedelta(minutes=11))
        await heard(run)
    assert bank.paid == [("1", "60")]


async def test_a_write_is_journalled_from_intent_to_confirmation_under_one_key(env, bank):
    async with running(env, [refunds(bank.url)], call()) as run:
        await heard(run)
    found = await entries(run, "effect")
    assert [each.outcome for each in found] == ["queued", "sent", "stored", "confirmed"]
    assert {each.detail["key"] for each in found} == set(bank.references)
