"""`App`: everything that one worker serves."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from stateward.core.adoption import machine_of
from stateward.core.agent import Agent
from stateward.core.budget import check_dollars
from stateward.core.delegation import Delegation
from stateward.core.effects import Effect
from stateward.core.errors import DeclarationError
from stateward.core.machine import Machine
from stateward.core.queues import Queue, assign
from stateward.core.table import Table

Member = Agent | Machine[Any] | Effect[..., Any]


class App:
    """Agents and machines that are deployed together. Their sub-agents are included by themselves.

    An effect may be a member too, for `call_effect` in a workflow of your own.

    Args:
        deps: Called once per worker to make `ctx.deps`. It may be async, and it may return a
            context manager, which is then held open until the worker stops.
        prices: US dollars per million input and output tokens, by model, in place of list prices.
        queues: Task queues, with rate limits, for some tools and models.
        version: The code version in the journal. By default, a digest of the app's source files.
    """

    def __init__(
        self,
        *members: Member,
        deps: Callable[[], Any] | None = None,
        prices: Mapping[str, tuple[Decimal | float, Decimal | float]] | None = None,
        queues: Sequence[Queue] = (),
        version: str | None = None,
    ) -> None:
        if not members:
            raise DeclarationError("App needs at least one Agent or Machine")
        if deps is not None and not callable(deps):
            raise DeclarationError("App's deps must be a function that makes the dependencies")
        self.deps, self.version = deps, version
        self.prices: dict[str, list[float]] = {}
        for model, pair in (prices or {}).items():
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise DeclarationError(f"the price of {model} must be a pair: (input, output)")
            self.prices[model] = [check_dollars(f"the price of {model}", each) for each in pair]
        self.members: list[Member] = []
        self._tables: dict[str, Table] = {}
        for member in members:
            self._add(member)
        self._queues, self._model_queues = assign(queues, list(self._tables.values()))

    def _add(self, member: Member) -> None:
        if not isinstance(member, Agent | Machine | Effect):
            raise DeclarationError(f"App takes agents, machines and effects, not {member!r}")
        if member in self.members:
            return
        if member.name in self._tables:
            raise DeclarationError(f"App has two members named {member.name!r}")
        if isinstance(member, Agent):
            table = Table(member._machine(), agent=True)
        else:
            table = Table(machine_of(member) if isinstance(member, Effect) else member)
        self.members.append(member)
        self._tables[member.name] = table
        for tool in table.tools.values():
            if isinstance(tool, Delegation):
                self._add(tool.member)
