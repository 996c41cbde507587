"""Workers in processes of their own, killed or frozen in the middle of a write."""

import signal
from datetime import timedelta

from tests.engine.served import crash_app
from tests.engine.support import (
    call,
    entries,
    heard,
    held,
    orders,
    start,
    until,
    worker_process,
)


async def killed_mid_write(env, bank, fault, *calls):
    """A run for each call, whose worker got SIGKILL while the bank had the request."""
    bank.faults += [fault] * len(calls)
    with worker_process(env, bank) as process:
        runs = [await start(env, orders(each)) for each in calls]
        await until(lambda: len(bank.writes if fault == "hang" else bank.requests) == len(calls))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    return runs


async def test_a_write_whose_worker_was_killed_is_found_or_left_to_a_person(env, bank):
    """Case: Effect: done but not recorded."""
    run, blind = await killed_mid_write(
        env, bank, "hang", call("1"), call("2", name="blind_refund")
    )
    for each in (run, blind):
        (intent,) = (await each.show()).effects
        assert intent.phase == "sent"
        assert bank.find(intent.key)

    async with env.worker(crash_app(bank.url)):
        await heard(run)
        (receipt,) = (await run.show()).receipts
        assert receipt.receipt["id"] == bank.find(receipt.key)["id"]

        letter = await held(env, blind)
        assert (letter.error_class, letter.retry_resends) == ("unknown_outcome", True)
        assert [each.phase for each in (await blind.show()).unsettled] == ["unknown"]
        await letter.resolve({"id": "by-phone", "amount": 60}, by="olga")
        assert "by-phone" in (await heard(blind))[0]
    assert sorted(bank.paid) == [("1", "60"), ("2", "60")]
    assert len(bank.requests) == 2


async def test_after_a_kill_a_lookup_that_is_down_is_no_reason_to_resend(env, bank):
    """Case: Effect: done but not recorded (with the readback unavailable)."""
    (run,) = await killed_mid_write(env, bank, "hang", call())
    bank.lookup_is_down = True
    async with env.worker(crash_app(bank.url)):
        letter = await held(env, run)
        assert letter.error_class == "unknown_outcome"
        bank.lookup_is_down = False
        await letter.retry(by="olga")
        assert "w1" in (await heard(run))[0]
    assert len(bank.requests) == 1


async def test_a_write_that_died_with_its_worker_is_sent_again_once_it_cannot_land(env, bank):
    (run,) = await killed_mid_write(env, bank, "void", call())
    async with env.worker(crash_app(bank.url)):
        await until(lambda: len(bank.lookups) >= 2)
        assert len(bank.requests) == 1
        await env.skip(timedelta(minutes=1))
        await heard(run)
    assert bank.paid == [("1", "60")]
    assert bank.references == [bank.lookups[0]] * 2


async def test_not_found_is_no_proof_while_a_frozen_workers_attempt_may_land(env, bank):
    """Case: Effect: two attempts alive at once."""
    bank.faults.append("slow")
    with worker_process(env, bank) as first:
        run = await start(env, orders(call(name="patient_refund")))
        await until(lambda: bank.requests)
        freeze_outside_a_transaction(env, first)
        async with env.worker(crash_app(bank.url)):
            await env.skip(timedelta(minutes=1))  # past the attempt's timeout, within `settle`
            await until(lambda: len(bank.lookups) >= 2)
            assert (len(bank.requests), bank.writes) == (1, [])
            bank.release.set()
            await until(lambda: bank.writes)
            await env.skip(timedelta(hours=1))
            assert "w1" in (await heard(run))[0]
            first.send_signal(signal.SIGCONT)
            await until(lambda: entries(run, "effect", "sent"))
    report = await run.show()
    assert [each.receipt["id"] for each in report.receipts] == ["w1"]
    assert report.dead_letters == []
    assert set(bank.lookups) == set(bank.references)
    assert len(bank.requests) == 1


def freeze_outside_a_transaction(env, process):
    """Frozen with SQLite's write lock in hand, it would stop every other worker too."""
    env.client._link.ledger.transact(lambda _: process.send_signal(signal.SIGSTOP), write=True)


async def test_a_worker_on_another_ledger_sends_nothing_and_is_named(env, bank, tmp_path):
    """Case: Effect: wrong ledger."""
    (run,) = await killed_mid_write(env, bank, "hang", call())

    async def named():
        return "wrong ledger" in ((await run.show()).problem or "")

    async with env.worker(crash_app(bank.url), home=tmp_path / "other", database_url=None):
        await until(named)
    assert (len(bank.requests), bank.lookups) == (1, [])
    async with env.worker(crash_app(bank.url)):
        assert "w1" in (await heard(run))[0]
    assert len(bank.requests) == 1
