"""Bayesian probit classification with several boundaries, fitted by expectation propagation (EP).

Each boundary has a latent diagonal quadratic, and a sample fails if any latent function is positive there. Each
sample contributes one Gaussian site to each boundary's posterior over its coefficients.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import expit, log_ndtr

from lem_models.arrays import Floats, Mask, compute_squared_norms

_PRIOR_INTERACTION_SCALE = 0.1
_SPIKE_VARIANCE = 1e-3  # Relative to the slab's.
_EXPECTED_ACTIVE_VARIABLES = 4.0  # Per boundary.


def build_features(points: Floats) -> Floats:
    """Return the constant, linear and square terms of each point."""
    return np.concatenate([np.ones((len(points), 1)), points, points**2], axis=1)


def compute_inverse_mills_ratio(z: Floats, log_cdf: Floats) -> Floats:
    """Return the normal density over the distribution function at `z`, given `log_cdf = log_ndtr(z)`."""
    ratio: Floats = np.exp(-z * z / 2 - 0.5 * np.log(2 * np.pi) - log_cdf)
    return ratio


@dataclass(eq=False)
class ProbitBoundaryModel:
    """Axis 0 of every field and result is the boundary. A mask selects boundaries, and `+` concatenates them."""

    prior_variance: Floats
    interaction_scale: Floats
    """The size of the omitted interaction terms, relative to the linear coefficients."""
    site_precision: Floats
    site_shift: Floats
    """The precision times the mean of each sample's site."""
    mean: Floats
    covariance_factor: Floats
    """The posterior covariance of the coefficients is `covariance_factor @ covariance_factor.T`."""

    @classmethod
    def from_prior(cls, boundary_count: int, dimension: int, sample_count: int) -> Self:
        variance = np.tile(_build_slab_variance(dimension), (boundary_count, 1))
        precision, shift = np.zeros((2, boundary_count, sample_count))
        scale = np.full((boundary_count, 1), _PRIOR_INTERACTION_SCALE)
        factor = np.sqrt(variance)[:, None] * np.eye(2 * dimension + 1)
        return cls(variance, scale, precision, shift, np.zeros_like(variance), factor)

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, mask: Mask) -> Self:
        return type(self)(*(array[mask] for array in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([array, vars(other)[name]]) for name, array in vars(self).items()))

    @property
    def dimension(self) -> int:
        return int(self.mean.shape[1] // 2)

    def split_terms(self, array: Floats) -> tuple[Floats, Floats]:
        """Return the linear and the square part of an array whose axis 1 follows `build_features`."""
        return array[:, 1 : self.dimension + 1], array[:, self.dimension + 1 :]

    def compute_latent_variance(self, features: Floats) -> Floats:
        return compute_squared_norms(features @ self.covariance_factor)

    def predict_log_feasibility(self, points: Floats) -> Floats:
        """Return the log probability that each point is inside all boundaries."""
        features = build_features(points)
        deviations = np.sqrt(self.compute_latent_variance(features) + self._compute_noise_variance(features))
        log_probabilities: Floats = log_ndtr(-(self.mean @ features.T) / deviations).sum(axis=0)
        return log_probabilities

    def predict_latent(self, point: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the latent means and standard deviations at `point`, and their gradients at constant noise."""
        features = build_features(point[None])
        whitened = features[0] @ self.covariance_factor
        deviations = np.sqrt((whitened**2).sum(axis=1) + self._compute_noise_variance(features)[:, 0])
        by_feature = self.mean, (self.covariance_factor @ whitened[:, :, None])[:, :, 0] / deviations[:, None]
        gradients = [linear + 2 * square * point for linear, square in map(self.split_terms, by_feature)]
        return self.mean @ features[0], deviations, gradients[0], gradients[1]

    def sample_coefficients(self, rng: np.random.Generator) -> Floats:
        return self.mean + (self.covariance_factor @ rng.standard_normal((*self.mean.shape, 1)))[:, :, 0]

    def update_posterior(self, features: Floats) -> None:
        """Recompute `mean` and `covariance_factor` from the prior and the sites."""
        width = features.shape[1]
        precision = (features.T * self.site_precision[:, None]) @ features
        diagonal = precision.reshape(-1, width * width)[:, :: width + 1]
        diagonal += 1 / self.prior_variance + 1e-12 * diagonal
        inverses = [dtrtri(lower.T)[0] for lower in np.linalg.cholesky(precision)]
        self.covariance_factor = factor = np.array(inverses).reshape(precision.shape)
        self.mean = (factor @ ((self.site_shift @ features)[:, None] @ factor).transpose(0, 2, 1))[:, :, 0]

    def update_sites(
        self, features: Floats, failed: Mask, log_other: Floats | float, damping: Floats | float
    ) -> Floats:
        """Run one parallel EP sweep, and return each boundary's leave-one-out log probability of passing each sample.

        `log_other` is the log probability that no cause outside this model makes the sample fail.
        """
        variance = self.compute_latent_variance(features) + 1e-20
        cavity_fraction = np.maximum(1 - variance * self.site_precision, 1e-6)
        mean = (self.mean @ features.T - variance * self.site_shift) / cavity_fraction
        variance, noise = variance / cavity_fraction, self._compute_noise_variance(features)
        total = variance + noise
        deviation = np.sqrt(total)
        z = np.minimum(np.maximum(mean / deviation, -7), 7)
        log_passing: Floats = log_ndtr(-z)
        passing = np.exp(log_other + log_passing.sum(axis=0))
        score = compute_inverse_mills_ratio(z, log_passing) * np.where(failed, passing / (1 + 1e-13 - passing), -1)
        # One gradient ascent step on the log posterior of the log interaction scale.
        gradient = -(score * z * noise / total).sum(axis=1, keepdims=True)
        gradient -= np.log(self.interaction_scale / _PRIOR_INTERACTION_SCALE) / 2
        self.interaction_scale = self.interaction_scale * np.exp(0.03 * np.minimum(np.maximum(gradient, -3), 3))
        curvature = np.minimum(np.maximum(score * (score + z), 0), 0.98) / total
        precision = curvature / (1 - curvature * variance)
        shift = score / deviation * (1 + precision * variance) + precision * mean
        self.site_shift += damping * (shift - self.site_shift)
        self.site_precision += damping * (precision - self.site_precision)
        self.update_posterior(features)
        return log_passing

    def update_sparse_prior(self, rate: float) -> None:
        """Move `prior_variance` towards a spike-and-slab prior's EP site: most constraints involve few variables."""
        slab_prior, variance = _build_slab_variance(self.dimension), compute_squared_norms(self.covariance_factor)
        precision, shift = np.maximum(1 / variance - 1 / self.prior_variance, 1e-9), self.mean / variance
        slab, spike = 1 / (precision + 1 / slab_prior), 1 / (precision + 1 / (slab_prior * _SPIKE_VARIANCE))
        evidence = np.minimum((np.log(slab / spike * _SPIKE_VARIANCE) + shift**2 * (slab - spike)) / 2, 30)
        linear_evidence, square_evidence = self.split_terms(evidence)
        odds = _EXPECTED_ACTIVE_VARIABLES / max(self.dimension - _EXPECTED_ACTIVE_VARIABLES, self.dimension / 9)
        has_linear = expit(linear_evidence + np.log(odds * (1 + np.exp(square_evidence)) / 2))
        active = np.hstack([np.ones((len(self), 1)), has_linear, has_linear * expit(square_evidence)])
        mixture = active * slab + (1 - active) * spike + active * (1 - active) * (shift * (slab - spike)) ** 2
        matched = 1 / np.clip(1 / mixture - precision, 1 / slab_prior, 1 / (slab_prior * _SPIKE_VARIANCE))
        self.prior_variance = self.prior_variance * (matched / self.prior_variance) ** rate

    def _compute_noise_variance(self, features: Floats) -> Floats:
        """The variance of the omitted terms grows with the distance from the origin, so near samples dominate."""
        slopes, squares = self.split_terms(self.mean)[0], self.split_terms(features)[1]
        return ((np.abs(slopes) + 1e-3) @ squares.T * self.interaction_scale) ** 2 + 1e-16


def _build_slab_variance(dimension: int) -> Floats:
    return np.repeat([0.1, 1.0, 1.0], [1, dimension, dimension])
