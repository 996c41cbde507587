"""Provider wire protocols on httpx. A call is one attempt; the agent loop owns retries."""

from stateward.models.endpoints import check_credentials
from stateward.models.gateway import Gateway
from stateward.models.prices import cost
from stateward.models.scripted import ScriptedModel

__all__ = ["Gateway", "ScriptedModel", "check_credentials", "cost"]
