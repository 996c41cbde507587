"""Test agents and machines on a real Temporal server, with a real worker and ledger."""

from stateward.testing.environment import Environment, environment, temporal_server

__all__ = ["Environment", "environment", "temporal_server"]
