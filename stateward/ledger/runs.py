"""A run's life: created, moved from state to state, and ended."""

from __future__ import annotations

from typing import Any

from stateward.core import limits
from stateward.core.errors import Conflict
from stateward.core.records import ENDED
from stateward.core.text import clip
from stateward.core.values import digest
from stateward.ledger import budgets, letters, sessions, steps
from stateward.ledger.schema import CheckpointRow, MetaRow, RunRow
from stateward.ledger.tx import RunTx, Tx

LOST = "lost"
_OF_ONE_VISIT = (
    "round",
    "retries",
    "route",
    "not_before",
    "review",
    "journalled",
    "accepts_change",
)


def epoch(tx: Tx) -> int:
    """That of a run which begins now. Each restore advances it."""
    return int(tx.one(MetaRow, name="epoch").value)


def create(tx: Tx, run: str, workflow: str, start: Any, *, task_queue: str) -> RunRow:
    """Record a `Start`, or return the run that the same start made before."""
    input, by, tenant = start.input, start.by, start.tenant
    input_digest = digest([workflow, input, tenant, start.conversation, start.session, start.scope])
    row = tx.get(RunRow, id=run)
    if row is not None and row.input_digest == LOST:
        raise Conflict(
            f"conflict: the run '{run}' was lost in a restore, and may have written; "
            "check the services before starting it under another id"
        )
    if row is not None and row.input_digest != input_digest:
        other = f"a run of {row.workflow}" if row.workflow != workflow else "a run with other input"
        raise Conflict(f"conflict: the id '{run}' is already taken by {other}; choose another id")
    if row is None:
        row = RunRow(
            id=run,
            workflow=workflow,
            task_queue=task_queue,
            requester=by,
            tenant=tenant,
            input_digest=input_digest,
            epoch=epoch(tx),
            created_at=tx.now,
            updated_at=tx.now,
            memo={"requesters": [by], "roles": start.roles, "conversation": start.conversation},
        )
        row.memo |= {
            name: value for name, value in (("scope", start.scope), ("root", start.within)) if value
        }
        if start.session is not None:
            row.memo["session"] = sessions.enter(tx, start.session, tenant, start.session_ttl)
            row.session = row.memo["session"]["life"]
        budgets.grant(tx, row, start.budget)
        tx.add(row)
        tx.add(CheckpointRow(run=run, visit=0, state="", at=tx.now, body={"input": input}))
    return row


def last_checkpoint(tx: RunTx) -> dict[str, Any]:
    last = tx.one(CheckpointRow, run=tx.run.id, visit=tx.run.visit).body
    return {name: last[name] for name in ("data", "version", "notes") if name in last}


def move(
    tx: RunTx,
    state: str,
    checkpoint: dict[str, Any] | None,
    *,
    by: str,
    reason: str,
    code: str | None = None,
) -> None:
    """Enter a state. With no checkpoint, the data stays as it was on entering the last one."""
    run = tx.run
    assert run.status not in ENDED
    checkpoint = last_checkpoint(tx) if checkpoint is None else checkpoint
    evidence = checkpoint.get("notes", {}).get("evidence", [])
    tx.log(
        "transition",
        "made",
        reason,
        owner=by,
        source=run.state,
        to=state,
        input_digest=digest(checkpoint.get("data")) if run.visit else run.input_digest,
        evidence={each["source"]: each["digest"] for each in evidence},
        code=code,
    )
    if run.status == "held":
        steps.close_letters(tx, "")
    run.visit, run.state = run.visit + 1, state
    run.memo = {name: value for name, value in run.memo.items() if name not in _OF_ONE_VISIT}
    run.memo |= {"entered_at": tx.now, "reason": clip(reason, limits.REASON_CHARS)}
    run.status = "running" if run.status == "queued" else run.status
    tx.add(CheckpointRow(run=run.id, visit=run.visit, state=state, at=tx.now, body=checkpoint))


def end(tx: RunTx, status: str) -> None:
    tx.run.status, tx.run.ended_at = status, tx.now


def close(tx: RunTx, status: str, *, by: str, reason: str) -> None:
    """End a run at once, because no workflow is left to do it."""
    if tx.run.status not in ENDED:
        for step in steps.withdraw(tx, reason):
            if "child" in step.memo:
                steps.finish(tx, step, steps.failed("refused", "cancelled", f"not done: {reason}"))
            else:
                letters.orphan(tx, step, reason)
        if "ending" in tx.run.memo:
            tx.run.memo["reason"] = reason
            steps.close_letters(tx, "")
        else:
            move(tx, status, None, by=by, reason=reason)
        end(tx, status)
