import asyncio
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal

import pytest
import structlog
from pydantic import BaseModel
from typer.testing import CliRunner

from stateward import Agent, App, Approval, Machine, effect, tool
from stateward.cli import build
from stateward.models import ScriptedModel, ToolCall

COMMANDS = build()


class Commands:
    """Runs commands in this process, on a thread, so that a worker here keeps working."""

    async def __call__(self, *arguments, code=0, input=None):
        result = await asyncio.to_thread(CliRunner().invoke, COMMANDS, arguments, input=input)
        if not isinstance(result.exception, SystemExit | None):
            raise result.exception
        assert result.exit_code == code, result.output
        return result

    async def out(self, *arguments, **options):
        return (await self(*arguments, **options)).stdout

    async def json(self, *arguments):
        return json.loads(await self.out(*arguments, "--json"))

    async def error(self, *arguments, **options):
        return (await self(*arguments, code=1, **options)).stderr


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, with no settings."""
    for name in [name for name in os.environ if name.startswith(("STATEWARD_", "TEMPORAL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def bare_cli(folder):
    return Commands()


@pytest.fixture
def cli(env, folder, monkeypatch):
    for name, value in env.variables.items():
        monkeypatch.setenv(name, value)
    # The worker shares this process's stdout with the command.
    with structlog.testing.capture_logs():
        yield Commands()


@pytest.fixture
def id():
    return f"run-{uuid.uuid4().hex[:8]}"


class Receipt(BaseModel):
    id: str


class Deal(BaseModel):
    order: str
    seats: int = 0
    signed: dict | None = None


class Signed(BaseModel):
    name: str


@dataclass
class Shop:
    """An app, and the outside service that it writes to."""

    paid: list = field(default_factory=list)
    note: str = "gift"
    lose_answers: bool = False
    down: bool = False

    def app(self):
        @tool(max_age=timedelta(hours=1))
        async def get_order(order_id: str) -> dict:
            return {"id": order_id, "note": self.note}

        @effect(target="order_id", approval=Approval(role="finance"))
        async def refund(order_id: str, amount: Decimal, note: str) -> Receipt:
            """Refund an order."""
            self.paid.append(amount)
            if self.lose_answers:
                raise ConnectionError("the line dropped")
            return Receipt(id="rf-1")

        @refund.requires
        async def delivered(order_id):
            return {"status": "delivered", "note": self.note}

        @effect(target="order_id", approval=None)
        async def book(order_id: str) -> Receipt:
            self.paid.append(order_id)
            return Receipt(id="bk-1")

        @book.undo
        async def unbook(order_id):
            self.paid.remove(order_id)

        deal = Machine("deal", data=Deal)

        @deal.state(initial=True, to=["asking"], tools=[get_order, book])
        async def booking(run):
            if self.down:
                raise RuntimeError("the catalogue is down")
            await run.observe(get_order, order_id=run.data.order)
            await run.call(book, order_id=run.data.order)
            run.decide("pass", "it is in stock")
            run.save("quote.txt", "12 seats")
            run.open_questions.append("Who pays for shipping?")
            run.claim("The order is booked", book)
            run.claim("The customer was told")
            return run.go("asking", reason="booked")

        deal.wait_for_answer("asking", "How many?", into="seats", then="signing", expired="failed")
        deal.wait_for_event("signing", Signed, into="signed", then="won")
        deal.end("won")
        script = ScriptedModel(
            ToolCall("get_order", {"order_id": "1042"}),
            ToolCall("refund", {"order_id": "1042", "amount": "80", "note": self.note}),
            f"Done: {self.note}",
        )
        echo = ScriptedModel(lambda request: f"You said: {request.messages[-1].text}")
        return App(
            Agent(
                "support",
                model=script,
                stream=True,
                instructions="Be kind.",
                tools=[get_order, refund],
            ),
            Agent("echo", model=echo),
            deal,
        )


@pytest.fixture
def shop():
    return Shop()


class Process:
    """`stateward` in a process of its own, with its output in files."""

    def __init__(self, folder, *arguments, variables=None, stdin=subprocess.DEVNULL):
        self._files = [folder / f"{uuid.uuid4().hex}.{name}" for name in ("out", "err")]
        with self._files[0].open("w") as out, self._files[1].open("w") as err:
            self.popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "stateward", *arguments],
                env=os.environ | (variables or {}),
                stdin=stdin,
                stdout=out,
                stderr=err,
            )

    @property
    def out(self):
        return self._files[0].read_text()

    @property
    def err(self):
        return self._files[1].read_text()

    def wait_for(self, text):
        deadline = time.monotonic() + 120
        while (running := self.popen.poll() is None) and text not in self.out:
            assert time.monotonic() < deadline, self.out + self.err
            time.sleep(0.05)
        assert running or text in self.out, self.out + self.err

    def end(self, stop=None):
        if stop:
            self.popen.send_signal(stop)
        return self.popen.wait(120)


@pytest.fixture
def launch(folder):
    started = []

    def start(*arguments, **options):
        started.append(Process(folder, *arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.end(signal.SIGTERM)
