"""Conversion between .xlsx workbooks and rows of cells."""

import contextlib
import csv
import io
import math
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lem_framework.errors import ProblemError
from lem_framework.problem.space import Space
from lem_framework.tables.columns import unescape_formula
from lem_framework.tables.sheet import MAX_CELLS, MAX_LINES, MAX_TABLE_BYTES, MissingHeaderError, Sheet

ZIP_SIGNATURE = b"PK\x03\x04"
_MAX_CELL_LENGTH, _MAX_ROWS, _MAX_COLUMNS = 32_767, 1_048_576, 16_384  # The limits of Excel.
_MIN_COLUMN_WIDTH = 12


def is_workbook_path(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def read_workbook(name: str, content: bytes, space: Space, output_names: Iterable[str]) -> Sheet:
    """Return the worksheet that names the variables. Of several, return the active one, with a warning."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each feature that it would not save.
            worksheets = list(_read_worksheets(content))
    except Exception as error:  # openpyxl has no common exception for a damaged file.
        raise ProblemError(f"{name}: cannot be read as an .xlsx workbook: {error}") from None
    candidates, errors = [], []
    for title, text, uncached_cells in worksheets:
        try:
            candidates.append((title, Sheet(name, text.encode(), space, output_names), uncached_cells))
        except MissingHeaderError as error:
            errors.append(error)
    if not candidates:
        raise errors[0] if errors else ProblemError(f"{name}: the workbook has no worksheet")
    counts = [len(set(map(sheet.columns.find_variable, sheet.header)) - {None}) for _, sheet, _ in candidates]
    (title, sheet, uncached_cells), *others = (
        candidate for candidate, count in zip(candidates, counts, strict=True) if count == max(counts)
    )
    if uncached_cells:
        raise ProblemError(
            f"{name}, cell {uncached_cells[0]}: its formula has no stored value. "
            "Open the file in a spreadsheet program and save it, or type the number"
        )
    if others:
        ignored = ", ".join(repr(other[0]) for other in others)
        warnings.warn(f"{name}: only the worksheet {title!r} is read, and not {ignored}", stacklevel=2)
    return sheet


def _read_worksheets(content: bytes) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each worksheet's title, its CSV text and its formula cells without a value. The active one is first."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_TABLE_BYTES // 10**6} MB")
    values: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    formulas: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    with contextlib.closing(values), contextlib.closing(formulas):
        for worksheet in sorted(values.worksheets, key=lambda worksheet: worksheet is not values.active):
            rows, uncached_cells, width = list[list[str]](), list[str](), 0
            for source in (worksheet, formulas[worksheet.title]):
                source.reset_dimensions()  # Some programs store wrong dimensions.
            for cells, formula_cells in zip(worksheet.rows, formulas[worksheet.title].rows, strict=True):
                rows.append(list(map(_format_cell, cells)))
                if len(rows) * (width := max(width, len(cells))) > MAX_CELLS or len(rows) > max(MAX_LINES, _MAX_ROWS):
                    raise ValueError(f"it has more than the limit of {MAX_CELLS:,} cells")
                uncached_cells += [
                    formula.coordinate
                    for cell, formula in zip(cells, formula_cells, strict=True)
                    if formula.data_type == "f" and cell.value is None and cell.data_type != "str"  # `str` is "".
                ]
            csv.writer(text := io.StringIO()).writerows(row + [""] * (max(width, 2) - len(row)) for row in rows)
            yield worksheet.title, text.getvalue(), uncached_cells


def _format_cell(cell: Any) -> str:
    if type(value := cell.value) not in (int, float):
        return "" if value is None else str(value)
    if cell.number_format.endswith("0%"):  # 45% may mean 45 or 0.45, so it is no number here either.
        return f"{100 * value:g}%"
    text = repr(value)
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text  # As text, 1.234 may mean 1234.


def format_workbook(columns: Mapping[str, Iterable[Any]], comment: bytes = b"") -> bytes:
    """Return a workbook with these `columns` of CSV cells. `comment` ends the file, until another program saves it."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    workbook = openpyxl.Workbook()
    worksheet = workbook.worksheets[0]
    worksheet.freeze_panes = "A2"
    for column_number, (name, column) in enumerate(columns.items(), 1):
        values = [name, *column]
        too_long = any(isinstance(value, str) and len(value) > _MAX_CELL_LENGTH for value in values)
        if too_long or len(values) > _MAX_ROWS or column_number > _MAX_COLUMNS:
            raise ProblemError(f"the column {name!r} exceeds the size limits of a workbook. Name a .csv file")
        worksheet.column_dimensions[get_column_letter(column_number)].width = max(len(name) + 2, _MIN_COLUMN_WIDTH)
        for row_number, value in enumerate(values, 1):
            if isinstance(value, bool):
                worksheet.cell(row_number, column_number, value)
            elif value not in (None, ""):
                # As text, a float keeps the 17th digit that openpyxl would drop.
                text = ILLEGAL_CHARACTERS_RE.sub("\ufffd", unescape_formula(str(value)))
                cell = worksheet.cell(row_number, column_number, text.encode(errors="backslashreplace").decode())
                cell.data_type = "n" if isinstance(value, int | float) and abs(value) < math.inf else "s"
    workbook.save(content := io.BytesIO())
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = comment
    return content.getvalue()
