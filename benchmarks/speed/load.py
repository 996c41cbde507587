"""What many runs or long ones cost: throughput, storage and memory."""

from __future__ import annotations

import asyncio
import re
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from benchmarks.speed.arena import INLINE, OURS, PYDANTIC, Arena, interleaved, warmed
from benchmarks.speed.contenders import PATIENCE, Contender, Faulty
from benchmarks.speed.report import Figure, Row
from benchmarks.speed.script import LARGE, StepPoll

_BATCH = 50
_READINGS = 5


async def throughput(arena: Arena) -> list[Row]:
    sizes, rates = arena.sizes, defaultdict(list)

    async def runs_a_second(contender: Contender, id: str, turns: int) -> float:
        jobs = [StepPoll(f"{id}-{number}", "look", turns) for number in range(sizes.at_once)]
        began = time.monotonic()
        await asyncio.gather(*map(contender.finish, jobs))
        took = time.monotonic() - began
        for job in jobs:
            contender.expect(job, model=turns + 1, tool=turns)
        return len(jobs) / took

    contenders = await warmed(arena, "look", OURS, INLINE, PYDANTIC)
    for each in contenders:
        await runs_a_second(each, "warm", 1)  # Pools and threads grow on first need.
    for id, each in interleaved(contenders, sizes.slow_rounds):
        rates[each.name].append(await runs_a_second(each, id, sizes.turns))
    ours, inline, peer = (Figure(name, "runs/s", rates[name]) for name in (OURS, INLINE, PYDANTIC))
    return [
        Row(f"Runs per second, {sizes.at_once} at once", ours, peer, ("at least", 1.0)),
        Row(f"Inline runs per second, {sizes.at_once} at once", inline, peer, ("at least", 5.0)),
    ]


async def storage(arena: Arena) -> list[Row]:
    count, stored = arena.sizes.stored_turns, defaultdict(list)
    contenders = await warmed(arena, "look", OURS, PYDANTIC)
    for id, each in interleaved(contenders, arena.sizes.slow_rounds):
        job, before = StepPoll(id, "look", count, LARGE), _ledger_bytes(each)
        await each.time(job)
        history = sum(event.ByteSize() for event in await each.history(job))
        stored[each.name].append((history + _ledger_bytes(each) - before) / 1000)
    ours, peer = (Figure(name, "KB", stored[name]) for name in (OURS, PYDANTIC))
    return [Row(f"Stored after {count} turns of 4 KB", ours, peer, ("at most", 0.15))]


def _ledger_bytes(contender: Contender) -> int:
    """The pages in use, indexes included, whether or not they have left the write-ahead log."""
    if contender.name != OURS:
        return 0
    with closing(sqlite3.connect(contender.folder / "home" / "ledger.db")) as ledger:
        pages, free, size = (
            int(ledger.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


async def waiting(arena: Arena) -> list[Row]:
    ours, (few, many) = await arena.ours(), arena.sizes.waiting
    figures: dict[str, list[Figure]] = {"VmRSS": [], "RssAnon": []}
    jobs = [StepPoll(f"w{number}", "approved_pay", 1) for number in range(many)]
    for started, count in ((0, few), (few, many)):
        for first in range(started, count, _BATCH):
            batch = jobs[first : min(first + _BATCH, count)]
            for run in await asyncio.gather(*map(ours.start, batch)):
                await run.next_approval(timeout=PATIENCE)
        readings = []
        for _ in range(_READINGS):
            await asyncio.sleep(1)
            readings.append(Path(f"/proc/{ours.worker.pid}/status").read_text())
        for field, kept in figures.items():
            kib = [int(re.findall(rf"{field}:\s*(\d+)", each)[0]) for each in readings]
            kept.append(Figure(f"{count:,} waiting", "MB", [each * 1024 / 1e6 for each in kib]))
        if (found := len(await ours.client.runs(status="waiting", limit=None))) != count:
            raise Faulty(f"{found} runs are waiting, not {count}")
    # The oldest left the worker's cache long ago, and must still be able to go on.
    request = await ours.client.run(ours.run_id(jobs[0])).next_approval()
    await request.approve(by="dana", roles=["finance"])
    await ours.finish(jobs[0])
    ours.expect(jobs[0], tool=1)
    measure = f"Worker memory, {many:,} runs waiting"
    resident, own = figures.values()
    return [
        Row(measure, resident[1], resident[0], ("at most", 1.5)),
        Row(f"{measure}, less mapped files", own[1], own[0]),
    ]
