"""Expected hypervolume improvement, weighted by the probability of feasibility."""

import functools

import moocore
import numpy as np
from lem_models.gaussian_process.warped import LogWarping
from lem_models.hypervolume import HypervolumeImprovement, decompose_nondominated_region

import lem_framework as lem
from lem_pareto.surrogates import Surrogates

_MAX_FRONT_POINTS, _MAX_BOXES = 80, 600
# An objective's scale is piecewise linear. The ideal point is at 0, the nadir point at 1, and the reference point last.
_RELATIVE_KNOTS = np.array([-1, -0.5, -0.2, 0, 0.2, 0.4, 0.6, 0.8, 1.1, 2, 4, 8])
_GAP_KNOTS = np.r_[_RELATIVE_KNOTS[:-3], 1.14, 1.17, 1.2]
_END_KNOTS = np.r_[_RELATIVE_KNOTS[:-3], 2, 3, 4]
_MAX_BOUND_POINTS = 500
_SUCCESS_EXPONENT = 3  # A failure says nothing about the objectives, so their predictions there stay attractive.
_MIN_TRADE_OFF = 0.003


class AcquisitionFunction:
    """Objectives are rows: `front` of the feasible nondominated designs, and `observed` of the training set.

    If the front is too large for an exact decomposition, only the improvement near the objectives `anchor` counts.
    Volume beyond the nadir point has a small weight, unless the step `extends_ends`.
    """

    def __init__(
        self, surrogates: Surrogates, front: lem.Floats, anchor: lem.Floats, observed: lem.Floats, *, extends_ends: bool
    ) -> None:
        self._scaled_knots = _END_KNOTS if extends_ends else _GAP_KNOTS
        self._surrogates, self._front, self._anchor, self._observed = surrogates, front, anchor, observed
        self._improvement: HypervolumeImprovement | None = None

    def add_pending(self, points: lem.Points) -> None:
        """Treat the predicted outcomes of `points` as observed. Call `update_region` afterwards."""
        self._front = np.vstack([self._front, self._surrogates.estimate_feasible_objectives(points)[1]])
        self._surrogates.condition_on_pending(points)

    def update_region(self, candidates: lem.Points) -> None:
        """Decompose the nondominated region. Its bounds include pessimistic predictions for `candidates`."""
        if not len(self._front):
            return
        observed, predicted = self._observed, self._surrogates.estimate_feasible_objectives(candidates, z_score=1)[1]
        # An objective that reaches exactly 0 and is never negative, such as an error count, is taken to end there.
        floor = np.where((observed >= 0).all(axis=0) & (observed == 0).any(axis=0), 0, -np.inf)
        ideal, nadir = estimate_front_bounds(np.vstack([self._front, np.maximum(predicted, floor)]))
        spreads = np.abs(observed - ideal).mean(axis=0)
        ranges = np.where(nadir > ideal, nadir - ideal, np.where(spreads > 0, spreads, abs(ideal) + 1))
        ranges = np.maximum(ranges, 1e-14 * abs(ideal) + 1e-290)  # Keeps the knots distinct and the slopes finite.
        scaled_knots = self._scaled_knots
        knots = ideal + ranges * _RELATIVE_KNOTS[:, None]
        knots[-1] = np.maximum(knots[-1], observed.max(axis=0))
        points = np.vstack([self._front, self._anchor, floor])
        scaled = np.column_stack([np.interp(*pair, scaled_knots) for pair in zip(points.T, knots.T, strict=True)])
        lower, upper = _decompose_local_region(scaled[:-2], scaled[-2], scaled[-1], scaled_knots[-1])
        warpings = [
            functools.partial(_warp_scaled_values, model.warping, scaled_knots, column)
            for model, column in zip(self._surrogates.objective_models, knots.T, strict=True)
        ]
        self._improvement = HypervolumeImprovement(lower, upper, warpings, scaled_knots) if len(lower) else None

    def compute_log_acquisition(self, points: lem.Points) -> lem.Floats:
        """While no design is feasible, this is the log probability of feasibility alone."""
        surrogates = self._surrogates
        inputs = surrogates.encode_points(points)
        scores = surrogates.predict_log_feasibility(inputs) + _SUCCESS_EXPONENT * surrogates.predict_log_success(inputs)
        if self._improvement:
            scores += np.log(self._improvement.compute_expectation(*surrogates.predict_updates(inputs)) + 1e-300)
        return scores


def _warp_scaled_values(
    warping: LogWarping, scaled_knots: lem.Floats, knots: lem.Floats, values: lem.Floats
) -> lem.Floats:
    return warping.warp_values(np.interp(values, scaled_knots, knots))


def _decompose_local_region(
    front: lem.Floats, anchor: lem.Floats, ideal: lem.Floats, reference: float
) -> tuple[lem.Floats, lem.Floats]:
    """Return the corners of boxes. The reference point moves towards `anchor` until few enough points dominate it."""
    distances = (front - anchor).max(axis=1)
    order = distances.argsort(kind="stable")
    lower, upper, used_count = decompose_nondominated_region(
        front[order[:_MAX_FRONT_POINTS]], ideal, np.full_like(ideal, reference), _MAX_BOXES
    )
    if used_count < len(front):
        upper = np.minimum(upper, anchor + distances[order[used_count]])
    is_nonempty = (lower < upper).all(axis=1)
    return lower[is_nonempty], upper[is_nonempty]


def estimate_front_bounds(objectives: lem.Floats) -> tuple[lem.Floats, lem.Floats]:
    """Return the ideal and the nadir point. The nadir ignores points that gain almost nothing for a large loss."""
    sample = np.arange(0, len(objectives), 1 + len(objectives) // _MAX_BOUND_POINTS)
    objectives = objectives[np.union1d(sample, [objectives.argmin(axis=0), objectives.argmax(axis=0)])]
    front = objectives[moocore.is_nondominated(objectives)]
    excess = front - (ideal := front.min(axis=0))
    scaled = excess / (np.quantile(excess, 0.75, axis=0, method="lower") + 1e-6 * excess.max(axis=0) + 1e-300)
    return ideal, front[moocore.is_nondominated(scaled + _MIN_TRADE_OFF * scaled.sum(axis=1)[:, None])].max(axis=0)
