"""A local model of a vector function, whose Jacobian is a Gaussian process that all components share."""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize

from lem_models.arrays import Floats, compute_squared_norms
from lem_models.gaussian_process.kernels import compute_matern52, compute_squared_distances
from lem_models.gaussian_process.posterior import GaussianProcess

_JITTER = 1e-10  # Relative to each sample's prior variance.
_LIKELIHOOD_WEIGHT = 3.0  # Correlated components count as this many independent ones.
_PRIOR_LOG_INVERSE_LENGTH = -0.3
_SENSITIVITY_PRECISION = 1.0
_LENGTH_PRECISION = 1.0
_MAX_LIKELIHOOD_EVALUATIONS = 6
_NOISE_PENALTY = 3.0  # Added to the negative log likelihood of a model with noise.
_MIN_LOG_NOISE = -60.0
_OUTLIER_FACTOR = 10.0


class _PooledProcess(GaussianProcess):
    """All outputs have one signal variance, so the likelihood is invariant under rotations of the outputs."""

    def compute_pooled_loss(self) -> float:
        """Return the negative log likelihood per output, up to a constant."""
        return float(len(self._factor) / 2 * np.log(self.signal_variance.sum()) + np.log(self._factor.diagonal()).sum())

    def compute_pooled_gradient(self) -> Floats:
        """Return the derivative of `compute_pooled_loss` with respect to each kernel matrix entry."""
        inverse_factor = dtrtri(self._factor, lower=True)[0]
        gradient: Floats = (
            inverse_factor.T @ inverse_factor - self.weights @ self.weights.T / self.signal_variance.sum()
        )
        return gradient / 2


