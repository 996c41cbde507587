"""A worker's `/healthz`, `/readyz` and `/metrics`, on threads of their own."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from stateward.activities.runtime import Runtime
from stateward.core.errors import InvalidInput
from stateward.ledger import runs

_SECONDS = 3
_TEXT = "text/plain; charset=utf-8"


@asynccontextmanager
async def health(runtime: Runtime, temporal: Client, address: str) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()

    def check(probe: Coroutine[Any, Any, str | None]) -> tuple[int, str, bytes]:
        asked = asyncio.run_coroutine_threadsafe(probe, loop)
        try:
            problem = asked.result(3 * _SECONDS)
        except TimeoutError:
            problem = "the event loop is blocked"
        return (503, _TEXT, f"{problem}\n".encode()) if problem else (200, _TEXT, b"ok\n")

    routes: dict[str, Callable[[], tuple[int, str, bytes]]] = {
        "/healthz": lambda: check(asyncio.sleep(0)),
        "/readyz": lambda: check(_unready(runtime, temporal)),
        "/metrics": lambda: (
            200,
            CONTENT_TYPE_LATEST,
            generate_latest(runtime.telemetry.metrics.registry),
        ),
    }

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            route = routes.get(self.path.partition("?")[0])
            status, kind, body = route() if route else (404, _TEXT, b"not found\n")
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host, int(port)), Handler)
    except (OSError, OverflowError) as error:
        raise InvalidInput(
            f"STATEWARD_HEALTH_ADDRESS: cannot listen on {address}: {error}"
        ) from None
    threading.Thread(target=server.serve_forever, args=[0.1], name="health", daemon=True).start()
    try:
        yield
    finally:
        await asyncio.to_thread(server.shutdown)
        server.server_close()


async def _unready(runtime: Runtime, temporal: Client) -> str | None:
    if runtime.draining.is_set():
        return "draining"
    try:
        await asyncio.wait_for(runtime.ledger.read(runs.epoch), _SECONDS)
    except TimeoutError:
        return "the ledger does not answer"
    try:
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        await temporal.workflow_service.describe_namespace(
            request, timeout=timedelta(seconds=_SECONDS)
        )
    except RPCError:
        return "Temporal does not answer"
    return None
