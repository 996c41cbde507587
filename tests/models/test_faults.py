import asyncio
import itertools
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from stateward.core.messages import Usage
from stateward.models import ScriptedModel
from tests.models.provider import answer, error, raw, sse

PAGE = "<html><head><title>Bad Gateway</title></head><body>nginx</body></html>"


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
@pytest.mark.parametrize(
    ("status", "code", "cause", "retryable"),
    [
        (200, None, "server_error", True),
        (200, "overloaded_error", "server_error", True),
        (200, 429, "rate_limit", True),
        (200, "invalid_api_key", "authentication", False),
        (200, "invalid_request_error", "bad_request", False),
        (400, "context_length_exceeded", "context_length", False),
        (400, "content_filter", "model_refused", False),
        (400, "tool_use_failed", "tool_use_failed", True),
        (401, None, "authentication", False),
        (402, None, "rate_limit", False),
        (403, None, "authentication", False),
        (404, None, "not_found", False),
        (408, None, "timeout", True),
        (409, None, "server_error", True),
        (413, None, "context_length", False),
        (422, None, "bad_request", False),
        (429, None, "rate_limit", True),
        (429, "insufficient_quota", "rate_limit", False),
        (503, "invalid_request_error", "server_error", True),
        (529, None, "server_error", True),
    ],
)
async def test_an_error_is_classified_after_one_attempt(
    ask, provider, model, status, code, cause, retryable
):
    fault = await ask(error(status, "Their words", code=code), model)
    assert (fault.cause, fault.retryable) == (cause, retryable)
    assert str(fault).endswith(": Their words")
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("response", "cause", "words"),
    [
        (raw(PAGE, status=502, content_type="text/html"), "server_error", "Bad Gateway nginx"),
        (raw(PAGE, content_type="text/html"), "malformed", "Bad Gateway nginx"),
        (raw({"choices": None, "content": None}), "empty", "nothing"),
        (raw(""), "empty", "no body"),
        (raw("", status=503), "server_error", "HTTP 503"),
        (raw("null"), "malformed", "null"),
        (raw({"status": "ok"}), "malformed", "ok"),
        (raw({"choices": [7], "content": [7]}), "malformed", "[7]"),
        (raw(b"\xff\xfe\0"), "malformed", "not JSON"),
        (raw('{"choices": [{"mess'), "cut_off", "midway"),
        (raw('[{"error": {"message": "Slow down"}}]', status=429), "rate_limit", ": Slow down"),
        (raw({"error": "model is loading"}), "server_error", "model is loading"),
        (raw("", status=301, headers={"location": "/v2"}), "bad_request", "redirect to /v2"),
        (raw(sse({"type": "error", "error": {"message": "Oops"}})), "stream_error", "Oops"),
    ],
)
@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
async def test_a_body_that_is_no_reply_names_its_cause(ask, model, response, cause, words):
    fault = await ask(response, model)
    assert fault.cause == cause
    assert words in str(fault)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "1e300"}, 86400),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
async def test_the_wait_asked_for_is_passed_on(ask, headers, seconds):
    assert (await ask(error(429, headers=headers))).retry_after == seconds


async def test_a_wait_can_be_a_date(ask):
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert 3400 < (await ask(error(503, headers={"retry-after": date}))).retry_after <= 3600


async def test_an_error_keeps_the_tokens_that_were_spent(ask):
    usage = {"prompt_tokens": 4, "completion_tokens": 2}
    inside = {"choices": [{"delta": {}, "error": {"code": 502, "message": "Gone"}}], "usage": usage}
    for event in (inside, {"error": {"code": 502}, "usage": usage}):
        fault = await ask(raw(sse(event)))
        assert (fault.cause, fault.usage) == ("server_error", Usage(4, 2))


async def test_a_message_is_one_short_printable_line(ask):
    text = str(await ask(error(400, "a\nb\x1b[2J\ud800" + "x" * 100_000)))
    assert len(text) == 1000
    assert "a b\ufffd[2J\ufffdx" in text


async def test_an_endless_response_is_refused_at_the_size_limit(ask):
    fault = await ask(raw(itertools.repeat(b"x" * 65536)))
    assert (fault.cause, fault.retryable, "16 MB" in str(fault)) == ("malformed", False, True)


async def test_the_timeout_bounds_the_whole_call(ask, provider):
    def trickle():
        while not provider.closed.wait(0.01):
            yield ": still here\n\n"

    silent = ScriptedModel(lambda request: asyncio.Event().wait())
    faults = [
        await ask(answer("Late", delay=600), timeout=0.2),
        await ask(raw(trickle()), timeout=0.2),
        await ask(model=silent, timeout=0.01),
    ]
    assert [(fault.cause, fault.retryable) for fault in faults] == [("timeout", True)] * 3


async def test_cancelling_a_call_is_not_a_fault(ask, provider):
    task = asyncio.create_task(ask(answer("Late", delay=600)))
    while not provider.requests:
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_closed_port_is_unreachable(ask, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://sam:hunter2@{host}/v1")
        fault = await ask()
    assert (fault.cause, fault.retryable) == ("unreachable", True)
    assert str(fault).startswith(f"{host} did not answer")
