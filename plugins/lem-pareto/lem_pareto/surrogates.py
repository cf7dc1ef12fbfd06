"""A Gaussian process for each objective, for each graded constraint and for failure."""

import math

import numpy as np
from lem_models.acquisition import compute_log_feasibility
from lem_models.gaussian_process.encoding import FeatureEncoder
from lem_models.gaussian_process.warped import Inputs, WarpedModel

import lem_framework as lem

_MAX_CONSTRAINT_MODELS = 8
_OBJECTIVE_CURVATURE, _CONSTRAINT_CURVATURE = 7.0, 200.0
_OPTIMIZER_STEPS = 15
_OUTLIER_RANGES = 2
_ROWS_PER_REFIT_INTERVAL = 15
MAX_VALUE = 1e150
"""Objectives and constraints are clipped to this magnitude, so that their differences are finite."""


class Surrogates:
    def __init__(self, search: lem.Search, rng: np.random.Generator) -> None:
        space = search.problem.space
        self._search, self._encoder = search, FeatureEncoder(space.levels, space.nominal, rng)
        self._models: dict[tuple[str, int], WarpedModel] = {}
        self._fit_count = 0
        self.objective_models: list[WarpedModel] = []
        self._constraint_models: list[WarpedModel] = []
        self._failure_models: list[WarpedModel] = []  # Empty if the training set has no failure.

    def fit_models(self, rows: lem.Rows) -> None:
        """Fit the models to `rows`, which may include failures. At least one of them must be usable."""
        history = self._search.history
        # Equal replicates would drive a model's noise variance to 0.
        records = np.hstack([history.unit[rows], history.objectives[rows]])
        rows = rows[np.unique(records, axis=0, return_index=True)[1]]
        is_usable = history.usable(rows)
        inputs = self.encode_points(history.points[rows[is_usable]])
        objectives = history.objectives[rows[is_usable]].clip(-MAX_VALUE, MAX_VALUE)
        if self._search.is_noisy:
            objectives = _clip_outliers(objectives, np.isin(rows[is_usable], history.front))
        self._fit_count += 1
        self.objective_models = [
            self._fit_model(("objective", index), inputs, values, _OBJECTIVE_CURVATURE)
            for index, values in enumerate(objectives.T)
        ]
        self._constraint_models = [
            self._fit_model(("constraint", index), inputs, values, _CONSTRAINT_CURVATURE)
            for index, values in _merge_constraints(history.constraints[rows[is_usable]]).items()
        ]
        self._failure_models = []
        if not is_usable.all():
            for model in self.objective_models:
                model.condition_on_pending(self.encode_points(history.points[rows[~is_usable]]))
            inputs, labels = self.encode_points(history.points[rows]), np.where(is_usable, -1.0, 1.0)
            self._failure_models = [self._fit_model(("failure", 0), inputs, labels, 0.0)]

    def encode_points(self, points: lem.Points) -> Inputs:
        unit = self._search.space.to_unit(points)
        return Inputs(self._encoder.encode(unit), self._encoder.encode(self._search.features.apply_log_scales(unit)))

    def predict_objectives(self, inputs: Inputs) -> tuple[lem.Floats, lem.Floats]:
        """Return the means and standard deviations of the warped objectives (points x objectives)."""
        means, deviations = np.transpose([model.predict(inputs) for model in self.objective_models], (1, 2, 0))
        return means, deviations

    def predict_updates(self, inputs: Inputs) -> tuple[lem.Floats, lem.Floats]:
        """Like `predict_objectives`, for the estimates after one more reading. A noisy reading moves them less."""
        means, deviations = self.predict_objectives(inputs)
        if self._search.is_noisy:
            deviations *= deviations / np.hypot(deviations, [model.noise_deviation for model in self.objective_models])
        return means, deviations

    def restore_objectives(self, warped: lem.Floats) -> lem.Floats:
        pairs = zip(self.objective_models, warped.T, strict=True)
        objectives = np.column_stack([model.warping.restore_values(column) for model, column in pairs])
        return objectives.clip(-MAX_VALUE, MAX_VALUE)

    def predict_log_feasibility(self, inputs: Inputs) -> lem.Floats:
        """Return the log probability that the graded constraints hold."""
        return _predict_log_nonpositive(self._constraint_models, inputs)

    def predict_log_success(self, inputs: Inputs) -> lem.Floats:
        """Return the log probability that the evaluation returns a value."""
        return _predict_log_nonpositive(self._failure_models, inputs)

    def estimate_feasible_objectives(self, points: lem.Points, z_score: float = 0) -> tuple[lem.Mask, lem.Floats]:
        """Return which `points` probably succeed and are feasible, and the `z_score` quantile of their objectives."""
        inputs = self.encode_points(points)
        means, deviations = self.predict_objectives(inputs)
        is_feasible = self.predict_log_feasibility(inputs) + self.predict_log_success(inputs) > math.log(0.5)
        return is_feasible, self.restore_objectives((means + z_score * deviations)[is_feasible])

    def condition_on_pending(self, points: lem.Points) -> None:
        inputs = self.encode_points(points)
        for model in self.objective_models + self._constraint_models:
            model.condition_on_pending(inputs)

    def _fit_model(self, key: tuple[str, int], inputs: Inputs, values: lem.Floats, max_curvature: float) -> WarpedModel:
        """With more rows the hyperparameters change less, so the models take turns to optimize them."""
        is_due = (self._fit_count + key[1]) % (1 + len(values) // _ROWS_PER_REFIT_INTERVAL) == 0
        max_steps = _OPTIMIZER_STEPS if is_due else 0
        if key not in self._models:
            self._models[key] = WarpedModel(self._encoder.feature_variables, max_curvature)
            max_steps = 3 * _OPTIMIZER_STEPS
        self._models[key].fit(inputs, values.clip(-MAX_VALUE, MAX_VALUE), max_steps, is_noisy=self._search.is_noisy)
        return self._models[key]


def _clip_outliers(objectives: lem.Floats, is_on_front: lem.Mask) -> lem.Floats:
    """Limit the readings far above the upper quartile and the front, which would inflate the fitted noise."""
    best, quartile = np.quantile(objectives, [0, 0.75], axis=0)
    limits = np.maximum(quartile, objectives[is_on_front].max(axis=0, initial=-np.inf))
    return np.minimum(objectives, np.where(limits > best, limits + _OUTLIER_RANGES * (limits - best), np.inf))


def _predict_log_nonpositive(models: list[WarpedModel], inputs: Inputs) -> lem.Floats:
    log_probabilities = np.zeros(len(inputs.linear))
    for model in models:
        means, deviations = model.predict(inputs)
        excess = means - model.warping.warp_values(np.zeros(1))
        log_probabilities += compute_log_feasibility(excess[:, None], deviations[:, None])
    return log_probabilities


def _merge_constraints(constraints: lem.Floats) -> dict[int, lem.Floats]:
    """Return the most often violated columns by index, and under the index -1 the scaled maximum of the others."""
    order = np.argsort(-(constraints > 0).sum(axis=0), kind="stable").tolist()
    columns = {index: constraints[:, index] for index in order[:_MAX_CONSTRAINT_MODELS]}
    if (others := constraints[:, order[_MAX_CONSTRAINT_MODELS:]].clip(-MAX_VALUE, MAX_VALUE)).size:
        columns[-1] = (others / (np.abs(others).mean(axis=0) + 1 / MAX_VALUE)).max(axis=1)
    return columns
