"""Export files: recognize one, and replace it atomically without overwriting any other file."""

import csv
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lem_framework.errors import ProblemError
from lem_framework.problem.space import Space
from lem_framework.tables.columns import ColumnNames
from lem_framework.tables.workbooks import format_workbook, is_workbook_path
from lem_framework.tables.writing import RunData, build_result_columns, encode_csv

_MAX_HEADER_LENGTH = 5_000_000
# `_encode_result` quotes `action` and the output names after it. Spreadsheets and pandas drop these redundant quotes
# when they save, which distinguishes an output column from a column that a user has added.
_EXPORT_HEADER = re.compile(
    r"(?P<variables>.+?),(?:result_)*value,(?:result_)*status,(?:(?:result_)*constraint_\d+,)*"
    r"(?:result_)*feasible,(?:result_)*reason,(?:result_)*detail,"
    r'(?:(?:result_)*action|"(?:result_)*action"(?P<outputs>(?:,"(?:[^"]|"")*+")++))\r?\n',
    re.DOTALL,
)


def is_export(path: str | os.PathLike[str], space: Space | None = None) -> bool:
    """Return whether `write_csv` wrote the file at `path`, and no row or column has been added since.

    A column inserted among the variables is detected only if `space` is given.
    """
    if not Path(path).is_file():
        return False
    try:
        if is_workbook_path(path):
            return Path(path).read_bytes().endswith(_create_workbook_comment(space))
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            if not (match := _EXPORT_HEADER.match(file.read(_MAX_HEADER_LENGTH))):
                return False
            variables, outputs = (next(csv.reader([match[group] or ","])) for group in ("variables", "outputs"))
            if space is not None and None in map(ColumnNames(space).find_variable, variables):
                return False
            file.seek(0)
            header = next(rows := csv.reader(file))
            action_index = -len(outputs) if match["outputs"] else -1
            return all(len(row) == len(header) and row[action_index] for row in rows if row)
    except (OSError, UnicodeError, csv.Error):
        return False


def check_export_path(path: Path, space: Space | None) -> None:
    """Raise `ProblemError` unless an export can be written to `path` without loss of data."""
    required_paths = [path] if path.exists() else []
    if path.is_file() or not path.exists():
        required_paths.append(path.resolve().parent)
    if path.is_dir() or not all(os.access(required, os.W_OK) for required in required_paths):
        raise ProblemError(f"{path}: cannot be written. Name a file in an existing, writable directory")
    if path.is_file() and path.stat().st_size and not is_export(path, space):
        raise ProblemError(
            f"{path} exists and is not an unmodified export of this problem, so it is not overwritten. "
            "Name another file, or delete it"
        )


def write_csv(result: RunData, path: str | os.PathLike[str]) -> None:
    """Write every design with its outcome, as a file that `initial=` reads back: CSV, or a workbook for `.xlsx`.

    An earlier export at `path` is replaced atomically. Any other non-empty file raises `ProblemError`.
    """
    content = _encode_result(result, path := Path(path))
    try:
        check_export_path(path, result.problem.space)
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced by a regular file.
            path.write_bytes(content)
        else:
            _write_atomically(path.resolve(), content)
    except OSError as error:
        raise ProblemError(f"{path}: cannot be written: {error.strerror}") from None


def _encode_result(result: RunData, path: Path) -> bytes:
    columns, space = build_result_columns(result), result.problem.space
    if is_workbook_path(path):
        return format_workbook(columns, _create_workbook_comment(space))
    action_index = list(columns).index(ColumnNames(space).get_result_name("action"))
    return encode_csv(columns, quote_from=action_index if action_index + 1 < len(columns) else None)


def _create_workbook_comment(space: Space | None) -> bytes:
    """Return the end of an exported workbook, which a spreadsheet drops when it saves the file."""
    return (b"%08x" % zlib.crc32(ascii(sorted(space.names)).encode()) if space else b"") + b" lem-run export"


def check_new_path(path: Path) -> None:
    """Raise `ProblemError` unless a file can be created at `path`."""
    if os.path.lexists(path):
        raise ProblemError(f"{path} exists, and is not overwritten. Name a new file")
    check_export_path(path, None)


def write_new_table(columns: Mapping[str, Iterable[Any]], path: Path) -> None:
    """Create a workbook or a CSV file, according to the suffix of `path`."""
    content = format_workbook(columns) if is_workbook_path(path) else encode_csv(columns)
    try:
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise ProblemError(f"{path}: cannot be written: {error.strerror}") from None


def _write_atomically(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f".lem-{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
