"""The engine against scripted providers on loopback HTTP."""

import json
from datetime import timedelta

import pytest

from stateward import tool
from tests.engine.bank import quickly, refunds
from tests.engine.support import (
    DANA,
    FINANCE,
    WAIT,
    app_of,
    asked,
    entries,
    held,
    running,
    start,
    waits_for,
)
from tests.models.provider import answer, call, error, raw

REFUND = {"order_id": "1", "amount": 60}


def script(provider, *responses):
    """Serve each response once, and the last one from then on."""
    queue = list(responses)
    provider.respond = lambda body: queue.pop(0) if len(queue) > 1 else queue[0]


def results(request):
    return [each["content"] for each in request.body["messages"] if each["role"] == "tool"]


async def test_passing_faults_are_retried_by_one_layer_and_a_bad_key_holds_at_once(env, provider):
    """Case: Model: error misclassified."""
    script(
        provider,
        error(200, "upstream fell over"),
        raw({"choices": None}),
        error(503),
        error(429, headers={"retry-after": "600"}),
        error(401, "Incorrect API key"),
        "Hello.",
    )
    async with running(env, [], model="openai:m", retry_policy=quickly(10)) as run:
        await waits_for(run, "rate_limit")
        await env.skip(timedelta(minutes=8))
        with pytest.raises(TimeoutError):
            await run.result(timeout=0.5)
        assert len(provider.requests) == 4
        await env.skip(timedelta(minutes=2))
        letter = await held(env, run)
        assert (letter.error_class, len(provider.requests)) == ("authentication", 5)
        assert "Incorrect API key" in letter.error
        await letter.retry(by="olga")
        assert (await run.result(timeout=WAIT)).output == "Hello."
    assert len(await entries(run, "provider")) == len(provider.requests) == 6
    assert await entries(run, "authorization") == []


async def test_a_wait_too_long_to_sit_out_holds_the_run_and_a_retry_honours_it(env, provider):
    script(provider, error(429, headers={"retry-after": "3000"}), "Hello.")
    async with running(env, [], model="openai:m") as run:
        letter = await held(env, run)
        assert (letter.next_eligible_at - letter.opened_at).total_seconds() == pytest.approx(3000)
        await letter.retry(by="olga")
        await waits_for(run, "retry")
        assert len(provider.requests) == 1
        await env.skip(timedelta(hours=1))
        await run.result(timeout=WAIT)


async def test_a_failing_model_falls_back_along_the_list_with_its_transcript(env, provider, bank):
    script(
        provider, answer("", call("refund", REFUND)), error(503), error(503), error(401), "Done."
    )
    models = ["openai:first", "openai:second", "anthropic:third"]
    async with running(env, [refunds(bank.url)], model=models, retry_policy=quickly(2)) as run:
        assert (await run.result(timeout=WAIT)).output == "Done."
    assert [each.body["model"] for each in provider.requests] == [*["first"] * 3, "second", "third"]
    assert "w1" in provider.requests[-1].body["messages"][-1]["content"][0]["content"]
    assert len(bank.requests) == 1


async def test_a_model_that_times_out_holds_the_run_and_is_no_verdict(env, provider):
    script(provider, answer("Too late.", delay=60))
    options = {"timeout": timedelta(seconds=0.1), "retry_policy": quickly(2)}
    async with running(env, [], model="openai:m", **options) as run:
        assert (await held(env, run)).error_class == "timeout"
    assert [each.outcome for each in await entries(run, "provider")] == ["timeout"] * 2


