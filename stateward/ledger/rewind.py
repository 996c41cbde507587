"""Making a state's handler start afresh, from the last step that cannot be taken back."""

from __future__ import annotations

from stateward.ledger import family, steps
from stateward.ledger.schema import EffectRow, StepRow
from stateward.ledger.tx import RunTx

_REDOABLE = ("call", "refresh", "ask")


def rewind(
    tx: RunTx, culprit: str | None, cause: str, *, at: float, by_person: bool = False
) -> None:
    """Void the steps that are to be done again, no sooner than `at`.

    Whatever finished before a write, a wait or an open step began is kept, since that step's
    input may rest on it. `culprit`, the step that failed or diverged, is done again if it can be.
    """
    run, later = tx.run, at if at > tx.now else None
    found = [step for step in tx.all(StepRow, run=run.id, visit=run.visit) if not step.void]
    wrote = {step.parent or step.place for step in found if _wrote(tx, step)}
    own = [step for step in found if not step.parent]
    for step in own:
        if step.place == culprit and step.status != "done" and culprit not in wrote:
            steps.withdraw(tx, "the handler changed", only=culprit)
            step.status = "done"
        elif step.place == culprit and step.kind == "ask" and step.cause:
            # An agent that got no answer goes on from where it was, with its transcript.
            tx.set(step, status="pending", result=None, cause=None, finished=None)
            steps.fresh_budget(tx, step)
            steps.remember(tx, step, not_before=later)
    kept = [
        step
        for step in own
        if step.place in wrote
        or step.status != "done"
        or (step.kind not in _REDOABLE and step.place != culprit)
    ]
    anchor = max((step.created for step in kept), default=0)
    # With nothing written, changed evidence is read anew from the very start, waits or no waits.
    afresh = cause == "external_change" and not wrote and all(step.status == "done" for step in own)
    for step in own:
        if step not in kept and (afresh or step.place == culprit or (step.finished or 0) > anchor):
            tx.set(step, void=True)
    if afresh or all(step.void for step in own):
        run.memo["entered_at"] = at
    if cause == "external_change" and not afresh and by_person:
        run.memo["accepts_change"] = True
    run.memo["round"] = run.memo.get("round", 0) + 1
    if later:
        run.memo["not_before"] = later
        steps.restatus(tx)


def _wrote(tx: RunTx, step: StepRow) -> bool:
    if "child" in step.memo:
        return any(tx.get(EffectRow, run=each) for each in family.members(tx, step.memo["child"]))
    return step.key is not None and tx.one(EffectRow, key=step.key).phase not in (
        "queued",
        "refused",
    )
