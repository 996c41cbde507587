"""What Stateward raises to the programs that use it. Each is a `stateward.StatewardError`."""

from stateward.core.errors import (
    Conflict,
    DeclarationError,
    InvalidInput,
    NotCounted,
    NotFound,
    RunEnded,
    RunHeld,
    Unreachable,
)

__all__ = [
    "Conflict",
    "DeclarationError",
    "InvalidInput",
    "NotCounted",
    "NotFound",
    "RunEnded",
    "RunHeld",
    "Unreachable",
]
