"""Quadratic models of the objective, the graded constraints and the declared constraints, in that order."""

import numpy as np
from lem_models.gaussian_process.quadratic import BayesianQuadratic
from lem_models.transforms import apply_exp_warp, apply_log_warp, compute_log_warp_slopes

import lem_framework as lem
from lem_local_models.coordinates import LocalCoordinates
from lem_local_models.trust_region.transforms import OutputTransforms

_WARP_PENALTY = 1.0  # Added to the negative log likelihood of a model on another scale than the region's.
_MAX_VOTE = 5.0  # The largest log likelihood ratio that one output contributes to the choice of the region's scale.
_SWITCH_THRESHOLD = 3.0


class LocalSurrogate:
    """Each output is modelled under the transform, and on the scale of the variables, of highest likelihood.

    With logarithms, a power law of positive variables is thus a plane. A pole does not distort the fit at the center.
    """

    def __init__(self, local: LocalCoordinates, rows: lem.Rows, metric: lem.Floats | None = None) -> None:
        self._history, self._center, self._is_logarithmic = local.search.history, rows[0], local.is_logarithmic
        self._warp_rates = local.warp_rates
        raw, offsets = self._get_raw_outputs(rows), local.get_offsets(rows)
        inputs = [offsets, self._warp_offsets(offsets)[0]] if self._warp_rates.any() else [offsets]
        log_offsets = inputs[0 if local.is_logarithmic else -1]
        self._transforms = OutputTransforms(raw, self._history.values[rows[0]], local.dimension, log_offsets)
        targets, loss_offsets = np.hstack(self._transforms.apply(raw)), self._transforms.compute_loss_offsets(raw[1:])
        self._models = models = [BayesianQuadratic(item, targets, metric) for item in inputs]
        losses = np.array([model.negative_log_likelihood.reshape(-1, raw.shape[1]) for model in models]) + loss_offsets
        votes = np.clip(losses[0].min(axis=0) - losses[-1].min(axis=0), -_MAX_VOTE, _MAX_VOTE)
        self.prefers_other_scale = bool(votes.sum() > _SWITCH_THRESHOLD)
        losses[1:] += _WARP_PENALTY
        warps, self._transform_indices = np.divmod(losses.reshape(-1, raw.shape[1]).argmin(axis=0), len(loss_offsets))
        self._selected = selected = warps, np.arange(raw.shape[1]) + raw.shape[1] * self._transform_indices
        values, jacobian = local.linearize_constraints()
        # A declared constraint is linearized in the user's scale, where a linear one is exact.
        self._is_warped = np.append(warps > 0, np.full(len(values), local.is_logarithmic))[:, None]
        self.warp = self._compute_inputs if self._is_warped.any() else None
        self.intercepts: lem.Floats = np.append(np.array([model.intercepts for model in models])[selected], values)
        self.gradients: lem.Floats = np.vstack([np.array([model.gradients for model in models])[selected], jacobian])
        hessians = np.array([model.hessians for model in models])[selected]
        self.hessians: lem.Floats = np.pad(hessians, [(0, len(values)), (0, 0), (0, 0)])

    def compute_next_metric(self) -> lem.Floats:
        """Return the metric of the models, adapted to the objective."""
        model: BayesianQuadratic = self._models[self._selected[0][0]]
        return model.compute_next_metric(self._selected[1][0])

    def get_outputs(self, row: int) -> lem.Floats:
        """Return the objective and the graded constraints of a history row, transformed as in the models."""
        candidates = self._transforms.apply(self._get_raw_outputs(np.array([row]))[0])
        outputs: lem.Floats = np.choose(self._transform_indices, candidates)
        return outputs

    def predict_deviations(self, offset: lem.Floats) -> lem.Floats:
        pairs = zip(self._models, (offset, self._warp_offsets(offset)[0]), strict=False)
        deviations = np.array([model.predict_deviations(item[None])[0] for model, item in pairs])[self._selected]
        return np.pad(deviations, (0, len(self.intercepts) - len(deviations)))

    def _compute_inputs(self, offset: lem.Floats) -> tuple[lem.Floats, lem.Floats]:
        warped, slopes = self._warp_offsets(offset)
        return np.where(self._is_warped, warped, offset), np.where(self._is_warped, slopes, 1)

    def _warp_offsets(self, offsets: lem.Floats) -> tuple[lem.Floats, lem.Floats]:
        """Return `offsets` on the other scale, linear or logarithmic, and the elementwise derivatives."""
        if self._is_logarithmic:
            warped = apply_exp_warp(offsets, self._warp_rates)
            return warped, 1 + self._warp_rates * warped
        return apply_log_warp(offsets, self._warp_rates), compute_log_warp_slopes(offsets, self._warp_rates)

    def _get_raw_outputs(self, rows: lem.Rows) -> lem.Floats:
        values, constraints = self._history.values, self._history.constraints
        return np.clip(np.column_stack([values[rows] - values[self._center], constraints[rows]]), -1e100, 1e100)
