"""The tenant scope of a reader: `Reach.covers` as SQL, for every query that crosses runs."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from sqlalchemy import and_, false, or_, select, true

from stateward.core import limits
from stateward.core.reach import Reach, Reaches
from stateward.core.text import check_label
from stateward.ledger.batches import batches
from stateward.ledger.schema import RunRow
from stateward.ledger.tx import Tx

# A run, and each that can be above it.
_LINE: list[Any] = [RunRow.__table__.alias(f"above_{n}") for n in range(limits.DEPTH + 1)]
_JOINED = _LINE[0]
for _below, _above in pairwise(_LINE):
    _JOINED = _JOINED.outerjoin(_above, _above.c.id == _below.c.parent)


def within(row: Any, reaches: Reaches, **equal: str | None) -> Any:
    """The SQL condition that a run, request or dead letter is in reach and has the given values."""

    def one(reach: Reach) -> Any:
        return and_(
            true() if reach.tenants is None else row.tenant.in_(reach.tenants),
            true() if reach.workflows is None else _of_workflows(row, reach.workflows),
        )

    given = {name: check_label(name, value) for name, value in equal.items() if value is not None}
    matches = (getattr(row, name) == value for name, value in given.items())
    return and_(or_(false(), *map(one, reaches)), *matches)


def _of_workflows(row: Any, names: list[str]) -> Any:
    own, named = _LINE[0].c, or_(*(each.c.workflow.in_(names) for each in _LINE))
    above = select(own.id).select_from(_JOINED).correlate_except(*_LINE).where(named)
    if hasattr(row, "parent"):
        below = row.parent.is_not(None) & above.where(own.id == row.parent).exists()
    else:
        below = above.where(own.id == row.run, own.parent.is_not(None)).exists()
    return row.workflow.in_(names) | below


def lineages(tx: Tx, parents: Iterable[str | None]) -> dict[str | None, tuple[str, ...]]:
    """For each run's parent: its workflow, and those of the runs above it."""
    ids = {each for each in parents if each is not None}
    found: dict[str | None, tuple[str, ...]] = dict.fromkeys([None, *ids], ())
    query = select(_LINE[0].c.id, *(each.c.workflow for each in _LINE)).select_from(_JOINED)
    for batch in batches(ids):
        rows = tx.connection.execute(query.where(_LINE[0].c.id.in_(batch)))
        found |= {id: tuple(filter(None, names)) for id, *names in rows}
    return found


def above(tx: Tx, run: RunRow) -> tuple[str, ...]:
    return lineages(tx, [run.parent])[run.parent]
