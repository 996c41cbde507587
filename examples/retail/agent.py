"""The retail agent, as a worker serves it."""

from __future__ import annotations

import httpx

from examples.retail.tools import TOOLS
from stateward import Agent, App

NAME = "retail"


def retail_app(policy: str, shop_url: str, *, max_turns: int = 50) -> App:
    """The model is whatever answers at `OPENAI_BASE_URL`; in a replay, the scripted server."""
    agent = Agent(
        NAME, model="openai:scripted", instructions=policy, tools=TOOLS, max_turns=max_turns
    )
    return App(agent, deps=lambda: httpx.AsyncClient(base_url=shop_url, timeout=None))
