"""Search, on each database. Runs that need no worker are left queued."""

import pytest
from sqlalchemy import delete, func, select

from stateward import Agent, App, Pending, effect
from stateward.client import upkeep
from stateward.client.oversight import Oversight, Reach
from stateward.core import limits
from stateward.crypto import encryption
from stateward.errors import InvalidInput
from stateward.ledger.schema import EntryRow
from stateward.ledger.search import indexing
from stateward.ledger.search.tables import IndexRow, TermRow
from stateward.models import ScriptedModel
from tests.console.office import PATIENCE, Office, eventually
from tests.ledger.support import moved, stored


async def ids(searcher, text, **options):
    found = await searcher.search(text, **options)
    assert not found.behind
    return [each.run.id for each in found.items]


async def marks(env):
    query = select(TermRow.mark)
    return await env.client._link.ledger.read(lambda tx: set(tx.connection.scalars(query)))


async def test_whatever_is_pasted_leads_to_the_run_and_its_write_until_it_is_erased(env):
    office, client = Office(env, "", None, None), env.client
    async with office.worker():
        run, request = await office.ask(id="Ticket/7", order_id="INV-1042", by="Zoë", note="\ud800")
        (waiting,) = (await client.search("#1042")).items
        assert ([each.id for each in waiting.requests], waiting.writes) == ([request.id], [])
        await request.approve(by="lee", roles=["finance"])
        (write,) = (await run.result(timeout=PATIENCE)).receipts
        office.bank.order["customer"] = "Omar Haddad"
        held, letter = await office.lost_reply(order_id="77")
    for text, where in {
        " inv-1042\n": "order_id in the arguments of refund",
        "tanaka\u00a0MEI": "customer in the evidence for refund",
        '"bank-1"': "id in the receipt of refund",
        "zoe": "the requester",
        "ticket/7": "the run's id",
        "'Ticket/7'": "the run's id",
        write.key.upper(): "the write's key",
        f"{request.id}.": "the request's id",
        "https://ops.example/agents/runs/Ticket%2F7?x=1#timeline": "the run's id",
        f"https://ops.example/requests/{request.id}": "the request's id",
    }.items():
        found = await client.search(text)
        (it,) = found.items
        assert (it.run.id, [each.where for each in it.matches]) == (run.id, [where]), text
        assert ([each.key for each in it.writes], it.requests) == ([write.key], [])
        assert not found.near
    (it,) = (await client.search(letter.id)).items
    assert (it.run.id, it.letters[0].id, it.writes[0].state) == (held.id, letter.id, "unknown")
    near = await client.search("INV-77 Haddad")
    assert (near.items, (await client.search("order no. 1042")).near) == ([], True)
    assert await ids(client, "Haddad 77") == [held.id]
    assert await ids(client, "\ud800\0 %") == []

    before = await marks(env)
    await run.erase(by="dana")
    secret = await client._link.ledger.read(lambda tx: tx.one(IndexRow))
    assert secret.marks(["tanaka", "1042"]) <= before - await marks(env)
    assert await ids(client, "1042") == await ids(client, "zoe") == []
    (it,) = (await client.search(write.key)).items
    assert it.run.erased_at and it.writes[0].target is None


async def test_a_call_is_found_by_its_job_and_a_pending_write_by_its_reference(env):
    @effect(target="iban", approval=None)
    async def transfer(iban: str) -> str:
        """Send money."""
        return Pending({"reference": "tr_9Xk2"})

    async with env.worker(App(transfer)):
        call = await env.client.call(transfer, {"iban": "DE89"}, by="bot", within="chat-55", wait=0)
        (it,) = await eventually(lambda: found_items(env.client, "TR_9xk2"))
    assert (it.run.id, it.writes[0].state) == (call.run, "pending")
    assert await ids(env.client, "chat-55") == [call.run]


async def test_an_id_that_is_started_again_is_found_by_its_new_input_and_by_an_answer(env):
    office, client = Office(env, "", None, None), env.client
    run = await client.start("invoices", {"suplier": "Initech"}, by="sam")
    assert await ids(client, "initech") == [run.id]
    async with office.worker():
        assert (await run.ended(timeout=PATIENCE)).status == "failed"
        await client.start("invoices", {"supplier": "Globex"}, by="sam", id=run.id)
        terms = {"days": 30, "method": "card", "note": "contract K-88"}
        await (await run.next_approval(timeout=PATIENCE)).answer(terms, by="dana")
        await run.reached("review", timeout=PATIENCE)
    assert (await ids(client, "initech"), await ids(client, "k88 globex")) == ([], [run.id])


async def found_items(client, text):
    return (await client.search(text)).items


async def test_a_reader_pages_through_their_own_and_learns_nothing_of_others(env):
    client = env.client
    for n, (name, tenant) in enumerate([("a", "acme"), ("b", "acme"), ("a", "zeta")] * 3):
        await client.start(name, f"{tenant}-1042 parcel", by="sam", id=f"r{n}", tenant=tenant)
    acme = Oversight(client, [Reach(tenants=["acme"])])
    only_b = Oversight(client, [Reach(workflows=["b"])])
    first = await acme.search("parcel", limit=4)
    last = await acme.search("parcel", limit=2, after=first.next)
    assert [each.run.id for each in first.items + last.items] == [f"r{n}" for n in "764310"]
    assert last.next is None
    assert await ids(only_b, "parcel") == ["r7", "r4", "r1"]
    # Another tenant's exact match must not turn off the looser reading.
    theirs, nobodys = await acme.search("zeta-1042"), await acme.search("other-1042")
    assert theirs == nobodys and theirs.near
    assert await acme.search("r2") == await acme.search("/runs/r2") == await acme.search("r99")
    for after in ("r2", "r99"):
        with pytest.raises(InvalidInput, match="`next` of an earlier page"):
            await acme.search("parcel", after=after)


