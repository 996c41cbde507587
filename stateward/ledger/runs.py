"""A run's life: created, moved from state to state, and ended."""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import Any

from sqlalchemy import func, select

from stateward.core import inputs, limits
from stateward.core.errors import Conflict
from stateward.core.records import ENDED, UNFINISHED
from stateward.core.state.runs import Checkpoint, Opening, RunFacts, VisitFacts
from stateward.core.state.signals import Accepted
from stateward.core.text import check_new_id, clip
from stateward.core.values import MISSING, digest
from stateward.ledger import budgets, files, letters, sessions, steps
from stateward.ledger.chain.erased import ERASED
from stateward.ledger.schema import (
    BudgetRow,
    CheckpointRow,
    DefinitionRow,
    EffectRow,
    FileRow,
    MetaRow,
    RunRow,
    SignalRow,
    StepRow,
)
from stateward.ledger.tx import RunTx, Tx

LOST = "lost"
ID_IS_TAKEN = (
    "Nothing was started. Ask an operator whether that is the same work: if so, a new id would "
    "make its writes again"
)


def epoch(tx: Tx) -> int:
    """The epoch of a run that begins now. Each restore advances it."""
    return int(tx.one(MetaRow, name="epoch").value)


def create(
    tx: Tx,
    run: str,
    workflow: str,
    start: Any,
    *,
    task_queue: str,
    trace: str | None = None,
    within: str | None = None,
) -> RunRow:
    """Record a `Start`, or return the run that the same start made before."""
    input, by, tenant = start.input, start.by, start.tenant
    input_digest = digest([workflow, input, tenant, start.conversation, start.session, start.scope])
    row, refused = tx.get(RunRow, id=run), None
    if row is not None and row.input_digest != input_digest:
        (row,) = tx.all(RunRow, "lock", id=run)
        corrects = (row.workflow, row.tenant) == (workflow, tenant)
        if corrects and row.input_digest != input_digest and refused_its_input(tx, row):
            row, refused = None, row
    if row is not None and row.input_digest == LOST:
        raise Conflict(
            f"conflict: the run '{run}' was lost in a restore, and may have written; "
            "check the services before starting it under another id"
        )
    if row is not None and not _is_same_start(row, input_digest, workflow, tenant):
        raise Conflict(_taken(row, workflow, tenant))
    if row is None:
        check_new_id(run)
        facts = RunFacts(
            [by], start.roles, start.conversation, scope=start.scope, root=start.within, trace=trace
        )
        facts.within = within
        if start.session is not None:
            facts.session = sessions.enter(tx, start.session, tenant, start.session_ttl)
        row = RunRow(
            id=run,
            workflow=workflow,
            task_queue=task_queue,
            requester=by,
            tenant=tenant,
            session=facts.session.life if facts.session else None,
            input_digest=input_digest,
            epoch=epoch(tx),
            created_at=tx.now,
            updated_at=tx.now,
            facts=facts,
        )
        if refused is not None:
            # The journal goes on: a `seq` that went back would look like a restore.
            row.seq = refused.seq
            for kind in (CheckpointRow, BudgetRow, SignalRow, FileRow):
                tx.delete(kind, run=run)
        budgets.grant(tx, row, start.budget)
        (tx.add if refused is None else tx.put)(row)
        tx.add(CheckpointRow(run=run, visit=0, state="", at=tx.now, content=Opening(input)))
        files.take_in(tx, run, input, start.files)
    return row


def _is_same_start(row: RunRow, input_digest: str, workflow: str, tenant: str | None) -> bool:
    """Whether a start repeats the one that made this run.

    An erased run matches any input, since telling the right one apart would confirm a guess.
    """
    if row.input_digest == ERASED:
        return (row.workflow, row.tenant) == (workflow, tenant)
    return row.input_digest == input_digest


def refused_its_input(tx: Tx, run: RunRow) -> bool:
    """Whether it failed before its first state, so that its id may be started again.

    After a restore that is not known: the id may have been started again since the backup.
    """
    return (
        (run.status, run.visit, run.parent, run.erased_at) == ("failed", 1, None, None)
        and run.facts.visit.reason.startswith(inputs.REFUSED)
        and not tx.checkpoint(run).version
        and run.epoch == epoch(tx)
    )


def _taken(row: RunRow, workflow: str, tenant: str | None) -> str:
    if row.tenant != tenant:
        return f"conflict: the id '{row.id}' is already taken by another run. {ID_IS_TAKEN}"
    other = f"a run of {row.workflow}" if row.workflow != workflow else "a run with other input"
    return (
        f"conflict: the id '{row.id}' is already taken by {other} (status: {row.status}). Nothing "
        f"was started. See what it has done with `stateward show {shlex.quote(row.id)}`: the same "
        "work under a new id would make its writes again"
    )


