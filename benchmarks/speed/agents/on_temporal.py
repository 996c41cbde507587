"""The bare loop: two activities a turn, with no heartbeat, no transcript and no record.

As the floor, it asks the same of the server and the disk as Stateward does, and does none of its
work: it has the same timeouts, heartbeat and label, and as many synced commits, each of one row.
"""

from __future__ import annotations

import asyncio
import os
import sqlite3
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio import activity, workflow

from benchmarks.speed import script
from benchmarks.speed.agents.temporal_worker import serve

FLOOR = bool(os.environ.get(script.FLOOR))
# It is also how long a killed refund waits to be tried again.
OPTIONS: dict[str, Any] = {"start_to_close_timeout": timedelta(seconds=10)}
if FLOOR:
    from stateward.workflows.inbox import activity_options

    OPTIONS = activity_options(1) | {"summary": "look: turn 1"}
# A lease, an intent, a receipt and a confirmation.
_EFFECT_COMMITS = 4


@cache
def _record() -> sqlite3.Connection:
    record = sqlite3.connect(script.folder() / "record.db", isolation_level=None)
    record.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE steps(x)")
    # A log that is being reused syncs sooner than one that is growing, and a ledger's soon is.
    record.execute("INSERT INTO steps VALUES (zeroblob(5000000))")
    record.execute("PRAGMA wal_checkpoint(RESTART)")
    return record


def _commit(times: int) -> None:
    for _ in range(times if FLOOR else 0):
        _record().execute("INSERT INTO steps VALUES (?)", [bytes(script.SMALL)])


@activity.defn
async def model(prompt: str, done: int, last: str) -> str | dict[str, str]:
    _commit(1)
    return script.decide(prompt, done, last)


@activity.defn
async def tool(name: str, order: str) -> str:
    _commit(1 if name == "look" else _EFFECT_COMMITS)
    return script.by_hand(name, order)


@workflow.defn(name="agent")
class Loop:
    @workflow.run
    async def run(self, prompt: str) -> str:
        name, done, last = script.StepPoll.parse(prompt).tool, 0, ""
        while True:
            decided = await workflow.execute_activity(model, args=[prompt, done, last], **OPTIONS)
            if isinstance(decided, str):
                return decided
            last = await workflow.execute_activity(tool, args=[name, decided["order"]], **OPTIONS)
            done += 1


def main() -> None:
    asyncio.run(serve(Loop, [model, tool]))
