"""Sessions, and the versioned state that the runs of a session, or of one family, share."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import Any

from stateward.core.text import check_label, same_person
from stateward.core.values import bounded, digest
from stateward.ledger.schema import RunRow, SessionRow, SharedRow
from stateward.ledger.tx import RunTx, Tx


def session_id(name: str, tenant: str | None) -> str:
    return digest([tenant, name])[:32]


def enter(tx: Tx, name: str, tenant: str | None, ttl: float) -> dict[str, Any]:
    """What a new run keeps of its session. An expired session begins again, empty."""
    id = session_id(name, tenant)
    row = next(iter(tx.all(SessionRow, "lock", id=id)), None)
    if row is None or row.expires_at <= tx.now:
        # With no row to lock, `add` is what tells us that another start made one first.
        store = tx.add if row is None else tx.put
        row = SessionRow(id=id, life=secrets.token_hex(16), expires_at=tx.now + ttl, requesters=[])
        store(row)
    return {"id": id, "name": name, "life": row.life, "ttl": ttl}


def touch(tx: RunTx) -> None:
    """Lock the session and extend it. Whoever has spoken in it is a requester of this run too."""
    session, people = tx.run.memo["session"], tx.run.memo["requesters"]
    for row in tx.all(SessionRow, "lock", id=session["id"], life=session["life"]):
        for each in row.requesters:
            add_requester(tx.run, each)
        if row.expires_at > tx.now:
            tx.set(row, requesters=people, expires_at=max(row.expires_at, tx.now + session["ttl"]))


def add_requester(run: RunRow, by: str) -> bool:
    """Whoever shapes what a run does cannot approve it. Returns whether they are new to it."""
    new = not any(same_person(by, each) for each in run.memo["requesters"])
    if new:
        run.memo["requesters"].append(by)
    return new


def scope(run: RunRow) -> str:
    return str(run.memo["session"]["life"] if "session" in run.memo else digest(root(run))[:32])


def root(run: RunRow) -> str:
    return str(run.memo.get("root", run.id))


def share(tx: RunTx, name: str, change: Callable[[Any], Any] | None) -> Any:
    """Read a shared value, or replace it under its row's lock so that no update is lost.

    A fork's updates go to a copy of its own.
    """
    name, forks = (
        check_label("a shared value's name", name),
        tx.run.memo.get("fork", {}).get("scopes", []),
    )
    scopes = [*forks, scope(tx.run)]
    found = (row for each in scopes for row in tx.all(SharedRow, "lock", scope=each, name=name))
    row = next(found, None)
    value = row.value if row else None
    if change is None:
        return value
    value = bounded(f"the shared value {name}", change(value))
    version = row.version + 1 if row else 1
    if row is not None and row.scope == scopes[0]:
        tx.set(row, value=value, version=version)
    else:
        tx.add(SharedRow(scope=scopes[0], name=name, version=version, value=value))
    tx.log("tool", "returned", f"{name} is at version {version}", owner="shared", shared=name)
    return value
