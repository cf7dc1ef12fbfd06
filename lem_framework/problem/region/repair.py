"""Moves points into the region by selecting a branch of each `or`, by projection, and by discrete local search."""

from typing import Protocol

import numpy as np

from lem_framework.arrays import Floats, Mask, Points
from lem_framework.language import Among
from lem_framework.problem.region.projection import project_points
from lem_framework.problem.region.system import (
    CardinalityNode,
    ConstraintSystem,
    compute_node_distance,
    compute_operand_distances,
)
from lem_framework.problem.space import Space

_MAX_ATTEMPTS = 8
_NEIGHBOUR_COUNT = 24
_MAX_SEARCH_ITERATIONS = 100
_MAX_STALLED_ITERATIONS = 3


class FeasibleSet(Protocol):
    """The part of `Region` that repair and sampling use."""

    space: Space
    system: ConstraintSystem
    low: Floats
    high: Floats

    def contains(self, points: Points) -> Mask: ...
    def draw(self, count: int, rng: np.random.Generator) -> Points: ...
    def repair(self, points: Points, rng: np.random.Generator) -> Points: ...


class RepairOperator:
    def __init__(self, region: FeasibleSet, rng: np.random.Generator) -> None:
        self._region, self._system, self._space, self._rng = region, region.system, region.space, rng
        system, space = region.system, region.space
        self._is_constrained = system.is_nonzero.any(axis=0) & space.free
        self._needs_search = self._is_constrained & (
            ~space.continuous | system.is_nonzero[~system.is_smooth].any(axis=0)
        )
        """The discrete variables, and those of discontinuous rows, which projection alone cannot repair."""

    def __call__(self, points: Points) -> Points:
        """Return `points` moved into the region. A point that cannot be repaired is returned unchanged."""
        region, repaired, rows = self._region, points.copy(), np.arange(len(points))
        if (absent := np.isnan(points)).any():
            points = np.where(absent, region.draw(len(points), self._rng), points)
        points = points.clip(region.low, region.high)
        for attempt in range(_MAX_ATTEMPTS):
            for stage in (self._project_relaxation, self._project_reals, self._run_local_search):
                points = stage(points, attempt)
                valid = self._space.snap(points)
                inside = region.contains(valid)
                repaired[rows[inside]] = valid[inside]
                rows, points = rows[~inside], points[~inside]
                if not len(rows):
                    return repaired
            points = self._perturb_points(points, (attempt / _MAX_ATTEMPTS) ** 2 + 0.01)
        return repaired

    def _project_relaxation(self, points: Points, attempt: int) -> Points:
        system, enforced = self._system, self._select_rows(points, attempt)
        low, high = self._compute_bounds(points, enforced)
        # Later attempts alternate between a margin for rounding and randomized rounding.
        margin = system.strict_margin + attempt % 2 * system.rounding_margin
        relaxed = project_points(system, points.clip(low, high), enforced, (low, high), margin)
        if attempt and not attempt % 2:
            relaxed += self._space.step * self._rng.uniform(-0.49, 0.49, points.shape)
        return self._space.on_grid(relaxed)

    def _project_reals(self, points: Points, attempt: int) -> Points:
        if not self._needs_search.any():
            return points
        enforced = self._select_rows(points, 0)
        low, high = (
            np.where(self._space.continuous, bound, points) for bound in self._compute_bounds(points, enforced)
        )
        return project_points(self._system, points.clip(low, high), enforced, (low, high), self._system.strict_margin)

    def _compute_bounds(self, points: Points, enforced: Mask) -> tuple[Points, Points]:
        """Return bounds for each point. Single-variable rows move from `enforced` into them, and so hold exactly."""
        low, high = np.full(points.shape, self._region.low), np.full(points.shape, self._region.high)
        for row, (column, minimum, maximum) in self._system.variable_bounds.items():
            for bounds in (low, high):
                bounds[:, column] = np.where(
                    enforced[:, row], bounds[:, column].clip(minimum, maximum), bounds[:, column]
                )
            enforced[:, row] = False
        for row, inequality in self._system.nonlinear_rows:
            if isinstance(among := inequality.condition, Among) and among.levels:
                column, levels, rows = among.attribute.column, np.array(sorted(among.levels)), enforced[:, row]
                distances = np.abs(
                    np.clip(points[rows, column], low[rows, column], high[rows, column])[:, None] - levels
                )
                distances = np.sign(distances) if self._space.nominal[column] else distances
                low[rows, column] = high[rows, column] = levels[
                    (distances + self._rng.random(distances.shape)).argmin(1)
                ]
        return low, high

    def _select_rows(self, points: Points, randomness: float) -> Mask:
        """Return the rows to enforce for each point: the nearest branch of each `or`, randomized by `randomness`."""
        system = self._system
        enforced = np.tile(system.is_required, (len(points), 1))
        if system.tree.children:
            distances = system.compute_distances(points)
            for node in system.tree.children:
                self._select_operands(node, distances, np.ones(len(points), dtype=bool), enforced, randomness)
        return enforced

    def _select_operands(
        self, node: CardinalityNode, distances: Floats, is_selected: Mask, enforced: Mask, randomness: float
    ) -> None:
        operand_distances = compute_operand_distances(node, distances)
        random_values = self._rng.random(operand_distances.shape)
        is_random = self._rng.random((len(operand_distances), 1)) < 0.1 * randomness
        costs = np.where(is_random, random_values, operand_distances * np.exp((0.01 + randomness) * random_values))
        chosen = (costs.argsort(axis=1).argsort(axis=1) < node.min_count) & is_selected[:, None]
        enforced[:, node.rows] = chosen[:, : len(node.rows)]
        for child, column in zip(node.children, chosen.T[len(node.rows) :], strict=True):
            self._select_operands(child, distances, column, enforced, randomness)

    def _run_local_search(self, points: Points, attempt: int) -> Points:
        """Move each point to its least violating neighbour until the violation stops decreasing."""
        if not self._needs_search.any():
            return points
        points, costs = points.copy(), self._compute_costs(points)
        stall_counts = np.zeros(len(points), dtype=int)
        for _ in range(_MAX_SEARCH_ITERATIONS):
            if not len(rows := np.flatnonzero((costs > 0) & (stall_counts < _MAX_STALLED_ITERATIONS))):
                break
            neighbours = self._sample_neighbours(points[rows])
            neighbour_costs = self._compute_costs(neighbours).reshape(len(rows), _NEIGHBOUR_COUNT)
            best, minimum = neighbour_costs.argmin(axis=1), neighbour_costs.min(axis=1)
            stall_counts[rows] = np.where(minimum < 0.999 * costs[rows], 0, stall_counts[rows] + 1)
            accepted = minimum <= costs[rows]
            points[rows[accepted]] = neighbours[np.arange(len(rows)) * _NEIGHBOUR_COUNT + best][accepted]
            costs[rows[accepted]] = minimum[accepted]
        return self._project_reals(points, attempt)

    def _compute_costs(self, points: Points) -> Floats:
        distances = np.maximum(compute_node_distance(self._system.tree, self._system.compute_distances(points)), 0)
        return np.where(self._region.contains(self._space.snap(points)), 0, distances + 1e-12)

    def _sample_neighbours(self, points: Points) -> Points:
        """Mutate one or two variables, preferring those of violated rows and single steps. Labels may be copied."""
        space, system, rng = self._space, self._system, self._rng
        violated = (system.compute_distances(points) > -1e-12) & self._select_rows(points, 1)
        cumulative_weights = (
            (self._needs_search * (0.05 + (violated @ system.incidence)))
            .cumsum(axis=1)
            .repeat(_NEIGHBOUR_COUNT, axis=0)
        )
        neighbours, rows = points.repeat(_NEIGHBOUR_COUNT, axis=0), np.arange(len(points) * _NEIGHBOUR_COUNT)
        for fraction in (1.0, 0.3):
            random_values, accepted, move_type, size, sign = rng.random((5, len(rows)))
            columns, sources = (
                (cumulative_weights < (1 - random_value[:, None]) * cumulative_weights[:, -1:]).sum(axis=1)
                for random_value in (random_values, size)
            )
            current, low, high = neighbours[rows, columns], self._region.low[columns], self._region.high[columns]
            minimum = np.where(space.continuous[columns], (high - low) / 100, space.step[columns])
            shift = minimum * np.where(move_type < 0.6, 1, np.maximum((high - low) / minimum, 1) ** size)
            is_increase = np.where(current <= low, True, (current < high) & (sign < 0.5))
            label = np.where(move_type < 0.3, neighbours[rows, sources], low - 0.5 + sign * (high - low + 1))
            updated = np.where(space.nominal[columns], label, current + np.where(is_increase, shift, -shift))
            neighbours[rows, columns] = np.where(accepted < fraction, np.fmin(np.fmax(updated, low), high), current)
        return space.on_grid(neighbours)

    def _perturb_points(self, points: Points, fraction: float) -> Points:
        """Move `points` by `fraction` towards random points, to escape a local minimum of the violation."""
        random_points = self._region.draw(len(points), self._rng)
        swapped = np.where(self._rng.random(points.shape) < fraction, random_points, points)
        moved = np.where(self._space.continuous, points + fraction * (random_points - points), swapped)
        return np.where(self._is_constrained, moved, points)
