"""Instantiation: new designs that satisfy a hypothesis and the declared constraints."""

from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, instance_of

import lem_framework as lem
from lem_backtracking.hypothesis import ConstrainedHypothesis
from lem_backtracking.solver import BacktrackingSolver

__all__ = ["Backtracking", "Rejection"]

_POSITIVE_INTEGER = [instance_of(int), ge(1)]
_MAX_BATCH_ELEMENTS = 1_000_000  # The most values sampled in one array.


@attrs.frozen(eq=False)
class Backtracking:
    """Solves a rule's conditions one variable at a time, and backtracks when a variable's range is empty."""

    name: ClassVar[str] = "backtracking"

    tries: int = attrs.field(default=1, validator=_POSITIVE_INTEGER)
    """How often a variable is resampled before backtracking to the previous one."""
    max_tries: int = attrs.field(default=300, validator=_POSITIVE_INTEGER)
    """The total number of backtracking steps per rule. A rule that has yielded no design by then is skipped."""
    covered_parents: bool = attrs.field(default=False, validator=instance_of(bool))
    """Whether a variable without a condition is inherited only from parents that satisfy the rule, if any does."""

    @lem.hookimpl
    def lem_instantiate(
        self, search: lem.Search, hypothesis: lem.Hypothesis, parents: lem.Points, count: int
    ) -> lem.Points:
        """Return up to `count` designs that satisfy `hypothesis`, as in Figure 3 of each paper."""
        target = ConstrainedHypothesis(search, hypothesis, parents, self.covered_parents)

        def generate_points(rules: lem.Rows) -> tuple[lem.Points, lem.Mask]:
            points = target.sample_boxes(rules)
            if not target.needs_solving:
                return points, np.ones(len(rules), dtype=bool)
            for rule in np.unique(rules):
                solver = BacktrackingSolver(target, rule, points[rules == rule])
                points[rules == rule] = solver.solve(self.tries, self.max_tries)
            points = search.admit(points)
            return points, target.check_satisfied(rules, points)

        return target.instantiate(count, generate_points, rounds=3)


@attrs.frozen(eq=False)
class Rejection:
    """Samples the box of a rule's single-variable conditions, and accepts the designs that satisfy the others."""

    name: ClassVar[str] = "rejection"

    max_draws: int = attrs.field(default=200, validator=_POSITIVE_INTEGER)
    """The maximum number of samples per requested design. A rule that has yielded none by then is skipped."""
    covered_parents: bool = attrs.field(default=False, validator=instance_of(bool))
    """Whether a variable without a condition is inherited only from parents that satisfy the rule, if any does."""

    @lem.hookimpl
    def lem_instantiate(
        self, search: lem.Search, hypothesis: lem.Hypothesis, parents: lem.Points, count: int
    ) -> lem.Points:
        target = ConstrainedHypothesis(search, hypothesis, parents, self.covered_parents)

        def generate_points(rules: lem.Rows) -> tuple[lem.Points, lem.Mask]:
            points, draw_count = target.sample_boxes(rules), 1
            succeeded = target.check_satisfied(rules, points)
            while draw_count < self.max_draws and len(missing := np.flatnonzero(~succeeded)):
                repeats = min(
                    4 * draw_count, self.max_draws - draw_count, _MAX_BATCH_ELEMENTS // points[missing].size or 1
                )
                indices, draw_count = missing.repeat(repeats), draw_count + repeats
                candidates = target.sample_boxes(rules[indices])
                accepted = target.check_satisfied(rules[indices], candidates)
                points[indices[accepted]], succeeded[indices[accepted]] = candidates[accepted], True
            if not succeeded.all():  # Random samples never satisfy a declared equality.
                points[~succeeded] = search.admit(points[~succeeded])
                succeeded = target.check_satisfied(rules, points)
            return points, succeeded

        return target.instantiate(count, generate_points, rounds=2)
