"""One transaction. `RunTx` also holds a run's row, so a run's writes happen one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Result, Select, bindparam, delete, insert, select, update
from sqlalchemy.orm import class_mapper

from stateward.core import limits
from stateward.core.errors import NotFound
from stateward.core.records import ENDED, RECORDS
from stateward.core.text import clip, line
from stateward.ledger.schema import EffectRow, EntryRow, Row, RunRow

R = TypeVar("R", bound=Row)


# Building a statement costs more than running it on SQLite, so each shape is built once.
@cache
def _statement(verb: str, row: Any, names: tuple[str, ...] = ()) -> Any:
    table = row.__table__
    where = [table.c[name] == bindparam(f"where_{name}") for name in names]
    if verb == "insert":
        return insert(table)
    if verb in ("select", "lock"):
        query = select(table).where(*where)
        return query.with_for_update() if verb == "lock" else query
    return (update if verb == "update" else delete)(table).where(*where)


@cache
def _columns(row: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(row.__table__.c.keys()), tuple(row.__table__.primary_key.columns.keys())


def _bound(where: dict[str, Any]) -> dict[str, Any]:
    return {f"where_{name}": value for name, value in where.items()}


def _loaded(row: type[R], result: Result[Any]) -> list[R]:
    """Not through `__init__`, which has the ORM track each column for a session that we lack."""
    names, blank = result.keys(), class_mapper(row).class_manager.new_instance
    made = []
    for values in result.fetchall():
        made.append(blank())
        vars(made[-1]).update(zip(names, values, strict=True))
    return made


class Tx:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection, self.now = connection, now

    def all(self, row: type[R], _verb: str = "select", **where: Any) -> list[R]:
        found = self.connection.execute(_statement(_verb, row, tuple(where)), _bound(where))
        return _loaded(row, found)

    def get(self, row: type[R], **where: Any) -> R | None:
        return next(iter(self.all(row, **where)), None)

    def one(self, row: type[R], **where: Any) -> R:
        (found,) = self.all(row, **where)
        return found

    def query(self, row: type[R], query: Select[Any]) -> list[R]:
        return _loaded(row, self.connection.execute(query))

    def add(self, *rows: Row) -> None:
        if rows:
            names = _columns(type(rows[0]))[0]
            values = [{name: getattr(row, name) for name in names} for row in rows]
            self.connection.execute(_statement("insert", type(rows[0])), values)

    def set(self, row: Row, **changes: Any) -> None:
        keys = {name: getattr(row, name) for name in _columns(type(row))[1]}
        statement = _statement("update", type(row), tuple(keys))
        self.connection.execute(statement, {**_bound(keys), **changes})
        vars(row).update(changes)

    def put(self, row: Row) -> None:
        """Add the row, or replace the one with its key. Others never find that key missing."""
        names, keys = _columns(type(row))
        values = {name: getattr(row, name) for name in names}
        where = _bound({name: values.pop(name) for name in keys})
        statement = _statement("update", type(row), keys)
        if not self.connection.execute(statement, where | values).rowcount:
            self.add(row)

    def delete(self, row: type[Row], **where: Any) -> None:
        self.connection.execute(_statement("delete", row, tuple(where)), _bound(where))


class RunTx(Tx):
    """Change `run` freely: it is written, with the journal's new entries, on commit."""

    def __init__(self, connection: Connection, clock: Callable[[], float], run: str) -> None:
        super().__init__(connection, 0)
        found = self.all(RunRow, "lock", id=run)
        self.now = clock()  # only now: the lock may have been a long time coming
        if not found:
            raise NotFound(f"there is no run '{line(run)}' in this ledger")
        self.run = found[0]
        self.entries: list[dict[str, Any]] = []
        self.below: list[RunTx] = []
        self._status = self.run.status

    def all(self, row: type[R], _verb: str = "select", **where: Any) -> list[R]:
        # Two runs can share a key's record, so the run's own lock does not guard it.
        return super().all(row, "lock" if row is EffectRow else _verb, **where)

    @property
    def ends_run(self) -> bool:
        return self.run.status in ENDED and self._status not in ENDED

    def next(self) -> int:
        self.run.seq += 1
        return self.run.seq

    def log(
        self,
        kind: str,
        outcome: str,
        summary: str,
        *,
        place: str = "",
        owner: str = "stateward",
        error: str | None = None,
        spent: tuple[int | None, int | None, float | None] = (None, None, None),
        **detail: Any,
    ) -> None:
        assert outcome in RECORDS[kind], (kind, outcome)
        error = error and clip(error, limits.REASON_CHARS)
        self.entries.append(
            {
                "run": self.run.id,
                "seq": self.next(),
                "at": self.now,
                "kind": kind,
                "outcome": outcome,
                "owner": line(owner),
                "state": self.run.state,
                "place": place,
                "input_tokens": spent[0],
                "output_tokens": spent[1],
                "dollars": spent[2],
                "body": [clip(summary, limits.REASON_CHARS), error, detail],
            }
        )

    @contextmanager
    def also(self, run: str) -> Iterator[RunTx]:
        """A run below this one, in the same commit. Locks are only ever taken downward."""
        below = RunTx(self.connection, lambda: self.now, run)
        yield below
        below.flush()
        self.below += [below, *below.below]

    def flush(self) -> None:
        run = self.run
        if self.entries:
            self.connection.execute(_statement("insert", EntryRow), self.entries)
        changes = {"state": run.state, "visit": run.visit, "seq": run.seq, "memo": run.memo}
        if run.status != self._status:
            changes |= {"status": run.status, "ended_at": run.ended_at}
        self.set(run, updated_at=self.now, **changes)
