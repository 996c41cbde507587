"""One long conversation under a context budget, with its worker killed at intervals.

    python -m benchmarks.conversation [--turns 2000] [--kill-every 200]

A turn is one call of the scripted model. Each message from the user takes ten: nine that call a
tool with a 1 KB result, and an answer. The last stretch between kills is compared with the first.
It reads memory from /proc, so it needs Linux.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import random
import re
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stateward import Agent, App, RunHandle, Window, tool
from stateward.core.messages import ToolResult
from stateward.models import ModelRequest, ScriptedModel, ToolCall
from stateward.testing import Environment, environment, temporal_server

TURNS_PER_MESSAGE = 10
TARGETS = {"time": 1.5, "memory": 1.5, "storage": 12}


@tool
async def look(step: int, of: str) -> str:
    """Look something up."""
    return f"{step} {of} {random.Random(f'{step} {of}').randbytes(500).hex()}"


def script(request: ModelRequest) -> str | ToolCall:
    last = request.messages[-1]
    if not request.tools:
        return f"A scripted summary of {len(last.text)} characters. " * 10
    step, of = last.text.split()[:2] if isinstance(last, ToolResult) else ("0", last.text)
    if int(step) == TURNS_PER_MESSAGE - 1:
        return f"answer to {of}"
    return ToolCall("look", {"step": int(step) + 1, "of": of})


app = App(Agent("talker", model=ScriptedModel(script), tools=[look], window=Window(16_000)))


@dataclass
class Stretch:
    time: float
    memory: float
    storage: float


async def stored_bytes(env: Environment, run: str) -> int:
    """The ledger's pages, and the history of every execution of the run."""
    with closing(sqlite3.connect(env.settings.home / "ledger.db")) as ledger:
        (total,) = ledger.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()
    execution = None
    while execution != "":
        history = await env.temporal.get_workflow_handle(run, run_id=execution).fetch_history()
        total += sum(event.ByteSize() for event in history.events)
        execution = history.events[
            0
        ].workflow_execution_started_event_attributes.continued_execution_run_id
    return int(total)


async def converse(run: RunHandle, messages: range) -> float:
    """The median seconds per turn."""
    times = []
    for number in messages:
        began = time.perf_counter()
        if number:
            await run.send(f"message-{number}", by="sam", id=f"message-{number}")
        if (reply := await run.reply(timeout=300)) != f"answer to message-{number}":
            raise SystemExit(f"message {number} got the reply {reply!r}")
        times.append((time.perf_counter() - began) / TURNS_PER_MESSAGE)
    return statistics.median(times)


async def measure(env: Environment, turns: int, kill_every: int) -> list[Stretch]:
    run = await env.client.start("talker", "message-0", by="sam", conversation=True)
    per_stretch, stretches = kill_every // TURNS_PER_MESSAGE, []
    for first in range(0, turns // TURNS_PER_MESSAGE, per_stretch):
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "stateward", "worker", "benchmarks.conversation:app"),
            env=os.environ | env.variables | {"STATEWARD_LOG_LEVEL": "error"},
            stdout=asyncio.subprocess.DEVNULL,
        )
        try:
            following = first + per_stretch
            seconds = await converse(run, range(first, following))
            memory = int(
                re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[0]
            )
            stretches.append(
                Stretch(seconds * 1000, memory / 1024, await stored_bytes(env, run.id) / 1e6)
            )
            print(
                f"turn {following * TURNS_PER_MESSAGE:>5}: {stretches[-1].time:6.1f} ms a turn, "
                f"{stretches[-1].memory:4.0f} MB in memory, {stretches[-1].storage:5.1f} MB stored",
                flush=True,
            )
            if following * TURNS_PER_MESSAGE < turns:
                # The kill falls in the midst of the next message, which the next worker finishes.
                await run.send(f"message-{following}", by="sam", id=f"message-{following}")
                await asyncio.sleep(seconds * TURNS_PER_MESSAGE / 2)
            else:
                await run.close(by="sam")
                await run.result(timeout=60)
        finally:
            worker.kill()
            await worker.wait()
    said = sum(each.role == "assistant" for each in await run.transcript())
    if said != turns:
        raise SystemExit(f"the transcript has {said} turns, not {turns}")
    return stretches


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--kill-every", type=int, default=200)
    options = parser.parse_args()
    if (
        options.kill_every < 1
        or options.kill_every % TURNS_PER_MESSAGE
        or options.turns < 1
        or options.turns % options.kill_every
    ):
        parser.error(f"--kill-every must be a multiple of {TURNS_PER_MESSAGE}, and divide --turns")
    with tempfile.TemporaryDirectory() as home:
        async with temporal_server() as address, environment(address, Path(home)) as env:
            stretches = await measure(env, options.turns, options.kill_every)
    ratios = {name: getattr(stretches[-1], name) / getattr(stretches[0], name) for name in TARGETS}
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.2f}x the first stretch (target: at most {TARGETS[name]}x)")
    return any(ratios[name] > most for name, most in TARGETS.items())


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
