"""What erasing runs, pruning and encrypting a ledger do to memory."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import delete, select

from stateward.ledger.batches import batches
from stateward.ledger.memories.tables import (
    ERASED,
    POINTS,
    FactCallRow,
    FactRow,
    FactRunRow,
    WordRow,
    cite,
    hold,
    remove,
)
from stateward.ledger.tx import Tx


def forget_calls(tx: Tx, run_ids: Collection[str]) -> None:
    """Delete the stored results of these runs' memory calls, which can no longer be retried."""
    for batch in batches(run_ids):
        tx.connection.execute(delete(FactCallRow).where(FactCallRow.run.in_(batch)))


def forget_learned_in(tx: Tx, run_ids: Collection[str]) -> int:
    """Remove these runs from every fact's sources, and delete the facts that have no other.

    Returns how many were deleted.
    """
    query = select(FactRow.id, FactRow.scope).join(FactRunRow, FactRunRow.fact == FactRow.id)
    cited: dict[str, str] = {}
    for batch in batches(run_ids):
        cited.update(tx.connection.execute(query.where(FactRunRow.run.in_(batch))).all())
    hold(tx, cited.values())
    runs, gone = set(run_ids), []
    for fact in (row for id in cited for row in tx.all(FactRow, id=id)):
        if others := [each for each in fact.content.sources if each.run not in runs]:
            cite(tx, fact, others)
            continue
        gone.append(fact.id)
        # The facts that it superseded are not this run's to delete, and stay superseded.
        for older in tx.all(FactRow, scope=fact.scope, superseded_by=fact.id):
            tx.set(older, superseded_by=ERASED)
    remove(tx, gone)
    return len(gone)


def drop_plain_indexes(tx: Tx) -> None:
    """Remove what was indexed before the ledger was encrypted."""
    tx.delete(WordRow)
    if tx.connection.dialect.name == "postgresql":
        tx.connection.exec_driver_sql(f"DROP TABLE IF EXISTS {POINTS}")
