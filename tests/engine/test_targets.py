"""Writes to one target take turns, and each reads the evidence for itself."""

import pytest

from stateward.errors import RunHeld
from tests.engine.bank import refunds
from tests.engine.support import (
    DANA,
    FINANCE,
    WAIT,
    app_of,
    asked,
    call,
    heard,
    held,
    open_requests,
    orders,
    running,
    start,
    until,
)

CREDIT = call(name="credit")


def refund_and_credit(bank, **options):
    bank.marks_orders = True
    return [refunds(bank.url, **options), refunds(bank.url, name="credit", **options)]


async def queued(run):
    return any("same target" in each.note for each in (await run.show()).waiting)


@pytest.mark.parametrize("approval", [None, FINANCE], ids=["unattended", "approved"])
async def test_of_two_writes_to_one_order_in_one_turn_one_passes(env, bank, approval):
    """Case: Effect: two on one target."""
    bank.faults.append("slow")
    async with running(env, refund_and_credit(bank, approval=approval), [call(), CREDIT]) as run:
        for request in await open_requests(env, run, 2) if approval else []:
            await request.approve(**DANA)
        await until(lambda: queued(run))
        bank.release.set()
        assert (await heard(run)).count("Error: the order is refunded") == 1
    assert len(bank.requests) == 1


async def test_of_two_runs_that_write_to_one_order_one_passes(env, bank):
    """Case: Effect: two on one target (from two runs)."""
    bank.faults.append("slow")
    async with env.worker(app_of(refund_and_credit(bank))):
        first = await start(env, orders(call()))
        await until(lambda: bank.requests)
        second = await start(env, orders(CREDIT))
        await until(lambda: queued(second))
        await heard(await start(env, orders(call("2"))))
        bank.release.set()
        assert "w2" in (await heard(first))[0]
        assert await heard(second) == ["Error: the order is refunded"]
    assert bank.paid == [("2", "60"), ("1", "60")]


async def test_a_write_in_doubt_keeps_its_target(env, bank):
    bank.faults.append("lose")
    async with running(env, refund_and_credit(bank, lookup=False), [call(), CREDIT]) as run:
        letter = await held(env, run)
        await until(lambda: queued(run))
        with pytest.raises(RunHeld):
            await run.next_approval(timeout=WAIT / 4)
        await letter.resolve({"id": "w1", "amount": 60}, by="olga")
        assert (await heard(run)).count("Error: the order is refunded") == 1
    assert len(bank.requests) == 1


async def test_waiting_for_a_person_does_not_keep_the_target(env, bank):
    tools = [refunds(bank.url, approval=FINANCE), refunds(bank.url, name="credit")]
    async with env.worker(app_of(tools)):
        await asked(await start(env, orders(call())))
        await heard(await start(env, orders(CREDIT)))
    assert len(bank.writes) == 1


async def test_our_own_write_does_not_fail_the_recheck(env, bank):
    """Case: Effect: our write spoils the evidence."""
    bank.marks_orders = True
    bank.faults.append("lose")
    async with running(env, [refunds(bank.url, approval=FINANCE)], call(), call()) as run:
        await (await asked(run)).approve(**DANA)
        assert all("w1" in each for each in await heard(run))
    report = await run.show()
    assert bank.orders["1"] == {"status": "refunded"}
    assert (len(bank.requests), len(report.approvals), report.refusals) == (1, 1, [])
