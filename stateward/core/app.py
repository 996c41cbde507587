"""`App`: everything that one worker serves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stateward.core.agent import Agent
from stateward.core.errors import DeclarationError
from stateward.core.machine import Machine
from stateward.core.table import Table


class App:
    """Agents and machines that are deployed together.

    Args:
        deps: Called once per worker to make `ctx.deps`. It may be async, and it may return a
            context manager, which is then held open until the worker stops.
        version: The code version in the journal. By default, a digest of the app's source files.
    """

    def __init__(
        self,
        *members: Agent | Machine[Any],
        deps: Callable[[], Any] | None = None,
        version: str | None = None,
    ) -> None:
        if not members:
            raise DeclarationError("App needs at least one Agent or Machine")
        if deps is not None and not callable(deps):
            raise DeclarationError("App's deps must be a function that makes the dependencies")
        self.members, self.deps, self.version = members, deps, version
        self._tables: dict[str, Table] = {}
        for member in members:
            if not isinstance(member, Agent | Machine):
                raise DeclarationError(f"App takes agents and machines, not {member!r}")
            if member.name in self._tables:
                raise DeclarationError(f"App has two members named {member.name!r}")
            self._tables[member.name] = (
                Table(member._machine(), agent=True) if isinstance(member, Agent) else Table(member)
            )
