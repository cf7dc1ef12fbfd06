"""The acquisition function under noise: a knowledge gradient, weighted by feasibility and success."""

import math

import numpy as np
from lem_models.acquisition import compute_log_expected_improvement, compute_log_feasibility
from lem_models.gaussian_process.isotropic import IsotropicModel
from lem_models.gaussian_process.noisy import NoisyModel, Observations
from lem_models.transforms import apply_asinh_transform

import lem_framework as lem
from lem_screening.acquisition import LANGEVIN_STEPS, AcquisitionFunction

_TRAINING_SET_FACTOR = 2  # Times the size for exact values.
_REFERENCE_COUNT = 20
_LOOKAHEAD_READINGS = 3  # One reading rarely changes the leader, so its value alone is underestimated.
_CONSTRAINT_Z_SCORE = 2.0
_PRIOR_QUANTILE = 0.9
# The knowledge gradient refines one basin for ever, so other steps seek an improvement of some noise deviations.
_EXPLORATION_MARGIN, _EXPLORATION_END = 1.5, 0.3  # The second is the share of the budget that then remains.
# Only an evaluated design can be the answer, so some steps evaluate the model's optimum.
_EXPLOITATION_PERIOD, _FINAL_SHARE = 4, 0.15


class NoisyAcquisitionFunction(AcquisitionFunction):
    """Values a design by how much its reading is expected to lower the best posterior mean.

    The incumbent is a posterior mean too. A reading can favor the design itself, or any of the references, which are
    the evaluated designs with the best means; so a distant design counts if it tells those apart.
    """

    _model: NoisyModel

    def fit_models(self, max_rows: int) -> None:
        """Fit to the pooled replicates of all epochs."""
        search, history = self._search, self._search.history
        if self._epoch < 0:
            self._epoch, self._model = (
                0,
                NoisyModel(self._inputs.levels, self._inputs.nominal, search.rng, _PRIOR_QUANTILE),
            )
        _, failed = self._update_failure_model()
        designs, max_rows = history.list_designs(), _TRAINING_SET_FACTOR * max_rows
        rows = history.nearest(designs, history.points[search.population[:5]], max_rows)
        pooled, unit = lem.pool_replicates(history, rows), self._inputs.encode(history.points[rows])
        data = Observations(
            unit, pooled.means[:, 0], pooled.counts, pooled.sums_of_squares[:, 0], pooled.reported_variances
        )
        self._model.fit_observations(data, LANGEVIN_STEPS)
        if self._inputs.select_scales(self._model, history.points[rows]):
            unit = self._inputs.encode(history.points[rows])
            self._model.fit_observations(data._replace(points=unit), LANGEVIN_STEPS)
        self._constraint_model = None
        if history.constraints.shape[1]:
            constraints = pooled.means[:, 1:]
            scales = 3 * np.median(np.abs(constraints), axis=0) + 1e-8 * np.abs(constraints).max(axis=0) + 1e-100
            self._constraint_model = IsotropicModel(
                unit, self._inputs.nominal, apply_asinh_transform(constraints, scales), pooled.counts.astype(float)
            )
        self._references = unit[:0]
        ranked = history.points[rows[self._model.fitted.argsort()]]
        ranked = ranked[history.is_eligible[rows[self._model.fitted.argsort()]]]
        is_in_slice = search.request.is_satisfied(ranked)
        self._add_references(ranked[is_in_slice] if is_in_slice.any() else search.space.snap(ranked))
        self.parents = (
            ranked[:10] if len(ranked) and not history.constraints.shape[1] else history.points[search.population[:10]]
        )
        self._finish_fit(failed, rows, is_truncated=len(designs) > max_rows)
        remaining = math.inf if search.budget is None else 1 - len(history) / search.budget
        self._is_exploiting = (
            remaining < _FINAL_SHARE or len(history) % _EXPLOITATION_PERIOD == 0 or self._constraint_model is not None
        )

        is_exploring = remaining > _EXPLORATION_END and len(history) % 2 == 1
        self._margin = _EXPLORATION_MARGIN * math.sqrt(self._model.noise_variance) * is_exploring

    def condition_on_pending(self, points: lem.Points) -> None:
        self._add_references(points[self._search.request.is_satisfied(points)])
        self._model.condition_on_pending(self._inputs.encode(points))

    def _compute_log_improvement(self, unit: lem.Floats) -> lem.Floats:
        scores = np.zeros(len(unit))
        if self._constraint_model:
            means, deviations = self._constraint_model.predict(unit)
            scores = compute_log_feasibility(means + deviations * bool(len(self._references)), deviations)
        if not len(references := self._references):
            return scores
        gaps = self._reference_means - self._reference_means[0]
        means, variances, covariances = self._model.predict_covariances(unit, references)
        if self._margin:
            incumbent = self._reference_means[0] - self._margin
            return scores + compute_log_expected_improvement(means, np.sqrt(variances), incumbent)
        shifts = np.column_stack([variances, covariances[:, 1:]]) - covariances[:, :1]
        shifts = np.abs(shifts) / np.sqrt(variances + self._model.noise_variance / _LOOKAHEAD_READINGS)[:, None] + 1e-12
        own_gaps = means - self._reference_means[0]
        gaps = np.column_stack(
            [own_gaps if self._is_exploiting else np.abs(own_gaps), np.tile(gaps[1:], (len(unit), 1))]
        )
        gains = compute_log_expected_improvement(gaps, shifts, 0.0)
        gains[:, 0] += scores
        return np.asarray(gains.max(axis=1))

    def _add_references(self, points: lem.Points) -> None:
        """Keep the best of the references and of those `points` that are probably feasible, best first."""
        unit = self._inputs.encode(points)
        if self._constraint_model:
            means, deviations = self._constraint_model.predict(unit)
            unit = unit[(means + _CONSTRAINT_Z_SCORE * deviations <= 0).all(axis=1)]
        if len(unit := np.vstack([self._references, unit[:_REFERENCE_COUNT]])):
            means = self._model.predict_covariances(unit, unit[:1])[0]
            order = means.argsort()[:_REFERENCE_COUNT]
            self._references, self._reference_means = unit[order], means[order]