def move(
    tx: RunTx,
    state: str,
    checkpoint: Checkpoint | None,
    *,
    by: str,
    reason: str,
    code: str | None = None,
) -> None:
    """Enter a state. With no checkpoint, the data stays as it was on entering the last one."""
    run = tx.run
    assert run.status not in ENDED
    checkpoint = checkpoint or replace(tx.checkpoint(run), output=MISSING)
    data = checkpoint.data if checkpoint.version else None
    tx.log(
        "transition",
        "made",
        reason,
        owner=by,
        source=run.state,
        to=state,
        input_digest=digest(data) if run.visit else run.input_digest,
        evidence={each.source: each.digest for each in checkpoint.notes.evidence},
        code=code,
    )
    if run.status == "held":
        steps.close_letters(tx, "")
    run.visit, run.state = run.visit + 1, state
    run.facts.visit = VisitFacts(tx.now, clip(reason, limits.REASON_CHARS))
    run.status = "running" if run.status == "queued" else run.status
    tx.add(CheckpointRow(run=run.id, visit=run.visit, state=state, at=tx.now, content=checkpoint))


def end(tx: RunTx, status: str) -> None:
    tx.run.status, tx.run.ended_at = status, tx.now


def close(tx: RunTx, status: str, *, by: str, reason: str) -> None:
    """End a run at once, because no workflow is left to do it."""
    if tx.run.status not in ENDED:
        for step in steps.withdraw(tx, reason):
            letters.orphan(tx, step, reason)
        if tx.run.facts.ending:
            tx.run.facts.visit.reason = reason
            steps.close_letters(tx, "")
        else:
            move(tx, status, None, by=by, reason=reason)
        end(tx, status)


def receipts(tx: Tx, run: str) -> list[tuple[str, int]]:
    """The effect and the visit of each call of the run that has a confirmed receipt."""
    query = select(StepRow.name, StepRow.visit).join(EffectRow, EffectRow.key == StepRow.key)
    query = query.where(StepRow.run == run, EffectRow.phase == "confirmed", StepRow.kind == "call")
    return [(name, visit) for name, visit in tx.connection.execute(query)]


def unstarted(tx: Tx, task_queue: str, *, before: float, limit: int) -> list[RunRow]:
    """The oldest runs that no worker has taken, of those whose name some worker has known."""
    query = select(RunRow).filter_by(status="queued", task_queue=task_queue)
    query = query.where(RunRow.created_at < before, RunRow.workflow.in_(select(DefinitionRow.name)))
    return tx.query(RunRow, query.order_by(RunRow.created_at).limit(limit))


def unfinished(tx: Tx, task_queue: str) -> list[tuple[str, int]]:
    """The id and the visit of each unfinished run on a task queue."""
    query = select(RunRow.id, RunRow.visit).filter_by(task_queue=task_queue, ended_at=None)
    return [(run, visit) for run, visit in tx.connection.execute(query)]


def last_moved(tx: Tx, task_queue: str) -> float | None:
    """When an unfinished run last changed. None if every run has ended."""
    going = RunRow.status.in_(UNFINISHED)
    query = select(func.max(RunRow.updated_at)).where(going, RunRow.task_queue == task_queue)
    return tx.connection.scalar(query)


def queued_signals(tx: Tx, task_queue: str) -> list[SignalRow]:
    query = select(SignalRow).filter_by(status="queued").join(RunRow, RunRow.id == SignalRow.run)
    query = query.where(RunRow.task_queue == task_queue, RunRow.ended_at.is_(None))
    return tx.query(SignalRow, query)


def stranded_settlements(tx: Tx, task_queue: str) -> list[SignalRow]:
    """The settlements that were still queued when their run ended, in the order of signing."""
    query = select(SignalRow).filter_by(status="queued", kind="settlement")
    query = query.join(RunRow, RunRow.id == SignalRow.run)
    query = query.where(RunRow.task_queue == task_queue, RunRow.ended_at.is_not(None))
    return sorted(tx.query(SignalRow, query), key=lambda row: row.payload["at"])


def unread(tx: Tx, run: str) -> list[tuple[SignalRow, Accepted]]:
    """The messages and events that the run has yet to take, in order."""
    rows = sorted(tx.all(SignalRow, run=run, status="unread"), key=lambda row: row.seq)
    return [(row, row.answer) for row in rows if isinstance(row.answer, Accepted)]
