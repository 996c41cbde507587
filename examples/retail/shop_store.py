"""One shop's records: a copy-on-write view of a database that many shops share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from examples.retail.shop_data import Record, Tables


class ShopError(Exception):
    """The shop says no. Its caller reads `Error: ` and this text, and nothing changes."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ShopError(otherwise)


class Store:
    def __init__(self, base: Tables) -> None:
        self._base = base
        self._own: dict[tuple[str, str], Record] = {}
        self._draft: dict[tuple[str, str], Record] = {}

    def get(self, table: str, id: str) -> Record:
        """The committed record, which must not be altered."""
        require(id in self._base[table], f"{table.removesuffix('s')} not found")
        return self._own.get((table, id), self._base[table][id])

    def scan(self, table: str) -> Iterator[tuple[str, Record]]:
        return ((id, self.get(table, id)) for id in self._base[table])

    def edit(self, table: str, id: str) -> Record:
        """A copy to alter, which replaces the record if the transaction ends well."""
        if (table, id) not in self._draft:
            self._draft[table, id] = deepcopy(self.get(table, id))
        return self._draft[table, id]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            yield
            self._own.update(self._draft)
        finally:
            self._draft.clear()

    def changed(self) -> Tables:
        """The records that differ from the shared database; unchanged tables are left out."""
        tables: Tables = {}
        for (table, id), record in self._own.items():
            if record != self._base[table][id]:
                tables.setdefault(table, {})[id] = deepcopy(record)
        return tables
