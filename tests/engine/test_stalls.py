"""Bodies that outlast their timeout on a healthy worker."""

import asyncio
import threading
from datetime import timedelta
from decimal import Decimal

import pytest

from stateward import Context, effect
from tests.engine.bank import Receipt, pay_blocking, quickly, read, refunds
from tests.engine.support import app_of, call, entries, heard, held, logged, running, start, until

BRIEF = timedelta(seconds=1)


class Stalling:
    """A sync refund whose first attempt stalls before it reaches the bank."""

    def __init__(self, bank, *, lookup=True):
        self.go, self.entered = threading.Event(), 0
        options = {"timeout": BRIEF, "settle": timedelta(0), "retry_policy": quickly(10)}

        @effect(target="order_id", approval=None, **options)
        def refund(order_id: str, amount: Decimal, ctx: Context) -> Receipt:
            self.entered += 1
            if self.entered == 1:
                self.go.wait(120)
            return pay_blocking(bank.url, order_id, amount, ctx.key)

        async def find(ctx):
            return await read(bank.url, f"/writes/{ctx.key}")

        if lookup:
            refund.lookup(find)
        self.tools = [refund]


async def test_a_thread_that_stalls_past_timeout_and_settle_writes_once(env, bank):
    """Case: Effect: stalled thread."""
    stalling = Stalling(bank)
    async with running(env, stalling.tools, call()) as run:
        await until(lambda: bank.lookups)
        await env.skip(timedelta(minutes=1))
        await until(lambda: len(bank.lookups) >= 2)
        await env.skip(timedelta(minutes=1))
        await until(lambda: len(bank.lookups) >= 3)
        stalling.go.set()
        assert "w1" in (await heard(run))[0]
    assert (stalling.entered, bank.paid) == (1, [("1", "60")])


async def test_a_thread_that_never_ends_holds_the_run_until_its_late_receipt(env, bank):
    stalling = Stalling(bank)
    async with running(env, stalling.tools, call()) as run:
        await until(lambda: bank.lookups)
        await env.skip(timedelta(hours=1))
        assert "stalled" in (await held(env, run)).error
        stalling.go.set()
        await logged(run, "letter", "closed")
        assert "w1" in (await heard(run))[0]
    assert "late" in (await entries(run, "effect", "stored"))[0].summary
    assert stalling.entered == 1


async def test_an_operators_retry_waits_for_a_thread_that_may_still_write(env, bank):
    stalling = Stalling(bank, lookup=False)
    async with running(env, stalling.tools, call()) as run:
        await (await held(env, run)).retry(by="olga")
        with pytest.raises(TimeoutError):
            await run.result(timeout=1.5)
        stalling.go.set()
        await heard(run)
    assert (stalling.entered, len(bank.writes)) == (1, 1)


async def test_a_thread_that_outlives_its_worker_still_counts_as_running(env, bank):
    stalling = Stalling(bank)
    app = app_of(stalling.tools, call())
    async with env.worker(app, drain_seconds=0):
        run = await start(env)
        await until(lambda: bank.lookups)
    async with env.worker(app):
        # Longer than the silence after which a worker counts as dead.
        with pytest.raises(TimeoutError):
            await run.result(timeout=9)
        stalling.go.set()
        await heard(run)
    assert (stalling.entered, len(bank.writes)) == (1, 1)


async def test_a_request_that_lands_after_its_async_body_timed_out_is_found(env, bank):
    bank.faults.append("slow")
    refund = refunds(bank.url, requires=False, timeout=BRIEF, settle=timedelta(hours=1))
    async with running(env, [refund], call()) as run:
        await until(lambda: bank.lookups)
        bank.release.set()
        await until(lambda: bank.writes)
        await env.skip(timedelta(hours=1))
        assert "w1" in (await heard(run))[0]
    assert len(bank.requests) == 1


async def test_a_body_slower_than_the_heartbeat_timeout_is_left_to_finish(env, bank):
    bank.faults.append("slow")
    async with running(env, [refunds(bank.url, sync=True, lookup=False)], call()) as run:
        await until(lambda: bank.requests)
        await asyncio.sleep(6.5)  # the passing of Temporal's own time is what is tested
        bank.release.set()
        await heard(run)
    assert len(bank.requests) == 1
    assert await entries(run, "effect", "unknown") == []
