"""Stateward inside a Temporal worker or workflow of your own."""

from stateward.workers.plugin import Plugin
from stateward.workflows.adoption import call_effect

__all__ = ["Plugin", "call_effect"]
