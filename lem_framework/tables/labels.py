"""Conversion between the labels of a variable and the text of cells."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any

from lem_framework.errors import ProblemError, format_suggestion
from lem_framework.tables.columns import escape_formula, normalize_text

_MAX_SUGGESTIONS = 10  # A suggestion searches all labels, and only the first errors are shown.
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class LabelCodec:
    """Gives each label a distinct text, so that `1` and `"1"` can be distinguished."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self._values, self._error_count = values, 0
        non_string_texts = {repr(label) for label in values if not isinstance(label, str)}
        texts = [
            _format_string_label(label, non_string_texts) if isinstance(label, str) else repr(label) for label in values
        ]
        stable_texts = [
            text if isinstance(label, str) else _MEMORY_ADDRESS.sub("", text)
            for label, text in zip(values, texts, strict=True)
        ]
        self._texts = stable_texts if len(set(stable_texts)) == len(stable_texts) else texts
        self.cells = [
            text if isinstance(label, int | float) else escape_formula(text)
            for label, text in zip(values, self._texts, strict=True)
        ]
        self._level_by_text = {text: level for texts in (self._texts, self.cells) for level, text in enumerate(texts)}

    def parse_level(self, cell: str, parse_number: Callable[[str], float]) -> int:
        """Return the index of the label in `cell`, whose case or number format a spreadsheet may have changed."""
        level = self._level_by_text.get(cell)
        if level is None:
            level = self._level_by_normalized_text.get(normalize_text(cell))
        if level is None and self._level_by_number:
            with contextlib.suppress(ProblemError):
                level = self._level_by_number.get(parse_number(cell))
        if level is None:
            self._error_count += 1
            hint = f". {format_suggestion(cell, self._texts)}" if self._error_count <= _MAX_SUGGESTIONS else ""
            raise ProblemError(f"{cell[:100]!r} is not one of its labels{hint}")
        return level

    @property
    def has_numbers(self) -> bool:
        return any(isinstance(label, float) for label in self._values)

    @cached_property
    def _level_by_normalized_text(self) -> dict[Hashable, int]:
        return _index_unique_keys(normalize_text(str(label)) for label in self._values)

    @cached_property
    def _level_by_number(self) -> dict[Hashable, int]:
        return _index_unique_keys(map(_parse_float, self._texts))


def _format_string_label(label: str, reserved_texts: set[str]) -> str:
    is_plain = label and label == label.strip() and label.isprintable()
    is_plain = is_plain and not label.startswith(("'", '"', "# ")) and label not in reserved_texts
    return label if is_plain else json.dumps(label, ensure_ascii=not label.isprintable())


def _parse_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _index_unique_keys(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    key_list = list(keys)
    counts = Counter(key_list)
    return {key: level for level, key in enumerate(key_list) if counts[key] == 1 and key is not None}
