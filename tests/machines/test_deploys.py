"""Runs that wait while the code changes under them."""

import enum
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, create_model

from stateward import Agent, App, Approval
from stateward.models import ScriptedModel, ToolCall
from tests.machines.support import (
    DANA,
    arguments,
    asked,
    ended,
    entries,
    finished,
    held,
    machine,
    one_state,
    running,
    until,
)


class Tier(enum.Enum):
    GOLD = "gold"


class Terms(BaseModel):
    tiers: dict[str, list[Tier]]
    rate: Decimal
    due: date


class Deal(BaseModel):
    order: str = "A"
    amount: int = 10
    terms: Terms


class WithRegion(Deal):
    region: str = "EU"


class Renamed(BaseModel):
    order: str
    amount: int
    conditions: Terms


DEAL = {"terms": {"tiers": {"a": ["gold"]}, "rate": "0.10", "due": "2031-02-28"}}


def release(service, data=Deal, *, wait="review", tools=("price",), **options):
    orders, pay = machine(data=data, **options), service.effect("pay", approval=Approval())
    ways = {"yes": "apply", "no": "failed", "expired": "failed"}
    orders.wait_for_approval(wait, pay, arguments, initial=True, **ways)

    @orders.state(to=["done"], tools=[pay, *map(service.tool, tools)])
    async def apply(run):
        await run.call(pay, **arguments(run.data))
        return run.go("done", output=repr(run.data))

    return orders


async def parked(env, orders, input=None):
    # With no cache, the next worker need not wait for this one's sticky queue to time out.
    async with running(env, orders, input, cached_runs=0) as run:
        return run, await asked(run)


def deployed(env, orders, **options):
    return env.worker(App(orders, **options), cached_runs=0)


async def test_a_run_resumes_through_a_new_field_a_renamed_state_and_a_removed_tool(env, service):
    """Case: Deploy while runs wait"""
    run, request = await parked(env, release(service), DEAL)
    new = release(service, WithRegion, wait="sign_off", tools=(), renamed={"review": "sign_off"})
    async with deployed(env, new, version="second"):
        await request.approve(**DANA)
        report = await finished(run)
    terms = Terms(tiers={"a": [Tier.GOLD]}, rate=Decimal("0.10"), due=date(2031, 2, 28))
    assert report.output == repr(WithRegion(terms=terms))
    first, *later = [each.detail["code"] for each in await entries(run, "transition")]
    assert first != "second" and set(later) == {"second"}
    assert service.written == ["pay A"]


@pytest.mark.parametrize(
    ("change", "error_class", "cause"),
    [
        ({"wait": "sign_off"}, "unknown_state", "review"),
        ({"data": create_model("More", __base__=Deal, tax=int)}, "incompatible_data", "tax"),
        ({"data": create_model("Less", order=str, amount=int)}, "incompatible_data", "terms"),
        ({"version": 2}, "incompatible_data", "no migration to 2"),
    ],
)
async def test_an_incompatible_deploy_holds_the_run_by_name_until_it_is_fixed(
    env, service, change, error_class, cause
):
    """Case: Deploy while runs wait"""
    run, request = await parked(env, release(service), DEAL)
    async with deployed(env, release(service, **change)):
        await request.approve(**DANA)
        await held(env, run, several=True)
    for letter in await env.client.dead_letters():
        assert letter.error_class == error_class and cause in letter.error
    assert not service.writes
    async with deployed(env, release(service)):
        await env.client.retry_all(by="ops")
        assert len((await finished(run)).approvals) == 1
    assert service.written == ["pay A"]


async def test_migrations_run_in_order_and_a_broken_one_loses_nothing(env, service):
    run, request = await parked(env, release(service), DEAL)

    def third_version(old_name):
        orders = release(service, Renamed, version=3)
        orders.migration(to=3)(lambda data: {"conditions": data.pop("between"), **data})
        orders.migration(to=2)(lambda data: {"between": data.pop(old_name), **data})
        return orders

    async with deployed(env, third_version("trems")):
        await request.approve(**DANA)
        assert "trems" in (await held(env, run)).error
    async with deployed(env, third_version("terms")):
        await env.client.retry_all(by="ops")
        report = await finished(run)
    assert (report.version, report.data["conditions"]) == (3, DEAL["terms"])
    assert service.written == ["pay A"]


