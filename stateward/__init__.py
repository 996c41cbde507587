"""AI agents on Temporal that can be trusted with real actions."""

from importlib import import_module
from typing import TYPE_CHECKING

from stateward.client import Client, RunHandle, connect, signed_decision
from stateward.client.blocking import connect_blocking
from stateward.core.agent import Agent
from stateward.core.app import App
from stateward.core.approval import Approval
from stateward.core.budget import Budget
from stateward.core.context import Context
from stateward.core.effects import effect
from stateward.core.errors import (
    Conflict,
    DeclarationError,
    InvalidInput,
    NotCounted,
    NotFound,
    RunEnded,
    RunHeld,
    StatewardError,
    Unreachable,
)
from stateward.core.failures import Failure, Refused, Retry, TryAgain
from stateward.core.machine import Machine
from stateward.core.messages import ModelFault, ModelRequest, ToolCall
from stateward.core.queues import Queue
from stateward.core.records import Outcome
from stateward.core.run import Next, Run, Verdict
from stateward.core.tools import tool
from stateward.core.window import Window
from stateward.models import ScriptedModel
from stateward.settings import Settings
from stateward.workflows.adoption import call_effect

if TYPE_CHECKING:
    from stateward.workers.plugin import Plugin
    from stateward.workers.serve import serve
else:

    def __getattr__(name: str) -> object:
        """A worker's half of the library is loaded only by programs that run one."""
        if name not in ("Plugin", "serve"):
            raise AttributeError(f"module 'stateward' has no attribute {name!r}")
        return getattr(import_module(f"stateward.workers.{name.lower()}"), name)


__all__ = [
    "Agent",
    "App",
    "Approval",
    "Budget",
    "Client",
    "Conflict",
    "Context",
    "DeclarationError",
    "Failure",
    "InvalidInput",
    "Machine",
    "ModelFault",
    "ModelRequest",
    "Next",
    "NotCounted",
    "NotFound",
    "Outcome",
    "Plugin",
    "Queue",
    "Refused",
    "Retry",
    "Run",
    "RunEnded",
    "RunHandle",
    "RunHeld",
    "ScriptedModel",
    "Settings",
    "StatewardError",
    "ToolCall",
    "TryAgain",
    "Unreachable",
    "Verdict",
    "Window",
    "call_effect",
    "connect",
    "connect_blocking",
    "effect",
    "serve",
    "signed_decision",
    "tool",
]
