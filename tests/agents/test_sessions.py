import asyncio
from datetime import timedelta

import pytest

from stateward import Agent, App, Context, TryAgain, effect, tool
from stateward.core.messages import ToolResult, UserMessage
from stateward.errors import NotCounted
from stateward.models import ScriptedModel, ToolCall


def heard(request):
    return "|".join(m.text for m in request.messages if isinstance(m, UserMessage))


async def ask(env, text, by="sam", **options):
    return (await (await env.client.start("a", text, by=by, **options)).result(timeout=60)).output


async def test_runs_of_a_session_share_one_conversation_until_it_ends(env):
    async with env.worker(App(Agent("a", model=ScriptedModel(heard)))):
        day = {"session": "s", "session_ttl": timedelta(days=1)}
        assert await ask(env, "one", **day) == "one"
        assert await ask(env, "two", **day) == "one|two"
        assert await ask(env, "other tenant", tenant="t", **day) == "other tenant"
        await env.skip(timedelta(days=2))
        assert await ask(env, "three", **day) == "three"
        await env.client.end_session("s")
        assert await ask(env, "four", **day) == "four"


async def test_concurrent_runs_of_a_session_take_turns(env):
    async with env.worker(App(Agent("a", model=ScriptedModel(heard)))):
        replies = await asyncio.gather(*(ask(env, str(n), session="s") for n in range(5)))
    ordered = sorted(replies, key=len)
    assert [each.split("|") for each in ordered] == [
        ordered[-1].split("|")[: n + 1] for n in range(5)
    ]


async def test_whoever_spoke_in_a_session_cannot_approve_in_it(env, service):
    @effect
    def pay() -> str:
        return service.post("pay")

    model = ScriptedModel("noted", ToolCall("pay"), "paid")
    async with env.worker(App(Agent("a", model=model, tools=[pay]))):
        await ask(env, "pay me next time", by="mallory", session="s")
        run = await env.client.start("a", "hello", by="sam", session="s")
        with pytest.raises(NotCounted, match="someone else"):
            await (await run.next_approval(timeout=60)).approve(by="mallory")
    assert service.writes == []


async def test_session_state_is_updated_once_by_a_tool_that_is_retried(env):
    tries = []

    @tool
    async def count(ctx: Context) -> int:
        total = await ctx.shared("visits", lambda n: (n or 0) + 1)
        tries.append(total)
        if len(tries) == 1:
            raise TryAgain
        return total

    def script(request):
        last = request.messages[-1]
        return last.text if isinstance(last, ToolResult) else ToolCall("count")

    async with env.worker(App(Agent("a", model=ScriptedModel(script), tools=[count]))):
        assert [await ask(env, "go", session=name) for name in "aab"] == ["1", "2", "1"]


async def test_a_message_steers_a_run_in_the_midst_of_its_work(env):
    began, go_on = asyncio.Event(), asyncio.Event()

    @tool
    async def slow() -> str:
        began.set()
        await go_on.wait()
        return "ok"

    async with env.worker(
        App(Agent("a", model=ScriptedModel(ToolCall("slow"), heard), tools=[slow]))
    ):
        run = await env.client.start("a", "first", by="sam", conversation=True)
        await asyncio.wait_for(began.wait(), 60)
        later = env.client.run(run.id)
        await later.send("later", by="sam")
        await run.send("now", by="kim", steer=True)
        go_on.set()
        assert await run.reply(timeout=60) == "first|now"
        assert await later.reply(timeout=60) == "first|now|later"


async def test_a_cached_result_is_reused_within_its_scope_and_age(env, service):
    @tool(cache=timedelta(hours=1), cache_scope="tenant")
    def price(sku: str) -> str:
        return service.post(sku)

    model = ScriptedModel(ToolCall("price", {"sku": "x"}), "done")
    async with env.worker(App(Agent("a", model=model, tools=[price]))):
        for tenant in ("t", "t", "T"):
            await ask(env, "go", tenant=tenant)
        assert len(service.writes) == 2
        await env.skip(timedelta(hours=2))
        await ask(env, "go", tenant="t")
    assert len(service.writes) == 3
