"""A step's life: opened, waiting, finished or withdrawn; and the run's status that follows."""

from __future__ import annotations

from typing import Any

from stateward.core.records import ENDED, UNSETTLED
from stateward.ledger.schema import EffectRow, LeaseRow, LetterRow, RequestRow, StepRow
from stateward.ledger.tx import RunTx, Tx

OPEN = ("pending", "waiting", "held")


def new(tx: RunTx, place: str, kind: str, name: str, **fields: Any) -> StepRow:
    """A row for `tx.add`. One that is given a `result` is already finished."""
    seq = tx.next()
    if "result" in fields:
        cause = fields["result"].get("cause")
        fields |= {"status": "done", "finished": seq, "finished_at": tx.now, "cause": cause}
    return StepRow(
        run=tx.run.id,
        place=place,
        visit=tx.run.visit,
        kind=kind,
        name=name,
        created=seq,
        created_at=tx.now,
        **fields,
    )


def failed(kind: str, cause: str, message: str, **more: Any) -> dict[str, Any]:
    """The result of a step that gave no value. `kind` is what a state can route."""
    return {"error": message, "kind": kind, "cause": cause, **more}


def remember(tx: Tx, step: StepRow, **memo: Any) -> None:
    """Update the step's memo. None removes an entry."""
    merged = {name: value for name, value in {**step.memo, **memo}.items() if value is not None}
    if merged != step.memo:
        tx.set(step, memo=merged)


def mark(tx: RunTx, step: StepRow, status: str, **memo: Any) -> None:
    remember(tx, step, **memo)
    if step.status != status:
        tx.set(step, status=status)
        restatus(tx)


def finish(tx: RunTx, step: StepRow, result: dict[str, Any]) -> None:
    interrupted = step.status != "pending"
    tx.set(
        step,
        status="done",
        result=result,
        cause=result.get("cause"),
        finished=tx.next(),
        finished_at=tx.now,
    )
    if interrupted:
        close_requests(tx, step.place, result.get("error", "no longer needed"))
    if not release(tx, step):
        # Its letter and its lease outlive it, until a person says what happened.
        restatus(tx)
    elif interrupted:
        close_letters(tx, step.place)


def unsettled(tx: Tx, step: StepRow) -> bool:
    record = tx.get(EffectRow, key=step.key) if step.key else None
    return record is not None and record.phase in UNSETTLED


def release(tx: Tx, step: StepRow) -> bool:
    """Give up the step's lease, unless its write is still unsettled."""
    if unsettled(tx, step):
        return False
    if "lease" in step.memo:
        tx.delete(LeaseRow, run=step.run, place=step.place)
    return True


def close_requests(tx: RunTx, place: str, reason: str) -> None:
    for request in tx.all(RequestRow, run=tx.run.id, place=place, status="open"):
        tx.set(request, status="closed", decided_at=tx.now)
        tx.log("request", "closed", reason, place=place, request=request.id)


def close_letters(tx: RunTx, place: str, status: str = "closed", by: str = "stateward") -> None:
    for letter in tx.all(LetterRow, run=tx.run.id, place=place, status="open"):
        tx.set(letter, status=status, closed_at=tx.now, closed_by=by)
        tx.log("letter", "closed", status, place=place, owner=by, letter=letter.id)
    restatus(tx)


def restatus(tx: RunTx) -> None:
    run = tx.run
    if run.status in ENDED:
        return
    if tx.get(LetterRow, run=run.id, status="open"):
        run.status = "held"
    elif "paused" in run.memo:
        run.status = "paused"
    elif "stopping" not in run.memo and (
        "not_before" in run.memo or tx.get(StepRow, run=run.id, status="waiting")
    ):
        run.status = "waiting"
    else:
        run.status = "running" if run.visit else "queued"


def open_steps(tx: Tx, run: str) -> list[StepRow]:
    return [step for status in OPEN for step in tx.all(StepRow, run=run, status=status)]


def withdraw(tx: RunTx, reason: str, only: str | None = None) -> list[StepRow]:
    """Close the open steps, or those under `only`. Returns those that have a write to settle."""
    settling = []
    for step in open_steps(tx, tx.run.id):
        if only is not None and only not in (step.place, step.parent):
            continue
        if _stop_child(tx, step, reason) or unsettled(tx, step) or _confirmed(tx, step):
            remember(tx, step, withdrawn=reason)
            settling.append(step)
        else:
            finish(tx, step, failed("refused", "cancelled", f"not done: {reason}"))
    return settling


def stop(tx: RunTx, to: str, *, by: str, reason: str, undo: bool, settles: bool = False) -> None:
    """Cancel or abandon: from this commit on no write begins. The runner then ends the run.

    A run whose writes are to be undone `settles`: it waits for a person to settle an unknown one.
    """
    tx.run.memo.pop("paused", None)
    tx.run.memo["stopping"] = {
        "to": to,
        "by": by,
        "reason": reason,
        "undo": undo,
        "settles": undo or settles,
    }
    withdraw(tx, reason)
    close_letters(tx, "")


def _stop_child(tx: RunTx, step: StepRow, reason: str) -> bool:
    """Cancel the step's sub-run. Whether there is one to wait for. Only the top run undoes."""
    if "child" not in step.memo:
        return False
    with tx.also(step.memo["child"]) as below:
        if below.run.status not in ENDED and not {"stopping", "ending"} & below.run.memo.keys():
            settles = tx.run.memo.get("stopping", {}).get("settles", False)
            stop(below, "cancelled", by=tx.run.id, reason=reason, undo=False, settles=settles)
        return below.run.status not in ENDED


def _confirmed(tx: Tx, step: StepRow) -> bool:
    return step.key is not None and tx.one(EffectRow, key=step.key).phase == "confirmed"


def fresh_budget(tx: Tx, step: StepRow) -> None:
    spent = (
        "failures",
        "sends",
        "lost",
        "model",
        "wasted",
        "not_before",
        "hint",
        "recent",
        "note",
        "until",
        "resend_at",
    )
    remember(tx, step, **dict.fromkeys(spent), counted_from=step.memo.get("turn"))
