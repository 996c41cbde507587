"""What waiting costs, in counts: the watcher that waiters share, and the workers' sweeps."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from stateward.client import watch, watcher
from stateward.core.errors import RunEnded, Unreachable
from stateward.ledger import family, marks, runs, workers
from stateward.ledger.store import Ledger
from stateward.signals.payloads import Start
from stateward.workers.reconciler import Reconciler
from tests.engine.support import WAIT, start, until


@pytest.fixture
def ledger(env):
    return env.client._link.ledger


async def recorded(env, *ids):
    """Runs that have no workflow, and so move only when the test moves them."""
    opening, queue = Start(run="any", at=0, input="Hello.", by="sam"), env.settings.task_queue
    await env.client._link.ledger.write(
        lambda tx: [runs.create(tx, id, "support", opening, task_queue=queue) for id in ids]
    )
    return [env.client.run(id) for id in ids]


def note(tx):
    tx.log("tool", "returned", "a note")


def cancel(tx):
    runs.close(tx, "cancelled", by="sam", reason="enough")


@pytest.fixture
def reads(monkeypatch):
    """The ledger's finished reads: the watcher's as "marks", and waiters' own as "look"."""
    counts, read = Counter(), Ledger.read

    async def counted(self, work):
        found = await read(self, work)
        counts["marks" if hasattr(work, "func") else work.__name__] += 1
        return found

    monkeypatch.setattr(Ledger, "read", counted)
    return counts


async def readings(reads, more):
    goal = reads["marks"] + more
    await until(lambda: reads["marks"] >= goal)


@asynccontextmanager
async def waiting(waits):
    tasks = [asyncio.ensure_future(each) for each in waits]
    try:
        async with asyncio.timeout(WAIT):
            yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    assert not watcher._watchers


@pytest.fixture
def no_turns(monkeypatch):
    """A turn brings a look, which would hide a wake that was lost."""
    monkeypatch.setattr(watch, "_CHECK_SECONDS", 10 * WAIT)


async def test_waiters_look_only_when_their_own_run_changes(env, ledger, reads, no_turns):
    handles = await recorded(env, *"abcdefghij")
    env.client._link._temporal = None
    async with waiting([*(anext(run.stream()) for run in handles), handles[0].ended()]) as tasks:
        # Each looks at first, and a stream again once it has a mark to go by.
        await until(lambda: reads["look"] >= 21)
        await readings(reads, 3)
        assert reads["look"] == 21
        await ledger.transaction("a", note)
        assert (await tasks[0]).entry.summary == "a note"
        await readings(reads, 3)
        assert reads["look"] == 22, "a waiter for the end has no use for other changes"
        await ledger.transaction("a", cancel)
        assert (await tasks[-1]).status == "cancelled"
        assert not any(task.done() for task in tasks[1:-1])


async def test_a_change_just_after_a_look_is_not_lost(env, ledger, no_turns):
    await recorded(env, "a")

    def look(tx):
        seq = marks.of_runs(tx, ["a"])["a"][0].seq
        if seq < 3:
            ledger.transact(note, write=True, run="a")
        return seq >= 3 or None

    assert await watch.watch(env.client._link, "a", look, WAIT)


async def test_marks_reach_every_depth_in_batches(env, ledger, monkeypatch):
    monkeypatch.setattr("stateward.ledger.batches._SIZE", 2)
    await recorded(env, "a", "b")
    await ledger.transaction("a", lambda tx: family.spawn(tx, "child", "support", {"input": 1}))
    await ledger.transaction("child", lambda tx: family.spawn(tx, "leaf", "support", {"input": 1}))

    async def read(probe):
        found = await ledger.read(lambda tx: probe(tx, ["a", "b", "child", "none"]))
        return [each and [mark.id for mark in each] for each in found.values()]

    assert await read(marks.of_families) == [["a", "child", "leaf"], ["b"], ["child", "leaf"], []]
    assert await read(marks.of_stopped) == [None, None, None, []]
    await ledger.transaction("leaf", lambda tx: setattr(tx.run, "status", "held"))
    assert await read(marks.of_stopped) == [["a", "child", "leaf"], None, ["child", "leaf"], []]


async def test_an_outage_reaches_every_waiter(env, reads, monkeypatch, no_turns):
    def fail(keys, tx):
        raise Unreachable("the ledger is down")

    async with waiting(run.reached("end") for run in await recorded(env, "a", "b")) as tasks:
        await readings(reads, 1)
        monkeypatch.setattr(watcher, "_marks", fail)
        for task in tasks:
            with pytest.raises(Unreachable, match="is down"):
                await task


async def test_waiters_share_their_checks_and_one_learns_of_a_termination(env, reads, monkeypatch):
    run = await start(env)
    await env.temporal.get_workflow_handle(run.id).terminate()
    with monkeypatch.context() as patch:
        patch.setattr(watch, "_CHECK_SECONDS", 10 * WAIT)
        with pytest.raises(RunEnded, match="terminated"):
            await run.result(timeout=WAIT)

    checked = []

    async def check(run):
        checked.append(run)

    monkeypatch.setattr(env.client._link, "quick_problem", check)
    monkeypatch.setattr(watch, "_CHECK_SECONDS", 0)
    monkeypatch.setattr(watcher, "_TURN_SECONDS", 10 * WAIT)
    async with waiting(run.reached("end") for run in await recorded(env, *"abcde")):
        await until(lambda: checked)
        await readings(reads, 3)
    assert len(checked) == 1


async def test_listings_do_not_grow_with_workers_and_are_rare_when_idle(env, ledger, monkeypatch):
    queue, listed, listing = env.settings.task_queue, [], env.temporal.list_workflows
    monkeypatch.setattr(workers, "SILENCE_SECONDS", 10 * WAIT)
    monkeypatch.setattr(
        env.temporal, "list_workflows", lambda *a, **k: listed.append(a) or listing(*a, **k)
    )
    crew = [Reconciler(env.temporal, ledger, env.settings, id, queue, [queue]) for id in "wxyz"]
    await ledger.write(lambda tx: [workers.beat(tx, id, [queue], polling=True) for id in "wxyz"])

    async def listers(slots):
        """Who lists, when every worker is offered every slot."""
        found = ""
        for slot in slots:
            for each in crew:
                await each.sweep(slot)
                found += each.worker * len(listed)
                listed.clear()
        return found

    assert await listers([None, 0, 1]) == ""
    ledger.clock.ahead = -3600
    await recorded(env, "old")
    assert await listers([None]) == "wxyz"
    assert await listers(range(58)) == "wzyx"
    ledger.clock.ahead = WAIT * 10
    await ledger.transaction("old", note)
    assert await listers(range(6)) == "wxyzwx"
    await ledger.transaction("old", cancel)
    assert await listers(range(4)) == ""
