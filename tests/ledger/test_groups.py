"""Group commit on SQLite: runs share a sync, and nothing else."""

import asyncio
import contextvars
import math
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import Engine, event, exc

from stateward import StatewardError
from stateward.ledger import groups, runs, steps
from stateward.ledger.audit import passes
from stateward.ledger.chain import reading
from stateward.ledger.schema import MetaRow
from stateward.ledger.store import Ledger
from stateward.signals.payloads import Start
from stateward.testing.environment import isolated_settings

RUNS = ["a", "b", "c"]


@pytest.fixture
def ledger(tmp_path):
    opening = Start(run="any", at=0, input="Hello.", by="sam")
    with closing(Ledger(isolated_settings(tmp_path, database_url=None))) as ledger:
        ledger.transact(
            lambda tx: [runs.create(tx, id, "support", opening, task_queue="q") for id in RUNS],
            write=True,
        )
        yield ledger

        def problems(tx):
            found = passes.verify(tx, list(reading.runs(tx.connection)), {}.get, None)
            return [each.problem for each in found]

        assert not any(ledger.transact(problems, write=False))


@pytest.fixture
def commits():
    made = []

    def count(connection):
        made.append(connection)

    event.listen(Engine, "commit", count)
    yield made
    event.remove(Engine, "commit", count)


def other(ledger):
    return closing(sqlite3.connect(ledger.engine.url.database, isolation_level=None))


def stored(ledger):
    """The runs of the notes that another process would see, in order."""
    with other(ledger) as connection:
        query = "SELECT run FROM stateward_journal WHERE owner = 'note' ORDER BY id"
        return [run for (run,) in connection.execute(query)]


def note(tx):
    tx.log("tool", "returned", "a note", owner="note")
    return tx.run.id


def together(ledger, *members):
    joined = (ledger.transaction(run, work, small=True) for run, work in members)
    return asyncio.gather(*joined, return_exceptions=True)


async def test_runs_that_are_ready_together_commit_once_and_none_goes_on_before(ledger, commits):
    during, announced = [], []
    ledger.committed = lambda tx: announced.append((tx.run.id, len(stored(ledger))))

    def work(tx):
        during.extend(stored(ledger))
        return note(tx)

    async def step(run):
        return await ledger.transaction(run, work, small=True), stored(ledger)

    order = ["a", "b", "a", "c"]
    assert await asyncio.gather(*map(step, order)) == [(run, order) for run in order]
    assert announced == [(run, 4) for run in order]
    assert (len(commits), during) == (1, [])


async def test_a_member_that_fails_is_undone_alone(ledger):
    def fail(tx):
        tx.add(MetaRow(name="half", value=""))
        note(tx)
        tx.flush()
        raise LookupError("no good")

    first, failed, missing, last = await together(
        ledger, ("a", note), ("b", fail), ("z", note), ("b", note)
    )
    assert (first, last, stored(ledger)) == ("a", "b", ["a", "b"])
    assert isinstance(failed, LookupError)
    assert "no run 'z'" in str(missing)
    assert not await ledger.read(lambda tx: tx.get(MetaRow, name="half"))


@pytest.mark.parametrize("position", range(3))
async def test_a_failed_members_changes_stay_out_of_the_hash_chain(ledger, position):
    """The fixture verifies the chains."""

    def fail(tx):
        tx.add(steps.new(tx, "1.sleep", "sleep", "sleep"))
        raise LookupError("no good")

    members = [("a", note), ("b", note)]
    members.insert(position, ("a", fail))
    assert isinstance((await together(ledger, *members))[position], LookupError)
    assert stored(ledger) == ["a", "b"]


class Odd(BaseException):
    pass


@pytest.mark.parametrize("error", [StopIteration, Odd])
@pytest.mark.parametrize("others", [[], ["b"]], ids=["alone", "in a group"])
@pytest.mark.parametrize("on_the_loop", [True, False])
async def test_no_error_leaves_a_member_waiting(ledger, error, others, on_the_loop):
    def fail(tx):
        raise error

    ledger._quick._rests_until = 0 if on_the_loop else math.inf
    async with asyncio.timeout(30):
        failed, *rest = await together(ledger, ("a", fail), *((run, note) for run in others))
        assert isinstance(failed, RuntimeError)
        assert [each for each in rest if isinstance(each, str)] == stored(ledger)
        assert await together(ledger, ("c", note)) == ["c"]


async def test_a_fault_in_telemetry_does_not_make_a_commit_look_failed(ledger, caplog):
    ledger.committed = lambda tx: 1 / (tx.run.id != "b")
    assert await together(ledger, *((run, note) for run in RUNS)) == stored(ledger) == RUNS
    assert "ZeroDivisionError" in caplog.text


async def test_a_database_error_goes_only_to_the_member_that_made_it(ledger):
    def duplicate(tx):
        tx.add(MetaRow(name="id", value=""))

    _, failed, _ = await together(ledger, ("a", note), ("b", duplicate), ("c", note))
    assert isinstance(failed, exc.IntegrityError)
    assert stored(ledger) == ["a", "c"]


@pytest.mark.parametrize("failures", [1, 2], ids=["on the loop", "in a thread too"])
async def test_an_error_that_ends_the_whole_transaction_loses_and_repeats_nothing(ledger, failures):
    left = [True] * failures

    def full(tx):
        if left and left.pop():
            tx.connection.connection.rollback()  # as SQLite may, when the disk is full
            raise exc.OperationalError("", {}, sqlite3.OperationalError("the disk is full"))
        return note(tx)

    assert await together(ledger, ("a", note), ("b", full), ("c", note)) == RUNS
    assert sorted(stored(ledger)) == RUNS


async def test_a_group_waits_for_another_process_without_blocking_the_loop(ledger):
    with other(ledger) as connection:
        connection.execute("BEGIN IMMEDIATE")
        waiting = together(ledger, ("a", note), ("b", note))
        await asyncio.sleep(0.05)
        later = together(ledger, ("c", note))
        await asyncio.sleep(0)
        assert not waiting.done()
        connection.execute("COMMIT")
    assert await waiting + await later == stored(ledger) == RUNS


async def test_a_cancelled_member_is_still_recorded_and_disturbs_no_other(ledger):
    tasks = [asyncio.create_task(ledger.transaction(run, note, small=True)) for run in RUNS]
    await asyncio.sleep(0)
    tasks[0].cancel()
    assert await asyncio.gather(*tasks[1:]) == ["b", "c"]
    assert tasks[0].cancelled()
    assert stored(ledger) == RUNS


async def test_a_group_is_bounded_and_each_member_keeps_its_context(ledger, commits, monkeypatch):
    monkeypatch.setattr(groups, "_MOST", 2)
    whose, seen = contextvars.ContextVar("whose"), []

    async def step(run):
        whose.set(run)
        return await ledger.transaction(run, lambda tx: whose.get(), small=True), len(commits)

    ledger.committed = lambda tx: seen.append(whose.get(None))
    assert await asyncio.gather(*map(step, RUNS)) == [("a", 1), ("b", 1), ("c", 2)]
    assert seen[:2] == [None, None], "the group's own work belongs to no member"


async def test_a_ledger_that_may_not_be_written_says_so_to_every_member(ledger):
    ledger.sealed = "it is a backup"
    for error in await together(ledger, *zip(RUNS, [note] * 3, strict=True)):
        assert isinstance(error, StatewardError)
        assert "it is a backup" in str(error)
    assert stored(ledger) == []
