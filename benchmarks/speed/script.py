"""What every contender's model and tools do, and the marks that they leave on the way.

A mark is one appended line, so it outlives a killed worker. Its clock is the machine's monotonic
one, which all processes share.
"""

from __future__ import annotations

import json
import os
import random
import time
import urllib.request
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

ANSWER = "done"
SMALL, LARGE = 100, 4096
FOLDER, BANK, QUEUE, INLINE = "BENCH_FOLDER", "BENCH_BANK", "BENCH_QUEUE", "BENCH_INLINE"
DATABASE, FLOOR = "BENCH_DATABASE", "BENCH_FLOOR"

# Real prose, which compresses as a tool's results would: Python's own reference manual.
_PROSE = " ".join(" ".join(topics.values()).encode("ascii", "ignore").decode().split())
_LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class StepPoll:
    """Call `tool` once a turn for `turns` turns, then answer. As text, it is the prompt."""

    id: str
    tool: str
    turns: int
    size: int = SMALL

    def __str__(self) -> str:
        return " ".join(map(str, astuple(self)))

    @classmethod
    def parse(cls, prompt: str) -> StepPoll:
        id, tool, turns, size = prompt.split()
        return cls(id, tool, int(turns), int(size))


def decide(prompt: str, done: int, last: str) -> str | dict[str, str]:
    """The scripted model, after `done` turns: its answer, or the next call's arguments."""
    job = StepPoll.parse(prompt)
    mark("model", f"{job.id}/{done}")
    if done and (len(last) != job.size or not last.startswith(f"{job.id}/{done}/")):
        return f"turn {done} gave the model a wrong result: {last[:200]!r}"
    return ANSWER if done == job.turns else {"order": f"{job.id}/{done + 1}/{job.size}"}


def text(order: str) -> str:
    size = int(order.rpartition("/")[2])
    start = random.Random(order).randrange(len(_PROSE) - size)
    return f"{order} {_PROSE[start : start + size]}"[: size - 1] + "."


def work(order: str) -> str:
    """The body of every timed tool, whether it stands for a read or a write."""
    mark("tool", order)
    return text(order)


def refund(order: str, reference: str) -> str:
    body = json.dumps({"reference": reference}).encode()
    _LOOPBACK.open(f"{os.environ[BANK]}/refunds", body).close()
    return text(order)


def find_refund(order: str, reference: str) -> str | None:
    with _LOOPBACK.open(f"{os.environ[BANK]}/refunds?reference={reference}") as answer:
        return text(order) if json.load(answer) else None


def by_hand(tool: str, order: str) -> str:
    """A peer's tool. The careful refund is what its user would write to stop a repeat."""
    if tool == "careful_refund":
        return find_refund(order, order) or refund(order, order)
    return refund(order, order) if tool == "refund" else work(order)


def folder() -> Path:
    return Path(os.environ[FOLDER])


@cache
def _marks_file() -> int:
    return os.open(folder() / "marks", os.O_WRONLY | os.O_APPEND)


def mark(kind: str, order: str) -> None:
    os.write(_marks_file(), f"{kind} {order} {time.monotonic()}\n".encode())


def marks(folder: Path, kind: str, job: str) -> list[float]:
    lines = (folder / "marks").read_text().split("\n")[:-1]
    return [float(line.split()[2]) for line in lines if line.startswith(f"{kind} {job}/")]
