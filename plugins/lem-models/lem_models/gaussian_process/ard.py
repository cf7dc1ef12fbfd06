"""A Matérn 5/2 Gaussian process with automatic relevance determination (ARD), fitted by maximum a posteriori."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lem_models.arrays import Floats
from lem_models.gaussian_process.kernels import compute_matern52
from lem_models.gaussian_process.posterior import GaussianProcess

_SPARSITY_RATE = 2.0  # Of the exponential prior on each inverse length scale.
_MIN_NOISE = 1e-10


class ARDModel(NamedTuple):
    """Hyperparameters for the training points whose `kernels.compute_axis_distances` are `axis_distances`."""

    axis_distances: Floats
    relevances: Floats
    """The inverse squared length scale of each variable."""
    noise: float
    """The noise variance relative to the signal variance."""

    @property
    def squared_distances(self) -> Floats:
        return np.tensordot(self.relevances, self.axis_distances, 1)

    def compute_posterior(self, targets: Floats) -> GaussianProcess:
        return GaussianProcess(compute_matern52(self.squared_distances)[0], self.noise, targets[:, None])

    def compute_log_evidence(self, targets: Floats) -> float:
        """Return the log likelihood ratio against white noise, for standardized `targets`."""
        return -float(self.compute_posterior(targets).negative_log_likelihood[0])


def compute_ard_loss(log_parameters: Floats, axis_distances: Floats, targets: Floats) -> tuple[float, Floats]:
    """Return the negative log posterior and its gradient, at the logs of the relevances and (last) of the noise."""
    parameters = np.exp(log_parameters)
    kernel, derivative = compute_matern52(np.tensordot(parameters[:-1], axis_distances, 1))
    posterior = GaussianProcess(kernel, parameters[-1], targets[:, None])
    by_kernel, penalty = posterior.compute_likelihood_gradient(), _SPARSITY_RATE * np.sqrt(parameters[:-1])
    gradient = np.r_[np.tensordot(axis_distances, by_kernel * derivative, 2), by_kernel.trace()] * parameters
    return penalty.sum() + posterior.negative_log_likelihood[0], np.r_[penalty / 2, 0] + gradient


def fit_ard_model(axis_distances: Floats, targets: Floats) -> ARDModel:
    """Return the most probable hyperparameters for standardized `targets` at points in the unit cube."""
    dimension = len(axis_distances)
    log_parameters = minimize(
        compute_ard_loss,
        np.log(np.r_[np.full(dimension, 2 / dimension), 0.1]),
        args=(axis_distances, targets),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-14.0, 7.0)] * dimension + [(math.log(_MIN_NOISE), 5.0)],
        options={"maxfun": 60, "ftol": 1e-4},
    ).x
    return ARDModel(axis_distances, np.exp(log_parameters[:-1]), math.exp(log_parameters[-1]))
