"""Test agents and machines on a real Temporal server, with a real worker and ledger.

Importing this does not load pytest, so an app's own module may declare its `Drills`.
"""

from stateward.testing.cases.export import export_case
from stateward.testing.cases.format import Case, case_files
from stateward.testing.cases.replay import Replayed, replay
from stateward.testing.drills.hooks import Drills
from stateward.testing.drills.results import DrillReport, DrillResult
from stateward.testing.drills.suite import drill
from stateward.testing.environment import Environment, environment, temporal_server

__all__ = [
    "Case",
    "DrillReport",
    "DrillResult",
    "Drills",
    "Environment",
    "Replayed",
    "case_files",
    "drill",
    "environment",
    "export_case",
    "replay",
    "temporal_server",
]
