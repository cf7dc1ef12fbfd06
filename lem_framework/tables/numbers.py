"""Parsing of localized numbers, with a decimal point or comma and with digit grouping."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

from lem_framework.errors import ProblemError

_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"(?P<integer>[+-]?(?:[1-9]\d{{0,2}}(?P<separator>[{group_separator}\s'’])\d{{3}}(?:(?P=separator)\d{{3}})*|\d*+))"
        rf"(?:[{mark}](?P<fraction>\d*+))?(?P<exponent>[eE][+-]?\d++)?"
    )
    for mark, group_separator in (".,", ",.")
}
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class NumberParser:
    """Parses the numbers of one file. An ambiguous one such as `1.234` is resolved by the others, or rejected.

    `iterate_cells` yields the file's numeric cells, and is called only when a number is ambiguous.
    """

    def __init__(self, iterate_cells: Callable[[], Iterable[str]], *, prefers_decimal_point: bool) -> None:
        self._iterate_cells, self._prefers_decimal_point = iterate_cells, prefers_decimal_point

    def __call__(self, cell: str) -> float:
        if "_" in cell or (cell[-4:-3] in ".," and _AMBIGUOUS_NUMBER.fullmatch(cell)):
            return self._parse_localized(cell)
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return self._parse_localized(cell)

    def _parse_localized(self, cell: str) -> float:
        values_by_mark = _parse_by_decimal_mark(cell)
        if not values_by_mark:
            raise ProblemError(f"{cell[:100]!r} is not a number")
        if len(set(values_by_mark.values())) == 1:
            return next(iter(values_by_mark.values()))
        marks = self._decimal_marks | ({"."} if self._prefers_decimal_point and "." in cell else set())
        if len(marks) != 1:
            fraction, integer_part = sorted(values_by_mark.values(), key=abs)
            raise ProblemError(
                f"{cell!r} may mean {fraction} or {integer_part:.0f}. Write {fraction:.4f} or {integer_part:.0f}"
            )
        return values_by_mark[next(iter(marks))]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The decimal marks of the file's unambiguous numbers."""
        marks: set[str] = set()
        for cell in self._iterate_cells():
            if "," in cell or ("." in cell and "." not in marks):
                values_by_mark = _parse_by_decimal_mark(cell)
                marks.update(values_by_mark if len(values_by_mark) == 1 else ())
        return marks


def _parse_by_decimal_mark(cell: str) -> dict[str, float]:
    """Return the value of `cell` under each decimal mark for which it is valid."""
    text = cell.strip().replace("−", "-")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    values_by_mark = {}
    for mark, pattern in _NUMBER_PATTERNS.items():
        if (match := pattern.fullmatch(text)) and (match["integer"].lstrip("+-") or match["fraction"]):
            integer_part = match["integer"].replace(match["separator"] or " ", "")
            values_by_mark[mark] = float(f"{integer_part}.{match['fraction'] or 0}{match['exponent'] or ''}")
    return values_by_mark
