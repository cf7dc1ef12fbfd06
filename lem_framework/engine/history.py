"""The append-only table of all designs that have an outcome."""

import copy
import hashlib
import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lem_framework.arrays import Floats, Mask, Points, Rows, make_read_only
from lem_framework.engine.front import ParetoArchive
from lem_framework.engine.trials import EARLIER
from lem_framework.errors import ProblemError
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem

_INITIAL_CAPACITY = 64
_ROUNDING_TOLERANCE = 1e-9
_MAX_VIOLATION = 1e300  # Keeps the sum of violations finite.


def hash_point(point: Floats) -> bytes:
    """Return a 16-byte key that is equal for equal valid points."""
    return hashlib.blake2b(point.tobytes(), digest_size=16).digest()


class History:
    """One row for each outcome, in the order told, including failed and rejected designs.

    The arrays are read-only views. To take constant time in a long run, a step must read a bounded number of rows.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._signs = np.array(problem.specification.signs)
        self._row_count = 0
        self._row_by_hash: dict[bytes, int] = {}
        self._rows_by_design: dict[int, list[int]] = {}  # Only of designs with several rows, by their first row.
        self._archive = ParetoArchive(problem.objective_count)
        self._columns: dict[str, NDArray[Any]] = {
            "points": np.empty((_INITIAL_CAPACITY, len(problem.space))),
            "unit": np.empty((_INITIAL_CAPACITY, len(problem.space))),
            "values": np.empty(_INITIAL_CAPACITY),
            "objectives": np.empty((_INITIAL_CAPACITY, problem.objective_count)),
            "constraints": np.empty((_INITIAL_CAPACITY, problem.constraint_count or 0)),
            "violations": np.empty(_INITIAL_CAPACITY),
            "is_eligible": np.empty(_INITIAL_CAPACITY, dtype=bool),
            "first_rows": np.empty(_INITIAL_CAPACITY, dtype=np.intp),
        }
        self.is_constraint_count_known = bool(problem.constraint_count)
        """Whether the objective or an outcome has shown how many graded constraints there are."""
        self.has_noise = False
        """Whether two replicates of a design differ beyond rounding, or an outcome reports a standard error."""
        self.has_random_failures = False
        """Whether a design has both failed and succeeded."""
        self.outcomes: list[Outcome] = []
        self.actions: list[str] = []
        """The name of the action that proposed each design."""
        self.trial_ids: list[int] = []
        self.best: int | None = None
        """The first eligible row in `order`, if any has a value. It is infeasible if all are."""

    @classmethod
    def of(
        cls,
        problem: Problem,
        told: Sequence[tuple[Floats, Outcome, str]],
        constraint_count: int = 0,
        trial_ids: Sequence[int] = (),
    ) -> Self:
        """Build a history from points, outcomes and action names, with at least `constraint_count` constraints."""
        history = cls(problem)
        if told:
            if constraint_count > history.constraints.shape[1]:
                history._add_constraint_columns(constraint_count)
            points = np.array([point for point, _, _ in told])
            history._reserve_rows(len(told))
            history._columns["points"][: len(told)] = points
            history._columns["unit"][: len(told)] = problem.space.to_unit(points)
            for (_, outcome, action), is_allowed, trial_id in itertools.zip_longest(
                told, problem.allows(points), trial_ids
            ):
                history._record_outcome(outcome, action, is_allowed, trial_id)
        return history

    def __len__(self) -> int:
        return self._row_count

    @property
    def points(self) -> Points:
        return self._get_column("points")

    @property
    def unit(self) -> Floats:
        """The points, scaled to the unit cube."""
        return self._get_column("unit")

    @property
    def values(self) -> Floats:
        """What the search minimizes: the value, negated if maximized, plus soft penalties. Infinite if missing.

        With several objectives it measures progress: a row that extends the front is below all earlier rows, and a
        dominated row is above the lowest by its distance from the front at that time.
        """
        return self._get_column("values")

    @property
    def objectives(self) -> Floats:
        """A column for each objective: its value, negated if maximized, plus soft penalties. Infinite if missing."""
        return self._get_column("objectives")

    @property
    def is_eligible(self) -> Mask:
        """Which rows are within the bounds and the declared constraints. Others may be told, but are never the best."""
        return self._get_column("is_eligible")

    @property
    def front(self) -> Rows:
        """The feasible rows that no other dominates. With one objective, just the best."""
        if self._problem.objective_count > 1:
            return make_read_only(self._archive.rows)
        return np.array([] if self.best_feasible is None else [self.best_feasible], dtype=np.intp)

    @property
    def front_entries(self) -> list[int]:
        """With several objectives: every row that was on the front when it was added."""
        return [row for row in self._archive.entries if row < self._row_count]  # A snapshot shares the list.

    @property
    def constraints(self) -> Floats:
        """A column for each graded constraint, minus the tolerance, so it holds at or below 0. NaN if missing."""
        return self._get_column("constraints")

    @property
    def violations(self) -> Floats:
        """The sum of graded constraint violations, plus 1 if not eligible: 0 if feasible, infinite if unranked."""
        return self._get_column("violations")

    @property
    def best_feasible(self) -> int | None:
        """`best`, if that row is feasible."""
        return None if self.best is None or self._columns["violations"][self.best] else self.best

    def usable(self, rows: Rows) -> Mask:
        """Return which of `rows` have a value and can be ranked."""
        return np.isfinite(self.violations[rows])

    def infeasible(self, rows: Rows) -> Mask:
        """Return which of `rows` failed, were rejected or violate a graded constraint."""
        violations = self.violations[rows]
        is_infeasible: Mask = violations > 0
        is_unranked = np.isinf(violations)
        is_infeasible[is_unranked] = [self.outcomes[row].status is not Status.OK for row in rows[is_unranked].tolist()]
        return is_infeasible

    def nearest(self, rows: Rows, points: Points, count: int) -> Rows:
        """Return the `count` of `rows` nearest to any of `points` in the unit cube, where two labels are 1 apart."""
        space = self._problem.space
        sources, targets = self.unit[rows], space.to_unit(points)
        # Centering on one target avoids cancellation in the expanded square when distances are small.
        left, right = ((side - targets[0]) * ~space.nominal for side in (sources, targets))
        squared_distances = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
        for column in np.flatnonzero(space.nominal):
            squared_distances += sources[:, column, None] != targets[:, column]
        nearest_rows: Rows = rows[squared_distances.min(axis=1).argsort(kind="stable")[:count]]
        return nearest_rows

    def order(self, rows: Rows) -> Rows:
        """Sort `rows` stably, best first: the feasible by value, then the others by violation."""
        return rows[np.lexsort((self.values[rows], self.violations[rows]))]

    def better(self, row: int, other: int) -> bool:
        """Return whether `row` comes strictly before `other` in `order`."""
        values, violations = self._columns["values"], self._columns["violations"]
        return bool((violations[row], values[row]) < (violations[other], values[other]))

    def find(self, point: Floats) -> int | None:
        """Return the latest row of a valid point, or None."""
        return self._row_by_hash.get(hash_point(point))

    def list_replicates(self, row: int) -> list[int]:
        """Return the usable rows that have the same point as `row`, including itself."""
        rows = self._rows_by_design.get(int(self._columns["first_rows"][row]), [row])
        return [other for other in rows if self._columns["violations"][other] < math.inf]

    def list_designs(self) -> Rows:
        """Return the first usable row of each design."""
        rows = np.flatnonzero(np.isfinite(self.violations))
        return np.sort(rows[np.unique(self._columns["first_rows"][rows], return_index=True)[1]])

    def snapshot(self) -> Self:
        """Return a copy that later outcomes do not change."""
        clone = copy.copy(self)
        clone._columns = {name: self._get_column(name).copy() for name in self._columns}
        clone._row_by_hash, clone._rows_by_design = dict(self._row_by_hash), dict(self._rows_by_design)
        clone._archive = copy.copy(self._archive)
        clone.outcomes, clone.actions, clone.trial_ids = list(self.outcomes), list(self.actions), list(self.trial_ids)
        return clone

    def check(self, outcome: Outcome, action: str) -> None:
        """Raise `ProblemError` if `outcome` has the wrong number of graded constraints.

        An outcome of the action `earlier` may omit them all, or be the first to have any.
        """
        actual, expected = len(outcome.constraints), self._columns["constraints"].shape[1]
        is_checked = (actual and expected) if action == EARLIER else self.is_constraint_count_known
        if outcome.value is not None and is_checked and actual != expected:
            raise ProblemError(f"the objective returned {actual} graded constraints, but {expected} before")

    def append(self, point: Floats, outcome: Outcome, action: str, *, allowed: bool = True, trial_id: int = 0) -> int:
        """Add a row and return its index. Only the engine calls this.

        The row is not ranked if it lacks its graded constraints, and not eligible unless it is `allowed`.
        """
        self._reserve_rows(self._row_count + 1)
        self._columns["points"][self._row_count] = point
        self._columns["unit"][self._row_count] = self._problem.space.to_unit(point)
        return self._record_outcome(outcome, action, allowed, trial_id)

    def _reserve_rows(self, count: int) -> None:
        while count > len(self._columns["values"]):
            self._columns = {name: np.concatenate([old, np.empty_like(old)]) for name, old in self._columns.items()}

    def _record_outcome(self, outcome: Outcome, action: str, is_allowed: bool, trial_id: int | None) -> int:
        """Complete the next row, whose point is already stored."""
        self.check(outcome, EARLIER)
        if outcome.constraints and not self._columns["constraints"].shape[1]:
            self._add_constraint_columns(len(outcome.constraints))
        row, columns = self._row_count, self._columns
        columns["values"][row] = columns["violations"][row] = columns["objectives"][row] = math.inf
        columns["constraints"][row], columns["is_eligible"][row] = math.nan, is_allowed
        if outcome.value is not None and len(outcome.constraints) == columns["constraints"].shape[1]:
            self._rank_row(row, outcome)
        self.is_constraint_count_known |= _shows_constraint_count(outcome, action)
        self.has_noise |= bool(outcome.standard_error)
        self.outcomes.append(outcome)
        self.actions.append(action)
        self.trial_ids.append(trial_id or row + 1)
        self._row_count += 1
        self._link_replicate(row)
        return row

    def _rank_row(self, row: int, outcome: Outcome) -> None:
        problem, columns = self._problem, self._columns
        penalty = outcome.penalty + (problem.region.penalty(columns["points"][row]) if problem.region.soft else 0.0)
        violation = float(not columns["is_eligible"][row])
        if outcome.constraints:
            columns["constraints"][row] = excess = np.array(outcome.constraints) - problem.tolerance
            violation += np.clip(excess, 0, _MAX_VIOLATION).sum()
        columns["violations"][row] = violation
        if problem.objective_count == 1:
            columns["values"][row] = columns["objectives"][row] = problem.sign * outcome.values[0] + penalty
        else:
            columns["objectives"][row] = objectives = self._signs * outcome.values + penalty
            columns["values"][row] = score = self._archive.score_objectives(objectives)
            if not violation:
                self._archive.add_row(row, objectives, score)
        if columns["is_eligible"][row] and (self.best is None or self.better(row, self.best)):
            self.best = row

    def _link_replicate(self, row: int) -> None:
        first_rows, key = self._columns["first_rows"], hash_point(self._columns["points"][row])
        previous, self._row_by_hash[key] = self._row_by_hash.get(key), row
        first_rows[row] = first = row if previous is None else int(first_rows[previous])
        if previous is None:
            return
        rows = self._rows_by_design[first] = [*self._rows_by_design.get(first, [first]), row]
        self.has_random_failures |= {Status.OK, Status.FAILED} <= {self.outcomes[other].status for other in rows}
        if len(replicates := self.list_replicates(row)) > 1:
            left, right = (
                [*item.values, *item.constraints]
                for item in (self.outcomes[replicates[0]], self.outcomes[replicates[-1]])
            )
            self.has_noise |= not np.allclose(left, right, rtol=_ROUNDING_TOLERANCE, atol=0)

    def _add_constraint_columns(self, count: int) -> None:
        """Unrank the existing rows: they lack graded constraints, and may violate them."""
        self._columns["constraints"] = np.full((len(self._columns["values"]), count), math.nan)
        self._columns["values"][:] = self._columns["violations"][:] = self._columns["objectives"][:] = math.inf
        self.best, self._archive = None, ParetoArchive(self._problem.objective_count)

    def _get_column(self, name: str) -> NDArray[Any]:
        return make_read_only(self._columns[name][: self._row_count])


def _shows_constraint_count(outcome: Outcome, action: str) -> bool:
    return bool(outcome.constraints) or (outcome.value is not None and (outcome.is_derived or action != EARLIER))
