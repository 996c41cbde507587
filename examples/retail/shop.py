"""Many isolated shops over one database, each with a log of everything it executed.

A shop never dedupes on a caller's reference: a write sent twice runs twice, and the log shows it.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from examples.retail.shop_data import Tables, first_fault
from examples.retail.shop_reads import READS
from examples.retail.shop_store import ShopError, Store
from examples.retail.shop_writes import WRITES

_checked = validate_call(config=ConfigDict(strict=True, arbitrary_types_allowed=True))
_TOOLS: dict[str, Callable[..., str]] = {t.__name__: _checked(t) for t in (*READS, *WRITES)}

TOOL_NAMES = frozenset(_TOOLS)
WRITE_NAMES = frozenset(tool.__name__ for tool in WRITES)


class BadCall(ValueError):
    """The call names no tool, or is a write with no reference. It was not executed."""


@dataclass(frozen=True)
class Call:
    shop: str
    tool: str
    arguments: dict[str, Any]
    reference: str | None = None
    caller: int | None = None  # the sender's process id

    def __post_init__(self) -> None:
        if self.tool not in TOOL_NAMES:
            raise BadCall(f"no tool is named {self.tool!r}")
        if self.is_write and not self.reference:
            raise BadCall(f"{self.tool} writes, so it needs a reference")

    @property
    def is_write(self) -> bool:
        return self.tool in WRITE_NAMES


@dataclass(frozen=True, kw_only=True)
class Execution(Call):
    result: str

    @property
    def refused(self) -> bool:
        return self.result.startswith("Error: ")


class Shops:
    """Any name is a shop, which starts as `db`. Safe to use from several threads."""

    def __init__(self, db: Tables) -> None:
        self._stores: dict[str, Store] = defaultdict(lambda: Store(db))
        self._logs: dict[str, list[Execution]] = defaultdict(list)
        self._lock = threading.Lock()

    def execute(self, call: Call) -> Execution:
        """Run the tool and log it, as one step."""
        with self._lock:
            store = self._stores[call.shop]
            try:
                with store.transaction():
                    result = _TOOLS[call.tool](store, **call.arguments)
            except ShopError as error:
                result = f"Error: {error}"
            except ValidationError as error:
                result = f"Error: {first_fault(error)}"
            done = Execution(**vars(call), result=result)
            self._logs[call.shop].append(done)
            return done

    def executions(self, shop: str) -> list[Execution]:
        """Every execution in order: reads, writes and refusals."""
        with self._lock:
            return list(self._logs[shop])

    def writes(self, shop: str) -> list[Execution]:
        """The executions of tools that write, refused ones included."""
        return [execution for execution in self.executions(shop) if execution.is_write]

    def find(self, shop: str, reference: str) -> str | None:
        """The result of the first write with this reference that took effect, else its refusal."""
        matches = [write for write in self.writes(shop) if write.reference == reference]
        return min(matches, key=lambda write: write.refused).result if matches else None

    def changed(self, shop: str) -> Tables:
        """The records that now differ from the database, by table and id."""
        with self._lock:
            return self._stores[shop].changed()
