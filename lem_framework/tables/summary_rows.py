"""Detection of summary rows, such as totals and means, by their labels and their numbers."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from lem_framework.arrays import Floats, Mask
from lem_framework.tables.columns import normalize_text

_Statistic: TypeAlias = Callable[[Floats], Any]

_EXTREMA: tuple[_Statistic, ...] = (np.min, np.max)
_SPREADS: tuple[_Statistic, ...] = (np.std, partial(np.std, ddof=1), np.var, partial(np.var, ddof=1), np.ptp)
_STATISTICS_BY_WORD: dict[str, tuple[_Statistic, ...]] = {
    word: statistics
    for words, statistics in (
        ("total totals subtotal sum summe gesamt gesamtergebnis somme suma soma totale totaal 合計 合计", (np.sum,)),
        ("mean means average averages avg mittelwert durchschnitt moyenne promedio media média 平均", (np.mean,)),
        ("median médiane mediana", (np.median,)),
        ("stdev stddev std sd deviation variance var range stabw standardabweichung écart", _SPREADS),
        ("count anzahl", (len,)),
        ("min minimum max maximum", _EXTREMA),
    )
    for word in words.split()
}
_QUALIFIERS = frozenset(
    {"grand", "overall", "column", "standard", "dev", "value", "of", "all", "runs", "type", "s", "p"}
)
_MAX_CANDIDATES = 100  # Each one costs a pass over the table.
_MAX_UNLABELLED_ROWS = 4
_RELATIVE_TOLERANCE = 1e-9


@lru_cache(maxsize=1024)
def parse_summary_label(cell: str) -> tuple[_Statistic, ...]:
    """Return the statistics that a label such as `Total:` or `Std. dev. (n=5)` may denote; none for other text."""
    words = [word for word in re.findall(r"\w+", normalize_text(cell.partition("(")[0])) if word not in _QUALIFIERS]
    return _STATISTICS_BY_WORD.get(words[0], ()) if words and _STATISTICS_BY_WORD.keys() >= set(words) else ()


def find_summary_rows(
    numbers: Floats, text_columns: Sequence[Sequence[str]], *, variable_count: int, starts_with_text: bool
) -> Mask:
    """Return which rows summarize other rows.

    `numbers` has a column for each variable and then those of the results. `text_columns` are the other columns,
    and `starts_with_text` is whether the first of them is the first column of the table. A label alone is not
    sufficient: `Max` may be an operator and `mean` a method.
    """
    row_count = len(numbers)
    columns = [_TextColumn(cells, starts_with_text and not index) for index, cells in enumerate(text_columns)]
    is_summary, is_labelled = np.zeros((2, row_count), dtype=bool)
    for column in columns:
        is_labelled[list(column.labels)] = True
        is_summary[list(column.find_misplaced_labels())] = True
    has_value, indices = np.isfinite(numbers[:, variable_count:]).sum(axis=1) > 0, np.arange(row_count)
    candidates = {*indices[is_labelled][-_MAX_CANDIDATES:], *indices[-_MAX_UNLABELLED_ROWS:], *indices[:1]}
    candidates.update(index for column in columns for index in column.missing_identifiers)
    for index in sorted(index for index in candidates if has_value[index] and not is_summary[index]):
        is_other = has_value & ~is_summary & (indices != index)
        above = indices[is_other & (indices < index)]
        group_start = indices[is_summary & (indices < above.max(initial=0))].max(initial=0)
        # A summary covers the rows above it, the group since the previous summary, or the whole table.
        samples = [numbers[rows] for rows in (above, above[above >= group_start], is_other & ~is_labelled)]
        if is_labelled[index]:
            statistics = [statistic for column in columns for statistic in column.labels.get(index, ())]
            is_summary[index] = any(_matches_statistic(numbers[index], sample, statistics) for sample in samples)
        elif any(index in column.missing_identifiers for column in columns):
            is_summary[index] = any(_matches_statistic(numbers[index], sample, (np.sum, np.mean)) for sample in samples)
        elif not any(column.identifies(index) for column in columns):
            is_summary[index] = _is_unlabelled_summary(
                numbers[index], samples[0] if index else samples[-1], variable_count
            )
    return is_summary


class _TextColumn:
    """A column that is neither a variable nor the value."""

    def __init__(self, cells: Sequence[str], is_first: bool) -> None:
        self._cells, self._is_first = cells, is_first
        statistics_by_label = {
            cell: statistics for cell in set(cells) if cell[:1].isalpha() and (statistics := parse_summary_label(cell))
        }
        self.labels = {
            index: statistics_by_label[cell] for index, cell in enumerate(cells) if cell in statistics_by_label
        }
        self._entries = [cell for cell in cells if cell and cell not in statistics_by_label]

    @cached_property
    def _is_identifier(self) -> bool:
        """Whether most rows have an entry, all distinct and none a decimal fraction."""
        entries = self._entries
        is_filled = 2 * len(entries) > len(self._cells) - len(self.labels)
        return is_filled and len(set(entries)) == len(entries) and not any(map(_is_fraction, entries))

    @cached_property
    def missing_identifiers(self) -> list[int]:
        """The last few rows that lack the identifier that the other rows have."""
        blank_rows = [index for index, cell in enumerate(self._cells) if not cell]
        return blank_rows[-_MAX_UNLABELLED_ROWS:] if blank_rows and self._is_first and self._is_identifier else []

    def identifies(self, index: int) -> bool:
        """Return whether row `index` has text, or the next serial number, and so is an observation."""
        cell, neighbour = self._cells[index], self._cells[index - 1 if index else -len(self._cells) + 1]
        try:
            return abs(float(cell) - float(neighbour)) == 1
        except ValueError:
            return any(map(str.isalpha, cell)) and _has_digit(cell) == _has_digit(neighbour)

    def find_misplaced_labels(self) -> Iterable[int]:
        """Return the rows whose label cannot be data: among numbered identifiers, or only at the end of column 1."""
        if self.labels and self._is_identifier and all(map(_has_digit, self._entries)):
            return [index for index, statistics in self.labels.items() if self._is_first or statistics != _EXTREMA]
        first_index = min(self.labels, default=0)
        is_footer = first_index > 0 and not any(map(self._is_entry, range(first_index, len(self._cells))))
        return [index for index in self.labels if self._is_first and is_footer and self.labels[index] != _EXTREMA]

    def _is_entry(self, index: int) -> bool:
        return bool(self._cells[index]) and index not in self.labels


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _is_fraction(cell: str) -> bool:
    return re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) is not None


def _count_decimals(number: float) -> int:
    return len(np.format_float_positional(number).partition(".")[2])


def _matches_statistic(row: Floats, sample: Floats, statistics: Iterable[_Statistic], *, exact: bool = False) -> bool:
    """Return whether `row` is one of `statistics` of `sample`, to the digits that it is written with.

    A variable that is constant in `sample` may keep its value. With `exact`, a number may be rounded only if it
    has more decimals than the rest of its column.
    """

    def matches_column(statistic: _Statistic, index: int) -> bool:
        number, column = row[index], sample[np.isfinite(sample[:, index]), index]
        if np.isnan(number) or len(column) < 2 or (index < len(row) - 1 and (column == number).all()):
            return True
        error, decimals = abs(statistic(column) - number) - _RELATIVE_TOLERANCE * abs(number), _count_decimals(number)
        is_rounded = error <= 0.5 * 10.0**-decimals and statistic not in _EXTREMA
        return bool(error <= 0 or (is_rounded and not (exact and decimals <= max(map(_count_decimals, column)))))

    with np.errstate(all="ignore"):
        return len(sample) > 1 and any(
            all(matches_column(statistic, index) for index in reversed(range(len(row)))) for statistic in statistics
        )


def _is_unlabelled_summary(row: Floats, sample: Floats, variable_count: int) -> bool:
    """Return whether `row` is the sum or the mean of `sample`, and no linear response explains that.

    Under a linear response, a genuine centre point has exactly the mean of the values.
    """
    if len(sample) < 3 or not _matches_statistic(row, sample, (np.sum, np.mean), exact=True):
        return False
    table = np.nan_to_num(np.column_stack([np.ones(len(sample) + 1), np.vstack([sample, row])]), posinf=0, neginf=0)
    table /= np.abs(table).max(axis=0).clip(min=np.finfo(float).tiny)
    rank = np.linalg.matrix_rank(table[:, : 1 + variable_count], tol=_RELATIVE_TOLERANCE)
    is_linear = np.linalg.matrix_rank(table, tol=_RELATIVE_TOLERANCE) == rank
    return not (is_linear and rank < len(sample))  # With no residual degree of freedom, every response is linear.
