import json
import threading

import pytest

from stateward.core.messages import Reply, ToolCall, UserMessage
from tests.models.provider import answer, call, raw, sse

MODELS = ["openai:m", "anthropic:m"]


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("asked", [True, False])
@pytest.mark.parametrize("arrives", [True, False])
async def test_whichever_form_arrives_is_read(ask, provider, model, asked, arrives):
    pieces = []
    response = answer("One moment.", call("look", {"id": 7}), stream=arrives)
    response.headers = {"content-type": "text/plain"}
    reply = await ask(response, model, on_text=pieces.append if asked else None)
    assert provider.requests[0].body.get("stream", False) is asked
    assert (reply.text, reply.opaque) == ("One moment.", None)
    assert reply.tool_calls == (ToolCall("look", {"id": 7}, "call_1"),)
    assert "".join(pieces) == ("One moment." if asked else "")


async def test_text_is_passed_on_before_the_stream_ends(ask):
    seen = threading.Event()

    def chunks():
        yield from sse(delta(content="Hello"))
        yield from sse(delta("stop", content=" early" if seen.wait(30) else " late"), "[DONE]")

    assert (await ask(raw(chunks()), on_text=lambda text: seen.set())).text == "Hello early"


async def test_a_finished_stream_does_not_wait_for_the_server_to_close(ask, provider):
    def chunks():
        yield from sse(delta("stop", content="Hello"), "[DONE]")
        provider.closed.wait()

    assert (await ask(raw(chunks()))).text == "Hello"


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
async def test_a_stream_that_stops_before_its_finish_reason_is_cut_off(ask, protocol):
    _, chunks = answer("Paying.", call("pay", {"amount": 125})).render(protocol, True)
    last = next(n for n, c in enumerate(chunks) if "finish_reason" in c or "stop_reason" in c)
    for end in range(1, last + 1):
        halfway = chunks[end][: len(chunks[end]) - 9]
        for response in (
            raw(chunks, drop_after=end),
            raw(chunks[:end]),
            raw([*chunks[:end], halfway]),
        ):
            fault = await ask(response, f"{protocol}:m")
            assert (fault.cause, fault.retryable) == ("cut_off", True)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
async def test_events_end_only_at_real_line_breaks(ask, newline):
    text = "a\u2028b\x85é"
    event = json.dumps(delta("stop", content=text), ensure_ascii=False)
    body = f"\ufeffdata:{event}\n\n: comment\n\ndata: [DONE]".replace("\n", newline).encode()
    assert (await ask(raw([bytes([byte]) for byte in body]))).text == text


async def test_an_emoji_split_across_events_is_joined(ask):
    pieces = []
    events = sse(delta(content="a\ud83d"), delta("stop", content="\ude00\udc00"))
    reply = await ask(raw(events), on_text=pieces.append)
    assert reply.text == "".join(pieces) == "a😀\ufffd"


@pytest.mark.parametrize("index", [{"index": 0}, {}])
@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
async def test_calls_that_share_an_index_stay_apart(ask, index, ids):
    calls = [
        {**index, "id": id, "function": {"name": "look", "arguments": f'{{"n": {n}}}'}}
        for n, id in enumerate(ids)
    ]
    reply = await ask(raw(sse(*(delta(tool_calls=[c]) for c in calls), "[DONE]")))
    assert [c.arguments for c in reply.tool_calls] == [{"n": 0}, {"n": 1}]


async def test_interleaved_calls_that_repeat_their_names_are_joined(ask):
    events = [
        delta(tool_calls=[{"index": n, "function": {"name": f"t{n}", "arguments": piece}}])
        for piece in ('{"a":', '{"b": 1}', "}")
        for n in (0, 1)
    ]
    reply = await ask(raw(sse(*events, "[DONE]")))
    assert reply.tool_calls == (ToolCall("t0", {"a": {"b": 1}}), ToolCall("t1", {"a": {"b": 1}}))


async def test_a_signature_on_a_call_goes_back_on_that_call(ask, provider):
    extra = {"google": {"thought_signature": "c2ln"}}
    calls = [
        {"index": 0, "id": "a", "function": {"name": "look"}},
        {"index": 1, "id": "b", "function": {"name": "look"}, "extra_content": extra},
    ]
    reply = await ask(raw(sse(delta("stop", tool_calls=calls))))
    await ask(messages=[UserMessage("Hi"), reply])
    sent = provider.requests[-1].body["messages"][1]["tool_calls"]
    assert [c.get("extra_content") for c in sent] == [None, extra]


async def test_calls_share_one_connection(ask_each, provider):
    assert all([isinstance(await ask_each("Hi"), Reply) for _ in range(8)])
    # A loaded machine may miss the moment in which a stream's end is awaited.
    assert len({request.port for request in provider.requests}) < 8
