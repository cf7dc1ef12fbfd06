"""JSON serialization of labels, which may be any objects."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from lem_framework.arrays import Design, Floats
from lem_framework.language import Variable
from lem_framework.language.domains import CategoricalDomain
from lem_framework.problem.space import Space

_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@attrs.frozen(repr=False)
class OpaqueLabel:
    """Replaces a user's object when a journal is read without its problem."""

    text: str

    def __repr__(self) -> str:
        return self.text


def serialize_labels(labels: Sequence[object]) -> list[Any]:
    """Return each label itself if JSON has its type, else `{"repr": text}`. The result is the same in every process."""
    entries = [_serialize_label(label) for label in labels]
    counts = Counter(map(json.dumps, entries))
    return [
        entry if counts[json.dumps(entry)] == 1 else {"repr": f"{_format_stable_repr(label)} #{level}"}
        for level, (label, entry) in enumerate(zip(labels, entries, strict=True))
    ]


def deserialize_label(entry: Any) -> object:
    if not isinstance(entry, dict):
        return entry
    try:
        label = ast.literal_eval(entry["repr"])
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return OpaqueLabel(entry["repr"])
    return label if _format_stable_repr(label) == entry["repr"] else OpaqueLabel(entry["repr"])


def create_design_encoder(space: Space) -> Callable[[Floats], str]:
    """Return a function that encodes a point as its design in JSON."""
    labels_by_variable = {
        variable: [entry["repr"] if isinstance(entry, dict) else entry for entry in serialize_labels(domain.values)]
        for variable in space.variables
        if isinstance(domain := variable.domain, CategoricalDomain)
    }
    return lambda point: json.dumps(decode_with_labels(space, labels_by_variable, point))


def decode_with_labels(space: Space, labels: Mapping[Variable, Sequence[Any]], point: Floats) -> Design:
    """Return the design of `point`, with `labels` in place of the declared labels of those variables."""
    design = space.decode(point)
    return design | {item.name: labels[item][int(point[item.column])] for item in labels if item.name in design}


def _serialize_label(label: object) -> Any:
    item = label.item() if isinstance(label, np.generic) else label
    if item is None or type(item) in (str, int, bool) or (type(item) is float and math.isfinite(item)):
        return item
    return {"repr": _format_stable_repr(label)}


def _format_stable_repr(label: object) -> str:
    if isinstance(label, set | frozenset) and label:  # Their order differs between processes.
        return f"{{{', '.join(sorted(map(_format_stable_repr, label)))}}}"
    return _MEMORY_ADDRESS.sub("", repr(label))
