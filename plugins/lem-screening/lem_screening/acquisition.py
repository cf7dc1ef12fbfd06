"""Expected improvement, weighted by the probabilities of feasibility and of a successful evaluation."""

import math

import numpy as np
from lem_models.acquisition import compute_log_expected_improvement, compute_log_feasibility
from lem_models.gaussian_process.mixed import MixedVariableModel
from lem_models.transforms import apply_asinh_transform

import lem_framework as lem
from lem_screening.failure_model import FailureModel
from lem_screening.inputs import ModelInputs

LANGEVIN_STEPS = 3
PARENT_COUNT = 10

_HISTORY_WINDOW = 600  # Older evaluations are used only while they are in the population.
_BEST_COUNT, _LATEST_COUNT, _FAILURE_COUNT = 20, 25, 20  # Always in the training set.
_EXTRAPOLATION_PENALTY = 100.0


class AcquisitionFunction:
    def __init__(self, search: lem.Search) -> None:
        self._search, self._epoch, self._inputs = search, -1, ModelInputs(search)
        self._failure_model = FailureModel(search, self._inputs)

    def fit_models(self, max_rows: int) -> None:
        """Update the failure model, and fit the Gaussian process to at most `max_rows` evaluations."""
        search, history = self._search, self._search.history
        if self._epoch != search.epoch:
            self._epoch = search.epoch
            self._model = MixedVariableModel(self._inputs.levels, self._inputs.nominal, search.rng)
        succeeded, failed = self._update_failure_model()
        rows = self._select_training_rows(succeeded[succeeded >= search.epoch], max_rows)
        magnitudes = np.abs(history.constraints[rows]) / 4  # Quartered, so that the median cannot overflow.
        scales = np.median(magnitudes, axis=0) + 1e-8 * magnitudes.max(axis=0) + 1e-300
        constraints = apply_asinh_transform(history.constraints[rows] / 12 / scales, 1.0)
        points, values = history.points[rows], history.values[rows]
        fitted = self._model.fit(self._inputs.encode(points), values, constraints, LANGEVIN_STEPS)
        if self._inputs.select_scales(self._model, points):
            fitted = self._model.fit(self._inputs.encode(points), values, constraints, LANGEVIN_STEPS)
        is_feasible, is_in_slice = history.violations[rows] == 0, search.request.is_satisfied(points)
        self._incumbent = fitted[is_feasible & is_in_slice].min(initial=math.inf)
        self.parents = history.points[search.population[:PARENT_COUNT]]
        """The points whose mutants are the first candidates."""
        if search.request.fixed:
            self.parents = np.vstack([history.points[history.order(rows[is_in_slice])[:3]], self.parents])
            if self._incumbent == math.inf:
                self._lower_incumbent(search.space.snap(history.points[rows[is_feasible]]))
        self._finish_fit(failed, rows, is_truncated=len(rows) == max_rows)

    def condition_on_pending(self, points: lem.Points) -> None:
        """Treat the predicted outcomes of `points` as observed."""
        self._lower_incumbent(points[self._search.request.is_satisfied(points)])
        self._model.condition_on_pending(self._inputs.encode(points))

    def compute_log_acquisition(self, points: lem.Points) -> lem.Floats:
        """Return log expected improvement plus the log probabilities of feasibility and of success."""
        scores = self._compute_log_improvement(self._inputs.encode(points))
        scores += self._failure_model.predict_log_success(points)
        if self._max_distance < math.inf:
            scores -= _EXTRAPOLATION_PENALTY * (self._compute_distances(points) > self._max_distance)
        return scores

    def select_batch(self, ranked: lem.Points, count: int) -> lem.Points:
        """Select greedily from the first of `ranked`, conditioning on each selected point to keep the batch diverse."""
        indices = [0][: len(ranked)]
        while len(indices) < min(count, len(ranked)):
            self.condition_on_pending(ranked[indices[-1:]])
            scores = self.compute_log_acquisition(ranked)
            scores[indices] = -math.inf
            indices.append(int(scores.argmax()))
        return ranked[indices]

    def _update_failure_model(self) -> tuple[lem.Rows, lem.Rows]:
        """Return the recent rows that succeeded, and those that failed."""
        search, history = self._search, self._search.history
        recent = np.arange(max(0, len(history) - _HISTORY_WINDOW), len(history))
        succeeded, failed = recent[history.usable(recent)], recent[~history.usable(recent) & history.infeasible(recent)]
        self._failure_model.fit(failed, np.union1d(succeeded, search.population))
        return succeeded, failed

    def _finish_fit(self, failed: lem.Rows, rows: lem.Rows, *, is_truncated: bool) -> None:
        """Mark as explored the `failed` rows and, if the training set `rows` is truncated, all that lies beyond it."""
        history, self._max_distance = self._search.history, math.inf
        if len(failed):
            self._model.condition_on_pending(self._inputs.encode(history.points[failed[-_FAILURE_COUNT:]]))
        if is_truncated:
            self._max_distance = float(np.quantile(self._compute_distances(history.points[rows]), 0.9))

    def _lower_incumbent(self, points: lem.Points) -> None:
        if len(points):
            means, _ = self._model.predict(self._inputs.encode(points))
            self._incumbent = means[(means[:, 1:] <= 0).all(axis=1), 0].min(initial=self._incumbent)

    def _compute_log_improvement(self, unit: lem.Floats) -> lem.Floats:
        means, deviations = self._model.predict(unit)
        scores = compute_log_feasibility(means[:, 1:], deviations[:, 1:])
        if self._incumbent < math.inf:
            scores += compute_log_expected_improvement(means[:, 0], deviations[:, 0], self._incumbent)
        return scores

    def _compute_distances(self, points: lem.Points) -> lem.Floats:
        """Return the squared distances from the best design, moved to any fixed values, in the model's metric."""
        search = self._search
        center = search.space.snap(search.history.points[search.population[:1]])
        embedding = self._model.embed_points(self._inputs.encode(np.vstack([center, points])))
        distances: lem.Floats = np.sum((embedding[1:] - embedding[0]) ** 2, axis=1)
        return distances

    def _select_training_rows(self, rows: lem.Rows, max_rows: int) -> lem.Rows:
        """Return the best rows, the latest, and those nearest to the best, without near duplicates."""
        unit, population = self._search.history.unit, self._search.population
        projections = np.round(unit[rows] @ np.cos(np.arange(unit.shape[1])), 5)
        rows = np.union1d(population, rows[np.unique(projections, return_index=True)[1]])
        if len(rows) <= max_rows:
            return rows
        distances = self._compute_distances(self._search.history.points[rows])
        distances[-_LATEST_COUNT:] = 0
        distances[np.isin(rows, population[:_BEST_COUNT])] = -1
        return rows[distances.argsort(kind="stable")[:max_rows]]
