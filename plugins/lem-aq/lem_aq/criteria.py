"""The criterion of optimality: a lexicographic evaluation functional (LEF) over the rules of a star."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

import lem_framework as lem

Criteria: TypeAlias = tuple[str | tuple[str, float], ...]
"""Each criterion's name, alone or with a relative tolerance, by descending priority."""

_SIGNS = {"new-coverage": -1, "coverage": -1, "conditions": 1}  # -1 maximizes, 1 minimizes.


def convert_criteria(entries: Iterable[Any]) -> tuple[tuple[str, float], ...]:
    """Convert names, and pairs of a name and a tolerance, to pairs."""
    if isinstance(entries, Mapping):
        raise ValueError(f"'criteria' must be a list, since its order matters, got {entries!r}")
    criteria = []
    for entry in [entries] if isinstance(entries, str) else entries:
        match (entry, 0.0) if isinstance(entry, str) else entry:
            case [str(name), int() | float() as tolerance] if name in _SIGNS and 0 <= tolerance <= 1:
                criteria.append((name, float(tolerance)))
            case _:
                raise ValueError(
                    f"'criteria' entry {entry!r} must be one of {list(_SIGNS)}, or [name, tolerance from 0 to 1]"
                )
    return tuple(criteria)


def select_rule(criteria: Criteria, scores: Mapping[str, Sequence[int] | lem.Rows]) -> int:
    """Keep the rules within each criterion's tolerance of the best, in turn. Most new coverage breaks ties."""
    indices = np.arange(len(scores["new-coverage"]))
    for name, tolerance in convert_criteria([*criteria, "new-coverage"]):
        costs = _SIGNS[name] * np.asarray(scores[name], dtype=float)[indices]
        indices = indices[costs <= costs.min() + tolerance * abs(costs.min())]
    return int(indices[0])
