"""A `ModelRequest` as each protocol's request body."""

from __future__ import annotations

import json
from typing import Any

from stateward.core.messages import ModelRequest, ToolCall, ToolResult, UserMessage
from stateward.models.transcript import Exchange, exchanges

ANTHROPIC_MAX_TOKENS = 8192  # that protocol has no default of its own
_BLANK = "(empty)"

Json = dict[str, Any]


def openai_body(name: str, request: ModelRequest, *, stream: bool) -> Json:
    messages: list[Json] = []
    if request.instructions.strip():
        messages.append({"role": "system", "content": request.instructions})
    for item in exchanges(request.messages, "openai"):
        if isinstance(item, UserMessage):
            messages.append({"role": "user", "content": item.text})
        elif item.calls or item.reply.text:
            messages.append(_openai_assistant(item))
            messages += [
                {"role": "tool", "tool_call_id": call.id, "content": result.text}
                for call, result in item.calls
            ]
    tools = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
        }
        for t in request.tools
    ]
    defaults: Json = {"stream_options": {"include_usage": True}}
    if "max_tokens" not in request.options:  # the older name, which some hosts still need
        defaults["max_completion_tokens"] = request.max_tokens
    return _body(name, request, defaults, messages, tools, stream=stream)


def anthropic_body(name: str, request: ModelRequest, *, stream: bool) -> Json:
    messages: list[Json] = []

    def add(role: str, blocks: list[Json]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for item in exchanges(request.messages, "anthropic"):
        if isinstance(item, UserMessage):
            add("user", [{"type": "text", "text": item.text if item.text.strip() else _BLANK}])
        else:
            add("assistant", _anthropic_blocks(item))
            add("user", [_anthropic_result(call, result) for call, result in item.calls])
    if not messages or messages[0]["role"] != "user":
        messages.insert(0, {"role": "user", "content": [{"type": "text", "text": _BLANK}]})
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in request.tools
    ]
    defaults = {
        "system": request.instructions if request.instructions.strip() else None,
        "max_tokens": request.max_tokens or ANTHROPIC_MAX_TOKENS,
    }
    return _body(name, request, defaults, messages, tools, stream=stream)


def output_cap(body: Json) -> int | None:
    """The limit on output tokens that a body asks for."""
    cap = body.get("max_completion_tokens") or body.get("max_tokens")
    return cap if isinstance(cap, int) else None


def _body(
    name: str,
    request: ModelRequest,
    defaults: Json,
    messages: list[Json],
    tools: list[Any],
    *,
    stream: bool,
) -> Json:
    body = {**defaults, **request.options, "model": name, "messages": messages}
    body["tools"] = [*tools, *(request.options.get("tools") or ())] or None
    body["stream"] = stream or None
    if not stream:
        body["stream_options"] = None
    return {key: value for key, value in body.items() if value is not None}


def _openai_assistant(exchange: Exchange) -> Json:
    text, opaque = exchange.reply.text, exchange.reply.opaque or {}
    message = {**opaque.get("message", {}), "role": "assistant", "content": text or None}
    if parts := opaque.get("parts"):
        message["content"] = [*parts, {"type": "text", "text": text}] if text else parts
    extras = dict(enumerate(opaque.get("calls", ())))
    for position, (call, _) in enumerate(exchange.calls):
        arguments = json.dumps(call.arguments, ensure_ascii=False, default=str)
        function = {"name": call.name, "arguments": arguments}
        message.setdefault("tool_calls", []).append(
            {**extras.get(position, {}), "id": call.id, "type": "function", "function": function}
        )
    return message


def _anthropic_blocks(exchange: Exchange) -> list[Json]:
    text, layout = exchange.reply.text, exchange.reply.opaque or []
    uses = iter(
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call, _ in exchange.calls
    )
    blocks = []
    for slot in layout:
        if slot["type"] == "text":
            block = {**slot, "text": text[: slot["length"]]}
            text = text[block.pop("length") :]
            blocks.append(block)
        elif slot["type"] != "tool_use":
            blocks.append(slot)
        elif use := next(uses, None):
            blocks.append({**slot, **use})
    blocks += [{"type": "text", "text": text}, *uses]
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _anthropic_result(call: ToolCall, result: ToolResult) -> Json:
    content = result.text if result.text.strip() else _BLANK
    block: Json = {"type": "tool_result", "tool_use_id": call.id, "content": content}
    return block | {"is_error": True} if result.is_error else block
