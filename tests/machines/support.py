"""Small machines, and ways to wait for a run to get somewhere."""

import asyncio
import inspect
import uuid
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from stateward import App, Machine
from stateward.errors import RunEnded, RunHeld

PATIENCE = 60
DANA = {"by": "dana", "roles": ["finance"]}


class Order(BaseModel):
    order: str = "A"
    amount: int = 10
    note: str = ""


def arguments(data):
    return {"order": data.order, "amount": data.amount}


def machine(*ends, data=Order, **options):
    made = Machine("orders", data=data, **options)
    for name in ("done", *ends):
        made.end(name)
    return made


def one_state(**options):
    """Turns a handler into a machine in which it is the only state that does anything."""

    def build(handler):
        made = machine("triage")
        made.state(**{"initial": True, "to": ["done"]} | options)(handler)
        return made

    return build


async def start(env, input=None, **options):
    return await env.client.start("orders", input, by="sam", id=uuid.uuid4().hex, **options)


@asynccontextmanager
async def running(env, made, input=None, **settings):
    async with env.worker(App(made), **settings):
        yield await start(env, input)


async def until(look):
    async with asyncio.timeout(PATIENCE):
        while True:
            found = look()
            if found := await found if inspect.isawaitable(found) else found:
                return found
            await asyncio.sleep(0.03)


async def reaches(run, status, state=None):
    async def look():
        report = await run.show()
        there = report.status == status and state in (None, report.state)
        assert there or report.ended_at is None, f"it ended in {report.state}: {report.error}"
        return there and report

    return await until(look)


async def finished(run):
    await run.result(timeout=PATIENCE)
    return await run.show()


async def ended(run):
    with pytest.raises(RunEnded):
        await run.result(timeout=PATIENCE)
    return await run.show()


async def asked(run):
    return await run.next_approval(timeout=PATIENCE)


async def held(env, run, *, several=False):
    """The run's dead letter."""
    with pytest.raises(RunHeld):
        await run.result(timeout=PATIENCE)
    letter, *others = await env.client.dead_letters(run=run.id)
    assert several or not others
    return letter


async def entries(run, kind, outcome=None):
    journal = await run.journal()
    return [each for each in journal if each.kind == kind and outcome in (None, each.outcome)]


async def moves(run):
    made = await entries(run, "transition", "made")
    return [(each.detail["source"], each.detail["to"], each.owner) for each in made]
