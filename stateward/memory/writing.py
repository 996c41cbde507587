"""The transactions that change memory. `scope` is always a scope's digest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import select

from stateward.core.errors import NotFound
from stateward.core.values import digest
from stateward.ledger import memories
from stateward.ledger.memories import FactCallRow, FactRow
from stateward.ledger.tx import Tx
from stateward.memory.facts import Change, decayed
from stateward.memory.words import plain, searchable, words

_SOURCES = 5


@dataclass(frozen=True, kw_only=True)
class Statement:
    text: str
    topic: str | None
    confidence: float
    replaces: str | None
    half_life: float | None
    ttl: float | None
    source: dict[str, str]


def once(tx: Tx, key: str, work: Callable[[], Change]) -> Change:
    """A late retry must not bring back a fact that has since been superseded or forgotten."""
    if earlier := tx.get(FactCallRow, key=key):
        return Change.model_validate(earlier.result)
    memories.overwrite_deletions(tx)
    for row in tx.query(FactRow, select(FactRow).where(FactRow.expires_at <= tx.now)):
        _erase(tx, row)
    change = work()
    tx.add(FactCallRow(key=key, result=change.model_dump()))
    return change


def remember(tx: Tx, scope: str, key: str, said: Statement) -> Change:
    wording = digest([scope, plain(said.text)])
    topic, outdated = said.topic, []
    if said.replaces:
        named = tx.get(FactRow, scope=scope, id=said.replaces)
        if named is None or named.slot is None:
            raise NotFound(f"there is no current fact {said.replaces} to replace")
        outdated.append(named)
        # A correction takes over the topic, so that the next fact on it supersedes this one.
        topic = topic or named.body["topic"]
    slot = digest([scope, "topic", plain(topic)]) if topic else wording
    outdated += tx.all(FactRow, scope=scope, slot=slot)
    # The same words under two topics ("yes") are two facts.
    alike = [
        row
        for row in tx.all(FactRow, scope=scope, wording=wording)
        if row.slot is not None and (not topic or row.slot in (slot, wording))
    ]
    known = min(alike, key=lambda row: row.slot != slot, default=None)
    id = known.id if known else f"fact-{digest([scope, key])[:16]}"
    superseded = {row.id: row for row in outdated if row.id != id}
    for row in superseded.values():
        _supersede(tx, row, id)

    source = {**said.source, "at": datetime.fromtimestamp(round(tx.now), UTC).isoformat()}
    expires_at = None if said.ttl is None else tx.now + said.ttl
    if known is None:
        tx.add(
            FactRow(
                id=id,
                scope=scope,
                slot=slot,
                wording=wording,
                confidence=said.confidence,
                half_life=said.half_life,
                stated_at=tx.now,
                expires_at=expires_at,
                body={"text": said.text, "topic": topic or None, "sources": [source]},
            )
        )
        _index(tx, tx.one(FactRow, id=id))
        return Change(status="stored", id=id, superseded=list(superseded))

    first, *later = known.body["sources"]
    left = decayed(known.confidence, known.half_life, tx.now - known.stated_at)
    tx.set(
        known,
        confidence=max(left, said.confidence),
        half_life=said.half_life,
        stated_at=tx.now,
        expires_at=expires_at,
        body={**known.body, "sources": [first, *[*later, source][1 - _SOURCES :]]},
    )
    if topic and known.slot != slot:
        memories.unindex(tx, known)
        tx.set(known, slot=slot, body={**known.body, "topic": topic})
        _index(tx, known)
    return Change(status="confirmed", id=id, superseded=list(superseded))


def forget(tx: Tx, scope: str, id: str | None) -> Change:
    """One fact, or with no id the whole scope."""
    rows = tx.all(FactRow, scope=scope) if id is None else tx.all(FactRow, scope=scope, id=id)
    for row in rows:
        _erase(tx, row)
    # Even if nothing was found: the fact may have expired, which leaves its words in the index.
    memories.purge_index(tx)
    return Change(status="forgotten" if rows else "not_found", id=id)


def _index(tx: Tx, row: FactRow) -> None:
    memories.index(tx, row, words(searchable(row.body)))


def _supersede(tx: Tx, row: FactRow, by: str) -> None:
    memories.unindex(tx, row)
    for older in [*tx.all(FactRow, scope=row.scope, superseded_by=row.id), row]:
        tx.set(older, slot=None, superseded_by=by)


def _erase(tx: Tx, row: FactRow) -> None:
    """Its earlier versions go with it: whoever forgets an address means the old ones too."""
    memories.unindex(tx, row)
    tx.delete(FactRow, scope=row.scope, superseded_by=row.id)
    tx.delete(FactRow, id=row.id)
