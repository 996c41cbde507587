import subprocess
import sys
from decimal import Decimal

import pytest
from pydantic import BaseModel

from stateward.core.errors import DeclarationError
from stateward.core.messages import ModelFault, ModelRequest, Reply, ToolCall, Usage, UserMessage
from stateward.models import ScriptedModel

LOOK = ToolCall("look", {"id": 1})


class Total(BaseModel):
    amount: Decimal


def after(replies):
    return ModelRequest("", [UserMessage("Hi"), *[Reply("earlier")] * replies])


async def later(request):
    return "async"


@pytest.mark.parametrize(
    ("turn", "reply"),
    [
        ("Hi", Reply("Hi")),
        (LOOK, Reply(tool_calls=(LOOK,))),
        ([LOOK, LOOK], Reply(tool_calls=(LOOK, LOOK))),
        (Reply("Hi", usage=Usage(1, 2)), Reply("Hi", usage=Usage(1, 2))),
        (Total(amount="1.10"), Reply('{"amount":"1.10"}')),
        ({"ok": True}, Reply('{"ok":true}')),
        (lambda request: request.messages[0].text, Reply("Hi")),
        (later, Reply("async")),
    ],
)
async def test_each_kind_of_turn_gives_its_reply(turn, reply):
    assert await ScriptedModel(turn).complete(after(0)) == reply


async def test_the_transcript_picks_the_turn_and_a_last_function_goes_on():
    model = ScriptedModel("first", lambda request: str(len(request.messages)))
    texts = [(await model.complete(after(n))).text for n in (5, 0, 1, 0)]
    assert texts == ["6", "first", "2", "first"]


@pytest.mark.parametrize(
    ("turns", "words", "retryable"),
    [
        (["only"], "asked for turn 2, but has only 1", False),
        (["a", ModelFault("rate_limit", "Slow down", retryable=True)], "Slow down", True),
        ([lambda request: None], "Turn 2 of the scripted model is None", False),
    ],
)
async def test_a_fault_says_what_is_wrong(turns, words, retryable):
    with pytest.raises(ModelFault, match=words) as raised:
        await ScriptedModel(*turns).complete(after(1))
    assert raised.value.retryable is retryable


def test_a_wrong_turn_fails_at_declaration():
    with pytest.raises(DeclarationError, match="Turn 2"):
        ScriptedModel("Hi", ["not a call"])


async def test_text_streams_word_by_word():
    pieces = []
    await ScriptedModel(" It is\ndone.").complete(after(0), pieces.append)
    assert pieces == [" ", "It ", "is\n", "done."]


def test_importing_the_package_loads_neither_httpx_nor_the_price_list():
    code = "import sys, stateward.models; print({'httpx', 'genai_prices'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
