"""The feasible region of a problem's declared constraints: membership, sampling and repair."""

import copy
from collections.abc import Mapping
from typing import Self

import numpy as np

from lem_framework.arrays import Floats, Mask, Points, make_read_only
from lem_framework.language import Rule, all_of
from lem_framework.problem.region.batching import batch_expressions
from lem_framework.problem.region.declarations import Constraints, build_exclusion_rules, parse_constraints
from lem_framework.problem.region.infeasibility import (
    is_infeasible_by_bisection,
    is_infeasible_by_linear_program,
    is_infeasible_by_propagation,
    raise_if_infeasible,
    tighten_bounds,
)
from lem_framework.problem.region.repair import RepairOperator
from lem_framework.problem.region.sampling import RegionSampler
from lem_framework.problem.region.system import ConstraintSystem, compute_operand_distances
from lem_framework.problem.space import Space

_MAX_DIRECT_CONDITIONS = 3  # Up to this many conditions are faster to evaluate directly than by residuals.


class Region:
    """The subset of a space where every hard declared constraint holds. A provably empty one raises `ProblemError`."""

    def __init__(self, space: Space, constraints: Constraints = (), tolerance: float = 0.0) -> None:
        self.space = space
        self.hard, self.soft = parse_constraints(space, constraints, tolerance)
        self.retired_levels: dict[str, list[int]] = {}
        """By variable, the levels that only stored designs have."""
        self._build_system()

    def retire_levels(self, levels: Mapping[str, list[int]]) -> Self:
        """Return a copy that excludes these `levels` of each variable."""
        clone = self.restrict(build_exclusion_rules(self.space, levels))
        clone.retired_levels = dict(levels)
        return clone

    def restrict(self, rules: Mapping[str, Rule]) -> Self:
        """Return a copy with further hard constraints, by name."""
        clone = copy.copy(self)
        clone.hard = {**self.hard, **rules}
        clone._build_system()
        return clone

    def _build_system(self) -> None:
        space = self.space
        self.rule = all_of(self.hard.values())
        """All hard constraints as one rule."""
        self.system = system = ConstraintSystem(space, self.rule)
        box = tighten_bounds(space, self.rule)
        self.low, self.high = make_read_only(space.on_grid(np.concatenate([box.low, box.high])))
        """The variables' bounds, tightened by constraint propagation."""
        self._is_screened = (
            system.is_smooth
            & system.is_required
            & ~system.is_equation
            & (len(self.rule.conditions) > _MAX_DIRECT_CONDITIONS)
        )
        indices = {id(condition): index for index, condition in enumerate(system.conditions)}
        self._condition_indices = np.array(
            [indices.get(id(inequality.condition), -1) for inequality in system.inequalities], dtype=int
        )
        self._is_screened &= self._condition_indices >= 0
        self._is_unscreened = ~np.isin(np.arange(len(system.conditions)), self._condition_indices[self._is_screened])
        self._batches = batch_expressions(dict(enumerate(system.conditions)))
        self._sampler: RegionSampler | None = None
        if self.hard:
            self._check_feasibility(is_empty=bool(box.empty[0]))

    @np.errstate(all="ignore")
    def _check_feasibility(self, *, is_empty: bool) -> None:
        if is_empty:
            raise_if_infeasible(self.space, self.hard, is_infeasible_by_propagation)
        self._sampler = RegionSampler(self)
        if not self._sampler.feasible_fraction and not len(self._sampler.sample_by_repair(4, np.random.default_rng(0))):
            raise_if_infeasible(self.space, self.hard, is_infeasible_by_linear_program)
            raise_if_infeasible(self.space, self.hard, is_infeasible_by_bisection)

    def contains(self, points: Points) -> Mask:
        """Return the mask of the `points` that satisfy every hard constraint."""
        inside, is_undecided = np.ones(len(points), dtype=bool), self._is_unscreened.copy()
        if self._is_screened.any():
            # The residuals decide all but the points on a boundary, for which the condition as written decides.
            residuals, error = self.system.compute_residuals(self.space.filled(points))
            inside &= ~((residuals > error) & self._is_screened).any(axis=1)
            is_undecided[self._condition_indices[~(residuals < -error)[inside].all(axis=0) & self._is_screened]] = True
        for batch in self._batches if is_undecided.any() else ():
            if is_undecided[batch.rows].any():
                holds = batch.template.holds(batch.gather_arguments(points))
                inside &= holds.reshape(len(points), len(batch.rows)).all(axis=1)
        return inside

    def is_valid(self, point: Floats) -> bool:
        """Return whether a stored `point` may be evaluated: it is within the bounds, on the grid and in the region."""
        is_on_grid = np.array_equal(self.space.snap(point[None])[0], point, equal_nan=True)
        return is_on_grid and bool(self.contains(point[None])[0])

    def broken(self, point: Floats) -> list[str]:
        """Return the names of the hard constraints that `point` violates."""
        return [name for name, rule in self.hard.items() if not rule.holds(point[None])[0]]

    def describe_violation(self, point: Floats) -> str:
        """Return the first bound, step or hard constraint that `point` violates, or an empty string."""
        space = self.space
        if len(columns := np.flatnonzero(space.find_invalid_values(point))):
            return space.describe_invalid_value(int(columns[0]), space.decode(point))
        return f"it breaks the constraint {violated[0]!r}" if (violated := self.broken(point)) else ""

    @np.errstate(all="ignore")
    def margins(self, points: Points) -> Floats:
        """Return the hard constraints as columns that hold at or below 0 and vary by about 1 over the box.

        `points` need not be on the grid. An equality gives two columns, and an `or` gives its nearest branch. NaN means
        undefined. This is for models and solvers: only `contains` is exact.
        """
        system = self.system
        return compute_operand_distances(
            system.tree, system.compute_residuals(self.space.filled(points))[0] / system.scale
        )

    @np.errstate(all="ignore")
    def sample(self, count: int, rng: np.random.Generator) -> Points:
        """Return up to `count` points distributed over the region; fewer if no more were found."""
        return self._sampler.sample(count, rng) if self._sampler else self.space.sample(count, rng)

    def draw(self, count: int, rng: np.random.Generator) -> Points:
        """Return a Latin hypercube between `low` and `high`, with values for inactive conditional variables too."""
        fractions = (
            rng.random((count, len(self.space))).argsort(axis=0) + rng.random((count, len(self.space)))
        ) / count
        return self.space.on_grid(self.space.between(self.low, self.high, fractions))

    def repair(self, points: Points, rng: np.random.Generator) -> Points:
        """Return `points`, with each infeasible one replaced by a nearby feasible one if such a point is found.

        Reals are projected in fractions of their ranges, so a step out of the region ends on a face or a vertex.
        """
        if not self.hard or not (outside := ~self.contains(points)).any():
            return points
        points = points.copy()
        with np.errstate(all="ignore"):
            points[outside] = RepairOperator(self, rng)(points[outside])
        return points

    def soft_violations(self, point: Floats) -> dict[str, float]:
        """Return the degree to which `point` violates each soft constraint: 0 where it holds."""
        return {name: float(rule.violation(point[None])[0]) for name, (rule, _) in self.soft.items()}

    def penalty(self, point: Floats) -> float:
        """Return the weighted sum of soft violations, which is added to the value that the search minimizes."""
        return sum(self.soft[name][1] * degree for name, degree in self.soft_violations(point).items())
