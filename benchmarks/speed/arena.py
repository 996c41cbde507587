"""One measure's ground: fresh workers on the shared server, and turns taken fairly."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from temporalio.client import Client as Temporal

from benchmarks.speed import script
from benchmarks.speed.contenders import Contender, InProcess, OnTemporal, Stateward
from stateward import connect
from stateward.testing.environment import isolated_settings

OURS, BARE, PYDANTIC = "Stateward", "bare Temporal", "Pydantic AI on Temporal"
INLINE, FLOOR = "Stateward, inline", "the floor"
DBOS, LANGGRAPH = "DBOS on SQLite", "LangGraph on SQLite"
_PEERS: dict[str, tuple[type[Contender], str]] = {
    BARE: (OnTemporal, "on_temporal"),
    FLOOR: (OnTemporal, "on_temporal"),
    PYDANTIC: (OnTemporal, "on_pydantic_ai"),
    DBOS: (InProcess, "on_dbos"),
    LANGGRAPH: (InProcess, "on_langgraph"),
}
C = TypeVar("C", bound=Contender)


@dataclass(frozen=True)
class Sizes:
    # Of the measures that take a second. With few, chance decides whether a target is met.
    rounds: int = 42
    slow_rounds: int = 3
    turns: int = 20
    long_turns: int = 100
    stored_turns: int = 40
    at_once: int = 50
    waiting: tuple[int, int] = (1_000, 10_000)
    step_seconds: int = 12
    handler_calls: int = 50


QUICK = Sizes(
    2,
    1,
    turns=3,
    long_turns=6,
    stored_turns=4,
    at_once=3,
    waiting=(2, 6),
    step_seconds=2,
    handler_calls=3,
)


@dataclass
class Arena:
    temporal: Temporal
    root: Path
    sizes: Sizes
    stack: AsyncExitStack

    async def ours(
        self, name: str = OURS, /, module: str = "on_stateward", **variables: str
    ) -> Stateward:
        variables |= {script.INLINE: "1" if name == INLINE else ""}
        ours = self._make(Stateward, name, module, variables)
        url = variables.get("STATEWARD_DATABASE_URL")
        settings = isolated_settings(
            ours.folder / "home", task_queue=ours.folder.name, database_url=url
        )
        ours.variables["STATEWARD_HOME"] = str(settings.home)
        ours.variables["STATEWARD_TASK_QUEUE"] = settings.task_queue
        ours.client = await self.stack.enter_async_context(
            connect(self.temporal, settings=settings)
        )
        await ours.spawn()
        return ours

    async def enter(self, name: str, **variables: str) -> Contender:
        if name in (OURS, INLINE):
            return await self.ours(name, **variables)
        kind, module = _PEERS[name]
        variables |= {script.FLOOR: "1" if name == FLOOR else ""}
        peer = self._make(kind, name, module, variables)
        await peer.spawn()
        return peer

    def _make(self, kind: type[C], name: str, module: str, variables: dict[str, str]) -> C:
        folder = Path(tempfile.mkdtemp(prefix="q", dir=self.root))
        (folder / "marks").touch()
        variables = variables | {
            "TEMPORAL_ADDRESS": self.temporal.service_client.config.target_host,
            script.FOLDER: str(folder),
            script.QUEUE: folder.name,
        }
        module = f"benchmarks.speed.agents.{module}"
        return kind(name, module, folder, self.temporal, self.stack, variables)


async def warmed(arena: Arena, tool: str, *names: str) -> list[Contender]:
    contenders = [await arena.enter(name) for name in names]
    for contender in contenders:
        for number in range(2):
            await contender.time(script.StepPoll(f"warm{number}", tool, arena.sizes.turns))
    return contenders


def interleaved(contenders: list[Contender], rounds: int) -> Iterator[tuple[str, Contender]]:
    """Each in every round, and another first each time, since a host's speed drifts."""
    for number in range(rounds):
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            yield f"r{number}", contender
