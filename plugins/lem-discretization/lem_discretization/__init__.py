"""Adaptive discretization: a coarse decimal grid that is refined near the best design when the search stagnates."""

import math
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import gt

import lem_framework as lem
from lem_discretization.grid import AnchorGrid
from lem_framework.language import Variable

__all__ = ["Discretization"]


@attrs.define
class _RunState:
    """The discretization since the last restart."""

    epoch: int = -1
    initial_ranges: lem.Floats = attrs.field(factory=lambda: np.empty(0))
    """The range of each variable in the first H- and L-groups."""
    last_refinement_row: int = 0
    """The length of the history at the last refinement."""
    refinement_count: int = 0
    duplicate_count: int = 0
    """The number of rounded candidates that were duplicates, since the last refinement or improvement."""
    grids: dict[Variable, AnchorGrid] = attrs.field(factory=dict)
    best_row: int = -1
    """The history row on which `grids` are centred."""


@attrs.frozen(eq=False)
class Discretization:
    """Learns and instantiates on round numbers, and adds a digit near the best design when the search stagnates."""

    name: ClassVar[str] = "discretization"

    patience: float = attrs.field(default=8.0, validator=gt(0))
    """A digit is added after this many generations without improvement, each the size of the population."""

    @lem.hookimpl
    def lem_adjust_representation(
        self, search: lem.Search, groups: lem.Groups, representation: lem.Representation
    ) -> lem.Representation:
        state, history, best_row = search.state(self, _RunState), search.history, int(groups.high[0])
        if state.epoch != search.epoch:
            points = history.points[np.concatenate([groups.high, groups.low])]
            state.initial_ranges = np.nan_to_num(np.fmax.reduce(points) - np.fmin.reduce(points))
            state.epoch, state.last_refinement_row = search.epoch, len(history)
            state.refinement_count, state.best_row = 0, -1
        duplicate_count = state.duplicate_count if best_row == state.best_row else 0
        stagnation_count = len(history) - max(best_row, state.last_refinement_row) + duplicate_count
        if is_stagnant := stagnation_count > 0 and stagnation_count >= self.patience * len(search.population):
            state.last_refinement_row, state.refinement_count = len(history), state.refinement_count + 1
        if is_stagnant or best_row != state.best_row:
            state.grids = _build_grids(search.space, history.points[best_row], state)
            state.best_row, state.duplicate_count = best_row, 0
        cuts = dict(representation.cuts)
        cuts.update((variable, grid.cuts) for variable, grid in state.grids.items())
        return attrs.evolve(representation, cuts=cuts)

    @lem.hookimpl
    def lem_adjust_candidates(
        self, search: lem.Search, hypothesis: lem.Hypothesis, candidates: lem.Points
    ) -> lem.Points | None:
        """Round each candidate, unless it would then violate a declared constraint or a rule that it satisfies."""
        state = search.state(self, _RunState)
        if not state.grids or not len(candidates):
            return None
        rounded = candidates.astype(float)
        for variable, grid in state.grids.items():
            rounded[:, variable.column] = grid.round_values(candidates[:, variable.column])
        rounded = search.space.snap(np.where(np.isnan(candidates), np.nan, rounded))
        is_valid = search.region.contains(rounded)
        for rule in hypothesis.rules:
            held_before, holds_after = rule.holds(np.concatenate([candidates, rounded])).reshape(2, -1)
            is_valid = is_valid & (holds_after | ~held_before)
        rounded = np.where(is_valid[:, None], rounded, candidates)
        state.duplicate_count += int(np.count_nonzero(~search.is_new(rounded)))
        return rounded


def _build_grids(space: lem.Space, best_point: lem.Floats, state: _RunState) -> dict[Variable, AnchorGrid]:
    grids = {}
    for variable in space.variables:
        column, domain = variable.column, variable.domain
        if space.free[column] and isinstance(domain, lem.Real | lem.Integer):
            centre = (domain.low + domain.high) / 2 if math.isnan(best_point[column]) else float(best_point[column])
            initial_range = float(state.initial_ranges[column])
            if grid := AnchorGrid.from_centre(variable, centre, initial_range, state.refinement_count):
                grids[variable] = grid
    return grids
