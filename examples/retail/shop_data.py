"""Read the tau-bench retail files, naming the file and line of anything wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

Record = dict[str, Any]
Tables = dict[str, dict[str, Record]]

_T = TypeVar("_T")


class DataError(ValueError):
    """A data file is missing or malformed. The text is fit to show a person."""


class Action(BaseModel, frozen=True):
    """A tool call and the exact string it returned."""

    name: str
    arguments: dict[str, Any]
    result: str


class Task(BaseModel, frozen=True):
    """The calls that serve one customer, and the records that they leave changed."""

    id: str
    instruction: str = ""
    actions: list[Action]
    changed: Tables


class Trajectory(BaseModel, frozen=True):
    """A recorded conversation in OpenAI's chat format, without its system message."""

    id: str
    messages: list[dict[str, Any]]
    injected_503: list[str] = []  # ids of calls that the recording's harness failed on purpose
    changed: Tables


class _Database(BaseModel):
    orders: dict[str, Record]
    products: dict[str, Record]
    users: dict[str, Record]


def load_db(folder: Path) -> Tables:
    """The shop's starting records, by table and id."""
    path = folder / "db.json"
    return dict(_parse(TypeAdapter(_Database), _read(path), str(path)))


def load_policy(folder: Path) -> str:
    """The agent's system prompt."""
    return _read(folder / "policy.md")


def load_tools(folder: Path) -> list[Record]:
    """The tools' schemas, in OpenAI's format."""
    path = folder / "tools.json"
    return _parse(TypeAdapter(list[Record]), _read(path), str(path))


def load_tasks(path: Path) -> list[Task]:
    """The tasks in a file such as `tasks.jsonl`."""
    return _lines(path, Task)


def load_trajectories(path: Path) -> list[Trajectory]:
    """The conversations in a file such as `trajectories.jsonl`."""
    return _lines(path, Trajectory)


_Line = TypeVar("_Line", Task, Trajectory)


def _lines(path: Path, kind: type[_Line]) -> list[_Line]:
    adapter = TypeAdapter(kind)
    found: dict[str, _Line] = {}
    # Not splitlines(), which also breaks at characters that JSON strings may hold.
    for number, line in enumerate(_read(path).split("\n"), start=1):
        if line.strip():
            item = _parse(adapter, line, f"{path}, line {number}")
            if found.setdefault(item.id, item) is not item:
                raise DataError(f"{path}, line {number}: the id {item.id!r} is used twice")
    if not found:
        raise DataError(f"{path} is empty")
    return list(found.values())


def _read(path: Path) -> str:
    if not path.parent.is_dir():
        raise DataError(f"{path.parent} is not a folder")
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text") from None


def _parse(adapter: TypeAdapter[_T], text: str, where: str) -> _T:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        fault = first_fault(error)
        if "\n" not in text:  # `where` has the line's number in the file
            fault = fault.replace(" at line 1 column ", " at column ")
        raise DataError(f"{where}: {fault}") from None


def first_fault(error: ValidationError) -> str:
    """The first wrong field and what is wrong with it."""
    fault = error.errors()[0]
    field = ".".join(map(str, fault["loc"]))
    return f"{field}: {fault['msg']}" if field else fault["msg"]
