"""A bank on loopback that counts its writes, and the effect that pays through it."""

import json
import threading
from collections import defaultdict, deque
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from pydantic import BaseModel
from temporalio.common import RetryPolicy

from stateward import Context, Refused, TryAgain, effect


class Bank:
    """Each entry of `faults` spoils one request to write, in order.

    lose: write, and break the reply      drop: break the reply, with no write
    hang: write, and wait for `release`   slow: wait for `release`, then write
    busy: answer 503, with no write       refuse: answer 409, with no write
    void: wait for `release`, and never write
    """

    def __init__(self):
        self.orders = defaultdict(lambda: {"status": "delivered"})
        self.requests, self.writes, self.lookups = [], [], []
        self.faults = deque()
        self.dedupes = self.lookup_is_down = self.marks_orders = False
        self.release = threading.Event()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.bank = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def paid(self):
        return [(each["order"], each["amount"]) for each in self.writes]

    @property
    def references(self):
        return [each["reference"] for each in self.requests]

    def find(self, reference):
        return next((each for each in self.writes if each["reference"] == reference), None)

    def get(self, path):
        _, kind, name = path.split("/", 2)
        if kind == "orders":
            return 200, self.orders[name]
        found = self.find(name)
        self.lookups.append(name)
        return (500, None) if self.lookup_is_down else (200, found)

    def post(self, body):
        with self._lock:
            fault = self.faults.popleft() if self.faults else None
            self.requests.append(body)
        if fault in ("slow", "void"):
            self.release.wait()
        if fault in ("drop", "void", "busy", "refuse"):
            return {"busy": 503, "refuse": 409}.get(fault, 500), None
        with self._lock:
            written = self.find(body["reference"]) if self.dedupes else None
            if written is None:
                written = {**body, "id": f"w{len(self.writes) + 1}"}
                self.writes.append(written)
            if self.marks_orders:
                self.orders[body["order"]] = {"status": "refunded"}
        if fault == "hang":
            self.release.wait()
        return (500, None) if fault == "lose" else (200, written)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(*self.server.bank.get(self.path))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self._answer(*self.server.bank.post(body))

    def _answer(self, status, value):
        body = json.dumps(value).encode()
        with suppress(ConnectionError):  # a worker that timed out or was killed
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Receipt(BaseModel):
    id: str
    amount: Decimal


# Plain HTTP needs no certificates, and loading them would cost more than a test's other work.
_HTTP = {"verify": False, "trust_env": False, "timeout": None}


def _receipt(response):
    if response.status_code == 409:
        raise Refused("the bank said no")
    if response.status_code == 503:
        raise TryAgain("the bank is busy")
    return Receipt(**response.raise_for_status().json())


def _body(order, amount, key):
    return {"order": order, "amount": str(amount), "reference": key}


async def pay(url, order, amount, key):
    async with httpx.AsyncClient(**_HTTP) as http:
        return _receipt(await http.post(f"{url}/writes", json=_body(order, amount, key)))


def pay_blocking(url, order, amount, key):
    return _receipt(httpx.post(f"{url}/writes", json=_body(order, amount, key), **_HTTP))


async def read(url, path):
    async with httpx.AsyncClient(**_HTTP) as http:
        return (await http.get(url + path)).raise_for_status().json()


def quickly(attempts=3):
    return RetryPolicy(timedelta(milliseconds=10), maximum_attempts=attempts)


def refunds(url, *, lookup=True, requires=True, sync=False, **options):
    """The refund effect: of delivered orders, once per order and run, with no approval."""
    defaults = {
        "name": "refund",
        "target": "order_id",
        "approval": None,
        "settle": timedelta(milliseconds=50),
        "retry_policy": quickly(),
    }

    async def awaiting(order_id: str, amount: Decimal, ctx: Context, note: str = "") -> Receipt:
        return await pay(url, order_id, amount, ctx.key)

    def blocking(order_id: str, amount: Decimal, ctx: Context, note: str = "") -> Receipt:
        return pay_blocking(url, order_id, amount, ctx.key)

    async def delivered(order_id):
        order = await read(url, f"/orders/{order_id}")
        if order["status"] != "delivered":
            raise Refused(f"the order is {order['status']}")
        return order

    async def find(ctx):
        found = await read(url, f"/writes/{ctx.key}")
        return found and Receipt(**found)

    refund = effect(**defaults | options)(blocking if sync else awaiting)
    if requires:
        refund.requires(delivered)
    if lookup:
        refund.lookup(find)
    return refund