class VectorKernel:
    """The covariance of `J(d) @ d` at offsets `d`, where the entries of `J` are independent Matérn 5/2 processes.

    `parameters` has a log sensitivity per variable, a log inverse length scale per variable, and the log noise
    variance.
    """

    def __init__(self, parameters: Floats) -> None:
        self.parameters = parameters
        self.sensitivities, self.inverse_lengths = np.exp(parameters[:-1]).reshape(2, -1)
        self.noise = float(np.exp(parameters[-1]))

    @classmethod
    def from_prior(cls, dimension: int) -> "VectorKernel":
        return cls(np.repeat([0.0, _PRIOR_LOG_INVERSE_LENGTH, _MIN_LOG_NOISE], [dimension, dimension, 1]))

    def compute_factors(self, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the linear factor, the Matérn factor, and the latter's derivative by the squared distance."""
        distances = compute_squared_distances(first * self.inverse_lengths, second * self.inverse_lengths)
        return first * self.sensitivities**2 @ second.T, *compute_matern52(distances)

    def compute_covariance(self, first: Floats, second: Floats) -> Floats:
        """The constant term is the noise of the center's output, which every difference shares."""
        linear, matern, _ = self.compute_factors(first, second)
        return linear * matern + self.noise

    def compute_signal_variances(self, offsets: Floats) -> Floats:
        return compute_squared_norms(offsets * self.sensitivities)

    def compute_noise_length(self) -> float:
        """Return the distance over which the function typically changes by one standard deviation of its noise."""
        return float(np.sqrt(self.noise / np.square(self.sensitivities).mean()))

    def compute_noise_variances(self, offsets: Floats, differences: Floats) -> Floats:
        """A sample whose secant slope is far above the median, as near a pole, gets the excess variance as noise."""
        variances = self.compute_signal_variances(offsets)
        slopes = compute_squared_norms(differences) / (compute_squared_norms(offsets) + 1e-100)
        excess = np.maximum(slopes / (_OUTLIER_FACTOR**2 * np.sort(slopes)[len(slopes) // 2] + 1e-100) - 1, 0)
        noise: Floats = self.noise + variances * (_JITTER + np.minimum(excess, 1e20))
        return noise

    def compute_loss(self, offsets: Floats, differences: Floats) -> tuple[float, Floats]:
        """Return the negative log posterior density of `parameters` and its gradient."""
        linear, matern, derivative = self.compute_factors(offsets, offsets)
        noise = self.compute_noise_variances(offsets, differences)
        process = _PooledProcess(linear * matern + self.noise, noise, differences)
        loss, by_entry = process.compute_pooled_loss(), process.compute_pooled_gradient()
        by_linear = by_entry * matern + np.diag(
            by_entry.diagonal() * (noise - self.noise) / (linear.diagonal() + 1e-100)
        )
        by_distance = by_entry * linear * derivative
        spreads = by_distance.sum(axis=1) @ offsets**2 - (offsets * (by_distance @ offsets)).sum(axis=0)
        gradient = np.concatenate([
            2 * self.sensitivities**2 * (offsets * (by_linear @ offsets)).sum(axis=0),
            4 * self.inverse_lengths**2 * spreads,
            [self.noise * (by_entry.sum() + by_entry.trace())],
        ])  # fmt: skip
        dimension = offsets.shape[1]
        precisions = np.repeat([_SENSITIVITY_PRECISION, _LENGTH_PRECISION, 0], [dimension, dimension, 1])
        deviations = self.parameters - self.from_prior(dimension).parameters
        prior_loss = precisions @ deviations**2 / 2
        return _LIKELIHOOD_WEIGHT * loss + prior_loss, _LIKELIHOOD_WEIGHT * gradient + precisions * deviations

    def fit_parameters(self, offsets: Floats, differences: Floats) -> "VectorKernel":
        """Return the kernel after a few iterations towards the maximum a posteriori, so call it for each new sample."""
        start = self._select_noise(offsets, differences) if len(offsets) > offsets.shape[1] + 2 else self
        limits = np.append(np.full(len(self.parameters) - 1, 6.0), -_MIN_LOG_NOISE)
        options: Any = {"maxfun": _MAX_LIKELIHOOD_EVALUATIONS, "maxls": 4}

        def compute_loss(parameters: Floats) -> tuple[float, Floats]:
            return VectorKernel(parameters).compute_loss(offsets, differences)

        solution = minimize(compute_loss, start.parameters, jac=True, method="L-BFGS-B", options=options)
        return VectorKernel(np.clip(solution.x, -limits, limits))

    def _select_noise(self, offsets: Floats, differences: Floats) -> "VectorKernel":
        """The gradient vanishes at a negligible noise, so compare none, the current, and one at the nearest sample."""
        nearest_variance = self.compute_signal_variances(offsets).min()
        losses = {}
        for log_noise in sorted({_MIN_LOG_NOISE, self.parameters[-1], np.log(nearest_variance / 10 + 1e-26)}):
            kernel = VectorKernel(np.append(self.parameters[:-1], log_noise))
            covariance, noise = (
                kernel.compute_covariance(offsets, offsets),
                kernel.compute_noise_variances(offsets, differences),
            )
            penalty = _NOISE_PENALTY * (log_noise > _MIN_LOG_NOISE)
            losses[kernel] = _PooledProcess(covariance, noise, differences).compute_pooled_loss() + penalty
        return min(losses, key=losses.__getitem__)


class VectorModel:
    """The posterior of a function with `center_outputs` at offset 0 and `center_outputs + differences` at `offsets`."""

    def __init__(
        self, kernel: VectorKernel, offsets: Floats, center_outputs: Floats, differences: Floats, noise: Floats
    ) -> None:
        self.kernel, self._offsets, self._center_outputs = kernel, offsets, center_outputs
        self._process = GaussianProcess(kernel.compute_covariance(offsets, offsets), noise, differences)
        self.signal_variance = self._process.signal_variance

    def predict_means(self, offsets: Floats) -> Floats:
        return self._center_outputs + self.kernel.compute_covariance(offsets, self._offsets) @ self._process.weights

    def linearize(self, offset: Floats) -> tuple[Floats, Floats]:
        """Return the posterior mean at `offset` and its Jacobian (outputs x variables)."""
        kernel, weights = self.kernel, self._process.weights
        linear_gradients, differences = self._offsets * kernel.sensitivities**2, offset - self._offsets
        linear, scaled_differences = linear_gradients @ offset, differences * kernel.inverse_lengths**2
        matern, derivative = compute_matern52(np.vecdot(differences, scaled_differences))
        gradients = matern[:, None] * linear_gradients + (2 * linear * derivative)[:, None] * scaled_differences
        return self._center_outputs + (linear * matern + kernel.noise) @ weights, weights.T @ gradients

    def predict_variances(self, offsets: Floats) -> Floats:
        """Return the posterior variances in units of each output's `signal_variance`."""
        reduction = self._process.compute_variance_reduction(self.kernel.compute_covariance(offsets, self._offsets))
        return np.maximum(self.kernel.compute_signal_variances(offsets) + self.kernel.noise - reduction, 0)

    def condition_on_pending(self, offsets: Floats) -> None:
        """Reduce the variance as if `offsets` had been evaluated."""
        kernel = self.kernel
        noise = kernel.noise + _JITTER * kernel.compute_signal_variances(offsets)
        covariances = kernel.compute_covariance(offsets, self._offsets), kernel.compute_covariance(offsets, offsets)
        self._process.condition_on_pending(*covariances, noise)
        self._offsets = np.vstack([self._offsets, offsets])
