"""API tokens and console sessions. Each is valid unless a row here says that it was revoked."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import bindparam, delete, select

from stateward.core import text
from stateward.core.values import digest
from stateward.ledger.batches import in_batches
from stateward.ledger.schema import CredentialRow
from stateward.ledger.tx import Tx

CUTOFF = "cutoff"
_ALL = CredentialRow.__table__.c
_REVOKED = select(_ALL.id).where(_ALL.id.in_(bindparam("keys")), _ALL.revoked_at.is_not(None))
_CUTOFFS = select(_ALL.person, _ALL.listed_at).where(
    _ALL.person.in_(bindparam("keys")), _ALL.kind == CUTOFF
)


def person_key(name: str) -> str:
    return digest(text.person(name))[:32]


def get(tx: Tx, id: str | None) -> CredentialRow | None:
    return None if id is None else tx.get(CredentialRow, id=id)


def cutoffs(tx: Tx, name: str) -> list[CredentialRow]:
    return tx.all(CredentialRow, person=person_key(name), kind=CUTOFF)


def revoked(tx: Tx, ids: Collection[str]) -> set[str]:
    return {id for (id,) in in_batches(tx, _REVOKED, ids)}


def cutoff_times(tx: Tx, person_keys: Collection[str]) -> dict[str, set[float]]:
    found: dict[str, set[float]] = {}
    for person, at in in_batches(tx, _CUTOFFS, person_keys):
        found.setdefault(person, set()).add(at)
    return found


def unexpired(tx: Tx, now: float, name: str | None) -> list[CredentialRow]:
    """The unexpired tokens and console sessions, newest first; with `name`, one person's."""
    row = CredentialRow
    whose = [] if name is None else [row.person == person_key(name)]
    query = select(row).where(row.kind != CUTOFF, row.expires_at > now, *whose)
    return tx.query(row, query.order_by(row.listed_at.desc(), row.id))


def note(tx: Tx, new: CredentialRow) -> CredentialRow:
    """Record a credential and delete expired ones. If it is already recorded, only note its use."""
    if (row := get(tx, new.id)) is None:
        # Kept for a day more, or a console with a slow clock would take a revoked token again.
        expired = CredentialRow.expires_at < new.listed_at - 86400
        tx.connection.execute(delete(CredentialRow).where(expired))
        tx.add(row := new)
    elif new.used_at is not None:
        tx.set(row, used_at=new.used_at)
    return row


def revoke(tx: Tx, row: CredentialRow, by: str, now: float) -> list[CredentialRow]:
    """Revoke a credential, and the console sessions made from it. Returns those that this ended."""
    family = [row, *tx.all(CredentialRow, parent=row.id)]
    ended = [each for each in family if each.revoked_at is None and each.expires_at > now]
    for each in ended:
        tx.set(each, revoked_at=now, revoked_by=by)
    return ended
