"""A Gaussian process for one output, whose input and output warpings are chosen by marginal likelihood.

The kernel is Matérn 5/2 plus a linear and a quadratic term. With logarithms on both sides, a power law is linear.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lem_models.arrays import Floats, Indices, compute_squared_norms
from lem_models.gaussian_process.kernels import compute_matern52, compute_squared_distances
from lem_models.gaussian_process.posterior import GaussianProcess
from lem_models.transforms import compute_half_excess

# The weight of the logarithmic inputs; then the logs of the squared inverse length scale, and of the variances of the
# Matérn term, the linear term, the quadratic term and the noise. The last entry is for each variable's log relevance.
_PRIOR_MEANS = np.array([0.5, -1.0, 0.0, 0.0, -2.0, -9.0, 0.0])
_PRIOR_DEVIATIONS = np.array([1.0, 1.2, 3.0, 2.0, 3.0, 4.0, 0.8])
_BOUNDS = [(0.0, 1.0), (-6.0, 5.0), (-14.0, 6.0), (-8.0, 6.0), (-14.0, 6.0), (-18.0, 4.0), (-5.0, 3.0)]
_NOISE_INDEX, _SCALE_COUNT = 5, 6
_NOISY_PRIOR_MEAN, _NOISY_PRIOR_DEVIATION = -2.0, 2.0
_CURVATURES = np.geomspace(0.02, 200, 17)
_CONVEX_POLES = np.array([1.03, 1.15, 1.5, 3])  # Relative to the largest excess.
_FITTED_POLE_PENALTY = 1.5  # Added to the negative log likelihood of a warping with a free parameter.
_MAX_EXCESS = 1e60


class Inputs(NamedTuple):
    """Features of points in the unit cube, with one row per point."""

    linear: Floats
    logarithmic: Floats
    """The same features, with each positive variable on a logarithmic scale."""


class LogWarping(NamedTuple):
    """`log(1 + curvature * x) / curvature` of the scaled excess `x`, continued linearly where the argument is small."""

    minimum: float
    scale: float
    curvature: float
    min_argument: float

    def warp_values(self, values: Floats) -> Floats:
        excess = (
            np.clip(values / 2 - self.minimum / 2, -_MAX_EXCESS * self.scale, _MAX_EXCESS * self.scale) / self.scale
        )
        if not self.curvature:
            return excess
        arguments = 1 + self.curvature * excess
        clipped = np.maximum(arguments, self.min_argument)
        return (np.log(clipped) + (arguments - clipped) / self.min_argument) / self.curvature

    def restore_values(self, warped: Floats) -> Floats:
        if self.curvature:
            clipped = np.clip(warped * self.curvature, np.log(self.min_argument), 200)
            linear_part = np.minimum(warped * self.curvature - clipped, 0) * self.min_argument
            warped = (np.expm1(clipped) + linear_part) / self.curvature
        return self.minimum + 2 * self.scale * warped


class WarpedModel:
    """`feature_variables` gives the variable of each feature. Each fit starts from the last hyperparameters."""

    def __init__(self, feature_variables: Indices, max_curvature: float) -> None:
        self._feature_variables, self._max_curvature = feature_variables, max_curvature
        self._repeats = [1] * _SCALE_COUNT + [feature_variables.max() + 1]
        self._prior_means = np.repeat(_PRIOR_MEANS, self._repeats)
        self._prior_deviations = np.repeat(_PRIOR_DEVIATIONS, self._repeats)
        self.parameters: Floats = self._prior_means.copy()

    def fit(self, inputs: Inputs, values: Floats, max_steps: int, *, is_noisy: bool = False) -> None:
        """Condition on `values`, after about `max_steps` steps towards the most probable hyperparameters."""
        if is_noisy:
            self._prior_means[_NOISE_INDEX] = _NOISY_PRIOR_MEAN
            self._prior_deviations[_NOISE_INDEX] = _NOISY_PRIOR_DEVIATION
        self._inputs, self._centers = inputs, Inputs(*(side.mean(axis=0) for side in inputs))
        self._input_scale = max(float(np.sqrt(inputs.linear.var(axis=0).sum())), 1e-9)
        self._prepare_targets(values)
        if max_steps:
            starts = self.parameters, self._prior_means
            self.parameters = minimize(
                self.compute_loss,
                min(starts, key=lambda parameters: self.compute_loss(parameters)[0]),
                jac=True,
                method="L-BFGS-B",
                bounds=np.repeat(_BOUNDS, self._repeats, axis=0).tolist(),
                options={"maxfun": max_steps, "ftol": 1e-3},
            ).x
        self._embedding = self._embed_inputs(inputs, self.parameters)
        kernel = self._compute_kernel(self._embedding, self.parameters)[0]
        self._noise = float(np.exp(self.parameters[_NOISE_INDEX]))
        index = (GaussianProcess(kernel, self._noise, self._targets).negative_log_likelihood + self._penalties).argmin()
        self.warping, self._offset = self._warpings[index], self._offsets[index]
        self._posterior = GaussianProcess(kernel, self._noise, self._targets[:, index, None])
        self.noise_deviation = float(np.sqrt(self._noise * self._posterior.signal_variance[0]))

    def predict(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Return the means and standard deviations of the warped output, without noise."""
        embedding = self._embed_inputs(inputs, self.parameters)
        matern, linear, quadratic = np.exp(self.parameters[2:5])
        norms = compute_squared_norms(embedding)
        means, deviations = self._posterior.predict(
            self._compute_kernel(embedding, self.parameters)[0], matern + linear * norms + quadratic * (1 + norms) ** 2
        )
        return means[:, 0] + self._offset, deviations[:, 0]

    def condition_on_pending(self, inputs: Inputs) -> None:
        """Treat the predicted means at `inputs` as observed, until the next `fit`."""
        embedding, known_count = self._embed_inputs(inputs, self.parameters), len(self._embedding)
        self._embedding = np.vstack([self._embedding, embedding])
        cross_kernel, kernel = np.hsplit(self._compute_kernel(embedding, self.parameters)[0], [known_count])
        self._posterior.condition_on_pending(cross_kernel, kernel, self._noise)

    def compute_loss(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the negative log posterior of `parameters` under the best output warping, and its gradient."""
        self._embedding = embedding = self._embed_inputs(self._inputs, parameters)
        kernel, matern_kernel, derivative, products = self._compute_kernel(embedding, parameters)
        inverse_length, matern, linear, quadratic, noise = np.exp(parameters[1:_SCALE_COUNT])
        posterior = GaussianProcess(kernel, noise, self._targets)
        losses = posterior.negative_log_likelihood + self._penalties
        by_kernel = posterior.compute_likelihood_gradient(int(losses.argmin()))
        by_distance, by_square = by_kernel * derivative, by_kernel * (1 + products)
        by_matern = by_distance.sum(axis=1)[:, None] * embedding - by_distance @ embedding
        by_matern *= 4 * matern * inverse_length
        by_embedding = by_matern + (2 * linear * by_kernel + 4 * quadratic * by_square) @ embedding
        shifts = self._inputs.logarithmic - self._centers.logarithmic - self._inputs.linear + self._centers.linear
        gradient = np.r_[
            np.vdot(by_embedding, shifts * self._compute_weights(parameters)),
            np.vdot(by_matern, embedding) / 2,
            matern * np.vdot(by_kernel, matern_kernel),
            linear * np.vdot(by_kernel, products),
            quadratic * np.vdot(by_square, 1 + products),
            noise * by_kernel.trace(),
            np.bincount(self._feature_variables, (by_embedding * embedding).sum(axis=0)),
        ]
        z = (parameters - self._prior_means) / self._prior_deviations
        return losses.min() + z @ z / 2, gradient + z / self._prior_deviations

    def _prepare_targets(self, values: Floats) -> None:
        """Warp `values` in every candidate way: not at all, by their own logarithm, and by shifted logarithms."""
        minimum, excess = float(values.min()), compute_half_excess(values)
        scale = float(np.median(excess[excess > 0])) if excess.any() else abs(minimum) or 1.0
        excess = np.minimum(excess, _MAX_EXCESS * scale) / scale
        largest = max(excess.max(), 1.0)
        shifted = [*_CURVATURES[self._max_curvature >= _CURVATURES], *(-1 / (largest * _CONVEX_POLES))]
        candidates = [(0.0, 1.0, 0.0), *((curvature, 0.3, _FITTED_POLE_PENALTY) for curvature in shifted)]
        if abs(minimum) * 1e6 > scale > abs(minimum) * 1e-6 and 1 + 2 * scale / minimum * largest > 1e-9:
            candidates.append((2 * scale / minimum, 0.01, 0.0))
        curvatures, fractions, penalties = np.transpose(candidates)
        arguments = 1 + excess[:, None] * curvatures
        self._warpings = [
            LogWarping(minimum, scale, *pair)
            for pair in zip(curvatures, fractions * arguments.min(axis=0), strict=True)
        ]
        logs = np.log(arguments)
        targets = np.column_stack([excess, logs[:, 1:] / curvatures[1:]])
        self._offsets = targets.max(axis=0)  # A pessimistic prior mean, or the corners would be oversampled.
        self._targets, self._penalties = targets - self._offsets, penalties + logs.sum(axis=0)

    def _compute_weights(self, parameters: Floats) -> Floats:
        return np.exp(parameters[_SCALE_COUNT:])[self._feature_variables] / self._input_scale

    def _embed_inputs(self, inputs: Inputs, parameters: Floats) -> Floats:
        linear, logarithmic = inputs.linear - self._centers.linear, inputs.logarithmic - self._centers.logarithmic
        embedding: Floats = (linear + parameters[0] * (logarithmic - linear)) * self._compute_weights(parameters)
        return embedding

    def _compute_kernel(self, embedding: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the kernel against the training points, its Matérn term, that term's derivative and inner products."""
        inverse_length, matern, linear, quadratic = np.exp(parameters[1:5])
        matern_kernel, derivative = compute_matern52(
            inverse_length * compute_squared_distances(embedding, self._embedding)
        )
        products = embedding @ self._embedding.T
        kernel = matern * matern_kernel + (quadratic * products + (linear + 2 * quadratic)) * products + quadratic
        return kernel, matern_kernel, derivative, products
