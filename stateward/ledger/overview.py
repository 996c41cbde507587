"""Pages, totals and the stream of the journal, each limited to what one reader may see."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

from sqlalchemy import (
    Integer,
    and_,
    case,
    false,
    func,
    literal_column,
    or_,
    select,
    true,
    tuple_,
)

from stateward.core.errors import InvalidInput
from stateward.core.records import ENDED, DeadLetter, Entry, Record, Request, RunSummary, Spend
from stateward.core.text import same_person
from stateward.ledger import reports, views
from stateward.ledger.requests import when
from stateward.ledger.schema import EntryRow, LetterRow, RequestRow, RunRow
from stateward.ledger.tx import Tx

T = TypeVar("T")
URGENT_SECONDS = 3600
SPEND_DAYS = 14
_DAY = 86400
_WAITS = {"Under 1 hour": 3600, "1 to 4 hours": 4 * 3600, "4 to 24 hours": _DAY}
_WAITS |= {"1 to 3 days": 3 * _DAY}
_BATCH = 500
_COMMIT_SECONDS = 10


class Reach(Record):
    """Some workflows, for some tenants. None means all; a list of tenants omits runs with none."""

    workflows: list[str] | None = None
    tenants: list[str] | None = None

    def covers(self, workflow: str, tenant: str | None) -> bool:
        return (self.workflows is None or workflow in self.workflows) and (
            self.tenants is None or tenant in self.tenants
        )


class Page(Record, Generic[T]):
    """Give `next` as `after` for the following page. It is None on the last."""

    items: list[T]
    next: str | None


class Totals(Record):
    """`by_state` counts unfinished runs, and `waiting` open requests by how long they have been.

    `spend` and `cost_by_day` (US dollars, known prices only) cover the last 14 days, in UTC.
    """

    by_status: dict[str, int]
    by_state: dict[str, int]
    waiting: dict[str, int]
    failures: dict[str, int]
    spend: list[Spend]
    cost_by_day: dict[str, float]
    unserved: list[str]


def within(row: Any, reaches: Sequence[Reach]) -> Any:
    def one(reach: Reach) -> Any:
        limits = ((row.workflow, reach.workflows), (row.tenant, reach.tenants))
        return and_(true(), *(column.in_(names) for column, names in limits if names is not None))

    return or_(false(), *map(one, reaches))


def count(tx: Tx, row: Any, *where: Any) -> int:
    return tx.connection.scalar(select(func.count()).select_from(row).where(*where)) or 0


def _past(tx: Tx, key: Sequence[Any], after: str | None) -> Any:
    """A page follows a row and not an offset, so rows that close meanwhile hide no others."""
    if after is None:
        return true()
    found = tx.connection.execute(select(*key).where(key[-1] == after)).first()
    if found is None:
        raise InvalidInput("`after` must be the `next` of an earlier page")
    # MySQL follows no index for a comparison of tuples alone.
    return and_(key[0] >= found[0], tuple_(*key) > tuple_(*found))


def _page(found: list[Any], limit: int) -> Page[Any]:
    return Page(items=found[:limit], next=found[limit - 1].id if len(found) > limit else None)


def open_to(tx: Tx, by: str, roles: Sequence[str] | None) -> list[Any]:
    """As much of "this person may decide it" as SQL can tell. With None, they have every role."""
    row = RequestRow
    own = select(RunRow.id).where(RunRow.id == row.run, RunRow.requester == by).exists()
    where = [row.deadline > tx.now, or_(row.kind != "approval", ~own)]
    if roles is not None:
        escalated = and_(row.escalate_to.in_(roles), row.escalates_at <= tx.now)
        where.append(or_(row.role.is_(None), row.role.in_(roles), escalated))
    return where


def inbox(
    tx: Tx,
    *where: Any,
    keep: Callable[[Request], bool],
    after: str | None,
    limit: int,
    by: str | None = None,
) -> Page[Request]:
    """First what is escalated or in its last hour, then the rest; each by deadline.

    What `by` has already approved is passed over before its body is read.
    """
    ids = (
        id
        for id, votes in _pressing(tx, where, after, limit + 1)
        if by is None or not any(same_person(by, vote["by"]) for vote in votes)
    )
    found: list[Request] = []
    while len(found) <= limit and (batch := list(islice(ids, limit + 1))):
        query = select(RequestRow).where(RequestRow.id.in_(batch))
        rows = {row.id: row for row in tx.query(RequestRow, query)}
        found += filter(keep, views.with_people(tx, [rows[id] for id in batch]))
    return _page(found, limit)


def _pressing(tx: Tx, where: Sequence[Any], after: str | None, size: int) -> Iterator[Any]:
    """The id and votes of each open request, in the inbox's order."""
    row = RequestRow
    urgent = or_(row.deadline < tx.now + URGENT_SECONDS, row.escalates_at <= tx.now)
    group, key = case((urgent, 0), else_=1), (row.deadline, row.id)
    first = tx.connection.scalar(select(group).where(row.id == after)) if after else 0
    # One group at a time follows the index and stops early; one sort would read every request.
    for number in range(first or 0, 2):
        query = select(row.id, row.votes).where(row.status == "open", group == number, *where)
        while True:
            page = query.where(_past(tx, key, after)).order_by(*key).limit(size)
            yield from (rows := tx.connection.execute(page).all())
            if len(rows) < size:
                break
            after, size = rows[-1].id, max(size, _BATCH)
        after = None


