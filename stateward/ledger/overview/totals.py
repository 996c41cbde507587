"""Counts of runs, requests and dead letters, and what the runs spent."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from sqlalchemy import (
    Integer,
    case,
    func,
    literal_column,
    select,
)

from stateward.core.reach import Reaches
from stateward.core.records import (
    UNFINISHED,
    Record,
    Spend,
    ToolSpend,
)
from stateward.ledger import spending, workers
from stateward.ledger.overview.lists import Filter, matching
from stateward.ledger.requests import when
from stateward.ledger.schema import EntryRow, LetterRow, RequestRow, RunRow
from stateward.ledger.tx import Tx

SPEND_DAYS = 14
_DAY = 86400
_WAITS = {"Under 1 hour": 3600, "1 to 4 hours": 4 * 3600, "4 to 24 hours": _DAY}
_WAITS |= {"1 to 3 days": 3 * _DAY}


class Totals(Record):
    """Counts of runs, and what they spent.

    `by_state` counts unfinished runs, `waiting` open requests by their age, and `failures` open
    dead letters. The rest cover the last 14 days, in UTC. `spend` is on models, and `tool_spend` on
    tools. `cost` and `cost_by_day` are both together, in US dollars, where prices are known.
    """

    by_status: dict[str, int]
    by_state: dict[str, int]
    waiting: dict[str, int]
    failures: dict[str, int]
    spend: list[Spend]
    tool_spend: list[ToolSpend]
    cost: Decimal
    cost_by_day: dict[str, float]
    unserved: list[str]


def totals(tx: Tx, reaches: Reaches, filter: Filter) -> Totals:
    """Count the runs that match, and add up what they spent."""
    where = matching(tx, reaches, filter)

    def tally(query: Any) -> dict[Any, Any]:
        inner = query.where(*where).subquery()
        *names, amount = inner.c
        total = func.sum(amount)
        found = tx.connection.execute(select(*names, total).group_by(*names).order_by(total.desc()))
        return {row[0] if len(row) == 2 else " · ".join(row[:-1]): row[-1] for row in found}

    one, live = literal_column("1", Integer).label("one"), RunRow.status.in_(UNFINISHED)
    longest = "Over 3 days"
    age = case(
        *((RequestRow.opened_at > tx.now - most, name) for name, most in _WAITS.items()),
        else_=longest,
    )
    asked = select(age, one).join_from(RequestRow, RunRow, RunRow.id == RequestRow.run)
    waiting = tally(asked.where(RequestRow.status == "open"))
    held = select(LetterRow.error_class, one).join(RunRow, RunRow.id == LetterRow.run)
    first = int(tx.now // _DAY) - SPEND_DAYS + 1
    recent = select(RunRow.id).where(RunRow.updated_at >= first * _DAY, *where)
    spent = spending.of(tx, EntryRow.at >= first * _DAY, EntryRow.run.in_(recent))
    queues = select(RunRow.workflow, RunRow.task_queue).where(live, *where).distinct()
    return Totals(
        by_status=tally(select(RunRow.status, one)),
        by_state=tally(select(RunRow.workflow, RunRow.state, one).where(live, RunRow.state != "")),
        waiting={name: waiting.get(name, 0) for name in (*_WAITS, longest)},
        failures=tally(held.where(LetterRow.status == "open")),
        spend=spent.models,
        tool_spend=spent.tools,
        cost=spent.cost,
        cost_by_day={
            f"{when((first + day) * _DAY):%Y-%m-%d}": spent.by_day.get(first + day, 0)
            for day in range(SPEND_DAYS)
        },
        unserved=sorted(
            {
                name
                for name, on in tx.connection.execute(queues).all()
                if not workers.polling(tx, on)
            }
        ),
    )
