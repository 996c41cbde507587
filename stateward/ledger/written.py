"""Listing dead letters, each open one with the other writes of its run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from stateward.core.records import DeadLetter
from stateward.ledger import reports, views
from stateward.ledger.batches import batches
from stateward.ledger.schema import EffectRow, RunRow, StepRow
from stateward.ledger.tx import Tx


def letters(tx: Tx, *where: Any, limit: int | None = None) -> list[DeadLetter]:
    found = views.letters(tx, *where, limit=limit)
    held = [each for each in found if each.status == "open"]
    made = {run: reports.writes(tx, run) for run in _may_have_written(tx, held)}
    return [views.with_writes(each, made.get(each.run, [])) for each in found]


def _may_have_written(tx: Tx, held: Sequence[DeadLetter]) -> set[str]:
    """The runs that have a sub-run, or a key other than their dead letter's. Most have neither."""
    keys: dict[str, set[str | None]] = {each.run: set() for each in held}
    parents: set[str | None] = set()
    for ids in batches(keys):
        for row in (EffectRow, StepRow):
            for run, key in tx.connection.execute(select(row.run, row.key).where(row.run.in_(ids))):
                keys[run].add(key)
        parents.update(tx.connection.scalars(select(RunRow.parent).where(RunRow.parent.in_(ids))))
    return {each.run for each in held if each.run in parents or keys[each.run] - {None, each.key}}