def runs(tx: Tx, *where: Any, after: str | None, limit: int) -> Page[RunSummary]:
    past = _past(tx, (-RunRow.created_at, RunRow.id), after)
    return _page(views.runs(tx, past, *where, limit=limit + 1), limit)


def letters(tx: Tx, *where: Any, after: str | None, limit: int) -> Page[DeadLetter]:
    past = _past(tx, (LetterRow.opened_at, LetterRow.id), after)
    found = views.letters(tx, LetterRow.status == "open", past, *where, limit=limit + 1)
    return _page(found, limit)


def totals(tx: Tx, *where: Any) -> Totals:
    """Of the runs that match `where`."""

    def tally(query: Any) -> dict[Any, Any]:
        inner = query.where(*where).subquery()
        *names, amount = inner.c
        total = func.sum(amount)
        found = tx.connection.execute(select(*names, total).group_by(*names).order_by(total.desc()))
        return {row[0] if len(row) == 2 else " · ".join(row[:-1]): row[-1] for row in found}

    one, live = literal_column("1", Integer).label("one"), RunRow.status.not_in(ENDED)
    longest = "Over 3 days"
    age = case(
        *((RequestRow.opened_at > tx.now - most, name) for name, most in _WAITS.items()),
        else_=longest,
    )
    asked = select(age, one).join_from(RequestRow, RunRow, RunRow.id == RequestRow.run)
    waiting = tally(asked.where(RequestRow.status == "open"))
    since = (tx.now // _DAY - SPEND_DAYS + 1) * _DAY
    recent = select(RunRow.id).where(RunRow.updated_at >= since, *where)
    spent = (EntryRow.at >= since, EntryRow.run.in_(recent))
    calls = select(func.floor((EntryRow.at - since) / _DAY), EntryRow.dollars)
    calls = calls.join_from(RunRow, EntryRow, RunRow.id == EntryRow.run)
    daily = tally(calls.where(EntryRow.dollars.is_not(None), *spent))
    queues = select(RunRow.workflow, RunRow.task_queue).where(live, *where).distinct()
    return Totals(
        by_status=tally(select(RunRow.status, one)),
        by_state=tally(select(RunRow.workflow, RunRow.state, one).where(live, RunRow.state != "")),
        waiting={name: waiting.get(name, 0) for name in (*_WAITS, longest)},
        failures=tally(select(LetterRow.error_class, one).join(RunRow, RunRow.id == LetterRow.run)),
        spend=reports.spend(tx, *spent),
        cost_by_day={
            f"{when(since + day * _DAY):%Y-%m-%d}": daily.get(day, 0) for day in range(SPEND_DAYS)
        },
        unserved=sorted(
            {name for name, on in tx.connection.execute(queues).all() if not views.polling(tx, on)}
        ),
    )


def last_entry(tx: Tx) -> int:
    """Where a stream from now begins: before any entry that has its id and is yet to commit."""
    newest = tx.connection.scalar(select(func.max(EntryRow.id))) or 0
    return settled(tx, max(newest - _BATCH, 0))


def settled(tx: Tx, after: int) -> int:
    """The id up to which the journal can be read with no entry appearing later behind it.

    PostgreSQL and MySQL give out ids before commit, so a fresh gap may still be filled.
    """
    query = select(EntryRow.id, EntryRow.at).where(EntryRow.id > after).order_by(EntryRow.id)
    for id, at in tx.connection.execute(query.limit(_BATCH)).all():
        if id != after + 1 and tx.now - at < _COMMIT_SECONDS:
            break
        after = id
    return after


def journal(tx: Tx, *where: Any, of: Sequence[Any], limit: int | None = None) -> list[Entry]:
    """Entries that match `where`, of the runs that match `of`."""
    allowed = select(RunRow.id).where(RunRow.id == EntryRow.run, *of).exists()
    return views.entries(tx, allowed, *where, limit=limit)
