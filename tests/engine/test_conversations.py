"""The agent loop: tools, dependencies, typed output and conversations."""

import asyncio
import threading
from contextlib import asynccontextmanager
from datetime import date, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from stateward import Agent, App, Budget, Context, Refused, tool
from stateward.core.messages import UserMessage
from stateward.models import ScriptedModel, ToolCall
from tests.engine.bank import quickly, refunds
from tests.engine.support import (
    DANA,
    FINANCE,
    WAIT,
    app_of,
    asked,
    call,
    echo,
    entries,
    heard,
    held,
    histories,
    refusal,
    running,
    start,
)


def parrot(request):
    return "|".join(each.text for each in request.messages if isinstance(each, UserMessage))


async def test_sync_and_async_tools_of_one_turn_run_together_and_answer_in_order(env):
    together = threading.Barrier(3, timeout=WAIT / 3)

    @tool
    def blocking(day: date) -> str:
        together.wait()
        return day.strftime("%A")

    @tool
    async def awaiting() -> dict:
        await asyncio.to_thread(together.wait)
        return {"total": Decimal("1.10")}

    turn = [ToolCall("blocking", {"day": f"2026-01-0{n}"}) for n in (1, 2)]
    async with running(env, [blocking, awaiting], [turn[0], ToolCall("awaiting"), turn[1]]) as run:
        assert await heard(run) == ["Thursday", '{"total": "1.10"}', "Friday"]


async def test_a_tool_that_refuses_is_an_answer_and_one_that_hangs_is_a_fault(env):
    @tool
    def missing() -> str:
        raise Refused("no such order")

    @tool(timeout=timedelta(milliseconds=50), retry_policy=quickly(2))
    async def hanging() -> str:
        await asyncio.Event().wait()

    async with running(env, [missing, hanging], ToolCall("missing"), ToolCall("hanging")) as run:
        letter = await held(env, run)
    assert (letter.error_class, letter.attempts) == ("tool_unavailable", 2)
    assert "no answer within 0.05 s" in letter.error
    assert (await run.transcript())[2].text == "Error: no such order"


async def test_deps_are_opened_once_per_worker_and_the_model_never_sees_the_context(env):
    events, schemas = [], []

    @asynccontextmanager
    async def pool():
        events.append("opened")
        yield "the pool"
        events.append("closed")

    @tool
    def whoami(ctx: Context) -> str:
        return f"{ctx.deps} {ctx.run} {ctx.requester} {ctx.tenant}"

    def model(request):
        schemas.append(request.tools[0].parameters["properties"])
        return ToolCall("whoami")

    agent = Agent("support", model=ScriptedModel(model, echo), tools=[whoami])
    async with env.worker(App(agent, deps=pool)):
        for name in ("sam", "tom"):
            run = await start(env, by=name, tenant="acme")
            assert await heard(run) == [f"the pool {run.id} {name} acme"]
        assert events == ["opened"]
    assert (events, schemas) == (["opened", "closed"], [{}, {}])


class Quote(BaseModel):
    total: Decimal
    due: date


async def test_typed_output_is_validated_and_the_model_is_told_what_is_wrong(env):
    good = '```json\n{"total": 0.1234567890123456789, "due": "2026-01-02"}\n```'
    async with running(env, [], "About ten.", '{"total": 10}', good, output=Quote) as run:
        outcome = await run.result(timeout=WAIT)
    assert outcome.output == {"total": "0.1234567890123456789", "due": "2026-01-02"}
    corrections = [each.text for each in await run.transcript() if each.role == "user"][1:]
    assert ("not JSON" in corrections[0], "due: Field required" in corrections[1]) == (True, True)


async def test_output_that_never_fits_holds_the_run(env):
    async with running(env, [], *["About ten."] * 9, output=Quote) as run:
        assert (await held(env, run)).error_class == "no_progress"
    assert len(await entries(run, "parse", "malformed")) == 5


async def test_an_input_that_is_not_text_reaches_the_model_as_json_text(env):
    async with env.worker(app_of([], parrot)):
        run = await start(env, {"order": 1042})
        assert (await run.result(timeout=WAIT)).output == '{"order": 1042}'
    assert (await run.transcript())[0].text == '{"order": 1042}'


