"""A recorded conversation or a task, as the lines that the replay must reproduce."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Json, ValidationError

from examples.retail.shop import TOOL_NAMES, WRITE_NAMES
from examples.retail.shop_data import (
    Action,
    DataError,
    Tables,
    first_fault,
    load_tasks,
    load_trajectories,
)

_STOP = "###STOP###"
_MAY_FOLLOW = {"user": "assistant", "tool": "assistant", "assistant": "user"}


class Function(BaseModel, frozen=True):
    name: str
    arguments: Json[dict[str, Any]]


class Call(BaseModel, frozen=True):
    id: str
    function: Function


class Line(BaseModel, frozen=True):
    """One message, in OpenAI's chat format."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None

    @property
    def meaning(self) -> tuple[object, ...]:
        return self.role, self.content or "", self.tool_calls or [], self.tool_call_id


_CLOSING = Line(role="assistant", content="That is all.")


@dataclass(frozen=True)
class Script:
    """`skipped` holds the ids of calls whose recorded result a correct shop would not give."""

    id: str
    lines: list[Line]
    changed: Tables
    skipped: frozenset[str] = frozenset()

    @property
    def actions(self) -> list[Action]:
        return [
            Action(**dict(call.function), result=answer.content or "")
            for line, answer in zip(self.lines, self.lines[1:], strict=False)
            for call in line.tool_calls or []
        ]

    @property
    def writes(self) -> list[Action]:
        return [action for action in self.actions if action.name in WRITE_NAMES]

    def opened_as(self, run: str) -> Script:
        """Recordings may open alike, so the run's id goes first, for the model to tell by."""
        opening = Line(role="user", content=f"{run}\n{self.lines[0].content or ''}")
        return replace(self, lines=[opening, *self.lines[1:]])


def conversations(path: Path) -> list[Script]:
    scripts = []
    for each in load_trajectories(path):
        try:
            lines = [Line.model_validate(message) for message in each.messages]
        except ValidationError as error:
            raise DataError(f"{path}, {each.id!r}: {first_fault(error)}") from None
        if lines and lines[-1].role == "user" and _STOP in (lines[-1].content or ""):
            lines.pop()  # the customer hangs up
        if lines and lines[-1].role != "assistant":
            lines.append(_CLOSING)  # the model must be called again to be shown the last result
        script = Script(each.id, lines, each.changed, frozenset(each.injected_503))
        scripts.append(_checked(script, path))
    return scripts


def tasks(path: Path) -> list[Script]:
    scripts = []
    for task in load_tasks(path):
        lines = [Line(role="user", content=task.instruction)]
        for number, action in enumerate(task.actions):
            function = Function.model_construct(name=action.name, arguments=action.arguments)
            call = Call(id=f"call_{number}", function=function)
            lines.append(Line(role="assistant", tool_calls=[call]))
            lines.append(Line(role="tool", content=action.result, tool_call_id=call.id))
        scripts.append(_checked(Script(task.id, [*lines, _CLOSING], task.changed), path))
    return scripts


def _checked(script: Script, path: Path) -> Script:
    where, due = f"{path}, {script.id!r}", "user"
    for number, line in enumerate(script.lines, start=1):
        calls = line.tool_calls or []
        if line.role != due:
            raise DataError(f"{where}: message {number} should have the role {due!r}")
        if len(calls) > 1:
            raise DataError(f"{where}: message {number} has more than one tool call")
        if calls and calls[0].function.name not in TOOL_NAMES:
            raise DataError(f"{where}: the shop has no tool named {calls[0].function.name!r}")
        due = "tool" if calls else _MAY_FOLLOW[line.role]
    if not script.lines or due != "user":
        raise DataError(f"{where}: the conversation ends before the agent has answered")
    return script
