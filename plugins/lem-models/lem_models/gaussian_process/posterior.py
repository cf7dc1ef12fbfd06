"""Exact Gaussian process inference on precomputed kernel matrices."""

from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf, dtrtri, dtrtrs

from lem_models.arrays import Floats, compute_squared_norms

_FACTORIZATION_ATTEMPTS = 10


class GaussianProcess:
    """The posterior of zero-mean outputs (columns of `targets`) that share a kernel up to a scale factor.

    The covariance of each output is `signal_variance * (kernel + diag(noise))`, where `signal_variance` is its maximum
    likelihood estimate. If that matrix is not numerically positive definite, `noise` is increased until it is.
    """

    def __init__(self, kernel: Floats, noise: Floats | float, targets: Floats) -> None:
        self.targets = targets
        self._factor = _factorize(kernel, noise)
        self._whitened_targets = self._whiten(targets)
        self.signal_variance: Floats = np.square(self._whitened_targets).sum(axis=0) / len(targets) + 1e-100

    @property
    def negative_log_likelihood(self) -> Floats:
        """Per output, for `n` targets, without the constant `n / 2 * log(2 * pi * e)`."""
        count = len(self._whitened_targets)
        losses: Floats = count / 2 * np.log(self.signal_variance) + np.log(self._factor.diagonal()[:count]).sum()
        return losses

    @cached_property
    def weights(self) -> Floats:
        """The dual coefficients: the posterior mean is `cross_kernel @ weights`."""
        weights: Floats = dtrtrs(self._factor, self._whitened_targets, lower=True, trans=1)[0]
        return weights

    def compute_likelihood_gradient(self, output: int = 0) -> Floats:
        """Return the derivative of `negative_log_likelihood[output]` with respect to each kernel matrix entry."""
        inverse_factor, weights = dtrtri(self._factor, lower=True)[0], self.weights[:, output]
        outer_product = np.outer(weights, weights / self.signal_variance[output])
        gradient: Floats = 0.5 * (inverse_factor.T @ inverse_factor - outer_product)
        return gradient

    def compute_variance_reduction(self, cross_kernel: Floats) -> Floats:
        """Return the prior minus the posterior variance for each row of `cross_kernel`, at signal variance 1."""
        return compute_squared_norms(self.whiten_rows(cross_kernel))

    def whiten_rows(self, cross_kernel: Floats) -> Floats:
        """Return a vector per row. Their inner products are the prior minus the posterior covariances."""
        whitened: Floats = dtrsm(1.0, self._factor, cross_kernel, side=1, lower=True, trans_a=1)
        return whitened

    def predict(self, cross_kernel: Floats, prior_variance: Floats) -> tuple[Floats, Floats]:
        """Return the noise-free posterior means and standard deviations (test points x outputs)."""
        variance = np.maximum(prior_variance - self.compute_variance_reduction(cross_kernel), 1e-14)
        return cross_kernel @ self.weights, np.sqrt(variance[:, None] * self.signal_variance)

    def condition_on_pending(self, cross_kernel: Floats, kernel: Floats, noise: Floats | float) -> None:
        """Append points whose targets are their posterior means (kriging believer), so only the variance changes."""
        self.weights = np.vstack([self.weights, np.zeros((len(kernel), len(self.signal_variance)))])
        whitened = self._whiten(cross_kernel.T)
        corner = _factorize(kernel - whitened.T @ whitened, noise)
        self._factor = np.block([[self._factor.T, whitened], [np.zeros(cross_kernel.shape), corner.T]]).T

    def _whiten(self, columns: Floats) -> Floats:
        whitened: Floats = dtrtrs(self._factor, columns, lower=True)[0]
        return whitened


def _factorize(kernel: Floats, noise: Floats | float) -> Floats:
    """Return the lower Cholesky factor of `kernel + diag(noise)`, multiplying `noise` by 100 after each failure."""
    for attempt in range(_FACTORIZATION_ATTEMPTS):
        covariance = kernel.copy(order="F")
        covariance.flat[:: len(kernel) + 1] += noise * 100.0**attempt
        factor, error_code = dpotrf(covariance, lower=True, overwrite_a=True)
        if not error_code:
            return np.asarray(factor)
    raise np.linalg.LinAlgError("`kernel + diag(noise)` is not positive definite")
