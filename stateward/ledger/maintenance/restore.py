"""A ledger that was restored from a backup, and so may not know of every write."""

from __future__ import annotations

import hmac
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select, update

from stateward.core.records import ENDED
from stateward.core.state.letters import RESTORED
from stateward.core.state.runs import Opening, RunFacts
from stateward.core.state.steps import Returned
from stateward.core.values import canonical
from stateward.ledger import letters, runs, steps
from stateward.ledger.schema import CheckpointRow, MetaRow, RunRow
from stateward.ledger.tx import RunTx, Tx


def _time(tx: Tx, name: str) -> float | None:
    row = tx.get(MetaRow, name=name)
    return None if row is None else float(row.value)


def restored_at(tx: Tx) -> float | None:
    """When the ledger was last restored; None if never, or if a person has since trusted it."""
    return _time(tx, "restored_at")


def known_until(tx: Tx) -> float:
    """The time of the last change that the backup had."""
    return _time(tx, "known_until") or 0


def advance(tx: Tx, past: int = 0) -> int:
    """Begin a new epoch after a restore. Returns how many unfinished runs it puts in doubt."""
    (row,) = tx.all(MetaRow, "lock", name="epoch")
    # By the clock too, so that restoring one backup twice does not give one epoch twice.
    new = max(int(row.value) + 1, past + 1, int(time.time()))
    tx.set(row, value=str(new))
    if restored_at(tx) is None:
        last = tx.connection.scalar(select(func.max(RunRow.updated_at)))
        tx.put(MetaRow(name="known_until", value=repr(last or 0.0)))
    tx.put(MetaRow(name="restored_at", value=repr(tx.now)))
    tx.delete(MetaRow, name="sealed")
    unfinished = update(RunRow).where(RunRow.ended_at.is_(None))
    return tx.connection.execute(unfinished.values(epoch=new, restored_at=tx.now)).rowcount


def trust(tx: Tx, by: str) -> bool:
    """Record a person's statement that no write is missing. False if none was in doubt."""
    doubting = update(RunRow).where(RunRow.restored_at.is_not(None))
    cleared = tx.connection.execute(doubting.values(restored_at=None)).rowcount
    if restored_at(tx) is None and not cleared:
        return False
    tx.delete(MetaRow, name="restored_at")
    tx.put(MetaRow(name="trusted_by", value=by))
    tx.put(MetaRow(name="trusted_at", value=repr(tx.now)))
    return True


def in_step(run: RunRow | None, seen: Sequence[int] | None) -> bool:
    """Whether the ledger has all that the workflow has `seen` of it: an epoch and a `seq`."""
    if run is None or seen is None:
        return run is not None
    if seen[0] < run.epoch:
        return run.restored_at is not None or run.ended_at is not None
    return (run.epoch, run.seq) >= tuple(seen)


def secret(tx: Tx) -> str:
    """The secret that signs positions. A ledger of the first release is given one now."""
    if (row := tx.get(MetaRow, name="secret")) is None:
        tx.add(row := MetaRow(name="secret", value=secrets.token_hex(32)))
        tx.put(MetaRow(name="secret_at", value=repr(time.time())))
    return row.value


def proof(secret: str, run: str, seen: Sequence[int]) -> str:
    """A signature that shows that the ledger gave this position to this run.

    It is needed because anyone can start a workflow.
    """
    return hmac.new(secret.encode(), canonical([run, seen]).encode(), "sha256").hexdigest()[:16]


@dataclass(frozen=True)
class Position:
    """What a workflow, which began at `began`, says that it has `seen` of its run."""

    seen: Sequence[int] | None
    proof: str
    began: float


def notice(tx: Tx, id: str, told: Position) -> bool:
    """Begin a new epoch if this position shows a restore. Returns whether the ledger issued it.

    A workflow that is older than the ledger's secret can have no proof, and is believed.
    """
    tx.all(MetaRow, "lock", name="epoch")
    if told.seen is None:
        return False
    expected = proof(secret(tx), id, told.seen).encode()
    proven = hmac.compare_digest(expected, told.proof.encode(errors="replace"))
    if not proven and told.began >= (_time(tx, "secret_at") or 0):
        return False
    if told.seen[0] >= runs.epoch(tx) and not in_step(tx.get(RunRow, id=id), told.seen):
        advance(tx, told.seen[0])
    return True


def catch_up(tx: Tx, id: str, workflow: str, task_queue: str, told: Position) -> RunRow | None:
    """Reconcile a run that is not `in_step`, and return its row; None if it never existed."""
    issued, run, at = notice(tx, id, told), tx.get(RunRow, id=id), restored_at(tx)
    if run is None and (issued or at is not None):
        lose(tx, id, workflow, task_queue)
    elif run is not None and at is not None:
        # Its id was started again, after the restore, while its old workflow still ran.
        tx.set(run, epoch=runs.epoch(tx), restored_at=at)
    elif run is not None and not issued:
        doubt(tx, run)
    return tx.get(RunRow, id=id)


def doubt(tx: Tx, run: RunRow) -> None:
    """Have one run look up its writes, on a sign of a restore that cannot be proven.

    A position that a worker of the first release gave has no proof.
    """
    if run.restored_at is None and run.ended_at is None:
        tx.set(run, restored_at=tx.now)


def lose(tx: Tx, id: str, workflow: str, task_queue: str) -> None:
    """Record a run that only Temporal knows of. Its id stays taken, so it is not run again."""
    if tx.get(RunRow, id=id):
        return
    tx.add(
        RunRow(
            id=id,
            workflow=workflow,
            task_queue=task_queue,
            requester="(unknown)",
            input_digest=runs.LOST,
            epoch=runs.epoch(tx),
            created_at=tx.now,
            updated_at=tx.now,
            facts=RunFacts([], [], conversation=False),
        )
    )
    tx.add(CheckpointRow(run=id, visit=0, state="", at=tx.now, content=Opening(None)))
    lost = RunTx(tx.connection, lambda: tx.now, id)
    problem = "Temporal has this run and the ledger does not: it began after the backup was taken"
    runs.close(lost, "failed", by="stateward", reason=problem)
    letters.open_letter(
        lost,
        steps.new(lost, "!lost", "flag", workflow, result=Returned(None)),
        RESTORED,
        problem,
        known="It was started.",
        unknown="Its input, and what it wrote. Check the services before starting it anew.",
    )
    lost.flush()


def hold_ended(tx: RunTx, how: str) -> bool:
    """Hold a run whose workflow ended after the backup, since it may have been cancelled.

    Returns False if the run has ended in the ledger too.
    """
    if tx.run.status in ENDED:
        return False
    if tx.run.facts.rejoined != tx.run.epoch:
        tx.run.facts.rejoined = tx.run.epoch
        steps.close_letters(tx, "")
        letters.open_letter(
            tx,
            None,
            RESTORED,
            f"its workflow {how}, which the restored ledger does not show",
            known="Where the run stood when the backup was taken.",
            unknown="What it did since. After a retry, each write is first looked up, or held.",
        )
    return True
