"""A ledger that is locked for a while, or new to several processes at once."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from stateward import Settings
from stateward.errors import InvalidInput, Unreachable
from stateward.ledger.store import Ledger
from tests.engine.bank import refunds
from tests.engine.support import WAIT, call, entries, heard, running, until


@pytest.fixture
def lock(env):
    """Another program's connection. `BEGIN IMMEDIATE` on it stops every write."""
    if env.settings.database_url is not None:
        pytest.skip("this outage is SQLite's write lock")
    path = env.settings.home / "ledger.db"
    with closing(sqlite3.connect(path, WAIT, isolation_level=None, check_same_thread=False)) as db:
        yield db


async def test_a_receipt_waits_out_an_outage_longer_than_every_timeout(env, bank, lock):
    bank.faults.append("hang")
    async with running(env, [refunds(bank.url, lookup=False)], call()) as run:
        await until(lambda: bank.writes)
        await asyncio.to_thread(lock.execute, "BEGIN IMMEDIATE")
        bank.release.set()
        await asyncio.sleep(6.5)  # past SQLite's busy timeout and the heartbeat's
        assert [each.status for each in await env.client.runs()] == ["running"]
        lock.rollback()
        assert "w1" in (await heard(run))[0]
    assert (len(bank.requests), await entries(run, "effect", "unknown")) == (1, [])


async def test_evidence_read_before_a_long_outage_is_read_again(env, bank, lock):
    refund, began = refunds(bank.url), threading.Event()

    @refund.requires
    def outage_begins():
        if not began.is_set():
            lock.execute("BEGIN IMMEDIATE")
            began.set()

    async with running(env, [refund], call()) as run:
        await until(began.is_set)
        with pytest.raises(TimeoutError):
            await run.result(timeout=0.5)
        assert bank.requests == []
        bank.orders["1"] = {"status": "returned"}
        await env.skip(timedelta(hours=1))
        lock.rollback()
        assert await heard(run) == ["Error: the order is returned"]
    assert bank.requests == []


OPEN = """
import sys
from stateward import Settings
from stateward.ledger.store import Ledger
from stateward.signals.keys import key_id, signing_key
print("ready", flush=True)
sys.stdin.read()
print(Ledger(Settings.load()).id, key_id(signing_key(Settings.load()).public_key()))
"""


def test_processes_that_open_a_new_home_at_once_share_one_ledger_and_one_key(tmp_path):
    variables = os.environ | {"STATEWARD_HOME": str(tmp_path / "new"), "STATEWARD_DATABASE_URL": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": variables}
    processes = [subprocess.Popen([sys.executable, "-c", OPEN], **pipes) for _ in range(4)]
    assert [each.stdout.readline() for each in processes] == ["ready\n"] * 4
    for each in processes:
        each.stdin.close()
    printed = set()
    for each in processes:
        with each:
            printed.add(each.stdout.read())
    assert ([each.returncode for each in processes], len(printed)) == ([0] * 4, 1)


def test_a_file_that_is_no_ledger_is_named_and_left_alone(tmp_path):
    (tmp_path / "ledger.db").write_text("my notes\n" * 100)
    with pytest.raises(Unreachable, match=r"ledger\.db.*not a database"):
        Ledger(Settings(home=tmp_path, database_url=None))
    assert (tmp_path / "ledger.db").read_text() == "my notes\n" * 100


@pytest.mark.parametrize("url", ["ledger.db", "sqlite://", "sqlite:///:memory:", "nosuchdb://x/y"])
def test_a_wrong_database_url_names_its_variable(tmp_path, url):
    with pytest.raises(InvalidInput, match="STATEWARD_DATABASE_URL"):
        Ledger(Settings(home=tmp_path, database_url=url))
