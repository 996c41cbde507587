"""Dead letters, and what an operator can do with them."""

import pytest
from pydantic import BaseModel, ConfigDict

from stateward import App, Machine, tool
from stateward.core.messages import ModelFault
from stateward.errors import RunEnded
from stateward.models import ToolCall
from tests.engine.bank import quickly, refunds
from tests.engine.support import (
    DANA,
    FINANCE,
    WAIT,
    app_of,
    as_told,
    asked,
    call,
    entries,
    heard,
    held,
    logged,
    orders,
    refusal,
    running,
    start,
)


async def test_a_retry_redoes_only_the_call_that_failed(env, bank):
    """Case: Effect: half-finished turn."""
    attempts, broken = [], True

    @tool(retry_policy=quickly(2))
    def stock() -> str:
        attempts.append(broken)
        if broken:
            raise ConnectionError("the warehouse is down")
        return "in stock"

    tools = [refunds(bank.url), refunds(bank.url, name="credit", approval=FINANCE), stock]
    turn = [call("1"), call("2", name="credit"), ToolCall("stock")]
    async with running(env, tools, turn) as run:
        request, letter = await asked(run), await held(env, run)
        await logged(run, "effect", "confirmed")
        assert (letter.step, letter.attempts) == ("stock", 2)
        assert "the warehouse is down" in letter.error
        broken = False
        await letter.retry(by="olga")
        await request.approve(**DANA)
        first, second, third = await heard(run)
    assert ("w1" in first, "w2" in second, third) == (True, True, "in stock")
    assert (attempts, len(bank.requests)) == ([True, True, False], 2)
    assert len(await entries(run, "provider")) == 2


async def test_retrying_an_unknown_write_vouches_that_it_did_not_happen_once(env, bank):
    bank.faults += ["drop", "lose"]
    async with running(env, [refunds(bank.url, lookup=False)], call()) as run:
        first = await held(env, run)
        assert set(first.actions) == {"retry", "resolve", "abandon"}
        assert (first.key, first.evidence["arguments"]["amount"]) == (bank.references[0], "60")
        await first.retry(by="olga")
        second = await held(env, run)
        assert "it stands" in (await first.retry(by="olga")).detail
        assert (await held(env, run)).id == second.id != first.id
    assert (len(bank.requests), len(bank.writes)) == (2, 1)


async def test_resolve_takes_only_a_real_receipt_and_sends_nothing(env, bank):
    bank.faults.append("lose")
    async with running(env, [refunds(bank.url, lookup=False)], call(), call()) as run:
        letter = await held(env, run)
        for wrong in (None, "w1", {"id": "w1"}):
            assert await refusal(letter.resolve(wrong, by="olga")) == "invalid"
        handle = env.temporal.get_workflow_handle(run.id)
        await handle.signal("repair", {"letter": letter.id, "action": "retry", "by": "mallory"})
        await letter.resolve({"id": "w1", "amount": "60"}, by="olga", reason="saw the statement")
        assert await refusal(letter.retry(by="pete")) == "already_decided"
        assert all("w1" in each for each in await heard(run))
    assert len(bank.requests) == 1
    assert "repair refused: unsigned" in [each.summary for each in await entries(run, "signal")]
    assert (await entries(run, "letter", "closed"))[0].owner == "olga"


async def test_abandon_fails_the_run_closes_its_requests_and_tells_the_truth(env, bank):
    bank.faults.append("lose")
    tools = [refunds(bank.url, lookup=False), refunds(bank.url, name="credit", approval=FINANCE)]
    async with env.worker(app_of(tools)):
        run = await start(env, orders([call("1"), call("2", name="credit")]))
        request, letter = await asked(run), await held(env, run)
        await letter.abandon(by="olga", reason="handled by phone")
        with pytest.raises(RunEnded, match="handled by phone") as caught:
            await run.result(timeout=WAIT)
        assert await refusal(request.approve(**DANA)) == "closed"
        assert "w2" in (await heard(await start(env, orders(call("1", 5)))))[0]
    outcome = caught.value.outcome
    assert (outcome.status, [each.phase for each in outcome.unsettled]) == ("failed", ["unknown"])
    assert (await env.client.approvals(), await env.client.dead_letters()) == ([], [])


