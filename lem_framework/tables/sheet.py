"""Splitting of a CSV file into a header and rows, with detection of the separator and the header row."""

import contextlib
import csv
import functools
import io
import itertools
from collections.abc import Iterable, Iterator

from lem_framework.errors import ProblemError
from lem_framework.problem.space import Space
from lem_framework.tables.columns import ColumnNames

MAX_TABLE_BYTES = 250 * 10**6
MAX_LINES = 1_000_000
MAX_CELLS = 25_000_000
MAX_COLUMNS = 20_000
MAX_ROWS_ABOVE_HEADER = 100
NOT_UTF8_MESSAGE = "The file is not UTF-8 text: save it as CSV UTF-8"
_MAX_CHARACTERS_ABOVE_HEADER = 500_000
_SEPARATORS = ";,\t|"  # A single column is parsed with the first, which preserves its decimal commas.

csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))  # The default holds only about 6,000 components.


class MissingHeaderError(ProblemError):
    """No row of a table names a variable."""


class Sheet:
    """A CSV file whose header is the first row that names the most variables. Row numbers start at 1."""

    def __init__(self, name: str, content: bytes, space: Space, output_names: Iterable[str]) -> None:
        self.name, self._content = name, content
        for limit, unit, delimiters in ((MAX_LINES, "lines", "\n\r"), (MAX_CELLS, "cells", _SEPARATORS)):
            if max(content.count(delimiter.encode()) for delimiter in delimiters) > limit:
                raise ProblemError(f"{name}: it has more than the limit of {limit:,} {unit}")
        self.columns = ColumnNames(space, output_names)
        self.separator, self.header_row_number, self.header = self._find_header(space)
        self._max_rows = MAX_CELLS // max(len(space), len(self.header))
        if len(self.header) > MAX_COLUMNS:
            raise self.create_error(self.header_row_number, f"it has more than the limit of {MAX_COLUMNS:,} columns")

    def iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the cells of each non-empty data row, padded to the width of the header."""
        width, row_count = len(self.header), 0
        for row_number, cells in self._iterate_records(self.separator, skip_count=self.header_row_number):
            if cells == self.header or not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip():
                raise self.create_error(
                    row_number,
                    f"it has {len(cells)} cells, and the header {width}. Put a cell that holds "
                    f"{self.separator!r} in double quotes",
                )
            if (row_count := row_count + 1) > self._max_rows:
                raise ProblemError(f"{self.name}: it has more than the limit of {self._max_rows:,} rows of this width")
            yield row_number, cells + [""] * (width - len(cells))

    def create_error(self, row_number: int, cause: object, index: int | None = None) -> ProblemError:
        """Return an error that names the file, `row_number` and the column at `index`."""
        column = "" if index is None else f", column {self.header[index].strip()!r}"
        return ProblemError(f"{self.name}, row {row_number}{column}: {cause}")

    def _iterate_records(self, separator: str, *, skip_count: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Yield all records, or those after `skip_count` in strict mode, which detects an unclosed quote."""
        # Invalid UTF-8 is replaced here, and rejected only where it occurs in a variable's cell.
        lines = io.TextIOWrapper(io.BytesIO(self._content), encoding="utf-8-sig", errors="replace", newline="")
        reader = functools.partial(csv.reader, lines, delimiter=separator, skipinitialspace=True)
        skipped_rows = itertools.islice(reader(), skip_count)
        row_number = 0
        try:
            for row_number, cells in enumerate(itertools.chain(skipped_rows, reader(strict=True)), 1):
                if row_number > (skip_count or 0):
                    yield row_number, cells
        except csv.Error as error:
            raise self.create_error(row_number + 1, f"a quote is not closed, or a cell is too long ({error})") from None

    def _iterate_header_candidates(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        character_count = 0
        with contextlib.suppress(ProblemError):
            for row_number, cells in itertools.islice(self._iterate_records(separator), MAX_ROWS_ABOVE_HEADER + 1):
                yield row_number, cells
                if (
                    character_count := character_count + len(cells) + sum(map(len, cells))
                ) > _MAX_CHARACTERS_ABOVE_HEADER:
                    return

    def _find_header(self, space: Space) -> tuple[str, int, list[str]]:
        best_score, best_header = (0, 0), None
        for separator in _SEPARATORS:
            for row_number, cells in self._iterate_header_candidates(separator):
                distinct_cells = set(cells[:MAX_COLUMNS])
                variable_count = len(set(map(self.columns.find_variable, distinct_cells)) - {None})
                if (
                    variable_count
                    and (score := (variable_count, sum(map(self.columns.is_recognized, distinct_cells)))) > best_score
                ):
                    best_score, best_header = score, (separator, row_number, cells)
                if variable_count == len(space) and len(cells) > 1:
                    break
        if best_header is None:
            names = ", ".join(space.names[:10]) + (", …" if len(space) > 10 else "")
            hint = f". {NOT_UTF8_MESSAGE}" if b"\0" in self._content[:1000] else ""
            raise MissingHeaderError(f"{self.name}: no header names the variables ({names}){hint}")
        return best_header
