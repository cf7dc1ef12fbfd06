"""Parsing of the cells of named outputs, and the formatting of a vector as one cell."""

import contextlib
import json
from typing import Any

import numpy as np

from lem_framework.errors import ProblemError
from lem_framework.problem.outcome import convert_to_floats
from lem_framework.tables.numbers import NumberParser


def parse_named_output(cell: str, parse_number: NumberParser) -> Any:
    """Return the number or the vector in `cell`. A boolean counts as 0 or 1, as it does from an objective."""
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    if not cell.startswith("["):
        return parse_number(cell)
    with contextlib.suppress(ValueError, RecursionError):
        if (vector := convert_to_floats(json.loads(cell))) is not None and vector.size:
            return vector.ravel()
    raise ProblemError(f"{cell[:100]!r} is not a JSON list of numbers, such as [1.5, 2]")


def format_container(value: object) -> object:
    """Return an array, a list, a tuple or a dict as JSON text with all digits, and any other `value` unchanged."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return json.dumps(value, default=_to_json, skipkeys=True) if isinstance(value, list | tuple | dict) else value


def _to_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.number | np.bool_) else str(value)
