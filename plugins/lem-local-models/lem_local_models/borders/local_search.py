"""One local search along the learned boundaries, from a feasible design to a local optimum."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from lem_models.classifiers.probit import ProbitBoundaryModel
from lem_models.gaussian_process.quadratic import BayesianQuadratic

import lem_framework as lem
from lem_local_models.borders.acquisition import ConstrainedAcquisition
from lem_local_models.borders.polytope import Polytope
from lem_local_models.coordinates import LocalCoordinates
from lem_local_models.trials import pop_completed

_EXPLOITATION_THRESHOLD = 0.1  # The least expected gain, as a fraction of the Thompson optimum's gain.
_UPHILL_TOLERANCE = 0.1  # As a fraction of the increase in value to the neighbors.
_HISTORY_WINDOW = 500
_INFORMATION_STEP_RATE = 0.5  # Applies once no predicted gain exceeds the noise.


class _Prediction(NamedTuple):
    is_exploration: bool
    step_length: float
    value: float
    tolerance: float
    """Of the error in `value`, for the update of the radius. NaN leaves the radius unchanged."""


class Move(NamedTuple):
    """One step of the stepped variable `column` of the space, in the `direction` 1 or -1."""

    column: int
    direction: int


class BoundarySearch:
    """Exploits where the expected gain is high, and otherwise explores a boundary that may hide a better design.

    With `move`, it first finds any feasible design with that move from `center`, and then holds the moved variable.
    """

    def __init__(self, search: lem.Search, center: int, move: Move | None = None) -> None:
        self.move, self.needs_start = move, move is not None
        self.step_slopes = np.zeros(len(search.space))
        """The predicted change in value per step of each stepped variable."""
        self.center, self.predicted_gains = center, deque([math.inf], maxlen=10)
        self._neighbors = LocalCoordinates(search, center).get_recent_rows(_HISTORY_WINDOW)
        self._model: BayesianQuadratic | None = None
        self._trials: list[tuple[lem.Points, _Prediction]] = []
        self._recent_maximizers = np.empty((0, len(search.space)))
        self._radius = self._exploration_radius = 0.2
        self._success_count = 0
        """The number of exploitation steps since the last failure."""

    def process_outcomes(self, search: lem.Search) -> None:
        """Adapt the radius to the prediction error, and the exploration radius so that about half of its steps pass."""
        history = search.history
        for row, prediction in pop_completed(search, self._trials):
            passed, error = not history.violations[row], history.values[row] - prediction.value
            is_better = passed if self.needs_start else history.better(row, self.center)
            if is_better and len(LocalCoordinates(search, self.center).filter_compatible(np.array([row]))):
                self.center, self.needs_start = row, False
            if prediction.is_exploration:
                self._exploration_radius = min(self._exploration_radius * math.exp(0.3 * (passed - 0.45)), 0.5)
            self._success_count = self._success_count + (not prediction.is_exploration) if passed else 0
            if passed and error < prediction.tolerance / 2:
                self._radius = min(max(self._radius, 2 * prediction.step_length), 1.0)
            elif passed and error > prediction.tolerance:
                self._radius = max(0.6 * min(self._radius, 2 * prediction.step_length), 0.3 * self._radius)

    def propose_point(self, local: LocalCoordinates, boundaries: ProbitBoundaryModel, new_rows: lem.Rows) -> lem.Points:
        """Return the next point. `boundaries` must already account for `new_rows`."""
        search, rng = local.search, local.search.rng
        (model, values), declared = self._fit_objective(local, new_rows), local.linearize_constraints()
        gradient = model.gradients[0] if model.gradients[0].any() else 1e-50 * rng.standard_normal(local.dimension)
        self.step_slopes[local.columns] = model.gradients[0] * local.step_sizes
        if self.move and self.needs_start:
            if search.is_new(point := _sample_moved_start(local, boundaries, self.move))[0]:
                self._trials.append(
                    (point, _Prediction(is_exploration=False, step_length=0, value=0, tolerance=math.nan))
                )
            return point
        # Repeated successes indicate that a boundary is farther away than predicted.
        gain_exponent, noise = 2 ** min(max(self._success_count - 1, 0), 3), model.noise_deviations[0]
        increase = np.sort(values)[min(local.dimension, len(values) // 3)] - model.intercepts[0]
        slack = _UPHILL_TOLERANCE * abs(increase) + 1e-15 * np.abs(gradient).max()
        acquisition = ConstrainedAcquisition(gradient, model.hessians[0], boundaries, gain_exponent, slack)
        offset = self._maximize_acquisition(local, acquisition, self._build_region(local, self._radius, declared))
        feasibility = np.exp(boundaries.predict_log_feasibility(offset[None])[0])
        expected_gain = float(acquisition.predict_gain(offset) * feasibility)
        region = self._build_region(local, min(self._exploration_radius, self._radius), declared)
        target = local.round_offsets(acquisition.sample_thompson_optimum(offset, region, rng)[None])[0]
        sampled_gain = float(acquisition.predict_gain(target))
        self.predicted_gains.append(max(sampled_gain, expected_gain))
        if max(sampled_gain, expected_gain, 0) < noise and rng.random() < _INFORMATION_STEP_RATE:
            return _maximize_information_gain(local, model, boundaries)
        explore = expected_gain <= 0 or (
            expected_gain < _EXPLOITATION_THRESHOLD * sampled_gain and self._success_count < 3
        )
        explore |= any(not prediction.is_exploration for _, prediction in self._trials)
        if explore := explore or not search.is_new(self._recent_maximizers[-1:])[0]:
            region = region.fix_variables(local.stepped, target)
            offset = acquisition.find_boundary_point(target, offset, region, rng) if len(boundaries) else target
        point, gain = local.to_proposal(offset), float(acquisition.predict_gain(offset))
        prediction = _Prediction(
            explore, np.abs(offset).max(), model.intercepts[0] - gain, abs(gain) + 5 * slack + 2 * noise
        )
        if search.is_new(point)[0]:
            self._trials.append((point, prediction))
        return point

    def _build_region(
        self, local: LocalCoordinates, radius: float, declared: tuple[lem.Floats, lem.Floats]
    ) -> Polytope:
        low, high = np.where(local.columns == (self.move.column if self.move else -1), 0, local.compute_bounds(radius))
        return Polytope(low, high, *declared)

    def _fit_objective(self, local: LocalCoordinates, new_rows: lem.Rows) -> tuple[BayesianQuadratic, lem.Floats]:
        """Return the objective model, refitted if the data or the center changed, and its training values."""
        history, model = local.search.history, self._model
        if not model or history.usable(new_rows).any() or self._neighbors[0] != self.center:
            is_noisy = bool(model and model.noise_deviations[0])
            rows = local.get_recent_rows(_HISTORY_WINDOW) if is_noisy else np.union1d(self._neighbors, new_rows)
            self._neighbors, model = local.select_neighbors(rows, is_noisy=is_noisy), None
        values = np.clip(history.values[self._neighbors], -1e100, 1e100)  # So that their squares are finite.
        self._model = model or BayesianQuadratic(local.get_offsets(self._neighbors), values[:, None])
        return self._model, values

    def _maximize_acquisition(
        self, local: LocalCoordinates, acquisition: ConstrainedAcquisition, region: Polytope
    ) -> lem.Floats:
        """Start from reflected neighbors, gradient steps, combinations of neighbors, earlier maximizers and bounds."""
        neighbors, gradient = local.get_offsets(self._neighbors[: 2 * local.dimension + 2]), acquisition.gradient
        downhill = np.logspace(0, -4, 6)[:, None] * -gradient * self._radius / np.abs(gradient).max()
        mixtures = local.search.rng.standard_normal((20, len(neighbors))) @ neighbors / np.sqrt(len(neighbors))
        mixtures *= -np.sign(mixtures @ gradient)[:, None]
        earlier = local.to_offsets(self._recent_maximizers)
        starts = np.vstack([-neighbors, downhill, mixtures, earlier, np.diag(region.low), np.diag(region.high)])
        offset = acquisition.maximize(starts, region)
        if local.stepped.any():
            offset = local.round_offsets(offset[None])[0]
            offset = acquisition.maximize(np.outer([1, 0.5, 0], offset), region.fix_variables(local.stepped, offset))
        self._recent_maximizers = np.vstack([self._recent_maximizers[-4:], local.to_points(offset[None])])
        return offset


def _sample_moved_start(local: LocalCoordinates, boundaries: ProbitBoundaryModel, move: Move) -> lem.Points:
    """Return a point that makes `move`, is probably feasible, and is near the center in the other variables."""
    offsets = np.logspace(-1.5, -0.3, 200)[:, None] * local.search.rng.standard_normal((200, local.dimension))
    offsets = np.where(local.columns == move.column, move.direction * local.step_sizes, offsets)
    offsets = local.round_offsets(np.clip(offsets, local.low, local.high))
    scores = boundaries.predict_log_feasibility(offsets) - np.linalg.norm(offsets, axis=1)
    return local.to_proposal(offsets[scores.argmax()])


def _maximize_information_gain(
    local: LocalCoordinates, model: BayesianQuadratic, boundaries: ProbitBoundaryModel
) -> lem.Points:
    """Return a probably feasible point that is informative about the objective. Close points measure only noise."""
    offsets = np.logspace(-1.5, 0.5, 100)[:, None] * local.search.rng.standard_normal((100, local.dimension))
    offsets = local.round_offsets(np.clip(offsets, local.low, local.high))
    information = np.log1p(np.square(model.predict_deviations(offsets)[:, 0] / model.noise_deviations[0]))
    return local.to_proposal(offsets[np.argmax(np.exp(boundaries.predict_log_feasibility(offsets)) ** 2 * information)])
