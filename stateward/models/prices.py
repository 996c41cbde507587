"""What a call cost, from the price list bundled with genai-prices."""

from __future__ import annotations

import os
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from stateward.core.messages import PROVIDERS, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


def cost(model: str, usage: Usage) -> Decimal | None:
    """The list price in USD, or None when the model's price or the usage is unknown."""
    protocol, _, name = model.partition(":")
    if protocol not in PROVIDERS or usage.input_tokens is None or usage.output_tokens is None:
        return None
    listed = _find(protocol, name, os.environ.get(f"{protocol.upper()}_BASE_URL", "").strip())
    if listed is None:
        return None
    import genai_prices

    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    # genai-prices counts cached tokens within the input, as OpenAI does and Anthropic does not.
    total = usage.input_tokens + (read + written if protocol == "anthropic" else 0)
    provider, info = listed
    try:
        tokens = genai_prices.Usage(
            input_tokens=total,
            output_tokens=usage.output_tokens,
            cache_read_tokens=read or None,
            cache_write_tokens=written or None,
        )
        return info.calc_price(tokens, provider).total_price
    except ValueError:  # counts that contradict each other
        return None


@lru_cache(maxsize=256)
def _find(protocol: str, name: str, base_url: str) -> tuple[Provider, ModelInfo] | None:
    """The host's own listing if it is a known host; else the protocol owner's, as for a proxy."""
    import genai_prices  # about a second, with its data

    nothing = genai_prices.Usage(input_tokens=0, output_tokens=0)
    if base_url:
        with suppress(LookupError):
            found = genai_prices.calc_price(nothing, name, provider_api_url=base_url)
            return found.provider, found.model
    with suppress(LookupError):
        found = genai_prices.calc_price(nothing, name, provider_id=protocol)
        return found.provider, found.model
    return None