async def test_an_abandoned_unknown_is_still_unknown_to_a_later_run(env, bank):
    bank.faults.append("lose")
    async with running(env, [refunds(bank.url, lookup=False, once_per="app")], call()) as run:
        await (await held(env, run)).abandon(by="olga")
        later = await start(env)
        letter = await held(env, later)
        assert letter.error_class == "unknown_outcome"
        await letter.resolve({"id": "w1", "amount": 60}, by="olga")
        assert "w1" in (await heard(later))[0]
    assert len(bank.requests) == 1


async def test_retry_all_resumes_after_an_outage_and_vouches_for_no_write(env, bank):
    bank.faults.append("lose")
    outage = None

    def model(request):
        return outage or as_told(request)

    async with env.worker(app_of([refunds(bank.url, lookup=False)], model, model)):
        unknown = await held(env, await start(env, orders(call())))
        outage = ModelFault("authentication", "the key was revoked", retryable=False)
        runs = [await start(env, orders(call(order))) for order in "234"]
        letters = [await held(env, run) for run in runs]
        assert await refusal(letters[0].resolve({}, by="olga")) == "not_open"
        outage = None
        assert await env.client.retry_all(by="olga", error_class="timeout") == {}
        assert set(await env.client.retry_all(by="olga")) == {each.id for each in letters}
        for run in runs:
            await heard(run)
    assert [each.id for each in await env.client.dead_letters()] == [unknown.id]
    assert sorted(order for order, _ in bank.paid) == list("1234")


class Basket(BaseModel):
    model_config = ConfigDict(validate_assignment=False)
    note: str = ""


@pytest.mark.parametrize(
    ("mistake", "error_class", "words"),
    [
        (lambda data: {}["price"], "handler_error", "KeyError: 'price'"),
        (lambda data: setattr(data, "note", object()), "invalid_data", "cannot be kept"),
    ],
    ids=["key-error", "unserializable"],
)
async def test_a_broken_handler_holds_the_run_until_a_fix_is_deployed(
    env, bank, mistake, error_class, words
):
    """Case: Temporal: running for ever."""

    def deployed(step):
        machine, refund = Machine("support", data=Basket), refunds(bank.url)

        @machine.state(initial=True, to=["done"], tools=[refund])
        async def paying(run):
            await run.call(refund, order_id="1", amount=60)
            step(run.data)
            return run.go("done")

        machine.end("done")
        return App(machine)

    async with env.worker(deployed(mistake)):
        run = await start(env, {})
        letter = await held(env, run)
    assert (letter.error_class, letter.state) == (error_class, "paying")
    assert words in letter.error
    assert (await letter.retry(by="olga")).status == "queued"
    async with env.worker(deployed(lambda data: None)):
        assert (await run.result(timeout=WAIT)).status == "completed"
    assert len(bank.requests) == 1


async def test_a_tool_that_never_finds_anything_ends_at_the_turn_limit(env):
    """Case: Temporal: running for ever (a tool that always says "not found")."""
    searches = []

    @tool
    def search() -> str:
        searches.append("not found" if len(searches) < 4 else "found")
        return searches[-1]

    def model(request):
        return "There." if request.messages[-1].text == "found" else ToolCall("search")

    async with running(env, [search], *[model] * 9, max_turns=3) as run:
        letter = await held(env, run)
        assert (letter.error_class, len(searches)) == ("turn_limit", 3)
        assert (await run.show()).status == "held"
        await letter.retry(by="olga")
        assert (await run.result(timeout=WAIT)).output == "There."
    assert len(searches) == 5
