"""Evidence and its age, verdicts, and the checkpoint."""

import hashlib
from datetime import timedelta

import pytest

from stateward import Agent, Approval, Failure, Retry
from stateward.core.messages import ModelFault
from stateward.models import ScriptedModel
from tests.machines.service import QUICK
from tests.machines.support import (
    DANA,
    Order,
    asked,
    entries,
    finished,
    held,
    machine,
    one_state,
    reaches,
    running,
)

HOUR = timedelta(hours=1)


def quoting(service, **options):
    """Reads a price, waits for an order, and then uses the price."""
    orders, price = machine("requote"), service.tool("price", max_age=HOUR)

    @orders.state(initial=True, to=["offered"], tools=[price])
    async def quote(run):
        await run.observe(price, order="A")
        return run.go("offered")

    orders.wait_for_event("offered", Order, then="sell")

    @orders.state(to=["done"], **options)
    async def sell(run):
        return run.go("done", output=run.evidence(price))

    return orders


async def resumed(env, service, orders, *, after, price):
    async with running(env, orders) as run:
        await reaches(run, "waiting")
        service.values["price"] = price
        await env.skip(after)
        await run.send(Order(), by="buyer")
        return run, await finished(run)


async def test_fresh_evidence_is_not_read_again(env, service):
    _, report = await resumed(env, service, quoting(service), after=HOUR / 2, price=2)
    assert (report.output, service.calls["price"]) == (1, 1)


async def test_stale_evidence_is_read_again_on_resume(env, service):
    run, report = await resumed(env, service, quoting(service), after=2 * HOUR, price=2)
    assert (report.output, service.calls["price"]) == (2, 2)
    first, stale, second = await entries(run, "evidence")
    assert [first.outcome, stale.outcome, second.outcome] == ["complete", "stale", "complete"]
    (seen,) = report.evidence
    assert (seen.source, seen.arguments, seen.max_age) == ("price", {"order": "A"}, 3600)
    assert seen.digest == second.detail["digest"] != first.detail["digest"]
    assert seen.at - first.at >= 2 * HOUR


@pytest.mark.parametrize(("price", "state"), [(1, "done"), (2, "requote")])
async def test_only_a_changed_value_is_an_external_change(env, service, price, state):
    orders = quoting(service, on={"external_change": "requote"})
    _, report = await resumed(env, service, orders, after=2 * HOUR, price=price)
    assert report.state == state


async def test_a_retry_after_an_outside_change_works_from_the_new_value(env, service):
    orders = quoting(service, on={"external_change": Retry()})
    _, report = await resumed(env, service, orders, after=2 * HOUR, price=2)
    assert report.output == 2


async def test_evidence_that_changes_during_a_sleep_holds_the_run_until_it_is_repaired(
    env, service
):
    price = service.tool("price", max_age=HOUR)

    @one_state(tools=[price], needs=[price])
    async def orders(run):
        seen = await run.observe(price)
        await run.sleep(2 * HOUR)
        return run.go("done", output=seen)

    async with running(env, orders) as run:
        await reaches(run, "waiting")
        service.values["price"] = 2
        await env.skip(2 * HOUR)
        letter = await held(env, run)
        assert letter.error_class == "external_change"
        await letter.retry(by="ops")
        assert (await finished(run)).output == 2


def doubting(service, **options):
    price = service.tool("price")

    @one_state(tools=[price], **options)
    async def orders(run):
        await run.observe(price)
        run.open_questions.append("Is that in euros?")
        raise Failure("unclear_assignment", "no currency")

    return orders


async def test_a_dead_letter_keeps_the_evidence_that_the_failing_state_read(env, service):
    async with running(env, doubting(service)) as run:
        (seen,) = (await held(env, run)).evidence["observed"]
    assert (seen["source"], seen["value"]) == ("price", 1)


async def test_an_escalation_carries_the_evidence_and_open_questions(env, service):
    async with running(env, doubting(service, on={"unclear_assignment": "triage"})) as run:
        report = await finished(run)
    assert [each.source for each in report.evidence] == ["price"]
    assert report.open_questions == ["Is that in euros?"]


def judging(service, answer):
    price = service.tool("price")
    judge = Agent("judge", model=ScriptedModel(lambda _: answer), retry_policy=QUICK)

    @one_state(tools=[price])
    async def orders(run):
        if run.data.note != "blind":
            await run.observe(price)
        verdict = await run.judge(judge, "Is the price fair?", evidence=[price])
        return run.go("done", output=verdict.outcome)

    return orders


@pytest.mark.parametrize(
    ("said", "cites", "note", "recorded"),
    [
        ("pass", ["price"], "", "pass"),
        ("fail", ["price"], "", "fail"),
        ("pass", [], "", "needs_review"),
        ("pass", ["price"], "blind", "needs_review"),
    ],
)
async def test_a_verdict_stands_only_on_its_evidence(env, service, said, cites, note, recorded):
    orders = judging(service, {"outcome": said, "reason": "I looked", "evidence": cites})
    async with running(env, orders, {"note": note}) as run:
        report = await finished(run)
    assert report.output == recorded
    assert [(each.outcome, each.owner) for each in report.decisions] == [(recorded, "judge")]
    assert len(await entries(run, "evidence", "missing")) == (recorded == "needs_review")


@pytest.mark.parametrize(
    ("answer", "record"),
    [
        (ModelFault("timeout", "no answer", retryable=True), ("provider", "timeout")),
        (ModelFault("empty", "nothing", retryable=True), ("parse", "empty")),
        ("fail, I think", ("parse", "malformed")),
    ],
)
async def test_a_provider_or_parse_fault_is_never_a_verdict(env, service, answer, record):
    async with running(env, judging(service, answer)) as run:
        await held(env, run)
    assert await entries(run, *record)
    assert (await run.show()).decisions == []


async def test_the_checkpoint_carries_what_a_person_needs_to_take_over(env, service):
    price, book = service.tool("price"), service.effect("book")
    pay, orders = service.effect("pay", approval=Approval()), machine()

    @orders.state(initial=True, to=["apply"], tools=[price, book])
    async def prepare(run):
        run.data.amount = await run.observe(price)
        for text in ("first", "second", "second"):
            run.save("offer.txt", text)
        run.decide("pass", "within budget")
        run.open_questions.append("Which address?")
        await run.call(book)
        run.claim("booked", book)
        return run.go("apply")

    @orders.state(to=["done"], tools=[pay])
    async def apply(run):
        await run.call(pay)
        run.open_questions.clear()
        run.claim("paid", pay)
        run.claim("told the customer")
        return run.go("done")

    async with running(env, orders, {"amount": 99}) as run:
        request = await asked(run)
        report = await run.show()
        assert (report.assignment, report.data["amount"]) == ({"amount": 99}, 1)
        assert [each.source for each in report.evidence] == ["price"]
        assert [each.summary for each in report.decisions] == ["within budget"]
        assert report.open_questions == ["Which address?"]
        assert [each.version for each in report.artifacts] == [1, 2]
        assert report.artifacts[1].digest == hashlib.sha256(b"second").hexdigest()
        assert [(each.name, each.status) for each in report.approvals] == [("pay", "open")]
        assert [(each.effect, each.phase) for each in report.effects] == [("book", "confirmed")]
        await request.approve(**DANA)
        claims = (await finished(run)).claims
    booked, paid = service.writes
    assert [(each.text, [write.receipt for write in each.receipts]) for each in claims] == [
        ("booked", [booked]),
        ("paid", [paid]),
        ("told the customer", []),
    ]
