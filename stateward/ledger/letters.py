"""Dead letters: what is known, what is not, and what an operator can do about it."""

from __future__ import annotations

import secrets
from typing import Any

from stateward.core import limits
from stateward.core.text import clip
from stateward.ledger import steps
from stateward.ledger.requests import when
from stateward.ledger.schema import CheckpointRow, EffectRow, LetterRow, RequestRow, StepRow
from stateward.ledger.tx import RunTx

_KNOWN = {
    "queued": ("The write has not happened.", None),
    "refused": ("The service refused, and nothing happened.", None),
    "unknown": ("The write was sent, and no receipt came back.", "Whether the service made it."),
    "stored": ("The service gave a receipt.", "Whether the write reads back as it should."),
    "mismatch": ("The service gave a receipt, but the readback disagrees.", "Which is right."),
    "confirmed": ("The write was made.", None),
    "undone": ("The write was made, and undone.", None),
}


def open_letter(
    tx: RunTx,
    step: StepRow | None,
    error_class: str,
    error: str,
    *,
    retry_resends: bool = False,
    eligible_at: float | None = None,
    observed: Any = None,
    **more: Any,
) -> None:
    """Open a letter for a step, or with None for the state's handler. One place has one letter."""
    run, place = tx.run, step.place if step else ""
    if not tx.get(LetterRow, run=run.id, place=place, status="open"):
        record = tx.get(EffectRow, key=step.key) if step and step.key else None
        if record is not None and record.phase == "sent":
            tx.set(record, phase="unknown")
            tx.log("effect", "unknown", record.effect, place=place, key=record.key, error=error)
        known, unknown = _KNOWN[record.phase] if record else ("This step wrote nothing.", None)
        if retry_resends and eligible_at and eligible_at > tx.now:
            unknown = f"{unknown} A frozen worker may send until {when(eligible_at):%H:%M:%S} UTC."
        body = {
            "state": run.state,
            "step": step.name if step else run.state,
            "error": clip(error, limits.REASON_CHARS),
            "known": known,
            "unknown": unknown,
            "evidence": _evidence(tx, step, record) | ({"observed": observed} if observed else {}),
            "attempts": len(record.body["tries"]) if record else _failures(step),
            "key": record and record.key,
            "retry_resends": retry_resends,
            "next_eligible_at": eligible_at or tx.now,
            **more,
        }
        letter = LetterRow(
            id=f"dl-{secrets.token_hex(6)}",
            run=run.id,
            place=place,
            workflow=run.workflow,
            tenant=run.tenant,
            error_class=error_class,
            opened_at=tx.now,
            body=body | {"actions": _actions(body, live=step is None or step.status != "done")},
        )
        tx.add(letter)
        tx.log("letter", "opened", error_class, place=place, error=error, letter=letter.id)
    steps.restatus(tx)


def hold(tx: RunTx, step: StepRow, error_class: str, error: str, **options: Any) -> None:
    open_letter(tx, step, error_class, error, **options)
    steps.release(tx, step)
    steps.mark(tx, step, "held", note=None, until=None, not_before=None)


def orphan(tx: RunTx, step: StepRow, reason: str) -> None:
    """End a step whose write is unsettled. Its letter, and its lease, stay for a person."""
    record = tx.one(EffectRow, key=step.key)
    if record.phase == "confirmed":
        return steps.finish(tx, step, {"value": record.body["receipt"]})
    steps.finish(tx, step, steps.failed("refused", "unsettled", f"outcome unknown: {reason}"))
    open_letter(tx, step, "unknown_outcome", f"{step.name} was not settled: {reason}")
    for letter in tx.all(LetterRow, run=tx.run.id, place=step.place, status="open"):
        tx.set(letter, body=letter.body | {"actions": _actions(letter.body, live=False)})


def _actions(body: dict[str, Any], *, live: bool) -> dict[str, str]:
    actions = {}
    if live and body["retry_resends"]:
        actions["retry"] = "You say that it did not happen. It is checked again, then sent again."
    elif live:
        actions["retry"] = "Resume from this step, with a fresh budget. No write is repeated."
    if body["key"]:
        actions["resolve"] = "You say that it happened, and give its receipt. Nothing is sent."
    actions["abandon"] = "End the run as failed." if live else "Close this letter as it stands."
    return actions


def _failures(step: StepRow | None) -> int:
    return int(step.memo.get("failures", 1)) if step else 1


def _evidence(tx: RunTx, step: StepRow | None, record: EffectRow | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if step is not None and step.kind in ("call", "refresh", "approval"):
        found["arguments"] = step.memo.get("frozen", step.input)
    if step is not None and "request" in step.memo:
        found["evidence"] = tx.one(RequestRow, id=step.memo["request"]).body.get("evidence")
    if record is not None:
        kept = ("arguments", "evidence", "receipt", "late_receipts")
        found |= {name: record.body[name] for name in kept if name in record.body}
    checkpoint = tx.one(CheckpointRow, run=tx.run.id, visit=tx.run.visit)
    if observed := checkpoint.body.get("notes", {}).get("evidence"):
        found["observed"] = observed
    return found
