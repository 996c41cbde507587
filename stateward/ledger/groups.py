"""Group commit on SQLite: small transactions that are ready together share one sync.

SQLite takes one commit at a time, so with many runs under way the syncs would set the pace. Each
member has a savepoint, so it fails alone, and none learns its outcome until the commit is on disk.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, text

from stateward.ledger.statements import fetch
from stateward.ledger.tx import RunTx, forget_changes

T = TypeVar("T")
# This bounds how long a group keeps the event loop, and the write lock.
_MOST = 16
_SAVE, _UNDO, _KEEP = (text(f"{verb} member") for verb in ("SAVEPOINT", "ROLLBACK TO", "RELEASE"))


@dataclass
class Member(Generic[T]):
    """One run's transaction, waiting for its group."""

    run: str
    work: Callable[[RunTx], T]
    outcome: asyncio.Future[T]
    context: Context = field(default_factory=copy_context)


@dataclass(frozen=True)
class Applied(Generic[T]):
    """What a transaction returned, and the runs that it changed. It may not have committed yet."""

    result: T
    runs: Sequence[RunTx] = ()


def apart(connection: Connection, apply: Callable[[], Applied[T]]) -> Applied[T] | Exception:
    """Apply one member's changes, or undo them all and return its error.

    If the error has ended the whole transaction, the savepoint is gone, and this raises.
    """
    forget_changes(connection)  # Shared hash chain changes would outlive a rollback.
    fetch(connection, _SAVE)
    outcome: Applied[T] | Exception
    try:
        outcome = apply()
    except Exception as error:
        outcome = error
        fetch(connection, _UNDO)
    fetch(connection, _KEEP)
    return outcome


Outcomes = Sequence[Applied[Any] | Exception]


class Groups:
    """Hands members to `commit` in order of arrival, one group at a time. It waits for no more."""

    def __init__(self, commit: Callable[[list[Member[Any]]], Awaitable[Outcomes]]) -> None:
        self._commit = commit
        self._waiting: list[Member[Any]] = []
        self._task: asyncio.Task[None] | None = None

    def join(self, run: str, work: Callable[[RunTx], T]) -> asyncio.Future[T]:
        """Add a transaction to the next group. Cancelling the future does not withdraw it."""
        loop = asyncio.get_running_loop()
        self._waiting.append(member := Member(run, work, loop.create_future()))
        if self._task is None or self._task.done():
            # It works for every run, so no log line or blame of its own may go to the first.
            self._task = loop.create_task(self._drain(), context=Context())
        return member.outcome

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:_MOST], self._waiting[_MOST:]
            try:
                _tell(group, await self._commit(group))
            except Exception as error:
                _tell(group, [error] * len(group))
            except BaseException as error:
                left, self._waiting = [*group, *self._waiting], []
                _tell(left, [RuntimeError(f"a commit was broken off by {error!r}")] * len(left))
                raise
            if self._waiting:
                await asyncio.sleep(0)


def _tell(members: list[Member[Any]], outcomes: Outcomes) -> None:
    for member, outcome in zip(members, outcomes, strict=True):
        if member.outcome.done():
            continue
        if isinstance(outcome, Exception):
            member.outcome.set_exception(outcome)
        else:
            member.outcome.set_result(outcome.result)
