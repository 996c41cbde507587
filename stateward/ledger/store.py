"""Opening the ledger, and running transactions on it."""

from __future__ import annotations

import asyncio
import base64
import contextvars
import logging
import secrets
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, exc, inspect, text

from stateward.core.errors import InvalidInput, StatewardError, Unreachable
from stateward.core.text import line
from stateward.crypto.encryption import Cipher
from stateward.ledger import columns, databases, groups
from stateward.ledger.first_chains import chain_old_runs
from stateward.ledger.groups import Applied, Member, Outcomes
from stateward.ledger.migrate import VERSION_TABLE, migrate
from stateward.ledger.quick import Quick
from stateward.ledger.schema import MetaRow
from stateward.ledger.statements import fetch
from stateward.ledger.tx import RunTx, Tx, forget_changes
from stateward.settings import Settings

T = TypeVar("T")
# Not structlog, which loads Rich: clients import this module too.
log = logging.getLogger("stateward")

# For code outside the ledger, which does not import SQLAlchemy.
DatabaseError = exc.SQLAlchemyError
DatabaseUrl = URL

_RACES = 20
_STALL_SECONDS = 1
_BEGIN, _BEGIN_WRITING = text("BEGIN"), text("BEGIN IMMEDIATE")


def _is_ledger(tx: Tx) -> bool:
    return inspect(tx.connection).has_table(VERSION_TABLE)


def set_sealed(tx: Tx, why: str | None) -> None:
    """Record why the ledger may only be read; with None, that it may be written again."""
    if why is None:
        tx.delete(MetaRow, name="sealed")
    else:
        tx.put(MetaRow(name="sealed", value=why))


def has_id(tx: Tx, id: str) -> bool:
    return tx.get(MetaRow, name="id", value=id) is not None


class Clock:
    """The time that deadlines go by. Only tests set `ahead`, to skip a wait."""

    ahead = 0.0

    def now(self) -> float:
        return time.time() + self.ahead


