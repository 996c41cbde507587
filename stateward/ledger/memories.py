"""Memory's tables, and the index of words, which is all that differs between databases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, Engine, Index, Integer, LargeBinary, text
from sqlalchemy.orm import Mapped, mapped_column

from stateward.core.errors import InvalidInput
from stateward.ledger.schema import Row
from stateward.ledger.tx import Tx


class FactRow(Row, kw_only=True, eq=False, repr=False):
    """`body` has the text, topic and sources.

    `scope`, `slot` and `wording` are digests, so no collation can make two names equal. One
    current fact holds each slot (its topic, or else its wording); a superseded fact holds none.
    """

    __tablename__ = "stateward_facts"
    __table_args__ = (
        Index("stateward_facts_by_id", "id", unique=True),
        Index("stateward_facts_by_slot", "scope", "slot", unique=True),
        Index("stateward_facts_by_wording", "scope", "wording"),
        Index("stateward_facts_by_successor", "scope", "superseded_by"),
        Index("stateward_facts_by_expiry", "expires_at"),
    )
    serial: Mapped[int] = mapped_column(
        BigInteger().with_variant(Integer(), "sqlite"), primary_key=True, default=None
    )
    id: Mapped[str]
    scope: Mapped[str]
    slot: Mapped[str | None]
    wording: Mapped[str]
    superseded_by: Mapped[str | None] = mapped_column(default=None)
    confidence: Mapped[float]
    half_life: Mapped[float | None]
    stated_at: Mapped[float]
    expires_at: Mapped[float | None]
    body: Mapped[Any]


class FactCallRow(Row, kw_only=True, eq=False, repr=False):
    """What one call to change memory answered, in ids alone, so that a retry changes nothing."""

    __tablename__ = "stateward_fact_calls"
    key: Mapped[str] = mapped_column(primary_key=True)
    result: Mapped[Any]


class SpaceRow(Row, kw_only=True, eq=False, repr=False):
    """An embedding model, known by the vector that it gives for one fixed sentence."""

    __tablename__ = "stateward_fact_spaces"
    id: Mapped[str] = mapped_column(primary_key=True)
    probe: Mapped[Any]


class VectorRow(Row, kw_only=True, eq=False, repr=False):
    __tablename__ = "stateward_fact_vectors"
    fact: Mapped[str] = mapped_column(primary_key=True)
    space: Mapped[str] = mapped_column(primary_key=True)
    vector: Mapped[bytes] = mapped_column(LargeBinary(2**32 - 1))


def check_database(engine: Engine) -> None:
    if engine.dialect.name != "sqlite":
        raise InvalidInput(f"memory needs a SQLite ledger, and this one is {engine.dialect.name}")


def index(tx: Tx, fact: FactRow, words: Sequence[str]) -> None:
    tx.connection.execute(
        text("INSERT INTO stateward_fact_words (rowid, scope, words) VALUES (:n, :scope, :words)"),
        {"n": fact.serial, "scope": _token(fact.scope), "words": " ".join(words)},
    )


def unindex(tx: Tx, fact: FactRow) -> None:
    tx.connection.execute(
        text("DELETE FROM stateward_fact_words WHERE rowid = :n"), {"n": fact.serial}
    )
    tx.delete(VectorRow, fact=fact.id)


def holding(tx: Tx, scope: str, word: str) -> set[int]:
    """The serials of the scope's facts that have the word, in any inflection."""
    quoted = word.replace('"', '""')
    return set(
        tx.connection.scalars(
            text("SELECT rowid FROM stateward_fact_words WHERE stateward_fact_words MATCH :query"),
            {"query": f'scope:"{_token(scope)}" AND words:"{quoted}"'},
        )
    )


def _token(scope: str) -> str:
    # The last digit keeps the stemmer from taking an "ed" or an "e" off the digest.
    return f"{scope}0"


def overwrite_deletions(tx: Tx) -> None:
    """Have this connection zero what it frees. Some builds of SQLite do not by default."""
    tx.connection.exec_driver_sql("PRAGMA secure_delete=ON")


def purge_index(tx: Tx) -> None:
    """FTS5 only marks a row as deleted; its words stay in the index until that is merged."""
    tx.connection.exec_driver_sql(
        "INSERT INTO stateward_fact_words (stateward_fact_words) VALUES ('optimize')"
    )


def purge_log(engine: Engine) -> bool:
    """Empty the write-ahead log, which has old copies of pages. False if a reader was in it."""
    with engine.connect() as connection:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
