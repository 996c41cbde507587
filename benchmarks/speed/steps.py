"""What one step costs, with one run at a time: a turn, an effect, a decision."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from itertools import groupby, pairwise
from statistics import median

from benchmarks.speed.arena import (
    BARE,
    DBOS,
    FLOOR,
    INLINE,
    LANGGRAPH,
    OURS,
    PYDANTIC,
    Arena,
    interleaved,
    warmed,
)
from benchmarks.speed.contenders import Contender, Faulty
from benchmarks.speed.report import Figure, Row
from benchmarks.speed.script import LARGE, StepPoll
from stateward.core import wire

_LAST_TURNS = 5
_IDLE_SECONDS = 1


class Times(defaultdict[str, list[float]]):
    """Seconds, by contender."""

    def __init__(self) -> None:
        super().__init__(list)

    def of(self, name: str) -> Figure:
        return Figure(name, "ms", [seconds * 1000 for seconds in self[name]])


async def turn(arena: Arena) -> list[Row]:
    peers, count = (BARE, FLOOR, PYDANTIC, DBOS, LANGGRAPH), arena.sizes.turns
    turns, wholes = Times(), Times()
    for id, each in interleaved(
        await warmed(arena, "look", OURS, INLINE, *peers), arena.sizes.rounds
    ):
        timing = await each.time(StepPoll(id, "look", count))
        turns[each.name].append(median(timing.turns))
        wholes[each.name].append(timing.whole)
    ours, whole = turns.of(OURS), f"A run of {count} turns, start to result"
    return [
        Row("Time per turn", ours, turns.of(BARE), ("at most", 1.2)),
        Row("Time per turn", ours, turns.of(FLOOR)),
        Row("Time per turn", ours, turns.of(PYDANTIC), ("at most", 1.0)),
        Row("Time per turn", ours, turns.of(DBOS)),
        Row("Time per inline turn", turns.of(INLINE), turns.of(DBOS), ("under", 1.0)),
        Row("Time per inline turn", turns.of(INLINE), turns.of(LANGGRAPH)),
        *(Row(whole, wholes.of(OURS), wholes.of(peer)) for peer in (BARE, PYDANTIC)),
        *(Row(f"{whole}, inline", wholes.of(INLINE), wholes.of(p)) for p in (DBOS, LANGGRAPH)),
    ]


async def long(arena: Arena) -> list[Row]:
    turns, count = Times(), arena.sizes.long_turns
    contenders = await warmed(arena, "look", OURS, PYDANTIC)
    for id, each in interleaved(contenders, arena.sizes.slow_rounds):
        timing = await each.time(StepPoll(id, "look", count, LARGE))
        turns[each.name].append(median(timing.turns[-_LAST_TURNS:]))
    measure = f"Time per turn at turn {count}, 4 KB results"
    return [Row(measure, turns.of(OURS), turns.of(PYDANTIC), ("at most", 0.5))]


async def effect(arena: Arena) -> list[Row]:
    steps, turns = Times(), Times()
    for id, each in interleaved(await warmed(arena, "pay", OURS, BARE, FLOOR), arena.sizes.rounds):
        job = StepPoll(id, "pay", arena.sizes.turns)
        turns[each.name].append(median((await each.time(job)).turns))
        steps[each.name].append(await _tool_step(each, job))
        if each.name == OURS:
            each.expect(job, verify=job.turns)
            if len(each.marks("requires", job)) < job.turns:
                raise Faulty(f"an effect of '{job}' was sent without its evidence")
    return [
        Row("An effect, against one activity", steps.of(OURS), steps.of(BARE), ("at most", 1.5)),
        Row("An effect, against one activity", steps.of(OURS), steps.of(FLOOR)),
        Row("A turn with an effect", turns.of(OURS), turns.of(BARE)),
    ]


async def decision(arena: Arena) -> list[Row]:
    ours, (bare,), times = await arena.ours(), await warmed(arena, "pay", BARE), Times()
    for number in range(arena.sizes.rounds + 1):
        job = StepPoll(f"r{number}", "approved_pay", 1)
        request = await (await ours.start(job)).next_approval()
        await asyncio.sleep(_IDLE_SECONDS)
        ours.expect(job, tool=0)
        began = time.monotonic()
        await request.approve(by="dana", roles=["finance"])
        await ours.finish(job)
        ours.expect(job, tool=1)
        if number:  # The first warms the worker up.
            times[OURS].append(ours.marks("tool", job)[0] - began)
            await bare.time(loop := StepPoll(job.id, "pay", arena.sizes.turns))
            times[BARE].append(await _tool_step(bare, loop))
    measure = "Decision to write, against one activity"
    return [Row(measure, times.of(OURS), times.of(BARE), ("under", 5))]


async def _tool_step(contender: Contender, job: StepPoll) -> float:
    """From the scheduling of a tool's first activity to that of the next model call, in history."""
    scheduled = [
        (name in ("model", wire.MODEL), event.event_time.ToNanoseconds() / 1e9)
        for event in await contender.history(job)
        if (name := event.activity_task_scheduled_event_attributes.activity_type.name)
    ]
    starts = [next(group) for _, group in groupby(scheduled, key=lambda each: each[0])]
    # Whatever comes before the first model call is the run's start, and not a tool.
    steps = [end - start for (model, start), (_, end) in pairwise(starts) if not model]
    steps = steps if starts[0][0] else steps[1:]
    if len(steps) != job.turns:
        raise Faulty(f"the history of {contender.name} has {len(steps)} tool steps for '{job}'")
    return median(steps)
