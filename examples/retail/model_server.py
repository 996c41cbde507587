"""A scripted model that speaks OpenAI's protocol on loopback.

It answers with the recording's next line, after comparing all that it was sent with the lines
before that one.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from examples.retail.scripts import Line, Script


class _Request(BaseModel):
    messages: list[Line]


class ModelServer(ThreadingHTTPServer):
    """Serves on a free port for the length of a `with` block.

    Attributes:
        on_turn: Called with the run and the number of the line, before that line is played.
        matched: For each run, the numbers of the lines that came back as recorded.
        differences: For each run, by line number, how a line came back otherwise.
    """

    request_queue_size = 256

    def __init__(self, scripts: Mapping[str, Script], policy: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._scripts, self._system = scripts, Line(role="system", content=policy)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.on_turn: Callable[[str, int], object] = lambda run, number: None
        self.matched: dict[str, set[int]] = defaultdict(set)
        self.differences: dict[str, dict[int, str]] = defaultdict(dict)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def play(self, sent: list[Line]) -> Line | None:
        """None if the recording has no reply at this point."""
        opening = next((line.content or "" for line in sent if line.role == "user"), "")
        run = opening.partition("\n")[0]
        if (script := self._scripts.get(run)) is None:
            return None
        recorded = [self._system, *script.lines]
        for number, (got, wanted) in enumerate(zip(sent, recorded, strict=False)):
            if wanted.tool_call_id in script.skipped:
                continue
            if got.meaning == wanted.meaning:
                self.matched[run].add(number)
            else:
                self.differences[run][number] = difference(repr(got.meaning), repr(wanted.meaning))
        if len(sent) >= len(recorded) or recorded[len(sent)].role != "assistant":
            return None
        self.on_turn(run, len(sent))
        return recorded[len(sent)]


def difference(got: str, wanted: str) -> str:
    """The two texts, from just before they part. They must differ."""
    parting = next(n for n in range(len(got) + 1) if got[n : n + 1] != wanted[n : n + 1])
    start = max(parting - 30, 0)
    return f"got {got[start : start + 90]} where the recording has {wanted[start : start + 90]}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # the worker was killed
            super().handle()

    def do_POST(self) -> None:
        line = None
        with suppress(ValidationError):  # killed halfway through its request
            raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            line = self.server.play(_Request.model_validate_json(raw).messages)
        if line is None:
            return self._reply(400, {"error": {"message": "the recording has no reply here"}})
        message = line.model_dump(exclude_none=True, round_trip=True)
        for call in message.get("tool_calls", []):
            call["type"] = "function"
        choice = {"message": message, "finish_reason": "tool_calls" if line.tool_calls else "stop"}
        self._reply(200, {"object": "chat.completion", "model": "scripted", "choices": [choice]})

    def _reply(self, status: int, value: object) -> None:
        body = to_json(value)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line a request would bury the progress display."""
