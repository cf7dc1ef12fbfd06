"""Array type aliases and row-wise reductions."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]


def compute_squared_norms(vectors: Floats) -> Floats:
    """Return the squared Euclidean norms along the last axis."""
    squared_norms: Floats = np.einsum("...i,...i", vectors, vectors)
    return squared_norms
