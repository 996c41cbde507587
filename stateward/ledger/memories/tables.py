"""Memory's tables, and the operations on them that its transactions share."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import BigInteger, Index, delete
from sqlalchemy.orm import Mapped, mapped_column

from stateward.core.values import digest
from stateward.ledger import columns
from stateward.ledger.batches import batches
from stateward.ledger.memories.facts import Source
from stateward.ledger.memories.terms import fact_terms
from stateward.ledger.schema import Row
from stateward.ledger.tx import Tx

# On PostgreSQL, a copy of the vectors in pgvector's type. A search makes it and fills it.
POINTS = "stateward_fact_points"
# In `superseded_by`, when the successor was erased with the run that had stated it.
ERASED = "erased"


@dataclass(frozen=True)
class FactBody:
    """What a fact says, and who said it. Only `load` and `dump` know how that is stored."""

    text: str
    topic: str | None
    stems: list[str]
    sources: list[Source]

    @classmethod
    def load(cls, body: Any) -> Self:
        sources = [Source(**each) for each in body["sources"]]
        return cls(body["text"], body["topic"], body["stems"], sources)

    def dump(self) -> dict[str, Any]:
        sources = [
            each.model_dump(exclude={"at"}, exclude_none=True) | {"at": each.at.isoformat()}
            for each in self.sources
        ]
        return {"text": self.text, "topic": self.topic, "stems": self.stems, "sources": sources}

    @property
    def searchable(self) -> str:
        return f"{self.topic}: {self.text}" if self.topic else self.text

    @property
    def terms(self) -> set[str]:
        return fact_terms(self.searchable, self.stems)


class ScopeRow(Row, kw_only=True, eq=False, repr=False):
    """A memory scope. Whoever changes it locks this row. `id` is the digest of its name."""

    __tablename__ = "stateward_fact_scopes"
    id: Mapped[str] = mapped_column(primary_key=True)
    seq: Mapped[int] = mapped_column(BigInteger, default=0)
    salt: Mapped[Any]

    def mark(self, *parts: str) -> str:
        """A salted digest of text, for an index. Without the salt, a guess cannot be checked."""
        return digest([self.salt, *parts])[:32]


class FactRow(Row, kw_only=True, eq=False, repr=False):
    """One remembered fact. `body` holds a `FactBody`, and `seq` orders a scope's statements.

    `slot` and `wording` are marks. One current fact holds each slot (its topic, or else its
    wording); a superseded fact holds none.
    """

    __tablename__ = "stateward_facts"
    __table_args__ = (
        Index("stateward_facts_by_slot", "scope", "slot", unique=True),
        Index("stateward_facts_by_wording", "scope", "wording"),
        Index("stateward_facts_by_successor", "scope", "superseded_by"),
        Index("stateward_facts_by_expiry", "expires_at"),
    )
    id: Mapped[str] = mapped_column(primary_key=True)
    scope: Mapped[str]
    seq: Mapped[int] = mapped_column(BigInteger)
    slot: Mapped[str | None]
    wording: Mapped[str]
    superseded_by: Mapped[str | None] = mapped_column(default=None)
    confidence: Mapped[float]
    half_life: Mapped[float | None]
    stated_at: Mapped[float]
    expires_at: Mapped[float | None]
    body: Mapped[Any]

    @property
    def content(self) -> FactBody:
        return FactBody.load(self.body)


class WordRow(Row, kw_only=True, eq=False, repr=False):
    """The index of words: `term` is the mark of a term. A search reads facts that are not in it."""

    __tablename__ = "stateward_fact_words"
    __table_args__ = (Index("stateward_fact_words_by_fact", "fact"),)
    term: Mapped[str] = mapped_column(primary_key=True)
    fact: Mapped[str] = mapped_column(primary_key=True)


class FactRunRow(Row, kw_only=True, eq=False, repr=False):
    """A run that is among a fact's sources."""

    __tablename__ = "stateward_fact_runs"
    __table_args__ = (Index("stateward_fact_runs_by_run", "run"),)
    fact: Mapped[str] = mapped_column(primary_key=True)
    run: Mapped[str] = mapped_column(primary_key=True)


class FactCallRow(Row, kw_only=True, eq=False, repr=False):
    """The result of one call that changed memory, as ids alone, so that a retry changes nothing."""

    __tablename__ = "stateward_fact_calls"
    __table_args__ = (Index("stateward_fact_calls_by_run", "run", "at"),)
    key: Mapped[str] = mapped_column(primary_key=True)
    run: Mapped[str | None]
    at: Mapped[float]
    result: Mapped[Any]


class SpaceRow(Row, kw_only=True, eq=False, repr=False):
    """An embedding model, known by the vector that it gives for one fixed sentence."""

    __tablename__ = "stateward_fact_spaces"
    id: Mapped[str] = mapped_column(primary_key=True)
    probe: Mapped[Any]


class VectorRow(Row, kw_only=True, eq=False, repr=False):
    """A fact's embedding in one space. `vector` is 32-bit floats, in base64."""

    __tablename__ = "stateward_fact_vectors"
    fact: Mapped[str] = mapped_column(primary_key=True)
    space: Mapped[str] = mapped_column(primary_key=True)
    vector: Mapped[Any]


def may_index(tx: Tx) -> bool:
    """Whether words may be indexed, which they may not in an encrypted ledger.

    Even salted digests would show which facts share a word, and how many do.
    """
    return tx.connection.dialect not in columns.ciphers


def hold(tx: Tx, scopes: Iterable[str]) -> dict[str, ScopeRow]:
    """Lock scopes, in one order so that two writers cannot each wait for the other."""
    held = {}
    for id in sorted(set(scopes)):
        if not (found := tx.all(ScopeRow, "lock", id=id)):
            found = [ScopeRow(id=id, salt=secrets.token_hex(16))]
            tx.add(*found)
        held[id] = found[0]
    return held


def unindex(tx: Tx, fact: str) -> None:
    tx.delete(WordRow, fact=fact)
    tx.delete(VectorRow, fact=fact)


def remove(tx: Tx, facts: Iterable[str]) -> None:
    for batch in batches(facts):
        for key in (WordRow.fact, VectorRow.fact, FactRunRow.fact, FactRow.id):
            tx.connection.execute(delete(key.class_).where(key.in_(batch)))


def cite(tx: Tx, fact: FactRow, sources: list[Source]) -> None:
    tx.set(fact, body=replace(fact.content, sources=sources).dump())
    tx.delete(FactRunRow, fact=fact.id)
    runs = {source.run for source in sources if source.run is not None}
    tx.add(*(FactRunRow(fact=fact.id, run=run) for run in runs))
