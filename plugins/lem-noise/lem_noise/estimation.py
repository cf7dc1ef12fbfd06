"""Estimates of the noise-free values of evaluated designs, and the recommendation that follows from them."""

from typing import NamedTuple

import numpy as np
from lem_models.gaussian_process.isotropic import IsotropicModel

import lem_framework as lem
from lem_noise.detection import is_too_good

CONSTRAINT_Z_SCORE = 2.0
RISK_AVERSION = 0.5  # In standard errors, added to a design's estimate when it is compared with others.

_CONFIRMING_COUNT = 4  # Readings of a design before it may end the run at its target.
_READING_WEIGHT = 0.25
_MAX_DESIGNS = 250
_MIN_MODELED_DESIGNS = 6
_LEADER_COUNT = 5
_STEPS_PER_SAMPLE = 3
_RECOMMENDATION_SAMPLES = 12


class Estimates(NamedTuple):
    """The columns of `means` and `errors` are those of `pooled`. An unknown error is NaN."""

    pooled: lem.PooledDesigns
    means: lem.Floats
    errors: lem.Floats
    reading_variances: lem.Floats
    """Of each design's mean reading of the objective."""

    def compute_bounds(self, z_score: float) -> lem.Floats:
        return self.means + z_score * np.nan_to_num(self.errors)

    def blend_with_readings(self, index: int) -> tuple[float, float]:
        """Return the mean and the deviation of a mixture of one design's estimate and its own mean reading.

        The model smooths an optimum, so it is too pessimistic there, while the readings of the winner are too lucky.
        """
        weight, difference = _READING_WEIGHT, self.pooled.means[index, 0] - self.means[index, 0]
        variance = (1 - weight) * (self.errors[index, 0] ** 2 + weight * difference**2)
        return self.means[index, 0] + weight * difference, np.sqrt(variance + weight * self.reading_variances[index])

    def is_feasible(self, z_score: float) -> lem.Mask:
        """Return which designs satisfy each graded constraint by `z_score` errors, and in their own mean reading."""
        return np.asarray((np.maximum(self.compute_bounds(z_score), self.pooled.means)[:, 1:] <= 0).all(axis=1))


class Estimator:
    """A Gaussian process shrinks each lucky reading towards its neighbors, which removes the selection bias."""

    def __init__(self, space: lem.Space) -> None:
        from lem_models.gaussian_process.noisy import NoisyModel  # Deferred: SciPy is slow to import.

        self._model = NoisyModel(space.levels, space.nominal, np.random.default_rng(0))

    def estimate_designs(self, search: lem.Search, sample_count: int) -> Estimates:
        """Average over `sample_count` samples of the hyperparameters."""
        from lem_models.gaussian_process.noisy import Observations

        history, pooled = search.history, _pool_leading_designs(search)
        means, errors = pooled.means.copy(), pooled.standard_errors.copy()
        reading_variances = errors[:, 0] ** 2
        if len(pooled.rows) < _MIN_MODELED_DESIGNS:
            return Estimates(pooled, means, errors, reading_variances)
        unit, is_noisy = history.unit[pooled.rows], ~np.asarray((errors <= 1e-9 * np.abs(means)).all(axis=0))
        if is_noisy[0]:
            data = Observations(
                unit, means[:, 0], pooled.counts, pooled.sums_of_squares[:, 0], pooled.reported_variances
            )
            samples = np.empty((3, sample_count, len(unit)))
            for index in range(sample_count):
                self._model.fit_observations(data, _STEPS_PER_SAMPLE)
                samples[:, index] = *self._model.estimate_training_values(), self._model.reading_variances
            reading_variances = samples[2].mean(axis=0)
            means[:, 0] = samples[0].mean(axis=0)
            errors[:, 0] = np.sqrt(samples[0].var(axis=0) + np.square(samples[1]).mean(axis=0))
        if len(columns := 1 + np.flatnonzero(is_noisy[1:])):
            model = IsotropicModel(unit, search.space.nominal, means[:, columns], pooled.counts.astype(float))
            predictions, deviations = model.predict(unit)
            # The model does not see the scatter of replicates, so it may take too much or too little for noise.
            is_modeled = ~(
                np.abs(np.log(model.noise_deviations / errors[0, columns] / np.sqrt(pooled.counts[0]))) > 0.7
            )
            means[:, columns[is_modeled]] = predictions[:, is_modeled]
            errors[:, columns[is_modeled]] = deviations[:, is_modeled]
        return Estimates(pooled, means, errors, reading_variances)


def recommend_design(search: lem.Search) -> lem.Recommendation:
    """Return the feasible design with the best estimate. The result depends on the history alone."""
    history, problem = search.history, search.problem
    estimates = Estimator(problem.space).estimate_designs(search, _RECOMMENDATION_SAMPLES)
    pooled = estimates.pooled
    indices = np.flatnonzero(estimates.is_feasible(CONSTRAINT_Z_SCORE) & history.is_eligible[pooled.rows])
    if not len(indices):
        return lem.Recommendation(indices, np.empty((0, 1)), np.empty((0, 1)))
    is_unconfirmed = is_contradicted(pooled)
    if len(pooled.outliers) and not is_unconfirmed[indices].all():
        indices = indices[~is_unconfirmed[indices]]
    index = indices[estimates.compute_bounds(RISK_AVERSION)[indices, 0].argmin()]
    row = int(pooled.rows[index])
    penalty = history.values[row] - problem.sign * history.outcomes[row].values[0]
    value, error = estimates.blend_with_readings(index)
    is_measured = pooled.counts[index] >= _CONFIRMING_COUNT or not np.isnan(pooled.reported_variances[index])
    is_provisional = not is_measured and problem.noisy is not False
    return lem.Recommendation(
        np.array([row]), np.array([[problem.sign * (value - penalty)]]), np.array([[error]]), is_provisional
    )


def is_contradicted(pooled: lem.PooledDesigns) -> lem.Mask:
    """Return which designs have two readings that differ far more than other replicates do."""
    squares, other_count = pooled.sums_of_squares[:, 0], max((pooled.counts - 1).sum() - 1, 1)
    return np.asarray((pooled.counts == 2) & (squares > 10 * (squares.sum() - squares) / other_count))


def _pool_leading_designs(search: lem.Search) -> lem.PooledDesigns:
    """Of too many designs, keep those nearest to the leaders: a choice by value would keep only lucky readings."""
    history = search.history
    pooled = lem.pool_replicates(history, history.list_designs())
    if len(pooled.outliers) and is_too_good(search, leader := int(pooled.rows[pooled.means[:, 0].argmin()])):
        pooled = lem.pool_replicates(history, pooled.rows[pooled.rows != leader])  # Probably one more outlier.
    if len(pooled.rows) <= _MAX_DESIGNS:
        return pooled
    errors = np.nan_to_num(pooled.standard_errors)
    violations = np.maximum(pooled.means + errors, 0)[:, 1:].sum(axis=1) + ~history.is_eligible[pooled.rows]
    leaders = pooled.rows[np.lexsort((pooled.means[:, 0] + 2 * errors[:, 0], violations))[:_LEADER_COUNT]]
    replicated = pooled.rows[pooled.counts > 1][-_MAX_DESIGNS // 5 :]
    nearest = history.nearest(pooled.rows, history.points[leaders], _MAX_DESIGNS - len(replicated))
    return lem.pool_replicates(history, np.union1d(nearest, replicated))
