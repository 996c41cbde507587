"""Listing and ranking the facts of one scope."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, and_, exists, func, or_, select

from stateward.ledger.batches import batches
from stateward.ledger.memories.facts import Fact, decayed
from stateward.ledger.memories.tables import (
    ERASED,
    FactBody,
    FactRow,
    ScopeRow,
    WordRow,
    may_index,
)
from stateward.ledger.memories.terms import VERSION, query_terms
from stateward.ledger.tx import Tx

_MEANING_WEIGHT = 0.7


def _unexpired(tx: Tx) -> ColumnElement[bool]:
    return or_(FactRow.expires_at.is_(None), FactRow.expires_at > tx.now)


def _in_force(tx: Tx) -> ColumnElement[bool]:
    return and_(_unexpired(tx), FactRow.slot.is_not(None))


def current(tx: Tx, scope: str) -> ColumnElement[bool]:
    return and_(FactRow.scope == scope, _in_force(tx))


def listing(tx: Tx, scope: str, superseded: bool) -> list[Fact]:
    query = (
        select(FactRow).filter_by(scope=scope).where((_unexpired if superseded else _in_force)(tx))
    )
    rows = tx.query(FactRow, query.order_by(FactRow.seq.desc()))
    ids = {None, ERASED, *(row.id for row in rows)}
    return [_fact(row, tx.now) for row in rows if row.superseded_by in ids]


def search(
    tx: Tx, scope: str, query: str, limit: int, nearness: Mapping[str, float] | None
) -> list[Fact]:
    """Rank a scope's facts against a query, and return the best.

    `nearness` is each fact's cosine similarity to the query, if there is an embedding model.
    """
    matches = _shares(tx, scope, query_terms(query))
    if nearness is not None:
        for id in matches.keys() | nearness.keys():
            matches[id] += _MEANING_WEIGHT * (max(nearness.get(id, 0.0), 0.0) - matches[id])
    columns = FactRow.id, FactRow.seq, FactRow.confidence, FactRow.half_life, FactRow.stated_at
    scored = []
    for batch in batches(id for id, match in matches.items() if match > 0):
        rows = tx.connection.execute(select(*columns).where(FactRow.id.in_(batch), _in_force(tx)))
        for id, seq, confidence, half_life, stated_at in rows:
            belief = decayed(confidence, half_life, tx.now - stated_at)
            scored.append((matches[id] * (1 + belief) / 2, seq, id))
    best = heapq.nlargest(limit, scored)
    return [_fact(tx.one(FactRow, id=id), tx.now, score) for score, _, id in best]


def _shares(tx: Tx, scope: str, words: list[dict[str, float]]) -> defaultdict[str, float]:
    """How much of the query each fact has, where a word that is rarer in the scope counts more.

    A database's own rank would count rarity across scopes, and so tell of other tenants' facts.
    """
    shares: defaultdict[str, float] = defaultdict(float)
    count = tx.connection.scalar(select(func.count(FactRow.id)).where(current(tx, scope)))
    if count:
        holders = _holders(tx, tx.one(ScopeRow, id=scope), {t for word in words for t in word})
        # In rising order, so that each fact is left with its best match for the word.
        found = [
            {id: word[term] for term in sorted(word, key=word.__getitem__) for id in holders[term]}
            for word in words
        ]
        weights = [math.log(1 + count / max(len(facts), 1)) for facts in found]
        total = sum(weights)
        for facts, weight in zip(found, weights, strict=True):
            for id, match in facts.items():
                shares[id] += match * weight / total
    return shares


def unindexed(tx: Tx, scope: ScopeRow) -> ColumnElement[bool]:
    """The SQL condition that a current fact is not indexed, or only by an earlier version."""
    version = scope.mark("stem", VERSION)
    indexed = exists().where(WordRow.term == version, WordRow.fact == FactRow.id)
    return and_(current(tx, scope.id), ~indexed)


def is_index_behind(tx: Tx, scope: str) -> bool:
    row = tx.get(ScopeRow, id=scope) if may_index(tx) else None
    if row is None:
        return False
    return tx.connection.scalar(select(FactRow.id).where(unindexed(tx, row)).limit(1)) is not None


def _holders(tx: Tx, scope: ScopeRow, terms: set[str]) -> dict[str, list[str]]:
    """For each term, the current facts that have it."""
    holders: dict[str, list[str]] = {term: [] for term in terms}
    marks = {scope.mark("stem", term): term for term in terms}
    indexed = select(WordRow.term, FactRow.id).join(FactRow, FactRow.id == WordRow.fact)
    for batch in batches(marks):
        rows = tx.connection.execute(indexed.where(WordRow.term.in_(batch), _in_force(tx)))
        for mark, id in rows:
            holders[marks[mark]].append(id)
    rest = select(FactRow.id, FactRow.body).where(unindexed(tx, scope))
    for id, body in tx.connection.execute(rest):
        for term in terms & FactBody.load(body).terms:
            holders[term].append(id)
    return holders


def _fact(row: FactRow, now: float, score: float | None = None) -> Fact:
    content = row.content
    return Fact(
        id=row.id,
        text=content.text,
        topic=content.topic,
        confidence=round(decayed(row.confidence, row.half_life, now - row.stated_at), 3),
        score=None if score is None else round(score, 3),
        provenance=content.sources,
        expires_at=None if row.expires_at is None else datetime.fromtimestamp(row.expires_at, UTC),
        superseded_by=row.superseded_by,
    )