async def test_empty_arguments_are_none_and_other_shapes_go_back_to_the_model(env, provider):
    """Case: Model: odd argument shapes."""

    @tool
    def optional(size: int = 1) -> int:
        return size

    @tool
    def required(size: int) -> int:
        return size

    shapes = ["", "  \n", "null", "{}", '{"size": 7}', "[7]", "7", '"seven"', '{"size": NaN}']
    calls = [call(name, shape) for name in ("optional", "required") for shape in shapes]
    script(provider, answer("", *calls), "Done.")
    async with running(env, [optional, required], model="openai:m") as run:
        await run.result(timeout=WAIT)
    told = results(provider.requests[1])
    assert told[:5] == ["1", "1", "1", "1", "7"]
    assert told[9:14] == [*["Error: invalid arguments: size: Field required"] * 4, "7"]
    assert all(each.startswith("Error: invalid arguments") for each in told[5:9] + told[14:])
    assert len(told) == len(calls)


async def test_a_cut_off_call_never_runs_and_is_retried_a_bounded_number_of_times(
    env, provider, bank
):
    """Case: Model: cut-off call looks complete."""

    @tool
    def everything() -> str:
        bank.requests.append("entered")

    half = call("refund", '{"order_id": "1", "amount": 6')
    script(
        provider,
        *(answer("", half, finish=reason) for reason in ("length", "stop", "tool_calls")),
        answer("", call("refund", REFUND), half),
        answer("", call("refund", REFUND), finish="length"),
        answer("", call("everything", ""), usage=(10, 64)),
    )
    options = {"model": "openai:m", "max_tokens": 64, "retry_policy": quickly(6)}
    async with running(env, [refunds(bank.url), everything], **options) as run:
        assert (await held(env, run)).error_class == "cut_off"
    assert (len(provider.requests), bank.requests) == (6, [])
    system, *rest = provider.requests[-1].body["messages"]
    assert ("cut off" in system["content"], [each["role"] for each in rest]) == (True, ["user"])


async def test_silence_after_a_write_is_retried_and_a_refusal_is_its_own_outcome(
    env, provider, bank
):
    """Case: Model: non-answer taken as success."""
    script(
        provider,
        answer("", call("refund", REFUND)),
        answer(""),
        answer("<think>It is refunded.</think>"),
        answer("I can", finish="content_filter"),
        answer(""),
    )
    async with running(env, [refunds(bank.url)], model="openai:m", retry_policy=quickly(4)) as run:
        letter = await held(env, run)
        assert (letter.error_class, len(provider.requests)) == ("model_refused", 4)
        await letter.retry(by="olga")
        assert ((await held(env, run)).error_class, len(provider.requests)) == ("empty", 8)
    assert len((await run.show()).receipts) == len(bank.requests) == 1


THINKING = {"type": "thinking", "thinking": "Refund it.", "signature": "c2lnbmVk/+=="}
REDACTED = {"type": "redacted_thinking", "data": "b3BhcXVl"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": REFUND}
SIGNED_CALL = {
    "id": "call_1",
    "type": "function",
    "function": {"name": "refund", "arguments": json.dumps(REFUND)},
    "extra_content": {"google": {"thought_signature": "c2lnbmVk"}},
}
OPAQUE = {
    "anthropic": {"role": "assistant", "content": [THINKING, REDACTED, USE]},
    "openai": {
        "role": "assistant",
        "content": None,
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "b3BhcXVl"}],
        "tool_calls": [SIGNED_CALL],
    },
}


@pytest.mark.parametrize("protocol", OPAQUE)
async def test_opaque_fields_go_back_unchanged_from_another_worker(env, provider, bank, protocol):
    message = OPAQUE[protocol]
    bodies = {
        "anthropic": {"type": "message", **message, "stop_reason": "tool_use"},
        "openai": {"choices": [{"message": message, "finish_reason": "tool_calls"}]},
    }
    script(provider, raw(bodies[protocol]), "Done.")
    app = app_of([refunds(bank.url, approval=FINANCE)], model=f"{protocol}:m")
    async with env.worker(app):
        run = await start(env)
        request = await asked(run)
    async with env.worker(app):
        await request.approve(**DANA)
        await run.result(timeout=WAIT)
    assert provider.requests[1].body["messages"][1] == message
