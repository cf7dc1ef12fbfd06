"""A Gaussian process whose few hyperparameters are chosen on a grid, for each output. It draws no random numbers."""

import numpy as np

from lem_models.arrays import Floats, Mask, compute_squared_norms
from lem_models.gaussian_process.kernels import compute_matern52, compute_squared_distances

# Pairs of a squared inverse length scale and the variance of the Matérn term, relative to the quadratic trend's.
_KERNELS = np.array([[0.1, 10.0], [0.7, 1.0], [5.0, 1.0], [1.0, 1e-3]])
_NOISE_RATIOS = np.array([1e-11, *np.geomspace(1e-7, 100, 19)])  # The first stands for exact values.


class IsotropicModel:
    """Matérn 5/2 plus a quadratic trend. Row `i` of `outputs` is the mean of `counts[i]` readings at `points[i]`."""

    def __init__(self, points: Floats, nominal: Mask, outputs: Floats, counts: Floats | float = 1.0) -> None:
        self._nominal, self._labels = nominal, [np.unique(column) for column in points.T[nominal]]
        features = self._encode_points(points)
        self._center, self._radius = features.mean(axis=0), float(np.sqrt(features.var(axis=0).sum())) or 1.0
        self._features = (features - self._center) / self._radius
        self._roots = np.sqrt(np.broadcast_to(counts, len(points)))
        self._means = outputs.mean(axis=0)
        self._scales = np.abs(outputs - self._means).max(axis=0) + 1e-300
        targets = (outputs - self._means) / self._scales * self._roots[:, None]
        kernels = self._compute_kernels(self._features)[0] * np.outer(self._roots, self._roots)
        eigenvalues, self._eigenvectors = np.linalg.eigh(kernels)
        self._projections = self._eigenvectors.transpose(0, 2, 1) @ targets
        self._precisions = 1 / (np.maximum(eigenvalues, 0)[:, None] + _NOISE_RATIOS[:, None])
        variances = self._precisions @ self._projections**2 / len(points) + 1e-30
        losses = len(points) / 2 * np.log(variances) - np.log(self._precisions).sum(axis=2)[:, :, None] / 2
        losses += len(points) * np.log(self._scales)
        self.exact_losses: Floats = losses[:, 0].min(axis=0)
        """The negative log likelihood of each output without noise, up to a constant."""
        self.losses: Floats = losses.min(axis=(0, 1))
        """The same, with the most likely noise."""
        self._choices = np.divmod(losses.reshape(-1, outputs.shape[1]).argmin(axis=0), len(_NOISE_RATIOS))
        self._deviations = self._scales * np.sqrt(variances[*self._choices, np.arange(outputs.shape[1])])
        self.noise_deviations: Floats = self._deviations * np.sqrt(_NOISE_RATIOS[self._choices[1]])

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the noise-free posterior means and standard deviations (points x outputs)."""
        kernels, prior_variances = self._compute_kernels((self._encode_points(points) - self._center) / self._radius)
        projected = (kernels * self._roots) @ self._eigenvectors
        means, variances = np.empty((2, len(points), len(self._means)))
        for output, (kernel, noise) in enumerate(zip(*self._choices, strict=True)):
            precisions = self._precisions[kernel, noise]
            means[:, output] = projected[kernel] @ (precisions * self._projections[kernel, :, output])
            variances[:, output] = prior_variances[kernel] - projected[kernel] ** 2 @ precisions
        return self._means + self._scales * means, self._deviations * np.sqrt(np.maximum(variances, 1e-14))

    def _encode_points(self, points: Floats) -> Floats:
        pairs = zip(points.T[self._nominal], self._labels, strict=True)
        return np.hstack([points[:, ~self._nominal], *(0.3 * (column[:, None] == labels) for column, labels in pairs)])

    def _compute_kernels(self, features: Floats) -> tuple[Floats, Floats]:
        """Return each kernel against the training points, and its prior variances at `features`."""
        inverse_lengths, variances = _KERNELS.T[:, :, None, None]
        matern = compute_matern52(inverse_lengths * compute_squared_distances(features, self._features))[0]
        trend = (1 + features @ self._features.T) ** 2 + features**2 @ self._features.T**2
        trend_variances = (1 + compute_squared_norms(features)) ** 2 + compute_squared_norms(features**2)
        return variances * matern + trend, variances[:, 0] + trend_variances
