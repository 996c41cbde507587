"""Requests for a person's approval or answer."""

from __future__ import annotations

import secrets
from datetime import UTC, datetime
from typing import Any

from stateward.core.records import Request
from stateward.ledger import steps
from stateward.ledger.schema import RequestRow, StepRow
from stateward.ledger.tx import RunTx


def open_request(
    tx: RunTx, step: StepRow, kind: str, *, seconds: float, body: dict[str, Any], **fields: Any
) -> RequestRow:
    """The id is fresh every time, so no old decision can attach to a new request."""
    run = tx.run
    steps.close_requests(tx, step.place, "replaced by a new request")
    request = RequestRow(
        id=f"rq-{secrets.token_hex(6)}",
        run=run.id,
        place=step.place,
        workflow=run.workflow,
        tenant=run.tenant,
        kind=kind,
        name=step.name,
        opened_at=tx.now,
        deadline=tx.now + seconds,
        body=body,
        **fields,
    )
    tx.add(request)
    what = f"approval of {step.name}" if kind == "approval" else "an answer"
    note = f"{what} by {request.role or 'anyone'} ({request.id})"
    tx.log("request", "opened", note, place=step.place, request=request.id)
    steps.release(tx, step)
    steps.mark(tx, step, "waiting", request=request.id, note=note, until=request.deadline)
    return request


def vote(tx: RunTx, request: RequestRow, cast: dict[str, Any]) -> None:
    """Count a decision that the rules allow. An approval with a `value` is an edit."""
    votes = [*request.votes, cast]
    tx.set(request, votes=votes)
    if cast["verdict"] != "approve":
        status = {"reject": "rejected", "answer": "answered"}[cast["verdict"]]
    elif cast["value"] is not None:
        status = "edited"
    else:
        status = "approved" if len(votes) >= request.body["quorum"] else "open"
    if status in ("approved", "rejected"):
        tx.log(
            "authorization",
            status,
            cast["reason"] or f"{request.name} {status}",
            place=request.place,
            owner=", ".join(each["by"] for each in (votes if status == "approved" else [cast])),
            request=request.id,
            roles=cast["roles"],
            digest=request.digest,
        )
    if status != "open":
        tx.set(request, status=status, decided_at=cast["at"])
        step = tx.one(StepRow, run=request.run, place=request.place)
        if step.status == "waiting":
            steps.mark(tx, step, "pending", note=None, until=None)


def expire(tx: RunTx, request: RequestRow) -> None:
    tx.set(request, status="expired", decided_at=tx.now)
    summary = f"nobody answered {request.id} in time"
    tx.log("authorization", "expired", summary, place=request.place, request=request.id)


def when(seconds: float | None) -> Any:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def view(row: RequestRow, requesters: list[str], queued: list[str] | None = None) -> Request:
    fields = ("id", "run", "workflow", "tenant", "kind", "status", "name", "digest", "role")
    return Request(
        **{name: getattr(row, name) for name in fields},
        **row.body,
        votes=row.votes,
        requesters=requesters,
        opened_at=when(row.opened_at),
        deadline=when(row.deadline),
        escalate_to=row.escalate_to,
        escalates_at=when(row.escalates_at),
        queued=queued or [],
    )
