"""Distances and covariance functions between two sets of points, one point per row."""

import numpy as np

from lem_models.arrays import Floats, Mask, compute_squared_norms


def compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Return the squared Euclidean distances. Rounding may leave an entry slightly negative."""
    distances = first @ (-2 * second.T)
    distances += compute_squared_norms(first)[:, None]
    distances += compute_squared_norms(second)
    return distances


def compute_axis_distances(first: Floats, second: Floats, nominal: Mask) -> Floats:
    """Return one matrix of squared differences per column. In a `nominal` column, unequal values give 0.5."""
    distances = (first.T[:, :, None] - second.T[:, None, :]) ** 2
    distances[nominal] = 0.5 * (distances[nominal] > 0)
    return distances


def compute_matern52(squared_distances: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 5/2 kernel and its derivative with respect to the squared distance."""
    kernel = np.abs(5 * squared_distances)
    distances = np.sqrt(kernel)
    decay = np.exp(-distances)
    derivative = (distances + 1) * decay
    kernel *= decay  # In place: this is the innermost loop of fitting and of prediction.
    kernel *= 1 / 3
    kernel += derivative
    derivative *= -5 / 6
    return kernel, derivative


def compute_quadratic_kernels(first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the inner products of the linear terms, of the squares, and of the interaction terms."""
    linear, squares = first @ second.T, first**2 @ second.T**2
    return linear, squares, linear**2 - squares
