"""Small SQLite transactions on the event loop's own thread.

Handing one to another thread, and the interpreter's lock back and forth, costs more than it does.
These wait for no other process, and sync just as the others do.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine

_QUICK_SECONDS = 0.005
# A group commit may take that long for each of its members, up to this many.
_MOST_SHARES = 10
# While commits are slow, threads are used instead, for this many times a commit's duration.
_REST = 20
# How long to wait for this process's writer threads, which end far sooner while the loop waits.
_WAIT_SECONDS = 0.05


class Quick:
    """One SQLite connection that stays open. `engine` must not wait when the database is locked."""

    def __init__(self, engine: Engine, writer: threading.Lock) -> None:
        self.engine, self._writer = engine, writer
        self._connection: Connection | None = None
        self._lock, self._user = threading.Lock(), 0
        self._usual = self._rests_until = 0.0

    @property
    def lent(self) -> Connection | None:
        """The connection, if this thread has the turn."""
        if self._user != threading.get_ident():
            return None
        self._connection = self._connection or self.engine.connect()
        return self._connection

    @contextmanager
    def turn(self, *, writes: int) -> Iterator[bool]:
        """Try to take the connection. Yields whether the transaction may run in this thread now.

        `writes` is how many runs' transactions it commits together, and 0 for a read.
        """
        began = time.monotonic()
        if (writes and began < self._rests_until) or not self._lock.acquire(blocking=False):
            yield False
            return
        locked = bool(writes) and self._writer.acquire(timeout=_WAIT_SECONDS)
        began = time.monotonic() if locked else began
        self._user = threading.get_ident()
        try:
            yield locked or not writes
        finally:
            self._user = 0
            self._lock.release()
            if locked:
                self._writer.release()
            if writes:
                self._note(time.monotonic() - began, writes)

    def _note(self, seconds: float, writes: int) -> None:
        """Update the average commit time, and switch to threads for a while if it is too long.

        One slow commit among quick ones is only a checkpoint, or another process's turn on a core.
        """
        self._usual += (seconds / min(writes, _MOST_SHARES) - self._usual) / 4
        if self._usual > _QUICK_SECONDS:
            self._rests_until = time.monotonic() + seconds * _REST

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None
        self.engine.dispose()
