import logging
import traceback

import pytest

from stateward.core.errors import InvalidInput
from stateward.models import ScriptedModel
from stateward.models.endpoints import check_credentials, resolve
from stateward.models.transport import Transport
from tests.models.provider import error


@pytest.mark.parametrize(
    ("protocol", "suffix", "path"),
    [
        ("openai", "/v1", "/v1/chat/completions"),
        ("openai", "/v1/ \n", "/v1/chat/completions"),
        ("openai", "", "/chat/completions"),
        ("openai", "/d?api-version=1", "/d/chat/completions?api-version=1"),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/proxy/", "/proxy/v1/messages"),
    ],
)
async def test_the_path_is_added_to_the_base_url(
    ask, provider, monkeypatch, protocol, suffix, path
):
    monkeypatch.setenv(f"{protocol.upper()}_BASE_URL", provider.url + suffix)
    await ask(model=f"{protocol}:m")
    assert provider.requests[0].path == path


async def test_openai_variables_are_read_at_each_call(ask, provider, monkeypatch):
    await ask()
    monkeypatch.setenv("OPENAI_API_KEY", "rotated\r\n")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b\nX-Other: c")
    await ask()
    monkeypatch.delenv("OPENAI_API_KEY")
    await ask()
    first, second, third = (request.headers for request in provider.requests)
    assert first["authorization"] == "Bearer scripted-openai-key"
    names = ["authorization", "openai-organization", "openai-project", "x-team"]
    assert [second[name] for name in names] == ["Bearer rotated", "org", "proj", "a:b"]
    assert "authorization" not in third


async def test_anthropics_key_comes_before_its_token(ask, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    await ask(model="anthropic:m")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    await ask(model="anthropic:m")
    keyed, tokened = (request.headers for request in provider.requests)
    assert keyed["x-api-key"] == "scripted-anthropic-key"
    assert keyed["authorization"] == "Bearer scripted-anthropic-key"
    assert (tokened["authorization"], tokened.get("x-api-key")) == ("Bearer token", None)


@pytest.mark.parametrize(
    ("protocol", "url"),
    [
        ("openai", "https://api.openai.com/v1/chat/completions"),
        ("anthropic", "https://api.anthropic.com/v1/messages"),
    ],
)
async def test_the_default_host_needs_a_key(ask, monkeypatch, protocol, url):
    monkeypatch.setattr(Transport, "post", lambda *_: pytest.fail("nothing may be sent"))
    variable = f"{protocol.upper()}_API_KEY"
    monkeypatch.delenv(f"{protocol.upper()}_BASE_URL")
    assert resolve(f"{protocol}:m").url == url
    monkeypatch.setenv(variable, " ")
    fault = await ask(model=f"{protocol}:m")
    assert (fault.cause, fault.retryable, variable in str(fault)) == ("authentication", False, True)
    with pytest.raises(InvalidInput, match=variable):
        check_credentials(f"{protocol}:m")
    check_credentials(ScriptedModel())


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_BASE_URL", "localhost:8000/v1"),
        ("OPENAI_BASE_URL", "http://"),
        ("OPENAI_BASE_URL", "http://sam:hunter2@localhost:port"),
        ("OPENAI_BASE_URL", "http://[::1"),
        ("OPENAI_API_KEY", "“hunter2”"),
        ("OPENAI_API_KEY", "hunter2\nX: y"),
        ("OPENAI_CUSTOM_HEADERS", "bad name: hunter2"),
    ],
)
async def test_a_bad_setting_is_named_but_not_quoted(ask, provider, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InvalidInput, match=variable) as refusal:
        check_credentials("openai:m")
    fault = await ask()
    assert (str(fault), fault.retryable, provider.requests) == (str(refusal.value), False, [])
    assert "hunter2" not in str(fault)


@pytest.mark.parametrize("model", ["gpt-5", "openai:", "gemini:pro"])
def test_a_bad_model_name_is_refused(model):
    with pytest.raises(InvalidInput, match="openai:NAME or anthropic:NAME"):
        check_credentials(model)


async def test_secrets_reach_neither_faults_nor_logs(ask, provider, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url.replace("//", "//sam:hunter2@"))
    echo = "scripted-openai-key hunter2 c2FtOmh1bnRlcjI= sk-proj-****abcd "
    fault = await ask(error(401, echo * 50))
    assert provider.requests[0].headers["authorization"] == "Basic c2FtOmh1bnRlcjI="
    shown = "".join(traceback.format_exception(fault)) + caplog.text
    assert "[redacted]" in shown
    assert [word for word in echo.split() if word[:6] in shown] == []
