"""Typed failures and their routes."""

from datetime import timedelta
from typing import get_args

import pytest

from stateward import Agent, App, Approval, Failure, Retry
from stateward.core import limits
from stateward.core.failures import FailureKind
from stateward.core.messages import ModelFault
from stateward.models import ScriptedModel, ToolCall
from tests.machines.support import (
    DANA,
    asked,
    ended,
    entries,
    finished,
    held,
    machine,
    moves,
    one_state,
    running,
    start,
    until,
)

KINDS = get_args(FailureKind)
DOWN = ModelFault("unreachable", "the provider is down", retryable=False)
HOUR = timedelta(hours=1)


async def test_each_kind_takes_its_own_route_and_with_none_holds_the_run(env):
    orders = machine(*KINDS)

    @orders.state(initial=True, to=["unrouted"], on={kind: kind for kind in KINDS})
    async def routed(run):
        if run.data.amount:
            raise Failure(run.data.note, "on purpose")
        return run.go("unrouted")

    @orders.state(to=["done"])
    async def unrouted(run):
        raise Failure(run.data.note, "on purpose")

    async with env.worker(App(orders)):
        for kind in KINDS:
            run = await start(env, {"note": kind})
            assert (
                await held(env, await start(env, {"note": kind, "amount": 0}))
            ).error_class == kind
            await finished(run)
            assert (await moves(run))[-1] == ("routed", kind, "stateward")


async def test_the_engines_own_failures_are_of_the_documented_kinds(env, service):
    price, secret = service.tool("price"), service.tool("secret")
    pay, gated = service.effect("pay"), service.effect("gated", approval=Approval())
    service.faults.update(price=["busy", "busy"], pay=["refuse"])
    circling = Agent("circling", model=ScriptedModel(lambda _: ToolCall("nothing")))
    causes = {
        "tool_unavailable": lambda run: run.call(price),
        "model_unavailable": lambda run: run.ask(Agent("down", model=ScriptedModel(DOWN)), "?"),
        "permission_denied": lambda run: run.call(secret),
        "validation_failed": lambda run: run.call(pay, amount="lots"),
        "missing_source": lambda run: run.evidence(price),
        "wrong_inference": lambda run: run.ask(circling, "?"),
        "refused": lambda run: run.call(pay),
        "approval_withheld": lambda run: run.call(gated),
    }
    orders = machine(*KINDS, on={kind: kind for kind in KINDS})

    @orders.state(initial=True, to=["done"], tools=[price, pay, gated])
    async def work(run):
        await causes[run.data.note](run)
        return run.go("done")

    async with env.worker(App(orders)):
        runs = {kind: await start(env, {"note": kind}) for kind in causes}
        await (await asked(runs["approval_withheld"])).reject(**DANA)
        assert [(await finished(run)).state for run in runs.values()] == list(causes)
    assert not service.writes


async def test_a_states_route_overrides_the_machines_and_may_fail_the_run(env):
    orders = machine(on={"missing_source": "done"})

    @orders.state(initial=True, to=["done"], on={"missing_source": "failed"})
    async def work(run):
        raise Failure("missing_source", "no contract on file")

    async with running(env, orders) as run:
        report = await ended(run)
    assert (report.status, report.error) == ("failed", "missing_source: no contract on file")


async def test_an_escalation_to_a_person_is_a_transition_and_the_work_goes_on(env):
    orders = machine()
    orders.wait_for_answer("clarify", "Which one?", into="note", then="work", expired="failed")

    @orders.state(initial=True, to=["done"], on={"unclear_assignment": "clarify"})
    async def work(run):
        run.data.amount += 1
        if not run.data.note:
            raise Failure("unclear_assignment", "two customers have that name")
        return run.go("done")

    async with running(env, orders) as run:
        await (await asked(run)).answer("the second", by="sam")
        report = await finished(run)
    assert report.path == ["work", "clarify", "work", "done"]
    assert report.data["amount"] == 11


def checking(service, route):
    pay, check = service.effect("pay", target=None), service.tool("check")

    @one_state(tools=[pay, check], on={"refused": route})
    async def orders(run):
        await run.call(pay)
        await run.call(check)
        return run.go("done")

    return orders


async def test_a_retry_waits_then_reads_again_and_repeats_no_write(env, service):
    service.faults["check"] = ["refuse"]
    async with running(env, checking(service, Retry(after=HOUR))) as run:
        await until(lambda: entries(run, "transition", "retried"))
        await run.resume(by="ops")
        assert service.calls["check"] == 1
        await env.skip(HOUR)
        await finished(run)
    assert service.calls == {"pay": 1, "check": 2}


async def test_a_spent_retry_goes_where_it_says(env, service):
    service.faults["check"] = ["refuse"] * 9
    async with running(env, checking(service, Retry(2, then="triage"))) as run:
        assert (await finished(run)).state == "triage"
    assert service.calls == {"pay": 1, "check": 3}


async def test_a_spent_retry_with_nowhere_to_go_holds_the_run(env, service):
    service.faults["check"] = ["refuse"] * 4
    async with running(env, checking(service, Retry(2))) as run:
        letter = await held(env, run)
        await letter.retry(by="ops")
        await finished(run)
    assert service.calls == {"pay": 1, "check": 5}
    assert (letter.error_class, letter.attempts) == ("refused", 3)


@pytest.mark.parametrize(("kind", "first"), [("wrong_inference", "5"), ("model_unavailable", DOWN)])
async def test_a_retry_may_use_another_model(env, kind, first):
    small = Agent("clerk", model=ScriptedModel(first))

    @one_state(on={kind: Retry(1, model=ScriptedModel("4"))})
    async def orders(run):
        if (answer := await run.ask(small, "2 + 2?")) != "4":
            raise Failure("wrong_inference", f"{answer} is wrong")
        return run.go("done", output=answer)

    async with running(env, orders) as run:
        assert (await finished(run)).output == "4"


async def test_a_retry_of_a_model_outage_waits_as_long_as_it_says(env):
    replies = [DOWN, "back"]
    clerk = Agent("clerk", model=ScriptedModel(lambda _: replies.pop(0)))

    @one_state(on={"model_unavailable": Retry(1, after=HOUR)})
    async def orders(run):
        return run.go("done", output=await run.ask(clerk, "Hello?"))

    async with running(env, orders) as run:
        await until(lambda: entries(run, "transition", "retried"))
        for order in (run.resume, run.resume):
            await order(by="ops")
        await env.skip(HOUR)
        await finished(run)
    down, back = await entries(run, "provider")
    assert back.at - down.at >= HOUR


async def test_retries_that_escalate_in_a_circle_are_stopped(env, monkeypatch):
    monkeypatch.setattr(limits, "UNATTENDED_TRANSITIONS", 5)
    orders = machine()

    @orders.state(initial=True, to=["done"], on={"refused": Retry(1, then="back")})
    async def work(run):
        raise Failure("refused", "never")

    @orders.state(to=["work"])
    async def back(run):
        return run.go("work")

    async with running(env, orders) as run:

        async def stopped_or_past_the_limit():
            report = await run.show()
            return (report.dead_letters or len(report.path) > 10) and report

        report = await until(stopped_or_past_the_limit)
    assert [each.error_class for each in report.dead_letters] == ["transition_limit"]