class Ledger:
    """An open ledger. Each transaction is an idempotent function, run again after an outage.

    Args:
        patience: Seconds to wait out an outage before `Unreachable`; None waits for ever.
        url: Another ledger than that of the settings.
        create: Whether to make a ledger in a database that has none.

    Attributes:
        sealed: Why it may only be read: it is a backup, or has been copied elsewhere.
        committed: Called with each run's transaction once that has committed.
        stalls: What each transaction that has been failing for a while last failed with.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        patience: float | None = 10,
        clock: Clock | None = None,
        url: URL | None = None,
        create: bool = True,
    ) -> None:
        if url is None and settings.database_url is None:
            settings.make_home()
        url = url or databases.ledger_url(settings)
        self.clock, self._patience, self.cipher = clock or Clock(), patience, Cipher.of(settings)
        shown = url.set(drivername=url.get_backend_name(), query={})
        self.name = shown.render_as_string(hide_password=True)
        self.sealed: str | None = None
        self.committed: Callable[[RunTx], None] | None = None
        self.stalls: dict[object, str] = {}
        self._reader, self.engine = databases.engines(url)
        self._sqlite = url.drivername == "sqlite"
        # SQLite makes a blocked writer sleep and poll; a lock hands over at once.
        self._writer = threading.Lock() if self._sqlite else None
        self._quick = self._writer and Quick(databases.impatient(url), self._writer)
        self._groups = groups.Groups(self._commit_group) if self._sqlite else None
        for engine in (self._reader, self.engine, self._quick and self._quick.engine):
            if engine and self.cipher is not None:
                columns.ciphers[engine.dialect] = self.cipher
        self._closed = False
        self._threads = ThreadPoolExecutor(databases.CONNECTIONS, thread_name_prefix="ledger")
        try:
            # SQLite's first connections must take turns too, as they switch on its log.
            meta = None if self._sqlite else self.transact(self._meta, write=False)
            if meta is None:
                with databases.alone(self.engine):
                    meta = self.transact(self._meta, write=False)
                    if not (meta or create or self.transact(_is_ledger, write=False)):
                        raise InvalidInput(f"{self.name} holds no ledger")
                    meta = meta or self.transact(self._prepare, write=True)
            if "unchained" in meta:
                with databases.alone(self.engine):
                    after: str | None = ""
                    while after is not None:
                        after = self.transact(partial(chain_old_runs, after=after), write=True)
        except (exc.DBAPIError, OSError, TypeError, StatewardError) as error:
            self.close()
            raise error if isinstance(error, StatewardError) else self._unreachable(error) from None
        self.id, self.sealed = meta["id"], meta.get("sealed")

    def _meta(self, tx: Tx) -> dict[str, str] | None:
        """The metadata; None if the ledger must first be made, upgraded or marked as encrypted."""
        if not migrate(tx.connection, upgrade=False):
            return None
        meta = {row.name: row.value for row in tx.all(MetaRow)}
        if "key_check" in meta:
            # Else a process with no keys, or with others, would add content that nobody can read.
            if self.cipher is None:
                raise InvalidInput(columns.NO_KEYS)
            self.cipher.open(base64.b64decode(meta["key_check"]))
        return meta if "id" in meta and (self.cipher is None or "key_check" in meta) else None

    def _prepare(self, tx: Tx) -> dict[str, str]:
        migrate(tx.connection, upgrade=True)
        if not tx.get(MetaRow, name="id"):
            tx.add(MetaRow(name="id", value=uuid.uuid4().hex), MetaRow(name="epoch", value="1"))
            tx.add(MetaRow(name="secret", value=secrets.token_hex(32)))
        if not tx.get(MetaRow, name="key_check"):
            self.note_key(tx)
        meta = self._meta(tx)
        assert meta is not None
        return meta

    def note_key(self, tx: Tx) -> None:
        """Record the current key, so that only a process that has it can open the ledger."""
        if self.cipher is not None:
            tx.put(
                MetaRow(name="key_check", value=base64.b64encode(self.cipher.seal(b"")).decode())
            )

    def transact(self, work: Callable[[Any], T], *, write: bool, run: str | None = None) -> T:
        """Run a transaction once, with no retry, in the calling thread."""
        if write and self.sealed:
            raise InvalidInput(f"the ledger {self.name} can only be read: {self.sealed}")
        try:
            with self._begin(write=write) as connection:
                if self._sqlite:
                    fetch(connection, _BEGIN_WRITING if write else _BEGIN)
                applied = self._apply(connection, work, run)
        except exc.StatementError as error:
            raise error.orig if isinstance(error.orig, StatewardError) else error from None
        return self._announce(applied).result

    def _apply(self, on: Connection, work: Callable[[Any], T], run: str | None) -> Applied[T]:
        tx = Tx(on, self.clock.now()) if run is None else RunTx(on, self.clock.now, run)
        try:
            result = work(tx)
        except StopIteration as error:  # No future can carry it, so its caller would wait for ever.
            raise RuntimeError("a transaction raised StopIteration") from error
        if isinstance(tx, RunTx):
            tx.flush()
        tx.finish()
        return Applied(result, (tx, *tx.below) if isinstance(tx, RunTx) else ())

    def _announce(self, applied: Applied[T]) -> Applied[T]:
        for each in applied.runs:
            try:
                if self.committed is not None:
                    self.committed(each)
            except Exception:  # The commit stands, and must not look failed.
                log.exception("could not report a commit of the run %s", each.run.id)
        return applied

    def _transact_group(self, members: list[Member[Any]]) -> Outcomes:
        if len(members) == 1:
            (lone,) = members
            return [Applied(lone.context.run(self.transact, lone.work, write=True, run=lone.run))]

        def apply(on: Connection, member: Member[T]) -> Applied[T] | Exception:
            return groups.apart(
                on, lambda: member.context.run(self._apply, on, member.work, member.run)
            )

        outcomes = self.transact(lambda tx: [apply(tx.connection, m) for m in members], write=True)
        return [self._announce(each) if isinstance(each, Applied) else each for each in outcomes]

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[Connection]:
        if connection := self._quick and self._quick.lent:
            try:
                with connection.begin():
                    yield connection
            finally:
                forget_changes(connection)
            return
        engine = self.engine if write else self._reader
        with (write and self._writer) or nullcontext(), engine.begin() as connection:
            yield connection

    async def read(self, work: Callable[[Tx], T]) -> T:
        return await self._patiently(lambda: self.transact(work, write=False))

    async def read_by_key(self, work: Callable[[Tx], T]) -> T:
        """Run a read that is quick however large the ledger is, without a thread if possible."""
        attempt = partial(self.transact, work, write=False)
        return await self._quickly(attempt, self._patiently, writes=0)

    async def write(self, work: Callable[[Tx], T]) -> T:
        return await self._patiently(lambda: self.transact(work, write=True))

    async def transaction(self, run: str, work: Callable[[RunTx], T], *, small: bool = False) -> T:
        """Write with the run's row locked. A `small` one changes a few rows, by key."""
        if small and self._groups:
            with suppress(exc.SQLAlchemyError):  # It is then tried alone, and with patience.
                return await self._groups.join(run, work)
        return await self._patiently(partial(self.transact, work, write=True, run=run))

    async def _commit_group(self, members: list[Member[Any]]) -> Outcomes:
        attempt = partial(self._transact_group, members)
        return await self._quickly(attempt, self._in_a_thread, writes=len(members))

    async def _quickly(
        self,
        attempt: Callable[[], T],
        slowly: Callable[[Callable[[], T]], Awaitable[T]],
        *,
        writes: int,
    ) -> T:
        """Run a transaction on the event loop if possible. On a database error, use `slowly`."""
        if self._quick and not self._closed:
            with suppress(exc.SQLAlchemyError), self._quick.turn(writes=writes) as ours:
                if ours:
                    return attempt()
        return await slowly(attempt)

    async def _patiently(self, attempt: Callable[[], T]) -> T:
        began, races, pause = time.monotonic(), 0, 0.05
        while True:
            try:
                return await self._in_a_thread(attempt)
            except exc.IntegrityError:
                # Another process added the same row first; the next pass will find it.
                races += 1
                if races > _RACES:
                    raise
            except exc.SQLAlchemyError as error:
                if remedy := databases.remedy(error):
                    # A value that is too large is the caller's fault, as in `check_size`.
                    kind = InvalidInput if remedy == databases.TOO_LARGE else Unreachable
                    raise kind(str(self._unreachable(error))) from None
                if not databases.is_outage(error):
                    raise
                if self._patience is not None and time.monotonic() - began > self._patience:
                    raise self._unreachable(error) from None
                if self._patience is None:
                    log.warning("waiting: %s", self._unreachable(error))
                if time.monotonic() - began > _STALL_SECONDS:
                    self.stalls[attempt] = str(self._unreachable(error))
                try:
                    await asyncio.sleep(pause)
                finally:
                    self.stalls.pop(attempt, None)
                pause = min(pause * 2, 2)

    def _in_a_thread(self, attempt: Callable[[], T]) -> asyncio.Future[T]:
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        try:
            return loop.run_in_executor(self._threads, context.run, attempt)
        except RuntimeError:
            if not self._closed:
                raise
            raise StatewardError("the client is closed; use it inside its `with` block") from None

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = line(str(getattr(error, "orig", error)), 300)
        if isinstance(error, exc.SQLAlchemyError) and (remedy := databases.remedy(error)):
            cause = f"{cause}. Waiting will not help: {remedy}"
        return Unreachable(f"cannot use the ledger {self.name}: {cause}")

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown()
        if self._quick:
            self._quick.close()
        self._reader.dispose()
        self.engine.dispose()
