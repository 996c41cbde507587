"""Bringing the index up to date, outside the runs' own transactions.

A run may have changed if the journal has a new entry of it, or if it is queued and so has none.
That holds whichever release wrote it. Workers do this as upkeep, and a search does what is left.
"""

from __future__ import annotations

import asyncio
import logging
import time
from functools import partial
from itertools import chain, islice
from typing import Any

from sqlalchemy import or_, select

from stateward.core import limits
from stateward.core.errors import StatewardError
from stateward.core.text import describe_error
from stateward.ledger.schema import EntryRow, RunRow
from stateward.ledger.search import content
from stateward.ledger.search.storing import Batch, store
from stateward.ledger.search.tables import (
    IndexedRow,
    IndexRow,
    new_edition,
    usable,
)
from stateward.ledger.store import Ledger
from stateward.ledger.tx import Tx

log = logging.getLogger("stateward")
_EVERY_SECONDS = 5
# A batch is small, since on SQLite every run waits while it is stored.
_ENTRIES, _RUNS, _TERMS = 2000, 200, 5000
# PostgreSQL and MySQL give out ids before commit, so an entry may appear behind a recent one.
_COMMIT_SECONDS = 30


async def keep_indexing(ledger: Ledger) -> None:
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        try:
            await catch_up(ledger, gently=True)
        except Exception as error:
            log.warning("could not index for search; will try again: %s", describe_error(error))


async def rebuild(ledger: Ledger) -> None:
    """Index every run under a new secret, so that the one in an older backup is of no more use."""
    await ledger.write(new_edition)
    await catch_up(ledger)


async def catch_up(ledger: Ledger, seconds: float | None = None, *, gently: bool = False) -> bool:
    """Index what has changed, and return whether that was all done in time.

    With `gently`, it rests for as long as it has worked, and leaves the runs that are still
    changing, since a run is read whole each time.
    """
    began, last = time.monotonic(), None
    while True:
        turn = time.monotonic()
        if (batch := await ledger.read(partial(_read, last=last, gently=gently))) is None:
            await ledger.write(_begin)
            continue
        if batch.runs or (batch.settled and not ledger.sealed):
            await ledger.write(partial(store, batch=batch))
        if batch.position is None:
            return True
        if seconds is not None and time.monotonic() - began >= seconds:
            return False
        last = batch
        await asyncio.sleep(time.monotonic() - turn if gently else 0)


def _begin(tx: Tx) -> None:
    if usable(tx, "lock") is None:
        new_edition(tx)


def _read(tx: Tx, last: Batch | None, gently: bool) -> Batch | None:
    if (index := usable(tx)) is None:
        return None
    # SQLite gives out again the ids of the last entries, if erasure has deleted them.
    read = select(EntryRow.id).where(EntryRow.id <= index.entry, EntryRow.at <= index.entry_at)
    start = tx.connection.scalar(read.order_by(EntryRow.id.desc()).limit(1)) or 0
    after, done = start, set[str]()
    if last is not None and last.index.edition == index.edition and (last.position or 0) >= start:
        after, done = last.position or 0, last.done
    query = select(EntryRow.id, EntryRow.at, EntryRow.run).where(EntryRow.id > after)
    entries = tx.connection.execute(query.order_by(EntryRow.id).limit(_ENTRIES)).all()
    put_off = {each for each in entries if gently and tx.now - each.at < _EVERY_SECONDS}
    at_end = len(entries) < _ENTRIES
    changed = {each.run for each in entries} - {each.run for each in put_off}
    stale = _stale(tx, index, RunRow.id.in_(changed - done))
    stale += _stale(tx, index, RunRow.status == "queued") if at_end else []
    batch, terms = Batch(index, after), 0
    for id in dict.fromkeys(stale):
        if terms >= _TERMS or len(batch.runs) == _RUNS:
            batch.done = done | (changed & {run.id for run, _ in batch.runs})
            return batch
        run = tx.one(RunRow, id=id)
        batch.runs.append((run, marks := _marks(tx, index, run)))
        terms += len(marks)
    batch.position = None if at_end else entries[-1].id
    for each in entries if after == start else []:
        if each in put_off or tx.now - each.at < _COMMIT_SECONDS:  # A later batch reads it again.
            break
        batch.settled = each.id, each.at
    return batch


def _stale(tx: Tx, index: IndexRow, chosen: Any) -> list[str]:
    """The chosen runs that the index lacks, has in an older form, or should no longer have."""
    was = IndexedRow
    # An id whose start was refused may be started again, with other input.
    again = was.created_at != RunRow.created_at
    changed = or_(again, was.seq != RunRow.seq, was.edition != index.edition)
    missing = was.id.is_(None) & RunRow.erased_at.is_(None)
    query = select(RunRow.id).outerjoin(was, was.id == RunRow.id).where(chosen, missing | changed)
    return list(tx.connection.scalars(query.limit(_RUNS + 1)))


def _marks(tx: Tx, index: IndexRow, run: RunRow) -> set[int]:
    try:
        texts = content.read(tx, run).texts
    except (StatewardError, ValueError) as error:
        log.warning("run %s: only its id can be searched: %s", run.id, describe_error(error))
        return set()
    terms = dict.fromkeys(chain.from_iterable(each.terms for each in texts))
    return index.marks(islice(terms, limits.SEARCHED_RUN_TERMS))
