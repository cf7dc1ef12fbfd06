"""Finite differences. The caller evaluates the stencil, so the function may be vectorized or asynchronous."""

import numpy as np

from lem_models.arrays import Floats, Indices


def build_stencil(point: Floats, steps: Floats, columns: Indices | None = None) -> Floats:
    """Return `point` as row 0, then one row for each of `columns` (default: all) with its step added to that column."""
    stencil = np.tile(point, (len(steps) + 1, 1))
    stencil[1 + np.arange(len(steps)), np.arange(len(steps)) if columns is None else columns] += steps
    return stencil


def compute_forward_differences(values: Floats, steps: Floats | float) -> Floats:
    """Return the gradient from one value per stencil row, or the Jacobian (outputs x steps) from one vector per row."""
    derivatives: Floats = (values[1:] - values[0]).T / steps
    return derivatives


def compute_central_differences(forward_values: Floats, backward_values: Floats, steps: Floats | float) -> Floats:
    """Return the gradient or Jacobian from the values on the stencils of `steps` and of `-steps`."""
    derivatives: Floats = (forward_values[1:] - backward_values[1:]).T / 2 / steps
    return derivatives
