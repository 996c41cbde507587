"""Sub-runs and forks."""

from __future__ import annotations

import base64
from typing import Any

from stateward.core import limits
from stateward.core.errors import Conflict, InvalidInput, NotFound
from stateward.core.values import digest
from stateward.ledger import sessions, transcript
from stateward.ledger.schema import CheckpointRow, FileRow, RunRow
from stateward.ledger.tx import RunTx, Tx

_INHERITED = ("requesters", "roles", "scope", "session", "budgets", "fork", "effects", "paused")


def child_id(parent: str, name: str, place: str) -> str:
    return f"{parent[:100].strip()}/{name}-{digest([parent, place])[:12]}"


def spawn(tx: RunTx, id: str, workflow: str, first: dict[str, Any], **memo: Any) -> RunRow:
    """A run under this one, with its requesters, roles, tenant, budgets and shared state."""
    parent = tx.run
    depth = parent.memo.get("depth", 0) + 1
    if depth > limits.DEPTH:
        raise InvalidInput(f"sub-agents and forks may be nested {limits.DEPTH} deep")
    inherited = {name: parent.memo[name] for name in _INHERITED if name in parent.memo}
    row = RunRow(
        id=id,
        workflow=workflow,
        task_queue=parent.task_queue,
        requester=parent.requester,
        tenant=parent.tenant,
        parent=parent.id,
        input_digest=digest([parent.id, workflow, first]),
        epoch=parent.epoch,
        restored_at=parent.restored_at,
        created_at=tx.now,
        updated_at=tx.now,
        memo=inherited
        | {"conversation": False, "root": sessions.root(parent), "depth": depth}
        | memo,
    )
    if known := tx.get(RunRow, id=id):
        if known.input_digest != row.input_digest:
            raise Conflict(f"conflict: the id '{id}' is already taken; choose another id")
        return known
    tx.add(row)
    tx.add(CheckpointRow(run=id, visit=0, state="", at=tx.now, body=first))
    return row


def fork(
    tx: RunTx, id: str, visit: int, *, model: str | None, until: str | None, **start: Any
) -> RunRow:
    """A fork that begins from one of this run's checkpoints, or from `start`'s `state` and body."""
    parent, source = tx.run, tx.get(CheckpointRow, run=tx.run.id, visit=visit)
    if parent.erased_at is not None:
        raise NotFound(f"the run {parent.id} was erased, so it has nothing to fork from")
    if source is None or visit < 1:
        raise NotFound(f"the run {parent.id} has checkpoints 1 to {parent.visit}, and no {visit}")
    begin = {"state": source.state, **source.body, **start}
    for dropped in ("output", "changes"):
        begin.pop(dropped, None)
    scopes = [digest(["fork", id])[:32], *parent.memo.get("fork", {}).get("scopes", [])]
    about = {"of": parent.id, "visit": visit, "model": model, "until": until, "scopes": scopes}
    known = tx.get(RunRow, id=id)
    row = spawn(
        tx,
        id,
        parent.workflow,
        {"input": start.get("changes"), "begin": begin, "model": model},
        fork=about,
    )
    if known is None:
        transcript.branch(tx, parent, visit, row)
    return row


def children(tx: Tx, run: str, *, forks: bool) -> list[RunRow]:
    """Every run under this one. Those that a client forked are not its work, and are left out."""
    found = [
        row
        for row in tx.all(RunRow, parent=run)
        if "detached" not in row.memo and (forks or "fork" not in row.memo)
    ]
    return [*found, *(below for row in found for below in children(tx, row.id, forks=forks))]


def members(tx: Tx, run: str, *, forks: bool = False) -> list[str]:
    return [run, *(row.id for row in children(tx, run, forks=forks))]


def artifact(tx: Tx, run: str, sha: str) -> bytes:
    """A run may read its own files and its ancestors'."""
    at: str | None = run
    while at is not None:
        if row := tx.get(FileRow, run=at, digest=sha):
            return base64.b64decode(row.base64)
        at = tx.one(RunRow, id=at).parent
    raise NotFound(f"the run has no artifact with the digest {sha}")


def keep_file(tx: Tx, run: str, sha: str, body: bytes) -> None:
    if not tx.get(FileRow, run=run, digest=sha):
        tx.add(FileRow(run=run, digest=sha, base64=base64.b64encode(body).decode()))
