"""Acquisition for a quadratic objective under uncertain boundaries."""

import numpy as np
from lem_models.classifiers.probit import ProbitBoundaryModel, build_features, compute_inverse_mills_ratio
from scipy.special import log_ndtr

from lem_framework import Floats
from lem_local_models.borders.polytope import Polytope

_STEP_LENGTHS = np.array([0, 0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 4])[:, None]
_LINE_FRACTIONS = np.linspace(0, 1, 12)[:, None]
_CLEARANCE = 2.5  # From the boundaries that are not being explored, in standard deviations.
_MIN_RELIABLE_PROBABILITY = 0.25  # The Gaussian tail overestimates lower probabilities of feasibility.
_LOG_HALF = np.log(0.5)


class ConstrainedAcquisition:
    """`(gain + slack) ** gain_exponent` times the probability of feasibility. `gain` is the predicted decrease."""

    def __init__(
        self, gradient: Floats, hessian: Floats, boundaries: ProbitBoundaryModel, gain_exponent: float, slack: float
    ) -> None:
        self.gradient, self._hessian, self._boundaries = gradient, hessian, boundaries
        self._exponent, self._slack, self._identity = gain_exponent, slack, np.eye(len(gradient))
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        self._convex_hessian = (eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.T

    def predict_gain(self, offsets: Floats) -> Floats:
        gains: Floats = -((self.gradient + offsets @ self._hessian / 2) * offsets).sum(axis=-1)
        return gains

    def maximize(self, starts: Floats, region: Polytope) -> Floats:
        """Return the maximizer within `region`, by Newton's method from the best of `starts`."""
        offset, score = self._select_best(starts, region)
        for _ in range(8 if score > -np.inf else 0):
            step, _ = region.solve_quadratic_program(offset, *self._compute_derivatives(offset, region))
            previous_score, (offset, score) = score, self._select_best(offset + _STEP_LENGTHS * step, region)
            if score - previous_score < 0.02:
                break
        return offset

    def sample_thompson_optimum(self, start: Floats, region: Polytope, rng: np.random.Generator) -> Floats:
        """Return the optimum within boundaries sampled from the posterior, by sequential quadratic programming."""
        coefficients = self._boundaries.sample_coefficients(rng)
        linear, square = self._boundaries.split_terms(coefficients)
        offset, multipliers = region.clip(start), np.zeros(len(coefficients))
        damping = 0.1 * np.linalg.norm(self.gradient) / (region.high - region.low).max() + 1e-100
        for _ in range(6):
            gradient = self.gradient + self._hessian @ offset
            hessian = self._convex_hessian + np.diag(np.maximum(2 * multipliers @ square, 0) + damping)
            cuts = coefficients @ build_features(offset[None])[0], linear + 2 * square * offset
            step, multipliers = region.solve_quadratic_program(offset, gradient, hessian, cuts)
            offset = offset + step
            if abs(gradient @ step) <= 0.02 * abs(self.predict_gain(offset)):
                break
        return region.clip(offset)

    def find_boundary_point(self, target: Floats, safe: Floats, region: Polytope, rng: np.random.Generator) -> Floats:
        """Return an offset near `target` that passes with probability 1/2, which is the most informative.

        It keeps clear of all boundaries but one, so that a failure has one cause. `safe` is a probably feasible offset.
        """
        mean, deviation, normals, deviation_gradient = self._boundaries.predict_latent(target)
        weights = np.exp(log_ndtr(mean / deviation)) * deviation / (np.linalg.norm(normals, axis=1) + 1e-100) + 1e-300
        clearance, offset = np.full(len(weights), _CLEARANCE), target
        clearance[rng.choice(len(weights), p=weights / weights.sum())] = 0
        for iteration in range(4):
            if iteration:
                mean, deviation, normals, deviation_gradient = self._boundaries.predict_latent(offset)
            cuts = mean + clearance * deviation, normals + clearance[:, None] * deviation_gradient
            step, _ = region.solve_quadratic_program(offset, np.zeros_like(target), self._identity, cuts)
            offset = region.clip(offset + step)
        is_likely = self._boundaries.predict_log_feasibility(np.array([offset, safe])) > _LOG_HALF
        inner, outer = (offset, target) if is_likely[0] else (safe * is_likely[1], offset)
        for _ in range(2):
            line = inner + _LINE_FRACTIONS * (outer - inner)
            last = np.flatnonzero(self._boundaries.predict_log_feasibility(line) >= _LOG_HALF).max(initial=0)
            inner, outer = line[last], line[min(last + 1, len(line) - 1)]
        return inner

    def _select_best(self, offsets: Floats, region: Polytope) -> tuple[Floats, float]:
        offsets = region.clip(offsets)
        gains, log_feasibility = (
            self.predict_gain(offsets) + self._slack,
            self._boundaries.predict_log_feasibility(offsets),
        )
        scores = self._exponent * np.log(np.maximum(gains, 1e-300)) + log_feasibility
        scores += 9 * np.minimum(log_feasibility - self._exponent * np.log(_MIN_RELIABLE_PROBABILITY), 0)
        scores[(gains <= 0) | ~region.contains(offsets)] = -np.inf
        return offsets[scores.argmax()], scores.max()

    def _compute_derivatives(self, offset: Floats, region: Polytope) -> tuple[Floats, Floats]:
        """Return the gradient of the negative log acquisition, and a positive definite estimate of its Hessian."""
        boundaries, gain = self._boundaries, self.predict_gain(offset) + self._slack
        mean, deviation, normals, deviation_gradient = boundaries.predict_latent(offset)
        z = np.clip(-mean / deviation, -30, 30)
        ratio = compute_inverse_mills_ratio(z, log_ndtr(z))
        z_descent = (normals + z[:, None] * deviation_gradient) / deviation[:, None]
        gain_descent = (self.gradient + self._hessian @ offset) / gain
        damping = self._identity / (region.high - region.low).max() ** 2
        hessian = self._exponent * (np.outer(gain_descent, gain_descent) + self._convex_hessian / gain + damping)
        hessian += (z_descent.T * (ratio * np.maximum(ratio + z, 0))) @ z_descent
        weights = ratio * np.maximum(z, 0.2) / deviation**2
        linear, square = boundaries.split_terms(boundaries.covariance_factor)
        normal_factor = linear + 2 * offset[:, None] * square
        hessian += np.tensordot(weights, normal_factor @ normal_factor.transpose(0, 2, 1), 1)
        hessian -= 0.9 * (deviation_gradient.T * weights) @ deviation_gradient
        hessian += np.diag(np.maximum(2 * (ratio / deviation) @ boundaries.split_terms(boundaries.mean)[1], 0))
        return self._exponent * gain_descent + ratio @ z_descent, hessian
