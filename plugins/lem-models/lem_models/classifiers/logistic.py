"""Logistic regression: weighted and robust to label noise, or Bayesian."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from lem_models.arrays import Floats, Mask

_RIDGE = 1e-4
_INITIAL_VARIANCE, _MIN_SHARED_VARIANCE, _MAX_VARIANCE = 20.0, 4.0, 1e4
_POOLING = 0.3  # The weight of all coefficients in the prior variance of each, so that none is pruned for good.
_MAX_NEWTON_STEPS, _NEWTON_TOLERANCE = 20, 1e-2


class LogisticRegression:
    """Each of `labels` is flipped with probability `flip_rate`, however far its sample is from the boundary.

    `features` must include a constant column if an intercept is needed. `weights` multiply the log likelihoods.
    """

    def __init__(self, features: Floats, labels: Mask, weights: Floats, flip_rate: float = 0.03) -> None:
        self._features, self._weights, self._flip_rate = features, weights, flip_rate
        self._signs = np.where(labels, 1.0, -1.0)

    def fit_coefficients(self, start: Floats) -> Floats:
        # Shrink `start`: at a sharp boundary the gradient of misclassified samples vanishes.
        start = start * min(1.0, 5 / (np.abs(start).max() + 1e-9))
        return minimize(self.compute_loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 50, "ftol": 1e-6}).x

    def compute_loss(self, coefficients: Floats) -> tuple[float, Floats]:
        """Return the ridge-penalized negative log likelihood and its gradient."""
        likelihoods, residuals, _ = self._compute_likelihoods(coefficients)
        loss = _RIDGE * coefficients @ coefficients - self._weights @ np.log(likelihoods)
        return float(loss), 2 * _RIDGE * coefficients - residuals @ self._features

    def compute_score_statistics(self, coefficients: Floats, candidates: Floats) -> Floats:
        """Return Rao's score statistic for adding each column of `candidates` to the fitted model."""
        _, residuals, curvatures = self._compute_likelihoods(coefficients)
        roots = np.sqrt(curvatures)[:, None]
        orthogonal = candidates - self._features @ np.linalg.lstsq(roots * self._features, roots * candidates)[0]
        statistics: Floats = (residuals @ orthogonal) ** 2 / (curvatures @ orthogonal**2 + _RIDGE)
        return statistics

    def _compute_likelihoods(self, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each sample's likelihood, and its weighted score and curvature with respect to the logit."""
        correct, gain = expit(self._signs * (self._features @ coefficients)), 1 - 2 * self._flip_rate
        likelihoods, slopes = self._flip_rate + gain * correct, gain * correct * (1 - correct)
        return likelihoods, self._weights * self._signs * slopes / likelihoods, self._weights * slopes


class BayesianLogisticRegression:
    """A Laplace approximation with automatic relevance determination, for features with a range of about 1.

    Each fit takes one expectation-maximization step on the prior variances, so it suits data that grows gradually.
    """

    def __init__(self, feature_count: int) -> None:
        self.prior_variances: Floats = np.full(feature_count + 1, _INITIAL_VARIANCE)
        """Of the intercept, then of each feature's coefficient."""

    def fit(self, features: Floats, labels: Mask) -> None:
        design, precisions = _add_intercept(features), 1 / self.prior_variances
        self.coefficients = np.zeros(len(precisions))
        for _ in range(_MAX_NEWTON_STEPS):
            probabilities = expit(design @ self.coefficients)
            hessian = (design.T * (probabilities * (1 - probabilities))) @ design + np.diag(precisions)
            step = np.linalg.solve(hessian, design.T @ (labels - probabilities) - precisions * self.coefficients)
            self.coefficients += step
            if np.abs(step).max() < _NEWTON_TOLERANCE:
                break
        self.covariance = np.linalg.inv(hessian)
        shared = max(float(np.mean(self.coefficients**2)), _MIN_SHARED_VARIANCE)
        own = self.coefficients**2 + self.covariance.diagonal()
        self.prior_variances = np.minimum(own + _POOLING * (shared - own), _MAX_VARIANCE)

    def predict_log_probability(self, features: Floats) -> Floats:
        """Return the log probability of a true label, averaged over the posterior by MacKay's approximation."""
        design = _add_intercept(features)
        variances = np.sum(design @ self.covariance * design, axis=1)
        return np.asarray(log_expit(design @ self.coefficients / np.sqrt(1 + np.pi / 8 * variances)))


def _add_intercept(features: Floats) -> Floats:
    return np.column_stack([np.ones(len(features)), features])
