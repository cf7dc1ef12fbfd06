"""A trial: one request for an evaluation, from its proposal until its outcome is told."""

import enum

import attrs

from lem_framework.arrays import Floats

EARLIER = "earlier"
"""The action name of a design whose outcome was known before the run. It costs no budget."""

CONTROL = "control"
"""The action name of an evaluation that repeats a design, to distinguish an outage from failing designs."""


class TrialState(enum.Enum):
    QUEUED = enum.auto()
    """An action proposed it, and `ask` has not returned it yet."""
    RUNNING = enum.auto()
    WAITING = enum.auto()
    """`ask` returned it, but nothing evaluates it now, as after a resume. `ask` returns it again."""


@attrs.define(eq=False)
class Trial:
    """A valid point that has no outcome yet, and the name of the action that proposed it."""

    point: Floats
    action: str
    state: TrialState = TrialState.QUEUED
    id: int = 0
    """Unique in its run, and stable across a resume. It is 0 while the trial is queued."""
    is_restored: bool = False
    """Whether an earlier search proposed it, so that it may lie outside the current bounds."""
    has_passed_check: bool = False
    """Whether the yes/no check has accepted it."""
