"""JSON that carries any text. A model may write a lone surrogate, which pydantic's dump refuses."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import wraps
from typing import Any

from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic_core import to_jsonable_python


def plain(value: Any) -> Any:
    return dict(value) if isinstance(value, BaseModel) else to_jsonable_python(value)


def dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=plain)


class ExactJSON(JSONResponse):
    def render(self, content: Any) -> bytes:
        return dumps(content).encode()


class ExactRoute(APIRoute):
    """What a GET returns is described by its annotation, but written by `dumps`."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        async def exact(**arguments: Any) -> ExactJSON:
            return ExactJSON(await endpoint(**arguments))

        super().__init__(path, exact if "GET" in options["methods"] else endpoint, **options)
