"""Local Bayesian quadratic regression: a Gaussian process with a polynomial kernel and distance-dependent noise."""

import numpy as np

from lem_models.arrays import Floats
from lem_models.gaussian_process.kernels import compute_quadratic_kernels
from lem_models.gaussian_process.posterior import GaussianProcess

# Prior variances, relative to the linear terms', of the squares, the interactions, the cubic remainder and the noise.
_PRIORS = np.array([
    [1e-4, 1e-4, 1e-4, 0], [3, 1e-3, 1e-3, 0], [2, 1, 1e-2, 0], [3, 0.2, 1, 0], [2, 1, 2, 0], [20, 5, 50, 0],
    [200, 20, 1e4, 0], [2, 1, 2, 1e-3], [2, 0.5, 0.5, 2e-2],
]) ** 2  # fmt: skip
_SEPARABLE_PRIOR_COUNT = 2
_NOISE_PENALTY = 3.0  # Added to the negative log likelihood of a prior with noise.
_SMOOTH_FRACTION = 0.9  # Of the remainder's variance, which is a cubic polynomial. The rest is independent.
_METRIC_LEARNING_RATE, _MAX_METRIC_GRADIENT = 0.015, 3.0
_METRIC_DECAY = 0.02  # Of the metric's logarithm, per update.


class BayesianQuadratic:
    """`intercepts + gradients @ d + d @ hessians @ d / 2` for each column of `outputs`, at the offset `d`.

    Row 0 of `offsets` and `outputs` is the center, with offset 0. Each output gets the prior of maximum marginal
    likelihood. The remainder grows with the cube of the distance, so near samples dominate and far ones still count.
    The priors apply to `d @ metric`, where `metric` is symmetric and positive definite, by default the identity.
    """

    def __init__(self, offsets: Floats, outputs: Floats, metric: Floats | None = None) -> None:
        self._metric = metric = np.eye(offsets.shape[1]) if metric is None else metric
        self._offsets = offsets = offsets[1:] @ metric
        differences, output_count = outputs[1:] - outputs[0], outputs.shape[1]
        scales = np.abs(differences).max(axis=0, initial=0) + 1e-100
        differences /= scales
        kernels = compute_quadratic_kernels(offsets, offsets)
        cubic = kernels[0] * kernels[0] * kernels[0]
        losses, self._prior_indices = np.full(output_count, np.inf), np.zeros(output_count, dtype=int)
        weights, variances = np.zeros_like(differences), np.zeros(output_count)
        self._posteriors: dict[int, GaussianProcess] = {}
        for index, prior in enumerate(_PRIORS if len(offsets) else []):
            kernel = _combine_kernels(kernels, prior) + _SMOOTH_FRACTION * prior[2] * cubic
            noise = (1 - _SMOOTH_FRACTION) * prior[2] * cubic.diagonal() + prior[3] + 1e-13 * kernel.diagonal() + 1e-26
            posterior = GaussianProcess(kernel, noise, differences)
            loss = posterior.negative_log_likelihood + _NOISE_PENALTY * (prior[3] > 0)
            if (better := loss < losses).any():
                losses[better], self._prior_indices[better], self._posteriors[index] = loss[better], index, posterior
        for index, posterior in self._posteriors.items():
            if (selected := self._prior_indices == index).any():
                weights[:, selected] = posterior.weights[:, selected] * scales[selected]
                variances[selected] = posterior.signal_variance[selected]
        priors, self._amplitudes = _PRIORS[self._prior_indices], scales * np.sqrt(variances)
        self.negative_log_likelihood: Floats = losses + len(offsets) * np.log(scales)
        self.noise_deviations: Floats = self._amplitudes * np.sqrt(priors[:, 3])
        """The standard deviation of each output's noise, or 0 if a noise-free prior was selected."""
        self.intercepts: Floats = outputs[0] + priors[:, 3] * weights.sum(axis=0)
        self.gradients: Floats = weights.T @ offsets @ metric
        factors = np.where(np.eye(offsets.shape[1], dtype=bool), priors[:, 0, None, None], priors[:, 1, None, None])
        self.hessians: Floats = metric @ (2 * factors * ((offsets.T * weights.T[:, None]) @ offsets)) @ metric

    def compute_next_metric(self, output: int) -> Floats:
        """Return `metric` after one gradient step on the marginal likelihood of `output`, at a constant determinant.

        It stretches the directions in which that output varies and curves most. The gradient treats the squares as
        interaction terms, which makes it invariant under rotation.
        """
        index, offsets, identity = self._prior_indices[output], self._offsets, np.eye(len(self._metric))
        if index < _SEPARABLE_PRIOR_COUNT or len(offsets) < 3 * len(identity):
            return self._metric  # The output is separable or may prove so, and a rotation would hide that.
        prior, linear = _PRIORS[index], offsets @ offsets.T
        remainder = prior[2] * np.where(np.eye(len(offsets)), 1, _SMOOTH_FRACTION)
        slopes = 1 + 2 * prior[1] * linear + 3 * remainder * linear**2
        gradient = offsets.T @ (self._posteriors[index].compute_likelihood_gradient(output) * slopes) @ offsets
        eigenvalues, eigenvectors = np.linalg.eigh(gradient - gradient.diagonal().mean() * identity)
        eigenvalues /= max(1, np.abs(eigenvalues).max() / _MAX_METRIC_GRADIENT)
        axes, scales, _ = np.linalg.svd(self._metric @ (eigenvectors * np.exp(-_METRIC_LEARNING_RATE * eigenvalues)))
        metric: Floats = (axes * scales ** (1 - _METRIC_DECAY)) @ axes.T
        return metric

    def predict_deviations(self, offsets: Floats) -> Floats:
        """Return the predictive standard deviations, remainder included (offsets x outputs)."""
        offsets = offsets @ self._metric
        kernels, squared_norms = compute_quadratic_kernels(self._offsets, offsets), np.square(offsets).sum(axis=1)
        squares, variances = (offsets**4).sum(axis=1), np.empty((len(self.intercepts), len(offsets)))
        for index in set(self._prior_indices.tolist()):
            prior = _PRIORS[index]
            reduction = self._posteriors[index].compute_variance_reduction(_combine_kernels(kernels, prior).T)
            variance = _combine_kernels((squared_norms, squares, squared_norms**2 - squares), prior) - reduction
            variances[self._prior_indices == index] = np.maximum(variance, 0) + prior[2] * squared_norms**3
        deviations: Floats = self._amplitudes * np.sqrt(variances.T)
        return deviations


def _combine_kernels(kernels: tuple[Floats, Floats, Floats], prior: Floats) -> Floats:
    """The constant term is the noise of the center's output, which every difference shares."""
    kernel: Floats = kernels[0] + prior[0] * kernels[1] + prior[1] * kernels[2] + prior[3]
    return kernel
