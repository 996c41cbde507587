"""Marks: small values that change when a run does, read for many runs at once.

Every transaction on a run sets its `updated_at`, so the run's own row says whether to look again.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, select

from stateward.core.records import ENDED
from stateward.ledger.batches import in_batches
from stateward.ledger.schema import RunRow
from stateward.ledger.tx import Tx

_RUNS = RunRow.__table__.c
_MARKS = select(_RUNS.id, _RUNS.parent, _RUNS.status, _RUNS.seq, _RUNS.updated_at)
_BY_ID = _MARKS.where(_RUNS.id.in_(bindparam("keys")))
_BY_PARENT = _MARKS.where(_RUNS.parent.in_(bindparam("keys"))).order_by(_RUNS.id)


class Mark(NamedTuple):
    id: str
    parent: str | None
    status: str
    seq: int
    updated_at: float


def of_runs(tx: Tx, runs: Collection[str]) -> dict[str, list[Mark]]:
    """Each run's own mark, in a list that is empty if there is no such run."""
    found = {mark.id: [mark] for mark in map(Mark._make, in_batches(tx, _BY_ID, runs))}
    return {run: found.get(run, []) for run in runs}


def of_families(tx: Tx, runs: Collection[str]) -> dict[str, list[Mark]]:
    """Each run's own mark, and then those of the runs below it."""
    found = of_runs(tx, runs)
    under = {run: [run] for run in runs}
    while under:
        above, under = under, {}
        for mark in map(Mark._make, in_batches(tx, _BY_PARENT, above)):
            under[mark.id] = above[mark.parent or ""]
            for run in under[mark.id]:
                found[run].append(mark)
    return found


def of_stopped(tx: Tx, runs: Collection[str]) -> dict[str, list[Mark] | None]:
    """As `of_families`, but None for a run that has not ended and has nothing held."""

    def stopped(family: list[Mark]) -> bool:
        return not family or family[0].status in ENDED or any(m.status == "held" for m in family)

    return {run: found if stopped(found) else None for run, found in of_families(tx, runs).items()}