async def test_a_conversation_keeps_its_transcript_through_a_restart(env):
    app = app_of([], *[parrot] * 4, max_turns=1)
    async with env.worker(app):
        run = await start(env, "one", conversation=True)
        assert await run.reply(timeout=WAIT) == "one"
    assert (await run.send("two", by="sam", id="m2")).status == "queued"
    async with env.worker(app):
        assert await run.reply(timeout=WAIT) == "one|two"
        await run.send("two", by="sam", id="m2")
        assert await refusal(run.send("other", by="sam", id="m2")) == "conflict"
        assert await refusal(run.send("  ", by="sam")) == "invalid"
        await run.send("three", by="sam")
        await run.close(by="sam")
        assert (await run.result(timeout=WAIT)).output == "one|two|three"
    assert await refusal(run.send("four", by="sam")) == "ended"


async def test_an_idle_conversation_completes(env):
    async with env.worker(app_of([], "Hello.", idle_timeout=timedelta(seconds=0.2))):
        run = await start(env, conversation=True)
        assert (await run.result(timeout=WAIT)).output == "Hello."


async def test_a_rollover_at_every_step_loses_and_repeats_nothing(env, bank):
    """Case: Temporal: rollover loses or repeats."""

    def model(request):
        last = request.messages[-1]
        return call(last.text) if isinstance(last, UserMessage) else parrot(request)

    bank.faults += ["busy", "lose"]
    app = app_of([refunds(bank.url, approval=FINANCE)], *[model] * 8, max_turns=2)
    async with env.worker(app, history_events=1):
        run = await start(env, "0", conversation=True)
        first = await asked(run)
        for number in range(1, 4):
            sending = [run.send(str(number), by="sam", id=f"m{number}") for _ in range(2)]
            await asyncio.gather(*sending)
        assert (await asked(run)).deadline == first.deadline
        await run.close(by="sam")
        for _ in range(4):
            await (await asked(run)).approve(**DANA)
        assert (await run.result(timeout=WAIT)).output == "0|1|2|3"
        assert len(await histories(env, run)) > 12
    assert bank.paid == [(order, "60") for order in "0123"]
    assert (len(bank.requests), len(set(bank.references))) == (5, 4)
    assert len((await run.show()).approvals) == 4


async def test_budgets_carry_over_a_rollover(env, bank):
    """Case: Temporal: rollover loses or repeats (a retry budget)."""
    bank.faults += ["busy"] * 9
    async with env.worker(app_of([refunds(bank.url)], call()), history_events=1):
        assert (await held(env, await start(env))).error_class == "retries_exhausted"
    assert len(bank.requests) == 3


@pytest.mark.parametrize(
    ("limit", "error_class"),
    [({"max_turns": 2}, "turn_limit"), ({"budget": Budget(turns=2)}, "budget")],
    ids=["max_turns", "budget"],
)
async def test_a_deadline_and_the_count_of_turns_carry_over_a_rollover(
    env, bank, limit, error_class
):
    """Case: Temporal: rollover loses or repeats (a deadline and counters)."""
    app = app_of([refunds(bank.url, approval=FINANCE)], call("1"), call("2", amount="x"), **limit)
    async with env.worker(app, history_events=1):
        run = await start(env)
        await asked(run)
        await env.skip(FINANCE.timeout)
        assert (await held(env, run)).error_class == error_class
    assert (await run.show()).refusals[0].cause == "expired"
    assert (len(await entries(run, "provider")), bank.requests) == (2, [])


async def test_prose_that_claims_a_write_has_no_receipt_and_call_like_text_never_runs(env, bank):
    """Case: Effect: claimed, never done."""
    claim = 'Refunded! <tool_call>{"name": "refund", "arguments": {"order_id": "1"}}</tool_call>'
    async with running(env, [refunds(bank.url)], claim) as run:
        outcome = await run.result(timeout=WAIT)
    assert (outcome.output, outcome.receipts, bank.requests) == (claim, [], [])
    assert "looks like a tool call" in outcome.warnings[0]


async def test_an_invented_tool_is_answered_with_the_real_ones_up_to_a_limit(env, bank):
    """Case: Model: invented tool."""
    async with running(env, [refunds(bank.url)], *[ToolCall("wire_money")] * 20) as run:
        assert (await held(env, run)).error_class == "no_progress"
    told = [each.text for each in await run.transcript() if each.role == "tool"]
    assert told == ["Error: there is no tool named 'wire_money'. The tools are: refund"] * 5
