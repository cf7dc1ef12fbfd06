"""The reasons for which a run stops."""

import enum

from lem_framework.errors import LemError


class StopReason(enum.StrEnum):
    RUNNING = "still running"
    BUDGET = "budget spent"
    TARGET = "target reached"
    EXHAUSTED = "space exhausted"
    NO_NEW_DESIGN = "no new design found"
    MAX_CHECKS = "too many checks"
    MAX_TIME = "time is up"
    OUTAGE = "outage"
    NOTHING_FEASIBLE = "nothing feasible"
    CALLBACK = "stopped by callback"
    INTERRUPTED = "interrupted"
    ERROR = "error"


class SearchEnded(LemError):
    """`ask` cannot return a design. `reason` is the `StopReason`."""

    def __init__(self, reason: StopReason) -> None:
        super().__init__(reason)
        self.reason = reason


class RestartDecision(enum.Enum):
    """The result of `lem_decide_restart`."""

    CONTINUE = enum.auto()
    RESTART = enum.auto()
    """Empty the population, and start again from an initial design."""
    UNDO = enum.auto()
    """Restore the population that the last restart discarded."""
