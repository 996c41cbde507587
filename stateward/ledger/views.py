"""Lists and inboxes. They come from the ledger alone, so they work with every worker down."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from stateward.core import manual
from stateward.core.periods import Moment, period
from stateward.core.records import DeadLetter, Entry, Event, Request, RunSummary, StandIn, Write
from stateward.core.state.letters import WROTE_NOTHING
from stateward.ledger import forms, reach, requests, stand_ins
from stateward.ledger.batches import batches
from stateward.ledger.requests import when
from stateward.ledger.schema import (
    ChunkRow,
    EntryRow,
    LetterRow,
    RequestRow,
    RunRow,
    SignalRow,
)
from stateward.ledger.tx import Tx


def summary(row: RunRow, under: tuple[str, ...] = ()) -> RunSummary:
    names = ("id", "workflow", "status", "state", "requester", "tenant", "parent")
    times = ("created_at", "updated_at", "ended_at", "erased_at")
    return RunSummary(
        **{name: getattr(row, name) for name in names},
        **{name: when(getattr(row, name)) for name in times},
        under=under,
    )


def started(since: Moment | None, until: Moment | None) -> list[Any]:
    """The conditions that a run was started in this period."""
    start, end = period(since, until)
    where = [] if start is None else [RunRow.created_at >= start]
    return where if end is None else [*where, RunRow.created_at < end]


def runs(tx: Tx, *where: Any, limit: int | None, offset: int = 0) -> list[RunSummary]:
    query = select(RunRow).where(*where).order_by(RunRow.created_at.desc(), RunRow.id)
    rows = tx.query(RunRow, query.limit(limit).offset(offset))
    under = reach.lineages(tx, (row.parent for row in rows))
    return [summary(row, under[row.parent]) for row in rows]


def approvals(tx: Tx, *where: Any, limit: int | None = None, offset: int = 0) -> list[Request]:
    """The matching requests, with the one that expires soonest first."""
    query = select(RequestRow).where(*where).order_by(RequestRow.deadline, RequestRow.place)
    return with_people(tx, tx.query(RequestRow, query.limit(limit).offset(offset)))


def with_people(tx: Tx, rows: Sequence[RequestRow]) -> list[Request]:
    """Each request with its run's requesters, and those whose decisions wait for a worker."""
    ids = list({row.run for row in rows})
    people: dict[str, list[str]] = {}
    queued: dict[str, list[str]] = {}
    for batch in batches(ids):
        found: Any = tx.connection.execute(
            select(RunRow.id, RunRow.facts).where(RunRow.id.in_(batch))
        )
        people |= {run: forms.run_facts(stored).requesters for run, stored in found}
        query = (
            select(SignalRow)
            .filter_by(status="queued", kind="decision")
            .where(SignalRow.run.in_(batch))
        )
        for signal in tx.query(SignalRow, query):
            queued.setdefault(signal.subject, []).append(signal.payload["by"])
    current = stand_ins.ending_after(tx, tx.now) if rows else []
    under = _under(tx, ids)
    absences = [stand_ins.view(each) for each in current]
    return [
        requests.view(
            row,
            people[row.run],
            queued.get(row.id, []),
            _standing_in(row, under[row.run], absences),
            under[row.run],
        )
        for row in rows
    ]


def _under(tx: Tx, ids: list[str]) -> dict[str, tuple[str, ...]]:
    parents: dict[str, str | None] = {}
    for batch in batches(ids):
        query = select(RunRow.id, RunRow.parent).where(RunRow.id.in_(batch))
        parents.update(tx.connection.execute(query).all())
    lineages = reach.lineages(tx, parents.values())
    return {id: lineages[parents.get(id)] for id in ids}


def _standing_in(row: RequestRow, under: tuple[str, ...], absences: list[StandIn]) -> list[StandIn]:
    """The stand-ins who may decide a request.

    Each is narrowed to this request, since its reader may see no other tenant or workflow.
    """
    ours = {"tenants": row.tenant and [row.tenant], "workflows": [row.workflow]}
    return [
        each.model_copy(update=ours)
        for each in absences
        if row.status == "open"
        and {row.role, row.escalate_to} & set(each.roles)
        and stand_ins.reaches(each, row.workflow, row.tenant, under)
    ]


def letters(tx: Tx, *where: Any, limit: int | None = None, offset: int = 0) -> list[DeadLetter]:
    query = select(LetterRow).where(*where).order_by(LetterRow.opened_at, LetterRow.id)
    names = ("id", "run", "workflow", "tenant", "status", "place", "error_class", "closed_by")
    rows = tx.query(LetterRow, query.limit(limit).offset(offset))
    under = _under(tx, [row.run for row in rows])
    return [
        DeadLetter(
            **{name: getattr(row, name) for name in names},
            **vars(row.facts) | {"next_eligible_at": when(row.facts.next_eligible_at)},
            opened_at=when(row.opened_at),
            under=under[row.run],
            manual=manual.of_letter(row.error_class),
        )
        for row in rows
    ]


def with_writes(letter: DeadLetter, made: Sequence[Write]) -> DeadLetter:
    """Add its run's other writes to an open dead letter, and to `known` if its step made none."""
    others = [each for each in made if each.key != letter.key]
    if letter.status != "open" or not others:
        return letter
    sent = [each for each in others if each.phase not in ("queued", "refused")]
    counts = Counter(f"{'undo of ' * bool(e.undoes)}{e.effect} ({e.phase})" for e in sent)
    names = ", ".join(f"{n} times {what}" if n > 1 else what for what, n in counts.items())
    known = letter.known
    if names and known == WROTE_NOTHING:
        known = f"The run has already written: {names}. This step added no write."
    return letter.model_copy(update={"writes": others, "known": known})


def entries(tx: Tx, *where: Any, limit: int | None = None) -> list[Entry]:
    query = select(EntryRow).where(*where).order_by(EntryRow.id).limit(limit)
    names = ("id", "run", "seq", "kind", "outcome", "owner", "state", "place")
    return [
        Entry(
            **{name: getattr(row, name) for name in names},
            **dict(zip(("summary", "error", "detail"), row.body, strict=True)),
            at=when(row.at),
        )
        for row in tx.query(EntryRow, query)
    ]


def events(tx: Tx, run: str, after: int, limit: int = 500) -> list[Event]:
    """A run's next journal entries and streamed text, in order.

    They share the run's one sequence, which is taken under its lock, so there are no gaps.
    """
    upto = min(tx.one(RunRow, id=run).seq, after + limit)
    found = [
        Event(seq=each.seq, kind="entry", place=each.place, entry=each)
        for each in entries(tx, EntryRow.run == run, EntryRow.seq > after, EntryRow.seq <= upto)
    ]
    chunks = select(ChunkRow).where(ChunkRow.run == run, ChunkRow.seq > after, ChunkRow.seq <= upto)
    for row in tx.query(ChunkRow, chunks):
        kind: Any = "superseded" if row.text is None else "text"
        found.append(Event(seq=row.seq, kind=kind, place=row.place, text=row.text or ""))
    if not found and upto == after + limit:
        return events(tx, run, upto, limit)
    return sorted(found, key=lambda each: each.seq)
