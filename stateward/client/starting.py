"""What a client can check about a start from what workers have announced."""

from __future__ import annotations

from typing import Any

from stateward.core.errors import DeclarationError, InvalidInput
from stateward.core.text import check_name, line
from stateward.ledger import views
from stateward.ledger.schema import DefinitionRow
from stateward.ledger.tx import Tx
from stateward.settings import Settings


def route(tx: Tx, settings: Settings, name: str, input: Any, conversation: bool = False) -> str:
    """The task queue for a new run. A plain mistake is refused before it takes the run's id."""
    try:
        known = tx.get(DefinitionRow, name=check_name("the name", name))
    except DeclarationError as error:
        raise InvalidInput(str(error)) from None
    if known is None and views.polling(tx, settings.task_queue):
        names = ", ".join(sorted(each.name for each in tx.all(DefinitionRow)))
        raise InvalidInput(f"no worker has an agent or machine named '{name}'; there are: {names}")
    if known is None:
        return settings.task_queue
    if known.body["agent"]:
        if input is None or (isinstance(input, str) and not input.strip()):
            raise InvalidInput(f"{name} is an agent, and needs a message as its input")
        return known.task_queue
    if conversation:
        raise InvalidInput(f"{name} is a machine; only an agent holds a conversation")
    schema, given = known.body["input"], {} if input is None else input
    fields = list(schema.get("properties", {}))
    if not isinstance(given, dict):
        raise InvalidInput(
            f"the input of {name} must be a JSON object; its fields are {', '.join(fields)}"
        )
    if missing := [field for field in schema.get("required", []) if field not in given]:
        raise InvalidInput(f"the input of {name} lacks {', '.join(missing)}")
    unknown = [field for field in given if field not in fields]
    if unknown and fields and not schema.get("additionalProperties"):
        raise InvalidInput(f"{name} has no field '{line(unknown[0])}'; it has {', '.join(fields)}")
    return known.task_queue
