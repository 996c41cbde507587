"""Vector similarity, computed by PostgreSQL with pgvector.

The table here is only a copy of the ledger's own vectors, so no migration, backup or move has to
know of pgvector. A search adds what is missing from it, and a foreign key deletes from it.
"""

from __future__ import annotations

import base64
import math
from array import array

from sqlalchemy import Double, cast, column, exc, exists, insert, inspect, literal, select, table
from sqlalchemy.types import UserDefinedType

from stateward.core.errors import InvalidInput
from stateward.core.text import line
from stateward.ledger.batches import batches
from stateward.ledger.memories.reading import current
from stateward.ledger.memories.tables import POINTS, FactRow, VectorRow, hold
from stateward.ledger.store import Ledger
from stateward.ledger.tx import Tx

_LOCK = 0x57A7E3A2E
_SETUP = (
    f"SELECT pg_advisory_xact_lock({_LOCK})",
    "CREATE EXTENSION IF NOT EXISTS vector",
    f"""CREATE TABLE IF NOT EXISTS {POINTS} (
        fact varchar(200), space varchar(200), point vector NOT NULL, PRIMARY KEY (fact, space),
        FOREIGN KEY (fact, space) REFERENCES {VectorRow.__tablename__} ON DELETE CASCADE
    )""",
)
# No such extension (since and before PostgreSQL 15), no privilege, not on the search path.
_LACKING = ("0A000", "58P01", "42501", "42704")


class _Vector(UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **_: object) -> str:
        return "vector"


_points = table(POINTS, column("fact"), column("space"), column("point", _Vector()))


def applies(ledger: Ledger) -> bool:
    """Whether the server can compare this ledger's vectors. It cannot read encrypted ones."""
    return ledger.engine.dialect.name == "postgresql" and ledger.cipher is None


def prepared(tx: Tx) -> bool:
    return inspect(tx.connection).has_table(POINTS)


def prepare(tx: Tx) -> None:
    try:
        for statement in _SETUP:
            tx.connection.exec_driver_sql(statement)
    except exc.DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) not in _LACKING:
            raise
        raise InvalidInput(
            "search by meaning needs pgvector: install it on the ledger's server, and have a "
            f"superuser run CREATE EXTENSION vector in its database ({line(str(error.orig))})"
        ) from None


def uncopied(tx: Tx, scope: str, space: str) -> list[list[str]]:
    """The facts that the table lacks, in batches for `copy`."""
    copied = exists().where(_points.c.fact == FactRow.id, _points.c.space == space)
    return list(
        batches(tx.connection.scalars(select(FactRow.id).where(current(tx, scope), ~copied)))
    )


def copy(tx: Tx, scope: str, space: str, facts: list[str]) -> None:
    hold(tx, [scope])
    copied = exists().where(_points.c.fact == VectorRow.fact, _points.c.space == space)
    query = select(VectorRow).where(VectorRow.fact.in_(facts), VectorRow.space == space, ~copied)
    points = [
        {"fact": row.fact, "space": space, "point": _text(array("f", base64.b64decode(row.vector)))}
        for row in tx.query(VectorRow, query)
    ]
    if points:
        tx.connection.execute(insert(_points), points)


def compare(tx: Tx, scope: str, space: str, wanted: array[float]) -> dict[str, float]:
    distance = _points.c.point.op("<=>", return_type=Double)(cast(literal(_text(wanted)), _Vector))
    query = select(FactRow.id, distance).join(_points, _points.c.fact == FactRow.id)
    rows = tx.connection.execute(query.where(current(tx, scope), _points.c.space == space))
    # A vector of zeros has no direction.
    return {fact: 0.0 if math.isnan(far) else 1 - far for fact, far in rows}


def _text(vector: array[float]) -> str:
    return str(vector.tolist())
