"""The sources of candidate designs, in the order in which one search step tries them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lem_framework.arrays import Points
from lem_framework.engine.actions import LearnAndInstantiate, Procedure, get_capabilities, is_supported
from lem_framework.engine.search import Action, Search
from lem_framework.engine.stopping import RestartDecision
from lem_framework.problem.space import Space

_MAX_ENUMERATED_DESIGNS = 2_000_000
_ENUMERATION_CHUNK_SIZE = 4096
_RANDOM_SAMPLE_SIZES = (1, 64, 1024)


class CandidateBatch(NamedTuple):
    points: Points
    action: str
    max_count: int | None = None
    """The most points to accept."""
    is_spacing_checked: bool = True
    """False for a sequential step, whose points stay queued until they can run, and for the last resort."""
    allows_replicates: bool = False


class CandidateGenerator:
    def __init__(self, search: Search) -> None:
        self._search = search
        search.hooks.call_hook("lem_start", search=search)
        self._actions: list[Action] = [LearnAndInstantiate()]
        for actions in search.hooks.call_hook("lem_actions", search=search):
            self._actions += actions
        self.is_exhaustive = np.log(search.space.levels).sum() <= math.log(_MAX_ENUMERATED_DESIGNS)
        """Whether the space is enumerated as a last resort, so that a step without a new design proves it exhausted."""
        self._has_cancelled = False
        self._remaining_grid = _enumerate_grid(search.space) if self.is_exhaustive else iter(())

    def generate_batches(self) -> Iterator[CandidateBatch]:
        """Yield valid points lazily. The caller stops at the first batch that has a new point in the region."""
        search = self._search
        decision = search.hooks.call_hook("lem_decide_restart", search=search)
        if decision is RestartDecision.RESTART:
            search.restart()
        elif decision is RestartDecision.UNDO:
            search.undo_restart()
        yield from self._request_initial_design()
        if len(search.population):
            yield from self._run_actions()
            yield from self._request_initial_design()  # An action may have restarted the search.
        for sample_size in _RANDOM_SAMPLE_SIZES:
            yield CandidateBatch(search.region.sample(sample_size, search.rng), "random", max_count=1)
        # Fixed variables and cancellations exclude designs only for a time, so they must not consume the shared grid.
        is_restricted = search.request.fixed or search.cancelled or self._has_cancelled
        self._has_cancelled |= bool(search.cancelled)
        for points in _enumerate_grid(search.space) if is_restricted and self.is_exhaustive else self._remaining_grid:
            yield CandidateBatch(search.rng.permutation(points), "random", is_spacing_checked=False)
        if search.request.is_spaced:
            points = search.region.sample(_RANDOM_SAMPLE_SIZES[-1], search.rng)
            yield CandidateBatch(points, "random", max_count=1, is_spacing_checked=False)

    def _request_initial_design(self) -> Iterator[CandidateBatch]:
        if len(points := self._search.hooks.call_hook("lem_initial_design", search=self._search)):
            yield CandidateBatch(self._search.admit(points), "start")

    def _run_actions(self) -> Iterator[CandidateBatch]:
        search, untried = self._search, [action for action in self._actions if is_supported(action, self._search)]
        paused: list[Action] = []
        while untried and len(search.population):  # An action, or the choice of one, may restart the search.
            priorities = search.hooks.call_hook(
                "lem_prioritize_actions", search=search, actions=(*untried, *paused), priorities={}
            )
            action = search.hooks.call_hook(
                "lem_choose_action", search=search, actions=tuple(untried), paused=tuple(paused), priorities=priorities
            )
            if not len(search.population):
                return
            if len(points := search.hooks.run_action(action, search, search.generation)):
                allows_replicates = get_capabilities(action).replicates and search.problem.noisy is not False
                is_spacing_checked = not (allows_replicates or isinstance(action, Procedure))
                points = points if allows_replicates and search.problem.allows(points).all() else search.admit(points)
                yield CandidateBatch(points, action.name, None, is_spacing_checked, allows_replicates)
            if action in untried:
                untried.remove(action)
                paused.append(action)
            else:
                paused.remove(action)


def _enumerate_grid(space: Space) -> Iterator[Points]:
    """Yield all designs of a discrete space, in chunks."""
    free_columns, shape = np.flatnonzero(space.free), space.levels[space.free].astype(int)
    strides, design_count = np.cumprod(shape) // shape, int(shape.prod())
    for start in range(0, design_count, _ENUMERATION_CHUNK_SIZE):
        indices = np.arange(start, min(start + _ENUMERATION_CHUNK_SIZE, design_count))
        points = np.tile(space.low, (len(indices), 1))
        points[:, free_columns] += indices[:, None] // strides % shape * space.step[free_columns]
        yield space.snap(points)
