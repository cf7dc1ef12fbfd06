"""Tracking of proposed points until their outcomes arrive."""

from typing import TypeVar

import lem_framework as lem

Metadata = TypeVar("Metadata")


def pop_completed(search: lem.Search, trials: list[tuple[lem.Points, Metadata]]) -> list[tuple[int, Metadata]]:
    """Keep only the pending `trials`, and return the history row and metadata of those with an outcome."""
    rows = [(search.history.find(point[0]), point, metadata) for point, metadata in trials]
    trials[:] = [(point, metadata) for row, point, metadata in rows if row is None and not search.is_new(point)[0]]
    return [(row, metadata) for row, _, metadata in rows if row is not None]
