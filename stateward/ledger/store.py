"""Opening the ledger, and running transactions on it."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from stateward.core.errors import InvalidInput, Unreachable
from stateward.core.text import line
from stateward.ledger.migrate import migrate
from stateward.ledger.schema import MetaRow
from stateward.ledger.tx import RunTx, Tx
from stateward.settings import Settings

T = TypeVar("T")
# Not structlog, which loads Rich: clients import this module too.
log = logging.getLogger("stateward")


class Clock:
    """The time that deadlines go by. Only tests set `ahead`, to skip a wait."""

    ahead = 0.0

    def now(self) -> float:
        return time.time() + self.ahead


def ledger_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / "ledger.db"))
    try:
        url = make_url(settings.database_url.get_secret_value().strip())
    except (exc.ArgumentError, ValueError):
        raise InvalidInput(
            "STATEWARD_DATABASE_URL is not a URL such as sqlite:///ledger.db"
        ) from None
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise InvalidInput("STATEWARD_DATABASE_URL must name a file: a ledger in memory is lost")
    return url


def _engine(url: URL) -> Engine:
    try:
        if url.get_backend_name() != "sqlite":
            return create_engine(url, pool_size=8, isolation_level="READ COMMITTED")
        engine = create_engine(url, pool_size=8, connect_args={"isolation_level": None})
    except (exc.NoSuchModuleError, ImportError) as error:
        raise InvalidInput(
            f"STATEWARD_DATABASE_URL: no driver for {url.drivername}: {error}"
        ) from None

    @event.listens_for(engine, "connect")
    def durable(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")
        # Each commit of any process empties a connection's page cache; mapped pages stay shared.
        connection.execute("PRAGMA mmap_size=1073741824")

    return engine


class Ledger:
    """A transaction is a function. It is run again after an outage, so it must be idempotent.

    Args:
        patience: Seconds to wait out an outage before `Unreachable`; None waits for ever.
    """

    def __init__(
        self, settings: Settings, *, patience: float | None = 10, clock: Clock | None = None
    ) -> None:
        url = ledger_url(settings)
        if settings.database_url is None:
            settings.make_home()
        self.clock, self._patience = clock or Clock(), patience
        self._name = url.render_as_string(hide_password=True).partition("?")[0]
        self._sqlite = url.get_backend_name() == "sqlite"
        self.engine = _engine(url)
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="ledger")
        # SQLite makes a blocked writer sleep and poll; a lock hands over at once.
        self._writer: AbstractContextManager[Any] = (
            threading.Lock() if self._sqlite else nullcontext()
        )
        if self._sqlite and not Path(str(url.database)).absolute().parent.is_dir():
            raise Unreachable(f"the folder of the ledger {self._name} does not exist")
        try:
            with FileLock(f"{url.database}.lock") if self._sqlite else nullcontext():
                meta = self.transact(self._prepare, write=False)
                if meta is None:
                    meta = self.transact(lambda tx: self._prepare(tx, True), write=True)
        except (exc.DBAPIError, OSError) as error:
            self.close()
            raise self._unreachable(error) from None
        assert meta is not None
        self.id, self.epoch = meta["id"], int(meta["epoch"])

    @staticmethod
    def _prepare(tx: Tx, upgrade: bool = False) -> dict[str, str] | None:
        if not migrate(tx.connection, upgrade=upgrade):
            return None
        if upgrade and not tx.all(MetaRow):
            tx.add(MetaRow(name="id", value=uuid.uuid4().hex), MetaRow(name="epoch", value="1"))
        return {row.name: row.value for row in tx.all(MetaRow)} or None

    def transact(self, work: Callable[[Any], T], *, write: bool, run: str | None = None) -> T:
        """One attempt, in the calling thread."""
        with self._writer if write else nullcontext(), self.engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            if run is None:
                return work(Tx(connection, self.clock.now()))
            tx = RunTx(connection, self.clock.now(), run)
            result = work(tx)
            tx.flush()
            return result

    async def read(self, work: Callable[[Tx], T]) -> T:
        return await self._patiently(lambda: self.transact(work, write=False))

    async def write(self, work: Callable[[Tx], T]) -> T:
        return await self._patiently(lambda: self.transact(work, write=True))

    async def change(self, run: str, work: Callable[[RunTx], T]) -> T:
        """Write with the run's row locked."""
        return await self._patiently(lambda: self.transact(work, write=True, run=run))

    async def _patiently(self, attempt: Callable[[], T]) -> T:
        began, races, pause = time.monotonic(), 0, 0.05
        while True:
            try:
                return await asyncio.get_running_loop().run_in_executor(
                    self._threads, contextvars.copy_context().run, attempt
                )
            except exc.IntegrityError:
                # Another process added the same row first; the next pass will find it.
                races += 1
                if races > 5:
                    raise
            except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
                if self._patience is not None and time.monotonic() - began > self._patience:
                    raise self._unreachable(error) from None
                if self._patience is None:
                    log.warning("waiting: %s", self._unreachable(error))
                await asyncio.sleep(pause)
                pause = min(pause * 2, 2)

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = line(str(getattr(error, "orig", error)))
        return Unreachable(f"cannot use the ledger {self._name}: {cause}")

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()
