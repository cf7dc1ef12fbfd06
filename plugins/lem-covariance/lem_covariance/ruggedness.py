"""A test that distinguishes a rugged objective from a smooth one."""

from collections.abc import Generator

import numpy as np

import lem_framework as lem

_SEGMENT_COUNT = 2
_SEGMENT_LENGTH = 0.1  # In the unit cube.
_POSITIONS = np.linspace(-0.5, 0.5, 7)
_RESIDUAL_THRESHOLD = 0.07  # Relative to the standard deviation of the values on a segment.


def detect_ruggedness(subspace: lem.Slice, rng: np.random.Generator) -> Generator[lem.Points, lem.Rows, bool]:
    """Return whether a cubic fits badly on short segments near the origin, as with oscillation, steps or noise."""
    for _ in range(_SEGMENT_COUNT):
        vectors = rng.standard_normal((2, len(subspace.origin)))
        offset, direction = _SEGMENT_LENGTH * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        # Avoid the origin: a good design often lies on a kink of an otherwise smooth objective.
        midpoint = np.clip(subspace.origin + 2 * offset, np.abs(direction) / 2, 1 - np.abs(direction) / 2)
        _, values = yield from subspace.evaluate(midpoint + np.outer(_POSITIONS, direction))
        if not np.isfinite(values).all():
            return False
        values = values / (np.abs(values).max() or 1)
        residuals = values - np.polynomial.Polynomial.fit(_POSITIONS, values, 3)(_POSITIONS)
        if residuals.std() < _RESIDUAL_THRESHOLD * values.std():
            return False
    return True
