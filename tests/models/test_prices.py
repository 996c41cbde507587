from decimal import Decimal

import pytest

from stateward.core.messages import Usage
from stateward.models import cost

pytestmark = pytest.mark.usefixtures("provider")  # a base URL that no price list knows


def test_openais_input_includes_its_cached_tokens():
    # Per million: 600 at $1.25, 400 cached at $0.125, and 100 out at $10.
    assert cost("openai:gpt-5", Usage(1000, 100, 400)) == Decimal("0.0018")


def test_anthropics_input_excludes_its_cached_tokens():
    # Per million: 1000 at $3, 4000 read at $0.30, 200 written at $3.75, and 100 out at $15.
    assert cost("anthropic:claude-sonnet-4-5", Usage(1000, 100, 4000, 200)) == Decimal("0.00645")


def test_a_known_host_has_its_own_prices(monkeypatch):
    assert cost("openai:deepseek-chat", Usage(1000, 100)) is None
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.deepseek.com/v1")
    assert cost("openai:deepseek-chat", Usage(1000, 100)) > 0


@pytest.mark.parametrize(
    ("model", "usage"),
    [
        ("openai:my-own-model", Usage(1, 1)),
        ("scripted", Usage(1, 1)),
        ("openai:gpt-5", Usage()),
        ("openai:gpt-5", Usage(1, None)),
        ("openai:gpt-5", Usage(1, 1, 400)),
    ],
)
def test_an_unknown_price_or_usage_has_no_cost(model, usage):
    assert cost(model, usage) is None
