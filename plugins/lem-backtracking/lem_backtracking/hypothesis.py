"""The target constrained hypothesis: each rule as a box, intersected with the bounds of the region."""

import math
from collections.abc import Callable

import numpy as np

import lem_framework as lem
from lem_framework.language import Among, Condition, Range, Variable, all_of


class ConstrainedHypothesis:
    """`low`, `high` and `is_sampled` have one row per rule and one column per variable."""

    def __init__(
        self, search: lem.Search, hypothesis: lem.Hypothesis, parents: lem.Points, covered_parents: bool
    ) -> None:
        self.space, self.region, self.rng = space, region, _ = search.space, search.region, search.rng
        self._hypothesis, self._parents = hypothesis, parents
        is_eligible = np.ones((len(hypothesis.rules), len(parents)), dtype=bool)
        for rule, premise in enumerate(hypothesis.rules if covered_parents else ()):
            if (covered := premise.holds(parents)).any():
                is_eligible[rule] = covered
        self._parent_counts = is_eligible.sum(axis=1, keepdims=True)
        self._parent_order = np.argsort(~is_eligible, axis=1, kind="stable")
        """For each rule, the indices of the parents, the eligible ones first."""
        shape = (len(hypothesis.rules), len(space))
        self.low, self.high = np.full(shape, region.low), np.full(shape, region.high)
        self.is_sampled = np.zeros(shape, dtype=bool)
        """The variables to sample. The others are inherited from parents."""
        self._is_inheritable = np.zeros(shape, dtype=bool)
        """Sampled variables that are inherited instead if the parent's value satisfies the rule."""
        self.levels: list[dict[int, frozenset[int]]] = [{} for _ in hypothesis.rules]
        self.relations: list[list[Condition]] = [[] for _ in hypothesis.rules]
        """Each rule's conditions that are not restrictions of a single variable."""
        for rule, premise in enumerate(hypothesis.rules):
            self._apply_rule(rule, premise)
            for variable in premise.inherited:
                self._is_inheritable[rule, variable.column] = True
        self._is_satisfiable = (self.low <= self.high).all(axis=1)
        if space.step.any():
            low, high = space.on_grid(self.low), space.on_grid(self.high)
            low, high = low + space.step * (low < self.low), high - space.step * (high > self.high)
            self._is_satisfiable &= (low <= high + space.step / 2).all(axis=1)
            self.low, self.high = space.on_grid(low), space.on_grid(high)
        self.needs_solving = bool(region.hard or space.conditions or any(self.relations))

    def _apply_rule(self, rule: int, premise: lem.Rule) -> None:
        low, high, is_sampled, levels = self.low[rule], self.high[rule], self.is_sampled[rule], self.levels[rule]
        conditions = list(all_of(premise.conditions).conditions)
        for condition in conditions:
            if isinstance(condition, Range) and isinstance(condition.attribute, Variable):
                column, start, end = condition.attribute.column, condition.low, condition.high
                low[column] = max(low[column], math.nextafter(start, math.inf) if condition.low_open else start)
                high[column] = min(high[column], math.nextafter(end, -math.inf) if condition.high_open else end)
                is_sampled[column] = True
            elif isinstance(condition, Among):
                column = condition.attribute.column
                levels[column] = levels.get(column, condition.levels) & condition.levels
                is_sampled[column] = True
            else:
                self.relations[rule].append(condition)
            for variable in condition.variables if self.space.conditions else ():
                if variable in self.space.conditions:  # A rule holds only where its variables are present.
                    conditions += [
                        parent_condition
                        for parent_condition in self.space.conditions[variable].conditions
                        if parent_condition not in conditions
                    ]
        for column, allowed in levels.items():
            levels[column] = frozenset(level for level in allowed if low[column] <= level <= high[column])
            low[column], high[column] = min(levels[column], default=math.inf), max(levels[column], default=-math.inf)

    def instantiate(
        self, count: int, generate_points: Callable[[lem.Rows], tuple[lem.Points, lem.Mask]], rounds: int
    ) -> lem.Points:
        """Return up to `count` designs. `generate_points` maps rule indices to points and a mask of successes."""
        coverage = np.array([max(rule.coverage, 1) for rule in self._hypothesis.rules]) * self._is_satisfiable
        batches = [self._parents[:0]]
        for _ in range(rounds):
            if not count or not coverage.any():
                break
            # Systematic sampling, so that each rule's allocation is exact to within one design.
            positions = (self.rng.permutation(count) + self.rng.random()) * (coverage.sum() / count)
            rules = coverage.cumsum()[:-1].searchsorted(positions, side="right")
            points, succeeded = generate_points(rules)
            batches.append(self._apply_flexibility(rules[succeeded], points[succeeded]))
            if count := count - len(batches[-1]):
                coverage[np.setdiff1d(rules, rules[succeeded])] = 0
        return np.concatenate(batches)

    def sample_boxes(self, rules: lem.Rows) -> lem.Points:
        """Return a complete point in the box of each of `rules`. Unrestricted values come from random parents."""
        low, high, rng = self.low[rules], self.high[rules], self.rng
        fractions, ranks = np.modf(rng.random(low.shape) * self._parent_counts[rules])
        parent_indices = self._parent_order[rules[:, None], ranks.astype(np.intp)]
        inherited = self._parents[parent_indices, np.arange(len(self.space))]
        sampled = self.space.between(low, high, fractions)
        is_inherited = (~self.is_sampled | self._is_inheritable)[rules] & (inherited >= low) & (inherited <= high)
        points = np.where(is_inherited, inherited, sampled)
        for rule, levels in enumerate(self.levels):
            rows = np.flatnonzero(rules == rule) if levels else rules
            for column, allowed in levels.items():
                labels = np.array(sorted(allowed))
                resampled_rows = (
                    rows[~np.isin(inherited[rows, column], labels)] if self._is_inheritable[rule, column] else rows
                )
                points[resampled_rows, column] = labels[
                    (fractions[resampled_rows, column] * len(labels)).astype(np.intp)
                ]
        return self.space.on_grid(points)

    def check_satisfied(self, rules: lem.Rows, points: lem.Points) -> lem.Mask:
        points = self.space.snap(points)
        is_satisfied = self.region.contains(points)
        if self.region.hard or self.space.conditions:  # Repair or an absent variable can move a point out of its box.
            is_satisfied &= (
                ~self.is_sampled[rules] | ((points >= self.low[rules]) & (points <= self.high[rules]))
            ).all(axis=1)
        for rule in np.unique(rules):
            among = [Among(self.space.variables[column], levels) for column, levels in self.levels[rule].items()]
            is_satisfied[rules == rule] &= all_of(self.relations[rule] + among).holds(points[rules == rule])
        return is_satisfied

    def _apply_flexibility(self, rules: lem.Rows, points: lem.Points) -> lem.Points:
        """Flexible interpretation: in a fraction `flexibility` of the points, move one variable outside its rule."""
        flexibility = self._hypothesis.flexibility
        if flexibility and len(rows := np.flatnonzero(self.rng.random(len(points)) < flexibility)):
            points[rows] = self._sample_outside(rules[rows], points[rows])
        return self.space.snap(points) if self.space.conditions else points

    def _sample_outside(self, rules: lem.Rows, points: lem.Points) -> lem.Points:
        """Resample one variable, with a density that falls linearly from the rule's bound to 0 at the region's."""
        space, rng, rows = self.space, self.rng, np.arange(len(rules))
        low, high, movable = self.low[rules], self.high[rules], self.is_sampled[rules]
        for row, rule in enumerate(rules.tolist()):
            if self.relations[rule]:  # A relation has no range, so measure the distance from the point.
                columns = [variable.column for variable in all_of(self.relations[rule]).variables]
                columns = [column for column in columns if not np.isnan(points[row, column])]
                low[row, columns], high[row, columns] = points[row, columns], points[row, columns]
                movable[row, columns] = True
        below, above = low - self.region.low, self.region.high - high
        movable &= (below + above > 0) | space.nominal
        columns = (movable * (1 + rng.random(points.shape))).argmax(axis=1)
        side, fraction = rng.random((2, len(rows)))
        is_below = side * (below + above)[rows, columns] < below[rows, columns]
        start = np.where(is_below[:, None], self.region.low, np.minimum(high + space.step, self.region.high))
        end = np.where(is_below[:, None], np.maximum(low - space.step, self.region.low), self.region.high)
        fractions = np.where(is_below, np.sqrt(fraction), 1 - np.sqrt(fraction))[:, None]
        values = space.between(start, end, fractions)[rows, columns]
        for row in np.flatnonzero(space.nominal[columns]).tolist():
            inside = self.levels[rules[row]].get(columns[row], ())
            others = [level for level in range(int(space.levels[columns[row]])) if level not in inside] or [0]
            values[row] = others[int(fraction[row] * len(others))]
        points[rows, columns] = np.where(movable[rows, columns], values, points[rows, columns])
        return space.snap(points)
