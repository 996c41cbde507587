"""The shops as an HTTP service on loopback.

    POST /shops/NAME/tools/TOOL            {"arguments": {...}, "reference": "...", "caller": PID}
                                           -> {"result": "..."}, the shop's refusals included
    GET  /shops/NAME/result?reference=REF  -> {"result": "..."} or {"result": null}
    GET  /shops/NAME/executions            -> {"executions": [...]}
    GET  /shops/NAME/changed               -> {"changed": {table: {id: record}}}

A request that is wrong gets a 4xx status and {"error": "..."}, and nothing is executed.
"""

from __future__ import annotations

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, quote, unquote

from pydantic import BaseModel, ValidationError

from examples.retail.shop import BadCall, Call, Execution, Shops
from examples.retail.shop_data import Tables, first_fault

_LARGEST_BODY = 1_000_000


class DropConnection(ConnectionError):
    """Raised by a hook to close the connection with no response."""


class ShopServer(ThreadingHTTPServer):
    """Serves on a free port for the length of a `with` block.

    Both hooks see every write, refused ones too. They run on the request's thread with no lock
    held, so one may block, kill the caller or raise `DropConnection`.

    Args:
        db: The records that every shop starts with.
        before_commit: Called before a write is executed. If it raises, nothing happened.
        after_commit: Called after a write is executed and logged, before its response is sent.
    """

    request_queue_size = 256

    def __init__(
        self,
        db: Tables,
        *,
        before_commit: Callable[[Call], object] | None = None,
        after_commit: Callable[[Execution], object] | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.shops = Shops(db)
        self.before_commit = before_commit
        self.after_commit = after_commit
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._connections: set[socket.socket] = set()

    def shop_url(self, shop: str) -> str:
        return f"{self.url}/shops/{quote(shop, safe='')}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
        for connection in self._connections.copy():  # kept-alive ones would go on being served
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().shutdown_request(request)


class _Body(BaseModel, extra="forbid"):
    arguments: dict[str, Any] = {}
    reference: str | None = None
    caller: int | None = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ShopServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # a hook dropped it, or the caller was killed
            super().handle()

    def do_GET(self) -> None:
        shops = self.server.shops
        references = parse_qs(self.path.partition("?")[2]).get("reference", [])
        match self._route(), references:
            case ["shops", shop, "result"], [reference]:
                self._reply(200, result=shops.find(shop, reference))
            case ["shops", _, "result"], _:
                self._reply(400, error="give one reference")
            case ["shops", shop, "executions"], _:
                self._reply(200, executions=[asdict(each) for each in shops.executions(shop)])
            case ["shops", shop, "changed"], _:
                self._reply(200, changed=shops.changed(shop))
            case _:
                self._reply(404, error="no such route")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            return self._reply(411, error="the request needs a Content-Length")
        if float(length) > _LARGEST_BODY:
            return self._reply(413, error=f"the body is over {_LARGEST_BODY} bytes")
        raw = self.rfile.read(int(length))
        match self._route():
            case ["shops", shop, "tools", tool]:
                self._call(shop, tool, raw)
            case _:
                self._reply(404, error="no such route")

    def _call(self, shop: str, tool: str, raw: bytes) -> None:
        try:
            body = _Body.model_validate_json(raw)
            call = Call(shop, tool, body.arguments, body.reference, body.caller)
        except ValidationError as error:
            return self._reply(400, error=first_fault(error))
        except BadCall as error:
            return self._reply(400, error=str(error))
        if call.is_write and self.server.before_commit:
            self.server.before_commit(call)
        execution = self.server.shops.execute(call)
        if call.is_write and self.server.after_commit:
            self.server.after_commit(execution)
        self._reply(200, result=execution.result)

    def _route(self) -> list[str]:
        return [unquote(part) for part in self.path.partition("?")[0].split("/")[1:]]

    def _reply(self, status: int, **fields: object) -> None:
        body = json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status != 200:
            self.send_header("Connection", "close")  # its body may be unread
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The execution log is the record; a line a request would bury the progress display."""
