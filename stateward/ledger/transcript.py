"""A transcript is the steps of a thread, in order. Nothing in it is stored a second time."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from sqlalchemy import bindparam, select

from stateward.core.messages import Message, Reply, ToolCall, ToolResult, UserMessage
from stateward.core.values import as_text
from stateward.ledger.schema import StepRow
from stateward.ledger.tx import Tx

_STEPS = StepRow.__table__.c
_THREAD = (
    select(
        _STEPS.place,
        _STEPS.kind,
        _STEPS.name,
        _STEPS.status,
        _STEPS.cause,
        _STEPS.input,
        _STEPS.result,
    )
    .where(_STEPS.run == bindparam("run"), _STEPS.thread == bindparam("thread"))
    .order_by(_STEPS.created)
)


def thread(tx: Tx, run: str, name: str) -> list[Any]:
    return list(tx.connection.execute(_THREAD, {"run": run, "thread": name}))


def stored(reply: Reply) -> dict[str, Any]:
    """A reply's own row. Each call's arguments are the input of that call's row."""
    calls = [{"name": call.name, "id": call.id} for call in reply.tool_calls]
    return {"value": {**asdict(reply), "tool_calls": calls, "usage": None}}


def messages(rows: list[Any]) -> list[Message]:
    found: list[Message] = []
    for index, row in enumerate(rows):
        if row.kind == "reply":
            value = {name: each for name, each in row.result["value"].items() if name != "usage"}
            following = rows[index + 1 : index + 1 + len(value["tool_calls"])]
            pairs = zip(value.pop("tool_calls"), following, strict=True)
            calls = [ToolCall(arguments=step.input, **call) for call, step in pairs]
            found.append(Reply(tool_calls=calls, **value))
        elif row.kind == "call":
            found.append(result(row))
        else:
            found.append(UserMessage(row.input["text"]))
    return found


def result(row: Any) -> ToolResult:
    if row.result is None:
        return ToolResult(row.name, "(no result yet)")
    failed = "error" in row.result
    text = row.result["error"] if failed else as_text(row.result["value"])
    text = f"Error: {text}" if failed and not text.startswith("Error") else text
    return ToolResult(
        row.name, f"{row.result['note']}\n{text}" if "note" in row.result else text, failed
    )
