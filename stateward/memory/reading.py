"""Listing and ranking the facts of one scope."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import ColumnElement, and_, or_, select

from stateward.ledger import memories
from stateward.ledger.memories import FactRow
from stateward.ledger.tx import Tx
from stateward.memory.facts import Fact, decayed, fact_of
from stateward.memory.words import query_words

_MEANING_WEIGHT = 0.7


def _unexpired(tx: Tx, scope: str) -> ColumnElement[bool]:
    in_date = or_(FactRow.expires_at.is_(None), FactRow.expires_at > tx.now)
    return and_(FactRow.scope == scope, in_date)


def current(tx: Tx, scope: str) -> ColumnElement[bool]:
    return and_(_unexpired(tx, scope), FactRow.slot.is_not(None))


def listing(tx: Tx, scope: str, superseded: bool) -> list[Fact]:
    query = select(FactRow).where(_unexpired(tx, scope) if superseded else current(tx, scope))
    rows = tx.query(FactRow, query.order_by(FactRow.stated_at.desc(), FactRow.serial.desc()))
    ids = {None, *(row.id for row in rows)}
    return [fact_of(row, tx.now) for row in rows if row.superseded_by in ids]


def search(
    tx: Tx, scope: str, query: str, limit: int, nearness: Mapping[str, float] | None
) -> list[Fact]:
    """`nearness` is each fact's cosine similarity to the query, if there is an embedding model."""
    columns = FactRow.serial, FactRow.id, FactRow.confidence, FactRow.half_life, FactRow.stated_at
    rows = tx.connection.execute(select(*columns).where(current(tx, scope))).all()
    shares = _shares(tx, scope, query, {row[0] for row in rows})
    scored = []
    for serial, id, confidence, half_life, stated_at in rows:
        match = shares.get(serial, 0.0)
        if nearness is not None:
            match += _MEANING_WEIGHT * (max(nearness.get(id, 0.0), 0.0) - match)
        if match > 0:
            belief = decayed(confidence, half_life, tx.now - stated_at)
            scored.append((match * (1 + belief) / 2, stated_at, id))
    best = heapq.nlargest(limit, scored)
    return [fact_of(tx.one(FactRow, id=id), tx.now, score) for score, _, id in best]


def _shares(tx: Tx, scope: str, query: str, serials: set[int]) -> dict[int, float]:
    """How much of the query each fact has, where a rarer word counts for more.

    FTS5's own rank would count rarity across scopes, so that scores told of other tenants' facts.
    """
    weights: dict[int, float] = defaultdict(float)
    total = 0.0
    for word in query_words(query):
        found = memories.holding(tx, scope, word) & serials
        weight = math.log(1 + len(serials) / max(len(found), 1))
        total += weight
        for serial in found:
            weights[serial] += weight
    return {serial: weight / total for serial, weight in weights.items()}
