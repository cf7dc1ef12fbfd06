"""The built-in action, the base of sequential actions, and an action's scheduling priority."""

import functools
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias

import numpy as np

from lem_framework.arrays import Points, Rows
from lem_framework.engine.history import hash_point
from lem_framework.engine.search import Action, Capabilities, Search

Steps: TypeAlias = Generator[Points, Rows, None]

_DEFAULT_CAPABILITIES = Capabilities()
_MAX_STEPS_WITHOUT_NEW_POINT = 100
_PENDING_TRIALS_PER_PROPOSAL = 8


class ActionPriority(NamedTuple):
    """What an action requests from the scheduler."""

    weight: float = 0.0
    """Its share of the designs even without gain, relative to the action that gains most."""
    is_in_progress: bool = False
    """Whether it is in the middle of a step, which the scheduler should let it finish."""


def get_capabilities(action: Action) -> Capabilities:
    return getattr(action, "capabilities", _DEFAULT_CAPABILITIES)


def is_supported(action: Action, search: Search) -> bool:
    """Return whether `action` may run in the search's current situation."""
    capabilities, request = get_capabilities(action), search.request
    return (
        (capabilities.noise or not search.is_noisy)
        and (capabilities.batches or not request.is_spaced)
        and (capabilities.multiple_objectives or search.problem.objective_count == 1)
        and (capabilities.fixed_variables or not request.fixed)
    )


class LearnAndInstantiate:
    """LEM's learning mode: select, hypothesize, instantiate and screen."""

    name = "learn"
    capabilities = Capabilities(multiple_objectives=True, fixed_variables=True)

    def propose(self, search: Search, count: int) -> Points:
        groups = search.select()
        hypothesis = search.hypothesize(groups)
        draw = functools.partial(search.instantiate, hypothesis, search.history.points[groups.high])
        # With many workers, one step per design would idle them, and a few more outcomes would change little.
        return search.screen(hypothesis, draw, max(count, len(search.proposals) // _PENDING_TRIALS_PER_PROPOSAL))


class Procedure:
    """An action written as a generator, for methods whose next step depends on the last.

    `rows = yield points` waits until each point has an outcome, and gives their rows in the history. A row holds the
    admitted point, which may differ from the requested one; it is -1 for a point that could not be repaired.
    Yielding no points ends a step and lets other actions run, as does the generator's end. `begin` is called again
    after that end, and after a restart.
    """

    def __init__(
        self,
        name: str,
        begin: Callable[[Search], Steps],
        claim: float = 0.0,
        capabilities: Capabilities = _DEFAULT_CAPABILITIES,
    ) -> None:
        self.name = name
        self.capabilities = capabilities
        self.claim = claim
        """Its scheduling weight: its share of the designs even without gain, relative to the action that gains most."""
        self._create_steps = begin
        self._steps: Steps | None = None
        self._awaited_points: Points = np.empty((0, 0))
        self._epoch = 0

    @property
    def underway(self) -> bool:
        """Whether it is in the middle of a step, which the scheduler should let it finish."""
        return len(self._awaited_points) > 0

    def propose(self, search: Search, count: int) -> Points:
        no_points = np.empty((0, len(search.space)))
        if self._epoch != search.epoch:
            self._steps, self._epoch = None, search.epoch
        for _ in range(_MAX_STEPS_WITHOUT_NEW_POINT):
            if self._steps and any(hash_point(point) in search.proposals for point in self._awaited_points):
                return no_points
            points = self._advance_generator(search)
            self._awaited_points = points = search.admit(points) if len(points) else no_points
            if not len(points) or (search.is_unseen(points) & search.region.contains(points)).any():
                return points
        self._steps, self._awaited_points = None, no_points
        return no_points

    def _advance_generator(self, search: Search) -> Points:
        if self._steps:
            rows = [-1 if (row := search.history.find(point)) is None else row for point in self._awaited_points]
            try:
                return self._steps.send(np.array(rows, dtype=np.intp))
            except StopIteration:
                self._steps = None
                return self._awaited_points[:0]
        self._steps = self._create_steps(search)
        return next(self._steps, np.empty((0, len(search.space))))
