"""Nearness in meaning.

Vectors are content in the ledger, made when a search first needs them. pgvector compares them on
PostgreSQL, unless they are encrypted. Otherwise sqlite-vec does, in this process, in a private
database in memory. That is opened with APSW: many builds of Python's own `sqlite3` cannot load an
extension, and two SQLite libraries in one process must never share a file.
"""

from __future__ import annotations

import asyncio
import base64
import math
from array import array
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec

from sqlalchemy import exists, select

from stateward.core.errors import DeclarationError, Unreachable
from stateward.core.values import digest
from stateward.ledger import memories
from stateward.ledger.memories import FactRow, SpaceRow, VectorRow
from stateward.ledger.store import Ledger
from stateward.ledger.tx import Tx
from stateward.memory import pgvector
from stateward.memory.embedding import Embed, vectors_of
from stateward.memory.reading import current
from stateward.memory.words import searchable

# Stored data: a model is known by its vector for this sentence, since a name can be reused.
_PROBE = "The parcel left the warehouse on Tuesday, and 3 customers asked about a refund."
# Hosted and quantised models give slightly different vectors from call to call.
_JITTER = 0.1
_BATCH = 31


def check_installed() -> None:
    if not (find_spec("sqlite_vec") and find_spec("apsw")):
        raise DeclarationError("Memory(embed=...) needs an extra: pip install 'stateward[vector]'")


async def nearness(ledger: Ledger, scope: str, embed: Embed, query: str) -> dict[str, float]:
    """The cosine similarity of each current fact to the query, by id."""
    on_server = ledger.engine.dialect.name == "postgresql" and ledger.cipher is None
    if on_server and not await ledger.read(pgvector.prepared):
        await ledger.write(pgvector.prepare)
    probe, wanted = await vectors_of(embed, [_PROBE, query])
    space = await ledger.read(partial(_space, probe=probe))
    space = space or await ledger.write(partial(_new_space, probe=probe))
    missing = await ledger.read(partial(_missing, scope=scope, space=space))
    # Each batch is committed, so a search that runs out of time goes on from there when retried.
    for start in range(0, len(missing), _BATCH):
        facts = missing[start : start + _BATCH]
        texts = [searchable(fact.body) for fact in facts]
        again, *vectors = await vectors_of(embed, [_PROBE, *texts])
        if not _same(probe, again):
            raise Unreachable("the embedding model changed in the middle of a search")
        await ledger.write(partial(_store, space=space, facts=facts, vectors=vectors))
    if on_server:
        uncopied = await ledger.read(partial(pgvector.uncopied, scope=scope, space=space))
        for batch in memories.batches(uncopied):
            await ledger.write(partial(pgvector.copy, scope=scope, space=space, facts=batch))
        return await ledger.read(partial(pgvector.compare, scope=scope, space=space, wanted=wanted))
    stored = await ledger.read(partial(_stored, scope=scope, space=space))
    return await asyncio.to_thread(_compare, wanted.tobytes(), stored)


def _same(one: Sequence[float], other: Sequence[float]) -> bool:
    return len(one) == len(other) and math.dist(one, other) <= _JITTER * math.hypot(*one)


def _space(tx: Tx, probe: array[float]) -> str | None:
    return min((row.id for row in tx.all(SpaceRow) if _same(probe, row.probe)), default=None)


def _new_space(tx: Tx, probe: array[float]) -> str:
    if found := _space(tx, probe):
        return found
    row = SpaceRow(id=digest(list(probe))[:16], probe=list(probe))
    tx.add(row)
    return row.id


def _missing(tx: Tx, scope: str, space: str) -> list[FactRow]:
    embedded = exists().where(VectorRow.fact == FactRow.id, VectorRow.space == space)
    return tx.query(FactRow, select(FactRow).where(current(tx, scope), ~embedded))


def _store(tx: Tx, space: str, facts: list[FactRow], vectors: list[array[float]]) -> None:
    memories.hold(tx, (fact.scope for fact in facts))
    for fact, vector in zip(facts, vectors, strict=True):
        # It may have been forgotten or superseded while the model worked.
        unchanged = tx.get(FactRow, id=fact.id, slot=fact.slot)
        if unchanged and not tx.get(VectorRow, fact=fact.id, space=space):
            tx.add(VectorRow(fact=fact.id, space=space, vector=base64.b64encode(vector).decode()))


def _stored(tx: Tx, scope: str, space: str) -> list[tuple[str, bytes]]:
    query = select(VectorRow.fact, VectorRow.vector).join(FactRow, FactRow.id == VectorRow.fact)
    rows = tx.connection.execute(query.where(current(tx, scope), VectorRow.space == space))
    return [(fact, base64.b64decode(vector)) for fact, vector in rows]


def _compare(wanted: bytes, stored: list[tuple[str, bytes]]) -> dict[str, float]:
    import apsw
    import sqlite_vec  # type: ignore[import-untyped]

    with closing(apsw.Connection(":memory:")) as database:
        database.enable_load_extension(True)
        database.load_extension(sqlite_vec.loadable_path())
        rows = database.executemany(
            "SELECT ?, coalesce(1 - vec_distance_cosine(?, ?), 0)",
            [(fact, vector, wanted) for fact, vector in stored],
        )
        return dict(rows)
