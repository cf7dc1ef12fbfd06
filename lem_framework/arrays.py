"""Type aliases for the arrays that hooks receive and return."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

Points: TypeAlias = NDArray[np.float64]
"""Designs, one per row, in the user's units. A label is its level number, and an absent variable is NaN."""

Rows: TypeAlias = NDArray[np.intp]
"""Row indices of the history."""

Design: TypeAlias = dict[str, Any]


def make_read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view of `array`."""
    view = array.view()
    view.flags.writeable = False
    return view
