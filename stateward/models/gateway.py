"""One attempt at one model call."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from stateward.core.messages import Model, ModelFault, ModelRequest, Reply


class Gateway:
    async def complete(
        self,
        model: str | Model,
        request: ModelRequest,
        *,
        timeout: float,
        on_text: Callable[[str], None] | None = None,
    ) -> Reply:
        if isinstance(model, str):
            raise ModelFault("not_found", f"No provider serves {model}.", retryable=False)
        try:
            async with asyncio.timeout(timeout):
                return await model.complete(request, on_text)
        except ModelFault:
            raise
        except TimeoutError as error:
            raise ModelFault("timeout", "The model gave no answer.", retryable=True) from error
        except Exception as error:
            raise ModelFault("server_error", repr(error), retryable=True) from error

    async def aclose(self) -> None:
        """Close the connections."""