async def test_older_code_holds_newer_data_and_the_run_can_still_be_cancelled(env, service):
    run, request = await parked(env, release(service, version=2), DEAL)
    async with deployed(env, release(service)):
        await request.approve(**DANA)
        assert "newer than this code" in (await held(env, run)).error
        await run.cancel(by="ops")
        assert (await ended(run)).data["terms"] == DEAL["terms"]
    assert (service.writes, await env.client.dead_letters()) == ([], [])


def calling(service, *names, amount=10):
    tools = {name: service.effect(name, target=None) for name in names}
    if "pay" in tools:
        tools["pay"] = service.effect("pay", target=None, approval=Approval())

    @one_state(tools=list(tools.values()))
    async def orders(run):
        for name in names:
            await run.call(tools[name], amount=amount)
        return run.go("done")

    return orders


@pytest.mark.parametrize("names", [("book", "pay", "mail"), ("mail", "book", "pay")])
async def test_a_step_added_to_a_waiting_handler_runs_and_no_other_repeats(env, service, names):
    run, request = await parked(env, calling(service, "book", "pay"))
    async with deployed(env, calling(service, *names)):
        await request.approve(**DANA)
        await finished(run)
    assert sorted(service.written) == ["book A", "mail A", "pay A"]


async def test_other_arguments_for_a_finished_write_hold_the_run(env, service):
    run, request = await parked(env, calling(service, "book", "pay"))
    async with deployed(env, calling(service, "book", "pay", amount=20)):
        await request.approve(**DANA)
        letter = await held(env, run)
    assert letter.error_class == "diverged" and "'book'" in letter.error
    async with deployed(env, calling(service, "book", "pay")):
        await letter.retry(by="ops")
        await finished(run)
    assert [(each["name"], each["amount"]) for each in service.writes] == [
        ("book", 10),
        ("pay", 10),
    ]


async def test_an_approved_call_whose_effect_was_removed_is_held(env, service):
    """Case: Deploy while runs wait"""
    run, request = await parked(env, calling(service, "book", "pay"))
    async with deployed(env, calling(service, "book")):
        await request.approve(**DANA)
        letter = await held(env, run)
    assert letter.error_class == "tool_removed" and "pay" in letter.error
    assert service.written == ["book A"]
    async with deployed(env, calling(service, "book", "pay")):
        await letter.retry(by="ops")
        await finished(run)
    assert service.written == ["book A", "pay A"]


@pytest.mark.parametrize("prompt", ["Pay.", "Please pay."])
async def test_an_agent_that_waits_in_a_state_resumes_under_a_new_prompt(env, service, prompt):
    def version(instructions, prompt):
        pay = service.effect("pay", approval=Approval())
        model = ScriptedModel(ToolCall("pay"), lambda request: request.instructions)
        clerk = Agent("clerk", model=model, instructions=instructions, tools=[pay])

        @one_state(tools=[pay])
        async def orders(run):
            return run.go("done", output=await run.ask(clerk, prompt))

        return orders

    run, request = await parked(env, version("Be brief.", "Pay."))
    async with deployed(env, version("Be kind.", prompt)):
        await request.approve(**DANA)
        assert (await finished(run)).output == "Be kind."
    assert service.written == ["pay A"]


async def test_a_reworded_question_does_not_hold_a_run(env):
    def version(text):
        orders = machine()
        orders.wait_for_answer(
            "ask", text, into="note", then="done", expired="failed", initial=True
        )
        return orders

    run, request = await parked(env, version("Why?"))
    async with deployed(env, version("Why, please?")):
        await request.answer("because", by="sam")
        assert (await finished(run)).data["note"] == "because"


async def test_other_input_for_a_finished_read_is_mended_by_one_retry(env, service):
    def version(order):
        price, pay = service.tool("price"), service.effect("pay", approval=Approval())

        @one_state(tools=[price, pay])
        async def orders(run):
            await run.call(pay, amount=await run.call(price, order=order))
            return run.go("done")

        return orders

    run, request = await parked(env, version("A"))
    async with deployed(env, version("B")):
        await run.pause(by="ops")
        await run.resume(by="ops")
        letter = await held(env, run)
        assert letter.error_class == "diverged"
        await letter.retry(by="ops")
        await until(lambda: service.calls["price"] == 2 or env.client.dead_letters())
        assert await env.client.dead_letters() == []
        await request.approve(**DANA)
        await finished(run)
    assert (service.written, service.calls["price"]) == (["pay A"], 2)
