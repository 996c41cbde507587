"""The outside service. It pays whatever it is asked to, and logs every request.

POST /login  nothing happens
POST /pay    the receipt; with "dedupe", the first receipt for that key
POST /find   the first receipt for that key, or null
"""

from __future__ import annotations

import json
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass(kw_only=True)
class Transfer:
    """One request to pay. It has a `receipt` if it moved money."""

    order: str
    amount: int
    key: str
    worker: int
    dedupe: bool = False
    arrived: float
    closed: float = math.inf
    receipt: str | None = None


class Bank(ThreadingHTTPServer):
    """Serves on a free port for the length of a `with` block.

    Attributes:
        reached: Called at "login", "before_commit" and "after_commit", on the request's thread. It
            may block, or raise `ConnectionError` to close the connection with no response.
    """

    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reached: Callable[[str, Transfer], None] = lambda point, transfer: None
        self._log: dict[str, list[Transfer]] = defaultdict(list)
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def log(self, order: str | None = None) -> list[Transfer]:
        with self._lock:
            orders = self._log.values() if order is None else [self._log[order]]
            return [transfer for transfers in orders for transfer in transfers]

    def find(self, asked: Transfer) -> str | None:
        same = (each.receipt for each in self.log(asked.order) if each.key == asked.key)
        return next(filter(None, same), None)

    def pay(self, transfer: Transfer) -> str | None:
        with self._lock:
            self._log[transfer.order].append(transfer)
            number = len(self._log[transfer.order])
        try:
            self.reached("before_commit", transfer)
            with self._lock:
                earlier = self.find(transfer) if transfer.dedupe else None
                if earlier is None:
                    transfer.receipt = f"{transfer.order}/{number}"
            self.reached("after_commit", transfer)
            return earlier or transfer.receipt
        finally:
            transfer.closed = time.monotonic()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: Bank

    def handle(self) -> None:
        # Dropped on purpose, or the sender was killed, perhaps halfway through its request.
        with suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def do_POST(self) -> None:
        fields = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        transfer, receipt = Transfer(**fields, arrived=time.monotonic()), None
        if self.path == "/pay":
            receipt = self.server.pay(transfer)
        elif self.path == "/find":
            receipt = self.server.find(transfer)
        else:
            self.server.reached("login", transfer)
        body = json.dumps(receipt).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The transfers are the record."""
