"""How a machine's handler slows as its calls, or its data, grow."""

from __future__ import annotations

import time
from dataclasses import replace
from itertools import pairwise
from statistics import median

from benchmarks.speed import script
from benchmarks.speed.arena import Arena
from benchmarks.speed.contenders import PATIENCE, Faulty, Stateward
from benchmarks.speed.report import Row
from benchmarks.speed.script import StepPoll
from benchmarks.speed.steps import Times

# With its JSON around it, a line is about 100 bytes.
_LINES = [{"number": n, "text": script.text(f"{n}/72")} for n in range(10_000)]


async def handler(arena: Arena) -> list[Row]:
    ours, few = await arena.ours(module="on_machines"), arena.sizes.handler_calls
    many, wholes, steps = few * 10, Times(), Times()
    short, long, large = f"{few} calls", f"{many} calls", "1 MB"
    await _time(ours, "warm", 2, [])
    # The long run lies between short ones, since a host's speed drifts while it lasts.
    order = (short, short, long, short, short, large)
    for number, name in enumerate(order * arena.sizes.slow_rounds):
        calls, lines = many if name == long else few, _LINES if name == large else []
        whole, step = await _time(ours, f"r{number}", calls, lines)
        wholes[name].append(whole)
        steps[name].append(step)
    no_data = replace(steps.of(short), of="no data")
    return [
        Row(f"A handler's {long}", wholes.of(long), wholes.of(short), ("at most", 12)),
        Row("A call and its pass, with 1 MB of data", steps.of(large), no_data),
        Row(f"A handler's {short}, with 1 MB of data", wholes.of(large), wholes.of(short)),
    ]


async def _time(
    ours: Stateward, id: str, calls: int, lines: list[dict[str, object]]
) -> tuple[float, float]:
    """The whole run, and the median from one call to the next."""
    job, began = StepPoll(id, "calls", calls), time.monotonic()
    data = {"id": id, "calls": calls, "lines": lines}
    run = await ours.client.start(job.tool, data, id=ours.run_id(job), by="sam")
    output = (await run.result(timeout=PATIENCE)).output
    whole = time.monotonic() - began
    if output != len(lines):
        raise Faulty(f"the handler of '{id}' had {output} lines, not {len(lines)}")
    ours.expect(job, tool=calls)
    return whole, median(b - a for a, b in pairwise(ours.marks("tool", job)))
