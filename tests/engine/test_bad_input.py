"""What a client refuses, with the cause, before anything is recorded."""

import uuid

import pytest

from stateward import App, Settings, connect
from stateward.core import limits
from stateward.errors import InvalidInput, NotFound
from tests.engine.support import WAIT, app_of, start
from tests.engine.test_odd_values import UNFIT, nested


async def test_a_wrong_start_names_its_cause_and_records_nothing(env):
    wrong = [
        ({"id": ""}, "run id must be non-empty"),
        ({"id": 77}, "run id must be non-empty text"),
        ({"id": "ticket-77\n"}, "run id must not begin or end"),
        ({"id": "a\x00b"}, "run id holds a control"),
        ({"id": "a\u200bb"}, "run id holds a control or invisible"),
        ({"id": "a\ud800"}, "run id holds a control"),
        ({"id": "x" * (limits.NAME_CHARS + 1)}, "run id is longer"),
        ({"by": " "}, "by must be non-empty"),
        ({"by": None}, "by must be non-empty"),
        ({"roles": "finance"}, "roles"),
        ({"tenant": ""}, "tenant must be non-empty"),
        ({"input": None}, "needs a message"),
        ({"input": " \n"}, "needs a message"),
        ({"input": nested(limits.NESTING + 1)}, "nested more than"),
        *(({"input": make()}, "the input") for make in UNFIT.values()),
    ]
    async with env.worker(app_of([], "Hello.")):
        for options, words in wrong:
            with pytest.raises(InvalidInput, match=words):
                await start(env, **options)
        for name in ("", "two words", None, "a\x00"):
            with pytest.raises(InvalidInput, match="the name"):
                await env.client.start(name, "Hello?", by="sam")
    assert await env.client.runs() == []


async def test_any_printable_id_and_name_work(env):
    ids = ["a b/c?d#e%20", "'; DROP TABLE x;--", "Ünï-注文", "\U0001f600" * 190]
    async with env.worker(app_of([], "Hello.")):
        for id in (each + uuid.uuid4().hex[:10] for each in ids):
            run = await start(env, id=id, by=id)
            await run.result(timeout=WAIT)
            report = await env.client.run(id).show()
            assert (report.id, report.requester) == (id, id)


async def test_unknown_ids_and_wrong_arguments_are_named(env):
    client, ghost = env.client, env.client.run("ghost")
    lookups = [ghost.show, ghost.result, ghost.journal, ghost.transcript, ghost.next_approval]
    lookups += [lambda: ghost.send("Hello?", by="sam"), lambda: ghost.close(by="sam")]
    lookups += [lambda: client.request("ghost"), lambda: client.dead_letter("ghost")]
    for look in lookups:
        with pytest.raises(NotFound, match="ghost"):
            await look()
    with pytest.raises(InvalidInput, match="status must be one of"):
        await client.runs(status="stuck")
    with pytest.raises(InvalidInput, match="timeout must be"):
        await ghost.result(timeout="5s")
    with pytest.raises(InvalidInput, match="TEMPORAL_ADDRESS"):
        await connect("localhost:7233").__aenter__()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TASK_QUEUE", "it's"),
        ("ACCEPT_UNSIGNED", "perhaps"),
        ("HISTORY_EVENTS", "0"),
        ("DRAIN_SECONDS", "nan"),
        ("LOG_LEVEL", "loud"),
        ("HOME", __file__),
    ],
    ids=lambda value: value[-15:],
)
def test_a_wrong_setting_names_its_variable(monkeypatch, name, value):
    monkeypatch.setenv(f"STATEWARD_{name}", value)
    with pytest.raises(InvalidInput, match=f"STATEWARD_{name}"):
        Settings.load()


@pytest.mark.timeout(60)
async def test_a_worker_that_cannot_start_raises_the_cause(env, tmp_path):
    (tmp_path / "notes.pub").write_text("not a key")
    app = app_of([], "Hello.")
    wrong = [
        (env.worker(app, public_keys=tmp_path / "missing"), InvalidInput, "does not exist"),
        (env.worker(app, public_keys=tmp_path), InvalidInput, "notes.pub"),
        (env.worker(App(*app.members, deps=lambda: {}["BANK_URL"])), Exception, "BANK_URL"),
    ]
    for worker, error, words in wrong:
        with pytest.raises(error, match=words):
            await worker.__aenter__()
    assert await env.client.workers() == 0
