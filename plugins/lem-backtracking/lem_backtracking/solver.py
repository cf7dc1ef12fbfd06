"""Backtracking search, vectorized over all designs of one rule."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

import lem_framework as lem
from lem_backtracking.hypothesis import ConstrainedHypothesis
from lem_framework.language import Among, Boxes, Condition, all_of

_CONDITIONS_PER_TRY = 4  # A try that solves many conditions counts as several, so that the limit bounds the work.
_MAX_DECLARED_CONDITIONS = 64  # More would exhaust their tries, so all are left to the core's repair.
_NEIGHBOURHOOD_TRIES = 3
_DECLARED_TRY_FRACTION = 0.05  # Of `max_tries`. The core's repair handles the remaining violations.


class BacktrackingSolver:
    """Each condition is solved for its *leader*: the variable that comes last in the order of instantiation."""

    def __init__(self, target: ConstrainedHypothesis, rule: int, points: lem.Points) -> None:
        self._space, self._rng, self._points = target.space, target.rng, points
        self._low, self._high, self._is_sampled = target.low[rule], target.high[rule], target.is_sampled[rule].copy()
        self._levels, self._learned = target.levels[rule], target.relations[rule]
        declared = target.region.rule.conditions
        self._conditions = [*self._learned, *(declared if len(declared) <= _MAX_DECLARED_CONDITIONS else ())]
        self._columns = [[variable.column for variable in condition.variables] for condition in self._conditions]
        self._rank = self._rank_variables()
        self._processed: dict[int, list[int]] = defaultdict(list)
        """For each column, the indices of its conditions that have been processed."""

    def solve(self, tries: int, max_tries: int) -> lem.Points:
        """Return the points. Some may still violate a condition when `max_tries` is exhausted."""
        points, costs = self._points, {True: 0.0, False: 0.0}
        groups = self._group_by_leader()
        for leader in sorted(groups, key=self._rank.__getitem__):
            learned = groups[leader][0] < len(self._learned)
            if learned and not self._is_sampled[leader]:
                self._is_sampled[leader] = True
                points[:, leader] = self._sample_values(leader, self._low[leader], self._high[leader], len(points))
            for index in groups[leader]:
                for column in self._columns[index]:
                    self._processed[column].append(index)
            failed_rows = np.flatnonzero(~self._check_conditions(groups[leader], points))
            max_cost = max_tries * (1 if learned else _DECLARED_TRY_FRACTION)
            for backtrack_columns in self._iterate_backtrack_sets(groups[leader], tries) if len(failed_rows) else ():
                cost = max(1, sum(len(self._processed[column]) for column in backtrack_columns) / _CONDITIONS_PER_TRY)
                if len(backtrack_columns) > 1 or not learned:
                    if costs[learned] + cost > max_cost:
                        break
                    costs[learned] += cost
                if not len(failed_rows := self._reassign_columns(backtrack_columns, failed_rows)):
                    break
        return points

    def _rank_variables(self) -> dict[int, int]:
        """Order labels, then stepped variables, then reals; within each by descending degree, with random ties."""
        degrees = Counter(column for columns in self._columns for column in columns)
        space, tie_breakers = self._space, self._rng.random(len(self._space))
        free, continuous, stepped = space.free.tolist(), space.continuous.tolist(), space.stepped.tolist()
        order = sorted(
            degrees,
            key=lambda column: (
                free[column],
                continuous[column],
                stepped[column],
                -degrees[column],
                tie_breakers[column],
            ),
        )
        return {column: rank for rank, column in enumerate(order)}

    def _group_by_leader(self) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for index, columns in enumerate(self._columns):
            if columns:
                groups[max(columns, key=self._rank.__getitem__)].append(index)
        return groups

    def _iterate_backtrack_sets(self, indices: list[int], tries: int) -> Iterator[list[int]]:
        """Yield growing sets of columns to reassign for the conditions `indices`, starting with their leader."""
        direct = self._get_ordered_columns(indices)
        yield direct[-1:]
        for depth in range(1, (len(direct) - 1).bit_length() + 1):
            yield from [direct[-(2**depth) :]] * tries
        neighbours = self._get_ordered_columns([index for column in direct for index in self._processed[column]])
        yield from [direct + [column for column in neighbours if column not in direct]] * (_NEIGHBOURHOOD_TRIES * tries)

    def _get_ordered_columns(self, indices: list[int]) -> list[int]:
        return sorted({column for index in indices for column in self._columns[index]}, key=self._rank.__getitem__)

    def _reassign_columns(self, columns: list[int], rows: lem.Rows) -> lem.Rows:
        """Reassign `columns` in order. Return the `rows` for which that failed, which are left unchanged."""
        previous = self._points[rows]
        boxes = Boxes(self._space, previous, previous, self._rng)
        boxes.low[:, columns], boxes.high[:, columns] = self._low[columns], self._high[columns]
        for column in columns:
            boxes.narrow(all_of(self._get_conditions(column)))
            values = self._sample_values(column, boxes.low[:, column], boxes.high[:, column], len(rows))
            boxes.low[:, column] = boxes.high[:, column] = values
        points = self._space.on_grid(boxes.low)
        solved = self._check_conditions(
            sorted({index for column in columns for index in self._processed[column]}), points
        )
        self._points[rows[solved]] = points[solved]
        failed: lem.Rows = rows[~solved]
        return failed

    def _get_conditions(self, column: int) -> list[Condition]:
        among = [Among(self._space.variables[column], self._levels[column])] if column in self._levels else []
        return [self._conditions[index] for index in self._processed[column]] + among

    def _sample_values(self, column: int, low: lem.Floats, high: lem.Floats, count: int) -> lem.Floats:
        return self._space.between(low, high, self._rng.random(count), column)

    def _check_conditions(self, indices: list[int], points: lem.Points) -> lem.Mask:
        rule = lem.Rule(tuple(self._conditions[index] for index in indices))
        return rule.holds(self._space.snap(points) if self._space.conditions else points)
