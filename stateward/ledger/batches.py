"""Long lists of keys, in parts, since databases limit the values of one statement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Select

from stateward.ledger.tx import Tx

_SIZE = 500


def batches(keys: Iterable[str]) -> Iterator[list[str]]:
    """The keys in order, so that transactions which lock them cannot deadlock."""
    ordered = sorted(keys)
    return (ordered[start : start + _SIZE] for start in range(0, len(ordered), _SIZE))


def in_batches(tx: Tx, query: Select[Any], keys: Iterable[str]) -> Iterator[Any]:
    """The rows of a query that takes a list of `keys`."""
    for batch in batches(keys):
        yield from tx.connection.execute(query, {"keys": batch}).all()
