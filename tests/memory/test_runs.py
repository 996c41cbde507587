import json

from pydantic import BaseModel

from stateward import Agent, App, Machine
from stateward.memory import Memory
from stateward.models import ScriptedModel, ToolCall

memory = Memory()


class Case(BaseModel):
    text: str


def echo(request):
    return request.messages[-1].text


def agent(name, call):
    return Agent(name, model=ScriptedModel(call, echo), tools=memory.tools)


async def output(env, name, **options):
    run = await env.client.start(name, "go", by="sam", **options)
    return (await run.result(timeout=60)).output


async def test_an_agent_reaches_only_the_scope_that_its_run_was_given(env):
    """Case: Memory: scope leak"""
    secret = await memory.scope(env.client, "acme_eu").add("The code is 7", by="kim")
    app = App(
        agent("reader", ToolCall("recall", {"query": "code"})),
        agent("chooser", ToolCall("recall", {"query": "code", "scope": "acme_eu"})),
        agent("eraser", ToolCall("forget", {"id": secret.id})),
    )
    async with env.worker(app):
        assert await output(env, "reader", tenant="acme_eu", scope="acme-eu") == "[]"
        assert "no such parameter" in await output(env, "chooser", tenant="acme-eu")
        assert "not_found" in await output(env, "eraser", tenant="ACME_EU")
        assert "no scope and no tenant" in await output(env, "reader")
        (fact,) = json.loads(await output(env, "reader", tenant="acme_eu"))
        assert fact["text"] == "The code is 7"
        assert "forgotten" in await output(env, "eraser", tenant="acme_eu")
    assert await memory.scope(env.client, "acme_eu").list() == []


async def test_a_handler_recalls_typed_facts_that_an_earlier_run_stored(env):
    machine = Machine("cases", data=Case)

    @machine.state(initial=True, to=["done"], tools=memory.tools)
    async def working(run):
        known = await run.call(memory.recall, query=run.data.text)
        await run.call(memory.remember, text=run.data.text, topic="fan")
        return run.go("done", output=[[f.text, f.score, f.provenance[0].run] for f in known])

    machine.end("done")
    async with env.worker(App(machine)):
        first = await env.client.start("cases", {"text": "Fan stalls"}, by="sam", tenant="acme")
        assert (await first.result(timeout=60)).output == []
        second = await env.client.start("cases", {"text": "fan stalls"}, by="kim", tenant="acme")
        assert (await second.result(timeout=60)).output == [["Fan stalls", 1, first.id]]
    (fact,) = await memory.scope(env.client, "acme").list()
    assert [(s.by, s.run) for s in fact.provenance] == [("sam", first.id), ("kim", second.id)]


async def test_a_fork_reads_memory_but_only_proposes_changes(env):
    machine = Machine("editor", data=Case)

    @machine.state(initial=True, to=["done"], tools=memory.tools)
    async def working(run):
        known = await run.call(memory.recall, query="plan")
        changes = [await run.call(memory.forget, id=fact.id) for fact in known]
        changes.append(await run.call(memory.remember, text=run.data.text))
        return run.go("done", output=[change.status for change in changes])

    machine.end("done")
    async with env.worker(App(machine)):
        run = await env.client.start("editor", {"text": "Plan A"}, by="sam", scope="acme")
        assert (await run.result(timeout=60)).output == ["stored"]
        fork = await run.fork(by="sam", checkpoint=1, data={"text": "Plan B"})
        assert (await fork.result(timeout=60)).output == ["proposed", "proposed"]
    assert [fact.text for fact in await memory.scope(env.client, "acme").list()] == ["Plan A"]
