"""The mixed-variable Gaussian process for noisy values, on the pooled replicates of each point."""

import math
from typing import NamedTuple

import numpy as np

from lem_models.arrays import Floats, Indices, Mask, compute_squared_norms
from lem_models.gaussian_process.hyperparameters import Scale
from lem_models.gaussian_process.kernels import compute_matern52, compute_squared_distances
from lem_models.gaussian_process.mixed import MixedVariableModel
from lem_models.gaussian_process.posterior import GaussianProcess

_AMPLITUDE, _DEVIATION, _EXPONENT = range(-3, 0)  # Indices of the extra hyperparameters.
_BURN_IN_STEPS = 25
_WARP_QUANTILES = (0.15, 0.7)  # The warp is linear up to the first, and its scale is relative to their distance.
_DEFAULT_DEVIATION, _MIN_DEVIATION = 0.2, 1e-6  # Relative to that distance.
_OUTLIER_Z_SCORE = 4.0


class Observations(NamedTuple):
    """One entry for each distinct point in the unit cube."""

    points: Floats
    means: Floats
    counts: Indices
    sums_of_squares: Floats
    """Of the replicates' deviations from their mean."""
    reported_variances: Floats
    """The variance of each mean, or NaN where it is to be learned."""


class NoisyModel(MixedVariableModel):
    """Models warped values, which are linear near the lowest and logarithmic above, so noise is not amplified.

    A value is a smooth term plus an independent effect per point. Replicates tell that effect from the noise, whose
    deviation is a learned power of the warp's slope: it may be constant, or grow or shrink with the value.
    """

    _EXTRA_PRIORS = ((0.7, 3.0), (0.0, 0.5), (1.0, 4.0))

    def __init__(
        self, level_counts: Floats, nominal: Mask, rng: np.random.Generator, prior_quantile: float = 0.5
    ) -> None:
        """The prior mean is the `prior_quantile` of the values. A high one keeps a search from the cube's corners."""
        super().__init__(level_counts, nominal, rng)
        self._prior_quantile = prior_quantile

    def fit_observations(self, data: Observations, step_count: int) -> None:
        """Advance the hyperparameters by `step_count` steps, and condition on `data`."""
        self._fit_scaling(self._encoder.encode(data.points))
        features, terms = self._build_features(data.points)
        self._origin, upper = np.quantile(data.means, _WARP_QUANTILES).tolist()
        replicate_count = int((data.counts - 1).sum())
        pooled_deviation = math.sqrt(data.sums_of_squares.sum() / max(replicate_count, 1))
        self._unit = max(upper - self._origin, pooled_deviation) or float(np.ptp(data.means)) or 1.0
        deviation = max(pooled_deviation / self._unit, _MIN_DEVIATION) if replicate_count else _DEFAULT_DEVIATION
        self._points, self._outlier_variances = data.points, np.zeros(len(data.means))
        for _ in range(_BURN_IN_STEPS if self.likelihood_gradient is None else step_count):
            if self.likelihood_gradient is not None:
                self.hyperparameters.take_langevin_step(self.likelihood_gradient)
            self._condition_on_observations(data, features, terms, deviation)

    def estimate_training_values(self) -> tuple[Floats, Floats]:
        """Return the posterior means and standard deviations at the observed points, in the units of the values."""
        scale = self.hyperparameters.get_scale(Scale.WARP_OFFSET)
        warped = self.fitted * self._amplitude
        growth = np.expm1(np.maximum(warped, 0) / scale)
        means = self._origin + self._unit * (np.minimum(warped, 0) + scale * growth)
        return means, self._unit * self._amplitude * (1 + growth) * np.sqrt(self._fitted_variances)

    def predict_covariances(self, points: Floats, references: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the warped means and the variances at `points`, and their covariances with `references`."""
        both = np.vstack([points, references])
        embedding, basis = self._apply_hyperparameters(*self._build_features(both))
        count, effect_variance = len(points), self.hyperparameters.get_scale(Scale.NOISE) ** 2
        kernel, _ = self._compute_kernel(embedding, basis)
        kernel[:, : len(self._points)] += effect_variance * _match_points(both, self._points)
        whitened = self.posterior.whiten_rows(kernel)
        covariances = compute_matern52(compute_squared_distances(embedding[:count], embedding[count:]))[0]
        covariances += basis[:count] @ basis[count:].T + effect_variance * _match_points(points, references)
        variances = 1 + effect_variance + compute_squared_norms(basis[:count]) - compute_squared_norms(whitened[:count])
        means = kernel[:count] @ self.posterior.weights[:, 0] + self._prior_mean[0]
        return means, np.maximum(variances, 1e-14), covariances - whitened[:count] @ whitened[count:].T

    def condition_on_pending(self, points: Floats) -> None:
        super().condition_on_pending(points)
        self._points = np.vstack([self._points, points])

    def _compute_noise(self, kernel: Floats) -> Floats:
        return super()._compute_noise(kernel) + self.noise_variance

    def _condition_on_observations(self, data: Observations, features: Floats, terms: Floats, deviation: float) -> None:
        """Set the posterior, and the gradient of the negative log likelihood of all replicates."""
        parameters, is_learned = self.hyperparameters, np.isnan(data.reported_variances)
        scale, exponent = parameters.get_scale(Scale.WARP_OFFSET), parameters.vector[_EXPONENT]
        excess = np.clip((data.means - self._origin) / self._unit, -1e100, 1e100)
        log_slopes = -np.log1p(np.maximum(excess, 0) / scale)
        slopes, warped = np.exp(log_slopes), np.minimum(excess, 0) - scale * log_slopes
        self._amplitude = amplitude = (float(warped.std()) or 1.0) * parameters.get_scale(_AMPLITUDE)
        deviation *= parameters.get_scale(_DEVIATION)
        variances = deviation**2 * np.exp(np.clip(2 * (exponent - 1) * log_slopes, -50, 50))
        noise = np.where(is_learned, variances / data.counts, data.reported_variances / self._unit**2)
        self.reading_variances: Floats = noise * self._unit**2
        """The noise variance of each observed mean, in the units of the values."""
        noise *= (slopes / amplitude) ** 2
        self.noise_variance = float(np.median((noise * data.counts)[excess <= 0]))
        """Of one warped reading near the lowest values."""

        self._embedding, self._basis = self._apply_hyperparameters(features, terms)
        kernel, derivative = self._compute_kernel(self._embedding, self._basis)
        kernel.flat[:: len(kernel) + 1] += super()._compute_noise(kernel)
        prior_index = warped.argsort()[int(self._prior_quantile * (len(warped) - 1))]
        self._prior_mean = warped[[prior_index]] / amplitude
        targets, total_noise = warped / amplitude - self._prior_mean, noise + self._outlier_variances
        self._training_noise = total_noise + super()._compute_noise(kernel)
        self.posterior = posterior = GaussianProcess(kernel, total_noise, targets[:, None])
        posterior.signal_variance = np.ones(1)
        by_kernel, weights = posterior.compute_likelihood_gradient(), posterior.weights[:, 0]
        precisions = 2 * by_kernel.diagonal() + weights**2
        self.fitted: Floats = warped / amplitude - total_noise * weights
        """The posterior mean at each observed point, warped."""
        self._fitted_variances = np.maximum(total_noise - total_noise**2 * precisions, 0)
        # A single reading far above its leave-one-out prediction gets the variance that explains it.
        residuals, expected_variances = weights / precisions, 1 / precisions - self._outlier_variances
        is_outlier = (residuals > 0) & (residuals**2 > _OUTLIER_Z_SCORE**2 * expected_variances) & (data.counts == 1)
        self._outlier_variances = np.where(is_outlier, residuals**2, 0)

        by_log_noise = 2 * by_kernel.diagonal() * noise
        by_scatter = is_learned * (data.counts - 1 - data.sums_of_squares / self._unit**2 / variances)
        by_log_deviation = is_learned * by_log_noise + by_scatter
        by_log_slope = by_log_noise + (exponent - 1) * by_log_deviation - 1
        gradient = self._compute_kernel_gradient(features, by_kernel, derivative)
        by_warp = warped - excess * slopes
        by_warp -= by_warp[prior_index]
        gradient[Scale.WARP_OFFSET] = weights @ by_warp / amplitude + by_log_slope @ (1 - slopes)
        by_extra = 2 * np.vdot(by_kernel, kernel), by_log_deviation.sum(), by_log_deviation @ log_slopes
        self.likelihood_gradient = np.append(gradient, by_extra)


def _match_points(first: Floats, second: Floats) -> Floats:
    """Return 1 for each pair of equal points, and 0 for the others."""
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(first, second, "chebyshev") == 0, dtype=float)
