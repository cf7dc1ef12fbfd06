"""One trust-region descent, from a start to a local minimum."""

from typing import NamedTuple

import numpy as np

import lem_framework as lem
from lem_gauss_newton.geometry import select_geometry_point
from lem_gauss_newton.subproblem import Subproblem
from lem_gauss_newton.surrogate import Surrogate, SurrogateFitter

_INITIAL_RADIUS, _MAX_RADIUS, _MIN_RADIUS = 0.25, 0.5, 1e-9
_RADIUS_PER_NOISE = 10.0  # Within the radius, the residuals change by at least this many standard deviations of noise.
_GEOMETRY_FRACTION = 0.4  # The length of a geometry step, relative to the radius.
_MIN_RELATIVE_REDUCTION = 1e-6
_MIN_GAP_FRACTION = 0.01  # A descent that is behind the best design must close this fraction of the gap in a step.
_MAX_NULL_STEPS = 2  # Steps that predict no useful reduction.
_REJECTIONS_PER_GEOMETRY_STEP = 2


class _Trial(NamedTuple):
    point: lem.Floats
    center: int
    length: float = 0.0
    predicted_reduction: float = 0.0
    """0 for a geometry step."""


class Descent:
    """The center is the best design of this descent. The surrogate is fitted to the rows from `first_row` on."""

    def __init__(self, search: lem.Search, fitter: SurrogateFitter, center: int, first_row: int = 0) -> None:
        self._search, self._fitter, self._first_row = search, fitter, first_row
        self.center, self.radius = center, _INITIAL_RADIUS
        self._trials: list[_Trial] = []
        self.failed_rows: list[int] = []
        self._null_step_count = self._rejection_count = 0

    def process_outcomes(self) -> None:
        """Update the center and the radius from the completed trials, and forget the withdrawn ones."""
        search, trials, self._trials = self._search, self._trials, []
        for trial in trials:
            if (row := search.history.find(trial.point)) is not None:
                self._process_outcome(trial, row)
            elif not search.is_unseen(trial.point[None])[0]:
                self._trials.append(trial)

    def propose_point(self) -> lem.Points | None:
        """Return the next point as an array of one row, or None after convergence."""
        search = self._search
        if (surrogate := self._fitter.fit_surrogate(self.center, self._first_row)) is None:
            spreads = np.maximum(_GEOMETRY_FRACTION * self.radius, 1 / search.space.levels)
            unit = search.history.unit[[self.center]] + spreads * search.rng.uniform(-1, 1, len(spreads))
            trial: _Trial | None = _Trial(search.admit(search.space.from_unit(unit))[0], self.center)
        else:
            noise_radius = _RADIUS_PER_NOISE * surrogate.model.kernel.compute_noise_length()
            self.radius = max(self.radius, min(noise_radius, _INITIAL_RADIUS))
            trial = self._create_trial(surrogate)
        if trial is None or self.radius < _MIN_RADIUS:
            return None
        self._trials.append(trial)
        return trial.point[None]

    def _process_outcome(self, trial: _Trial, row: int) -> None:
        history = self._search.history
        if not np.isfinite(history.values[row]):
            self.failed_rows.append(row)
            self.radius *= 0.8
            return
        if is_accepted := history.better(row, self.center):
            self.center, self._rejection_count = row, 0
            del self.failed_rows[:1]  # A failure may have been random, so it must not exclude a direction forever.
        if not trial.predicted_reduction:
            return
        before, after = map(self._fitter.compute_sum_of_squares, (trial.center, row))
        ratio = (before - after) / trial.predicted_reduction
        if is_accepted and after < 0.99 * before:
            self._null_step_count = 0
        if is_accepted and (ratio > 0.6 or history.violations[trial.center]):
            self.radius = min(max(self.radius / 2, 2 * trial.length), _MAX_RADIUS)
        elif ratio < 0.1:
            self.radius = min(max(trial.length, self.radius / 2), self.radius) / 2
            self._rejection_count += 1
        elif not is_accepted:
            self.radius *= 0.8

    def _create_trial(self, surrogate: Surrogate) -> _Trial | None:
        """Return a step to the surrogate's minimum, a geometry step, or None after convergence."""
        origin, radius = surrogate.point, _GEOMETRY_FRACTION * self.radius
        points = Subproblem(surrogate, self.radius, self._search.history.points[self.failed_rows]).solve()
        if reduction := self._predict_reduction(surrogate, points):
            origin = points[0]
        length = float(np.linalg.norm(surrogate.to_offsets(origin[None])))
        if surrogate.sample_count + len(self._trials) <= len(surrogate.columns):
            pass  # The Jacobian is underdetermined, so one design both takes the step and adds a direction.
        elif not reduction:
            if not self._trials:
                self._null_step_count, self.radius = self._null_step_count + 1, self.radius / 2
        elif any(trial.predicted_reduction and trial.center == self.center for trial in self._trials):
            radius = _GEOMETRY_FRACTION * min(length, self.radius)  # That step is pending, so sample around its end.
        elif self._rejection_count >= _REJECTIONS_PER_GEOMETRY_STEP:
            origin, radius, self._rejection_count = surrogate.point, self.radius, 0
        else:
            return _Trial(origin, self.center, length, reduction)
        if self._null_step_count > _MAX_NULL_STEPS:
            return None
        points = select_geometry_point(surrogate, origin, radius)
        return _Trial(points[0], self.center) if len(points) else None

    def _predict_reduction(self, surrogate: Surrogate, points: lem.Points) -> float:
        """Return the reduction of the sum of squares at `points[0]`, or 0 if that is not worth an evaluation.

        From an infeasible center, a step is worth it if it reduces the violation, and its reduction may be negative.
        """
        if not len(points):
            return 0.0
        (before, after), violations = surrogate.predict_merits(np.vstack([surrogate.point, points]))
        if self._search.history.violations[self.center]:
            return float(before - after or 1.0) if violations[1] < 0.99 * violations[0] else 0.0
        best = int(self._search.population[0])
        gap = before - self._fitter.compute_sum_of_squares(best) if best != self.center else 0.0
        threshold = max(_MIN_RELATIVE_REDUCTION * before, _MIN_GAP_FRACTION * gap)
        return float(before - after) if before - after > threshold else 0.0
