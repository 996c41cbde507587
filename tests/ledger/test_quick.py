"""Small SQLite transactions, which run on the event loop's thread while nothing is in the way."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from functools import partial

import pytest

from stateward import StatewardError
from stateward.ledger.schema import MetaRow
from stateward.ledger.store import Ledger
from stateward.testing.environment import isolated_settings


async def test_one_that_finds_the_database_locked_waits_in_a_thread_and_is_made_once(tmp_path):
    threads = []

    def add(name):
        def work(tx):
            threads.append(threading.get_ident())
            tx.add(MetaRow(name=name, value=""))

        attempt = partial(ledger.transact, work, write=True)
        return ledger._quickly(attempt, ledger._patiently, writes=1)

    with closing(Ledger(isolated_settings(tmp_path, database_url=None))) as ledger:
        await add("first")
        with closing(sqlite3.connect(ledger.engine.url.database, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            waiting = asyncio.create_task(add("second"))
            await asyncio.sleep(0)
            assert not waiting.done()
            other.execute("COMMIT")
        await waiting
        assert await ledger.read(lambda tx: tx.get(MetaRow, name="second"))
    assert [each == threading.get_ident() for each in threads] == [True, False]


async def test_a_closed_ledger_says_so_on_the_loop_and_in_a_thread(tmp_path):
    ledger = Ledger(isolated_settings(tmp_path, database_url=None))
    ledger.close()
    for use in (ledger.read, ledger.read_by_key, ledger.write):
        with pytest.raises(StatewardError, match="closed"):
            await use(lambda tx: tx.all(MetaRow))


@pytest.mark.parametrize(
    ("seconds", "writes", "stays"),
    [(0.002, 1, True), (0.02, 16, True), (0.02, 1, False), (0.07, 16, False)],
)
def test_slow_commits_leave_the_loop_whatever_their_size(tmp_path, seconds, writes, stays):
    with closing(Ledger(isolated_settings(tmp_path, database_url=None))) as ledger:
        for _ in range(10):
            ledger._quick._note(seconds, writes)
        assert (ledger._quick._rests_until == 0) == stays
