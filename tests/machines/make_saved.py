"""Writes the saved ledger and histories: `python -m tests.machines.make_saved`.

They stand for runs that an earlier release left behind. Once there is a release, a test that
fails on them calls for a migration, not for new files.
"""

import asyncio
import json
import socket
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel
from temporalio.client import Client as Temporal

from stateward import Agent, App, Approval, connect
from stateward.ledger.schema import Row
from stateward.models import ScriptedModel, ToolCall
from stateward.testing.environment import Environment, isolated_settings, temporal_server
from tests.machines.service import Service
from tests.machines.support import DANA, asked, finished, held, machine, reaches

SAVED = Path(__file__).with_name("saved")
QUEUE = "saved"
# In the past on any machine that reads the files, so no saved time is still to come.
THEN = datetime(2024, 1, 1, tzinfo=UTC)


class Parcel(BaseModel):
    order: str
    labels: set[str] = set()


def shop(service):
    orders = machine(data=Parcel)
    price, book, label = service.tool("price"), service.effect("book"), service.effect("label")
    pay = service.effect("pay", "requires", "undo", approval=Approval(timeout=timedelta(36_500)))
    ship = service.effect("ship")
    clerk = Agent("clerk", model=ScriptedModel(ToolCall("price"), "Fine."), tools=[price])

    @orders.state(initial=True, to=["send"], tools=[price, book, label, pay])
    async def prepare(run):
        await asyncio.gather(
            run.ask(clerk, "Check the price."),
            run.sleep(timedelta(milliseconds=300)),
            run.call(book, order=run.data.order),
            *(run.call(label, order=each) for each in run.data.labels),
        )
        await run.call(pay, order=run.data.order)
        return run.go("send")

    @orders.state(to=["done"], tools=[ship])
    async def send(run):
        await run.call(ship, order=run.data.order)
        return run.go("done", output="shipped")

    return App(orders, version="saved")


async def histories(temporal, run):
    """One for each execution, since a run that rolls over has several."""
    found, execution = [], None
    while execution != "":
        found.insert(0, await temporal.get_workflow_handle(run, run_id=execution).fetch_history())
        started = found[0].events[0].workflow_execution_started_event_attributes
        execution = started.continued_execution_run_id
    return found


async def record(env, service):
    async def begin(name):
        run = await env.client.start("orders", {"order": name}, by="sam", id=f"saved-{name}")
        return run, await asked(run)

    async with env.worker(shop(service), history_events=60):
        run, request = await begin("finished")
        await request.approve(**DANA)
        await finished(run)
        await env.temporal.get_workflow_handle(run.id).result()
        service.faults["ship"] = ["lose"]
        run, request = await begin("held")
        await request.approve(**DANA)
        await held(env, run)
        run, _ = await begin("cancelled")
        await env.temporal.get_workflow_handle(run.id).cancel()
        await reaches(run, "cancelled")
        await begin("waiting")
    files = {}
    for run in await env.client.runs():
        for number, history in enumerate(await histories(env.temporal, run.id), 1):
            text = json.dumps(history.to_json_dict(), separators=(",", ":"))
            files[f"{run.id}.{number}.json"] = f"{text}\n".encode()
            refuse_traces(b"".join(event.SerializeToString() for event in history.events))
    return files


def compact(home):
    """The ledger as one small file, with no free pages that could keep deleted rows."""
    with closing(sqlite3.connect(home / "ledger.db", isolation_level=None)) as ledger:
        ledger.execute("DELETE FROM stateward_workers")
        ledger.execute("PRAGMA page_size = 1024")
        ledger.execute("VACUUM INTO ?", [str(home / "compact.db")])
    content = (home / "compact.db").read_bytes()
    refuse_traces(content)
    return content


def unpacked(tx):
    return [tx.connection.execute(table.select()).all() for table in Row.metadata.sorted_tables]


def refuse_traces(content):
    folders = [SAVED.parents[2], sys.prefix, tempfile.gettempdir(), Path.home()]
    for trace in [f"@{socket.gethostname()}", "PRIVATE KEY", *(f"{each}/" for each in folders)]:
        if trace.encode() in content:
            raise SystemExit(f"nothing was saved, because the files would contain {trace!r}")


async def main():
    with tempfile.TemporaryDirectory() as home, Service() as service:
        settings = isolated_settings(Path(home), task_queue=QUEUE, drain_seconds=5)
        async with temporal_server() as address:
            # The default identity, which history keeps, names the host.
            temporal = await Temporal.connect(address, identity="saved")
            async with connect(temporal, settings=settings) as client:
                client._link.ledger.clock.ahead = THEN.timestamp() - time.time()
                files = await record(Environment(client, temporal, settings), service)
                for rows in await client._link.ledger.read(unpacked):
                    refuse_traces(str([tuple(row) for row in rows]).encode())
        files["ledger.db"] = compact(Path(home))
    SAVED.mkdir(exist_ok=True)
    for old in SAVED.iterdir():
        old.unlink()
    for name, content in files.items():
        (SAVED / name).write_bytes(content)


if __name__ == "__main__":
    asyncio.run(main())
