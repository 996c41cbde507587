import asyncio

import pytest
from pydantic import BaseModel

from stateward import Agent, App, Context, Machine, effect
from stateward.core.messages import ToolResult, UserMessage
from stateward.errors import NotFound
from stateward.models import ScriptedModel, ToolCall


class Note(BaseModel):
    tone: str = "plain"
    text: str = ""


@pytest.fixture
def notes(service):
    @effect
    async def publish(digest: str, ctx: Context) -> str:
        return service.post((await ctx.artifact(digest)).decode())

    machine = Machine("notes", data=Note)

    @machine.state(initial=True, to=["drafting", "publishing"])
    async def choosing(run):
        tries = [run.fork("drafting", data={"tone": tone}) for tone in ("warm", "brisk")]
        warm, brisk = await asyncio.gather(*tries)
        assert (warm.data.text, brisk.data.text, run.data.text) == ("warm-note", "brisk-note", "")
        assert (brisk.state, [each.effect for each in brisk.proposals]) == (
            "publishing",
            ["publish"],
        )
        assert await run.shared("drafts") is None
        await run.adopt(brisk)
        return run.go("publishing")

    @machine.state(to=["publishing"])
    async def drafting(run):
        run.data.text = f"{run.data.tone}-note"
        run.save("note.txt", run.data.text)
        assert await run.shared("drafts", lambda n: (n or 0) + 1) == 1
        return run.go("publishing")

    @machine.state(to=["done"], tools=[publish])
    async def publishing(run):
        await run.call(publish, digest=run.artifact("note.txt").digest)
        return run.go("done")

    machine.end("done")
    return App(machine)


async def test_forks_only_propose_and_the_parent_adopts_one(env, service, notes):
    async with env.worker(notes):
        run = await env.client.start("notes", by="sam")
        request = await run.next_approval(timeout=90)
        assert (request.run, service.writes) == (run.id, [])
        assert await run.artifact(request.arguments["digest"]) == b"brisk-note"
        await request.approve(by="dana")
        assert (await run.result(timeout=60)).output == {"tone": "brisk", "text": "brisk-note"}
        again = await (await run.fork(by="kim", checkpoint=2)).result(timeout=60)
        assert [each.effect for each in again.proposals] == ["publish"]
        with pytest.raises(NotFound, match="checkpoints 1 to 3"):
            await run.fork(by="kim", checkpoint=9)
    assert service.writes == ["brisk-note"]


async def test_a_fork_of_a_conversation_has_its_past_another_model_and_repeats_no_write(
    env, service
):
    @effect(target="order", approval=None)
    def pay(order: str) -> str:
        return service.post(order)

    def script(name):
        def answer(request):
            last = request.messages[-1]
            if not isinstance(last, ToolResult):
                return ToolCall("pay", {"order": last.text})
            said = [each.text for each in request.messages if isinstance(each, UserMessage)]
            return f"{name} {'+'.join(said)}: {last.text}"

        model = ScriptedModel(answer)
        model.name = name
        return model

    async with env.worker(App(Agent("a", model=[script("first"), script("second")], tools=[pay]))):
        run = await env.client.start("a", "1", by="sam", conversation=True)
        await run.send("2", by="sam")
        assert await run.reply(timeout=60) == "first 1+2: 2"
        same = await (await run.fork(by="kim", checkpoint=3, model="second")).result(timeout=60)
        other = await (await run.fork(by="kim", checkpoint=3, data={"text": "3"})).result(
            timeout=60
        )
    assert same.output.startswith("second 1+2: This was already done")
    assert other.output.startswith("first 1+3: Error: this run is a fork")
    assert [each.arguments for each in other.proposals] == [{"order": "3"}]
    assert service.writes == ["1", "2"]
    assert len(await run.transcript()) == 8


async def test_a_run_adopts_a_fork_that_a_person_made(env):
    machine = Machine("m", data=Note)

    @machine.state(initial=True, to=["asking"])
    async def drafting(run):
        run.save("note.txt", run.data.tone)
        return run.go("asking")

    machine.wait_for_answer("asking", "Which fork?", into="text", then="taking", expired="failed")

    @machine.state(to=["done"])
    async def taking(run):
        await run.adopt(run.data.text)
        return run.go("done")

    machine.end("done")
    async with env.worker(App(machine)):
        run = await env.client.start("m", by="sam")
        question = await run.next_approval(timeout=60)
        fork = await run.fork(by="kim", checkpoint=1, data={"tone": "warm"})
        await question.answer(fork.id, by="kim")
        assert (await run.result(timeout=60)).output["tone"] == "warm"
    versions = (await run.show()).artifacts
    assert [(each.version, await run.artifact(each.digest)) for each in versions] == [
        (1, b"plain"),
        (2, b"warm"),
    ]
