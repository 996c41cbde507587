"""An outside service on loopback HTTP. It drops no repeats, so `writes` is what really happened."""

import http.client
import json
import threading
from collections import Counter, defaultdict
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from temporalio.common import RetryPolicy

from stateward import Context, Refused, TryAgain, effect, tool

QUICK = RetryPolicy(initial_interval=timedelta(milliseconds=1), maximum_attempts=2)


class Service:
    """`faults[name]` lists what the next calls of that name meet.

    "refuse" and "busy" write nothing and say so. "drop" writes nothing and "lose" writes; both
    then hang up. An Event makes the call wait until it is set.
    """

    def __init__(self, port=None):
        self.port = port
        self.writes = []
        self.values = {}
        self.faults = defaultdict(list)
        self.calls = Counter()
        self.watch = lambda verb, body: None
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.service, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def written(self):
        return [f"{each['name']} {each['order']}" for each in self.writes]

    def stall(self, name):
        release = threading.Event()
        self.faults[name].append(release)
        return release

    def serve(self, verb, body):
        if verb == "find":
            return 200, next((each for each in self.writes if each["key"] == body["key"]), None)
        with self._lock:
            self.calls[body["name"]] += 1
            faults = self.faults[body["name"]]
            fault = faults.pop(0) if faults else None
        if isinstance(fault, threading.Event):
            fault.wait(60)
        if fault in ("refuse", "busy", "drop"):
            return {"refuse": 409, "busy": 503, "drop": None}[fault], None
        with self._lock:
            self.watch(verb, body)
            if verb == "read":
                return 200, self.values.get(body["name"], 1)
            self.writes.append(body)
        return None if fault == "lose" else 200, body

    def request(self, verb, **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("POST", f"/{verb}", json.dumps(body).encode())
            response = connection.getresponse()
            if response.status == 409:
                raise Refused("the service said no")
            if response.status == 503:
                raise TryAgain("the service is busy")
            return json.load(response)
        finally:
            connection.close()

    def tool(self, name, **options):
        @tool(name=name, retry_policy=QUICK, **options)
        def read(order: str = "A") -> int | None:
            return self.request("read", name=name, order=order)

        return read

    def effect(self, name, *hooks, **options):
        """`hooks` names those that it has. Its `requires` reads the value "NAME evidence"."""
        defaults = {"target": "order", "approval": None, "settle": timedelta(0)}

        @effect(name=name, retry_policy=QUICK, **defaults | options)
        def write(ctx: Context, order: str = "A", amount: int = 10) -> dict:
            return self.request("write", name=name, order=order, amount=amount, key=ctx.key)

        def requires(order):
            return {"version": self.request("read", name=f"{name} evidence", order=order)}

        def lookup(ctx):
            return self.request("find", key=ctx.key)

        def undo(order, receipt, ctx):
            about = {"order": order, "amount": receipt["amount"], "key": ctx.key}
            return self.request("write", name=f"undo {name}", **about)

        made = {"requires": requires, "lookup": lookup, "undo": undo, "undo_lookup": lookup}
        for hook in hooks:
            getattr(write, hook)(made[hook])
        return write


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.service.serve(self.path[1:], body)
        if status is not None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
