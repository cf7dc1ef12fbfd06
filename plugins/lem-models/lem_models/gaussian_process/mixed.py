"""A Gaussian process on mixed variables: Matérn 5/2, plus a diagonal quadratic trend and an effect per level."""

import copy
import math
from typing import ClassVar

import numpy as np

from lem_models.arrays import Floats, Mask, compute_squared_norms
from lem_models.gaussian_process.encoding import CODE_SCALE, FeatureEncoder
from lem_models.gaussian_process.hyperparameters import Hyperparameters, Scale
from lem_models.gaussian_process.kernels import compute_matern52, compute_squared_distances
from lem_models.gaussian_process.posterior import GaussianProcess
from lem_models.transforms import compute_half_excess

_JITTER = 1e-10
_BURN_IN_STEPS = 10


class MixedVariableModel:
    """Models the warped objective `log(excess + offset)` and, with the same kernel, any further outputs.

    Points lie in the unit cube. `level_counts` and `nominal` are as for `FeatureEncoder`.
    """

    _EXTRA_PRIORS: ClassVar[tuple[tuple[float, float], ...]] = ()

    def __init__(self, level_counts: Floats, nominal: Mask, rng: np.random.Generator) -> None:
        self._encoder = encoder = FeatureEncoder(level_counts, nominal, rng)
        code_count = len(encoder.feature_variables) - encoder.ordered_count
        self._trend_count = code_count + 2 * encoder.ordered_count
        self.hyperparameters = Hyperparameters(encoder.variable_count, code_count, rng, self._EXTRA_PRIORS)
        self.likelihood_gradient: Floats | None = None

    def fit(self, points: Floats, values: Floats, outputs: Floats, step_count: int) -> Floats:
        """Advance the hyperparameters by `step_count` steps, and return the denoised warped `values`."""
        self._fit_scaling(self._encoder.encode(points))
        features, terms = self._build_features(points)
        excess, parameters = compute_half_excess(values), self.hyperparameters
        excess /= np.sort(excess)[int(0.6 * len(excess))] or excess.max() or 1.0
        for _ in range(_BURN_IN_STEPS if self.likelihood_gradient is None else step_count):
            if self.likelihood_gradient is not None:
                parameters.take_langevin_step(self.likelihood_gradient)
            shifted = np.minimum(excess, 1e100) + parameters.get_scale(Scale.WARP_OFFSET)
            self._embedding, self._basis = self._apply_hyperparameters(features, terms)
            kernel, derivative = self._compute_kernel(self._embedding, self._basis)
            targets = np.column_stack([np.log(shifted), outputs])
            self._prior_mean = targets.mean(axis=0)
            self._prior_mean[0] = targets[:, 0].max()  # Pessimistic, or the corners of the cube would be oversampled.
            self._training_noise = self._compute_noise(kernel)
            self.posterior = GaussianProcess(kernel, self._training_noise, targets - self._prior_mean)
            self.likelihood_gradient = self._compute_likelihood_gradient(features, shifted, derivative)
        denoised: Floats = targets[:, 0] - parameters.get_scale(Scale.NOISE) ** 2 * self.posterior.weights[:, 0]
        return denoised

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """Return means and standard deviations. Column 0 is the warped objective, and the further outputs follow."""
        embedding, basis = self._apply_hyperparameters(*self._build_features(points))
        kernel, _ = self._compute_kernel(embedding, basis)
        means, deviations = self.posterior.predict(kernel, 1 + compute_squared_norms(basis))
        return means + self._prior_mean, deviations

    def condition_on_pending(self, points: Floats) -> None:
        """Treat the predicted means at `points` as observed, until the next `fit`."""
        embedding, basis = self._apply_hyperparameters(*self._build_features(points))
        self._embedding, self._basis = np.vstack([self._embedding, embedding]), np.vstack([self._basis, basis])
        cross_kernel, kernel = np.hsplit(self._compute_kernel(embedding, basis)[0], [len(self._basis) - len(basis)])
        self.posterior.condition_on_pending(cross_kernel, kernel, self._compute_noise(kernel))

    def score_inputs(self, points: Floats) -> float:
        """Return the negative log likelihood of the last fit's objective, had its inputs been `points`."""
        model = copy.copy(self)
        model._fit_scaling(self._encoder.encode(points))
        model._embedding, model._basis = model._apply_hyperparameters(*model._build_features(points))
        kernel, _ = model._compute_kernel(model._embedding, model._basis)
        posterior = GaussianProcess(kernel, self._training_noise, self.posterior.targets[:, :1])
        return float(posterior.negative_log_likelihood[0])

    def embed_points(self, points: Floats) -> Floats:
        """Return coordinates whose Euclidean distance reflects the learned length scales and label similarities."""
        return self._embed_features(self._encoder.encode(points))

    def _fit_scaling(self, features: Floats) -> None:
        self._feature_means, deviations = features.mean(axis=0), features.std(axis=0)
        self._total_scale = max(math.sqrt(deviations @ deviations), 1e-12)
        self._trend_scales = np.maximum(deviations, 0.1 * self._total_scale / math.sqrt(self._encoder.variable_count))
        self._trend_scales[self._encoder.ordered_count :] = CODE_SCALE

    def _build_features(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the inputs of the Matérn kernel, and the terms of the linear kernel."""
        centered = self._encoder.encode(points) - self._feature_means
        scaled = centered / self._trend_scales
        squares = 0.7 * (scaled[:, : self._encoder.ordered_count] ** 2 - 1)
        return centered / self._total_scale, np.concatenate([scaled, squares, self._encoder.encode_levels(points)], 1)

    def _embed_features(self, features: Floats) -> Floats:
        encoder, parameters = self._encoder, self.hyperparameters
        positions = features[:, encoder.ordered_count :] * parameters.latent_positions
        latent = np.add.reduceat(positions, encoder.code_offsets, axis=1)
        return np.concatenate([features * parameters.inverse_lengths[encoder.feature_variables], latent], axis=1)

    def _apply_hyperparameters(self, features: Floats, terms: Floats) -> tuple[Floats, Floats]:
        get_scale, is_trend = self.hyperparameters.get_scale, np.arange(terms.shape[1]) < self._trend_count
        return self._embed_features(features), terms * np.where(
            is_trend, get_scale(Scale.TREND), get_scale(Scale.LEVEL_EFFECT)
        )

    def _compute_kernel(self, embedding: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """Return the kernel against the training points, and its Matérn term's derivative by the squared distance."""
        kernel, derivative = compute_matern52(compute_squared_distances(embedding, self._embedding))
        kernel += basis @ self._basis.T
        return kernel, derivative

    def _compute_noise(self, kernel: Floats) -> Floats:
        return self.hyperparameters.get_scale(Scale.NOISE) ** 2 + _JITTER * kernel.diagonal()

    def _compute_likelihood_gradient(self, features: Floats, shifted: Floats, derivative: Floats) -> Floats:
        """Differentiate the negative log likelihood of the unwarped values by `hyperparameters.vector`.

        The distance between the prior mean and the mean of the targets is treated as a constant.
        """
        gradient = self._compute_kernel_gradient(features, self.posterior.compute_likelihood_gradient(), derivative)
        by_target = self.posterior.weights[:, 0] / self.posterior.signal_variance[0]
        warp_slopes = self.hyperparameters.get_scale(Scale.WARP_OFFSET) / shifted
        gradient[Scale.WARP_OFFSET] = by_target @ (warp_slopes - warp_slopes.mean()) + warp_slopes.sum()
        return gradient

    def _compute_kernel_gradient(self, features: Floats, by_kernel: Floats, derivative: Floats) -> Floats:
        """Apply the chain rule from the kernel matrix entries to the hyperparameters. The warp's entry is 0."""
        encoder, get_scale, embedding = self._encoder, self.hyperparameters.get_scale, self._embedding
        width, ordered = features.shape[1], encoder.ordered_count
        by_distance = by_kernel * derivative
        by_embedding = 4 * (by_distance.sum(axis=1)[:, None] * embedding - by_distance @ embedding)
        by_axis = np.sum(by_embedding * embedding, axis=0)
        by_term = 2 * np.sum(by_kernel @ self._basis * self._basis, axis=0)
        by_latent = by_embedding[:, width + encoder.feature_variables[ordered:] - ordered]
        return np.concatenate([
            [by_axis.sum(), 0],
            [2 * get_scale(Scale.NOISE) ** 2 * by_kernel.trace()],
            [by_term[: self._trend_count].sum(), by_term[self._trend_count :].sum()],
            np.bincount(encoder.feature_variables, by_axis[:width]),
            np.sum(features[:, ordered:] * by_latent, axis=0) * get_scale(Scale.INVERSE_LENGTH),
        ])  # fmt: skip