async def test_an_index_that_is_behind_says_so_and_one_run_adds_only_so_much(env, monkeypatch):
    client, ledger = env.client, env.client._link.ledger
    words = " ".join(f"w{n}x" for n in range(limits.SEARCHED_VALUE_CHARS))
    await client.start("a", words, by="sam", id="search-long")
    assert (await ids(client, "w1x"), await ids(client, "w9999x")) == (["search-long"], [])
    for _ in range(3):
        await client.start("a", "parcel", by="sam")
    monkeypatch.setattr(indexing, "_RUNS", 2)
    found = await client.search("parcel", wait=0)
    assert (found.behind, len(found.items)) == (True, 2)
    assert len(await ids(client, "parcel", wait=0)) == 3
    await client.start("a", "parcel", by="sam", id="search-late")
    ledger.sealed = "it is a backup"
    found = await client.search("search-late")
    assert (found.behind, [each.run.id for each in found.items]) == (True, ["search-late"])
    for bad in (" \n", "x" * (limits.SEARCH_CHARS + 1)):
        with pytest.raises(InvalidInput, match="search"):
            await client.search(bad)


async def test_workers_follow_the_journal_though_its_last_ids_are_given_out_again(env, monkeypatch):
    ledger = env.client._link.ledger
    monkeypatch.setattr(indexing, "_EVERY_SECONDS", 0.05)
    monkeypatch.setattr(indexing, "_COMMIT_SECONDS", 0)
    monkeypatch.setattr(indexing, "_ENTRIES", 3)

    def followed(tx):
        index = tx.get(IndexRow)
        return index and index.entry == tx.connection.scalar(select(func.max(EntryRow.id)))

    app = App(Agent("a", model=ScriptedModel(lambda request: "Hello.")))
    async with env.worker(app):
        run = await env.client.start("a", "parcel", by="sam", conversation=True)
        await run.reply(timeout=PATIENCE)
        await run.send("It is order A-3141.", by="sam")
        await run.close(by="sam")
        await run.ended(timeout=PATIENCE)
        await eventually(lambda: ledger.read(followed))
    secret = await ledger.read(lambda tx: tx.one(IndexRow))
    assert secret.marks(["parcel", "3141"]) <= await marks(env)
    await ledger.write(lambda tx: tx.connection.execute(delete(EntryRow)))
    await ledger.transaction(run.id, lambda tx: tx.run.facts.requesters.append("kim") or note(tx))
    assert await ids(env.client, "kim") == [run.id]


async def test_a_run_that_was_left_because_it_was_changing_is_indexed_later(env, monkeypatch):
    ledger = env.client._link.ledger
    monkeypatch.setattr(indexing, "_EVERY_SECONDS", 3600)
    monkeypatch.setattr(indexing, "_COMMIT_SECONDS", 0)
    async with env.worker(App(Agent("a", model=ScriptedModel(lambda request: "Hello.")))):
        run = await env.client.start("a", "parcel", by="sam")
        await run.ended(timeout=PATIENCE)
    await indexing.catch_up(ledger, gently=True)
    assert not await marks(env)
    assert await ids(env.client, "parcel") == [run.id]


def note(tx):
    tx.log("signal", "counted", "a requester joined")


async def test_under_encryption_the_index_confirms_no_guess_and_outlives_its_keys(
    env, tmp_path, database_url, new_database
):
    await env.client.start("a", "Zebediah", by="sam", id="search-old")
    assert await ids(env.client, "zebediah") == ["search-old"]
    secret = await env.client._link.ledger.read(lambda tx: tx.one(IndexRow))
    encryption.add_key(keys := tmp_path / "keys")
    async with moved(env, database_url, encryption_keys=keys) as ours:
        await ours.client.start("a", "Zebediah", by="sam", id="search-new")
        assert await ids(ours.client, "zebediah") == ["search-new", "search-old"]
        # An earlier backup has that secret in the clear.
        first = await marks(ours)
        assert not first & secret.marks(["zebediah"])
        old_key = keys.read_text()
        encryption.add_key(keys)
        await upkeep.reencrypt(ours.settings)
        keys.write_text(keys.read_text().replace(old_key, ""))
        assert len(await marks(ours)) == len(first) and not first & await marks(ours)
        secret = await ours.client._link.ledger.read(lambda tx: tx.one(IndexRow))
        disk = (await stored(ours)).lower()
        assert b"zebediah" not in disk and secret.secret.encode() not in disk
        await upkeep.backup(ours.settings, tmp_path / "backup.db")
    async with moved(env, new_database(), encryption_keys=keys) as later:
        assert await ids(later.client, "zebediah") == []
        await upkeep.restore_from(later.settings, tmp_path / "backup.db")
        assert await ids(later.client, "zebediah") == ["search-new", "search-old"]
