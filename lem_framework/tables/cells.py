"""Parsing of a row's cells into a point and an outcome."""

import contextlib
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from lem_framework.errors import ProblemError, format_suggestion
from lem_framework.language.domains import CategoricalDomain
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.tables.columns import normalize_text, unescape_formula
from lem_framework.tables.labels import LabelCodec
from lem_framework.tables.numbers import NumberParser
from lem_framework.tables.outputs import parse_named_output
from lem_framework.tables.sheet import NOT_UTF8_MESSAGE, Sheet

_STATUSES: dict[str, Status | None] = {
    **dict.fromkeys(("ok", "done", "success", "complete", "completed"), Status.OK),
    **dict.fromkeys(("failed", "fail", "failure", "error", "crashed", "timeout"), Status.FAILED),
    **dict.fromkeys(("rejected", "turned down"), Status.REJECTED),
    **dict.fromkeys(("", "pending"), None),
}
_CANCELLATIONS = ("cancelled", "canceled", "cancel", "withdrawn")
_MISSING_NUMBERS = ("-", "na", "n/a", "#n/a", "nan", "#div/0!")
_UNIT = re.compile(r"[^\d.,+-].*|-+|1/\D.*")
_FEASIBILITY = {
    **dict.fromkeys(("", "true", "t", "yes", "y", "1", "1.0", "ok", "feasible", "wahr", "ja", "vrai", "oui"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "infeasible", "falsch", "nein", "faux", "non"), False),
}
_DERIVED_REASON = re.compile(r"(missing|unreadable) output |returned (\S+ for |outputs that )")
_FAILURE_HINT = "If the design failed, write `failed` as its value; if the number is unknown, leave the cell empty"
_MAX_SUMMARY_COLUMNS = 20
MARKED_INFEASIBLE = "marked infeasible"


def mark_infeasible(outcome: Outcome) -> Outcome:
    """Return the failure that replaces `outcome` if its `feasible` cell is false. The detail keeps the value."""
    return Outcome.failed(MARKED_INFEASIBLE, f"value {outcome.value!r}")


class UnparsableCellError(ProblemError):
    """A cell that is invalid for any problem, as opposed to a design outside this problem's space."""


class RowParser:
    def __init__(self, sheet: Sheet, problem: Problem, constraint_count: int) -> None:
        self._sheet, self._specification, space = sheet, problem.specification, problem.space
        try:
            self.layout = layout = sheet.columns.parse_header(sheet.header)
        except ProblemError as error:
            raise sheet.create_error(sheet.header_row_number, error) from None
        for variable in space.variables:
            if variable.name not in layout.variables and space.free[variable.column] and not variable.domain.when:
                unused_names = [cell for cell in sheet.header if cell.strip() and not sheet.columns.is_recognized(cell)]
                hint = (
                    f" {format_suggestion(variable.name, unused_names)}".replace("Known", "Unused columns")
                    if unused_names
                    else ""
                )
                hint += f" {NOT_UTF8_MESSAGE}" if "\ufffd" in "".join(unused_names) else ""
                raise sheet.create_error(sheet.header_row_number, f"there is no column for {variable.name!r}.{hint}")
        self.constraint_count = max(constraint_count, len(layout.constraints))
        self._default_point = [
            math.nan if is_free else low for is_free, low in zip(space.free, space.low.tolist(), strict=True)
        ]
        self._variables = [
            (
                variable.column,
                layout.variables[variable.name],
                LabelCodec(variable.domain.values) if isinstance(variable.domain, CategoricalDomain) else None,
            )
            for variable in space.variables
            if variable.name in layout.variables
        ]
        self.named_outputs = dict(layout.named_outputs)
        """The columns of the declared outputs, and of `value` where it is an output and not a derived value."""
        if self._specification.is_named:
            value_index = layout.outputs.get("value", layout.value) if layout.is_export else layout.value
            is_output = not layout.is_export or "value" in self._specification.used_outputs
            self.named_outputs |= {"value": value_index} if is_output and value_index is not None else {}
        self.result_indices = [*layout.named_output_indices, *([] if layout.value is None else [layout.value])]
        self.value_count = max(1, min(len(self.result_indices), _MAX_SUMMARY_COLUMNS))
        self._required_indices = [*layout.variables.values(), *self.result_indices]
        self._required_indices += [] if layout.status is None else [layout.status]
        self._parse_number = NumberParser(
            self._iterate_numeric_cells, prefers_decimal_point=sheet.separator == "," or len(sheet.header) == 1
        )

    def iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the numbered rows, except comments, units and rows that have text only in additional columns."""
        rows = (
            (row_number, row)
            for row_number, row in self._sheet.iterate_rows()
            if not row[0].startswith("# ") and any(row[index].strip() for index in self._required_indices)
        )
        first_rows = list(itertools.islice(rows, 2))
        yield from first_rows[len(first_rows) == 2 and self._is_unit_row(first_rows[0][1]) :]
        yield from rows

    def _is_unit_row(self, row: list[str]) -> bool:
        """Return whether `row` has neither a number, a label nor a status where a design or its result would be."""
        cells = [row[index].strip() for index in self._required_indices]
        if any(cell and (not _UNIT.fullmatch(cell) or cell.lower() in (*_STATUSES, *_CANCELLATIONS)) for cell in cells):
            return False
        point, _ = self.parse_point(0, row)
        is_number = any(not math.isnan(number) for number in self.parse_values(row))
        return not is_number and all(math.isnan(point[column]) for column, _, _ in self._variables)

    def is_cancelled(self, row: list[str]) -> bool:
        indices = [*self.result_indices, *([] if self.layout.status is None else [self.layout.status])]
        return any(row[index].strip().lower().rstrip(".") in _CANCELLATIONS for index in indices)

    def parse_trial_id(self, row: list[str]) -> int | None:
        """Return the positive integer in the id column. Other text there, such as `3b`, is an additional output."""
        index = self.layout.outputs.get(self._sheet.columns.id_name)
        match = None if index is None else re.fullmatch(r"'?0*([1-9]\d{0,17})(?:[.,]0+)?", row[index].strip())
        return int(match[1]) if match else None

    def parse_point(self, row_number: int, row: list[str]) -> tuple[list[float], dict[int, ProblemError]]:
        """Return the point as written, and the parse errors by variable index, which apply to active variables only."""
        point = self._default_point.copy()
        errors: dict[int, ProblemError] = {}
        for column, index, labels in self._variables:
            if cell := row[index].strip():
                try:
                    point[column] = labels.parse_level(cell, self._parse_number) if labels else self._parse_number(cell)
                except ProblemError as error:
                    point[column] = math.nan
                    if "\ufffd" in cell:
                        errors[column] = UnparsableCellError(
                            self._sheet.create_error(row_number, NOT_UTF8_MESSAGE, index)
                        )
                    else:
                        located_error = self._sheet.create_error(row_number, error, index)
                        errors[column] = located_error if labels else UnparsableCellError(located_error)
        return point, errors

    def parse_values(self, row: list[str]) -> list[float]:
        """Return the numbers in the first result columns, at least one, with NaN where a cell has none."""
        values = [math.nan] * self.value_count
        for position, index in enumerate(self.result_indices[:_MAX_SUMMARY_COLUMNS]):
            with contextlib.suppress(ProblemError):
                values[position] = self._parse_number(row[index].strip())
        return values

    def parse_outcome(self, row_number: int, row: list[str]) -> Outcome | None:
        """Return the outcome of `row` with its additional outputs, or None if it has not been evaluated."""
        layout = self.layout
        if (outcome := self._parse_result(row_number, row)) is None:
            return None
        outputs = {
            name: self._parse_output(cell) for name, index in layout.outputs.items() if (cell := row[index].strip())
        }
        if "standard_error" in outputs:
            index = layout.outputs["standard_error"]
            if row[index].strip().lower() in _MISSING_NUMBERS:
                del outputs["standard_error"]
            elif not isinstance(error := outputs["standard_error"], int | float) or error < 0:
                raise self._sheet.create_error(row_number, f"{row[index][:100]!r} is not a number from 0 up", index)
        outputs |= outcome.outputs
        detail = "" if layout.detail is None else unescape_formula(row[layout.detail])
        if outcome.value is not None and self._is_marked_infeasible(row_number, row, outcome):
            return attrs.evolve(mark_infeasible(outcome), outputs=outputs)
        return attrs.evolve(outcome, outputs=outputs, detail=detail) if outputs or detail else outcome

    def _is_marked_infeasible(self, row_number: int, row: list[str], outcome: Outcome) -> bool:
        """Return whether `feasible` is false although no graded constraint is violated or missing."""
        if self.parse_feasibility(row_number, row):
            return False
        return len(outcome.constraints) == self.constraint_count and max(outcome.constraints, default=0) <= 0

    def parse_feasibility(self, row_number: int, row: list[str]) -> bool:
        """Return the `feasible` cell, which is true by default."""
        if (index := self.layout.feasible) is None:
            return True
        if (is_feasible := _FEASIBILITY.get(normalize_text(row[index]))) is None:
            raise self._sheet.create_error(row_number, f"{row[index][:100]!r} is not true, false or empty", index)
        return is_feasible

    def _parse_output(self, cell: str) -> object:
        """Return a number, a boolean or a JSON container if `cell` is unambiguously one, and otherwise its text."""
        with contextlib.suppress(ValueError, RecursionError):
            if cell.startswith(("[", "{")) or cell in ("True", "False"):
                return json.loads(cell if cell[0] in "[{" else cell.lower())
            if not re.match(r"0\d|\(", cell):  # An identifier such as `007`, or a footnote such as `(1)`.
                parsed = int(cell) if cell.removeprefix("-").isdecimal() else self._parse_number(cell)
                return parsed if abs(parsed) < math.inf else cell
        return unescape_formula(cell)

    def _parse_status(self, row_number: int, row: list[str]) -> str:
        """Return the key of `_STATUSES` in the `status` cell, or else a failure that a result's cell has."""
        index = self.layout.status
        text = "" if index is None else row[index].strip()
        if text not in _STATUSES and (text := normalize_text(text).rstrip(".")) not in _STATUSES:
            raise self._sheet.create_error(
                row_number, f"{text[:100]!r} is not ok, failed, rejected, cancelled or empty", index
            )
        cells = () if _STATUSES[text] else (row[index].strip().lower() for index in self.result_indices)
        return next((cell for cell in cells if _STATUSES.get(cell) in (Status.FAILED, Status.REJECTED)), text)

    def _parse_result(self, row_number: int, row: list[str]) -> Outcome | None:
        layout = self.layout
        value, reason = ("" if index is None else row[index].strip() for index in (layout.value, layout.reason))
        status = _STATUSES[status_text := self._parse_status(row_number, row)]
        if status is Status.REJECTED:
            return Outcome.rejected()
        if status is Status.FAILED:
            outputs = self._parse_named_outputs(row_number, row, is_failed=True)
            is_derived = self._specification.is_named and layout.is_export and bool(_DERIVED_REASON.match(reason))
            return Outcome(
                status, reason=reason.removeprefix("'") or status_text, outputs=outputs, is_derived=is_derived
            )
        if self._specification.is_named:
            outputs = self._parse_named_outputs(row_number, row, is_failed=False)
            if status and not outputs and not layout.is_export:
                raise self._sheet.create_error(
                    row_number, f"it is {status_text!r}, but the row has no output", layout.status
                )
            return Outcome(Status.OK, outputs=outputs) if status or outputs else None
        if not value or layout.value is None:
            if status is Status.OK:
                raise self._sheet.create_error(
                    row_number, f"it is {status_text!r}, but the row has no `value`", layout.status
                )
            return None
        constraints = [
            self._parse_result_cell(row_number, row, index) for index in layout.constraints if row[index].strip()
        ]
        constraints = constraints if len(constraints) == self.constraint_count else []
        objective_value = self._parse_result_cell(row_number, row, layout.value)
        if math.isfinite(objective_value) and all(map(math.isfinite, constraints)):
            return Outcome(Status.OK, objective_value, tuple(constraints))
        return Outcome.read((objective_value, constraints))

    def _parse_named_outputs(self, row_number: int, row: list[str], *, is_failed: bool) -> dict[str, Any]:
        """Return the outputs that `row` has. An unparsable cell is an error only if the row's value depends on it."""
        outputs: dict[str, Any] = {}
        if not self._specification.is_named:
            return outputs
        for name, columns in self.named_outputs.items():
            indices = columns if isinstance(columns, list) else [columns]
            if not any(cells := [row[index].strip() for index in indices]):
                continue
            try:
                if isinstance(columns, list):
                    outputs[name] = np.array(self._parse_components(row_number, row, columns))
                else:
                    outputs[name] = self._parse_result_cell(row_number, row, columns, is_named=True)
            except ProblemError:
                if not is_failed and name in self._specification.used_outputs:
                    raise
                if not isinstance(columns, list) and _STATUSES.get(cells[0].lower()) is Status.FAILED:
                    continue
                values = list(map(self._parse_output, cells))
                outputs[name] = values if isinstance(columns, list) else values[0]
        is_complete = not is_failed and all(name in outputs for name in self._specification.used_outputs)
        if self.constraint_count and (is_complete or any(row[index].strip() for index in self.layout.constraints)):
            if len(self.layout.constraints) < self.constraint_count:
                raise self._sheet.create_error(row_number, f"there is no column constraint_{self.constraint_count}")
            with contextlib.suppress(*[ProblemError] * is_failed):
                outputs["constraints"] = self._parse_components(row_number, row, self.layout.constraints)
        return outputs

    def _parse_components(self, row_number: int, row: list[str], indices: list[int]) -> list[float]:
        if empty_indices := [index for index in indices if not row[index].strip()]:
            raise self._sheet.create_error(row_number, "it is empty, but all components are required", empty_indices[0])
        return [self._parse_result_cell(row_number, row, index) for index in indices]

    def _parse_result_cell(self, row_number: int, row: list[str], index: int, *, is_named: bool = False) -> Any:
        cell = row[index].strip()
        try:
            return parse_named_output(cell, self._parse_number) if is_named else self._parse_number(cell)
        except ProblemError as error:
            raise self._sheet.create_error(row_number, f"{error}. {_FAILURE_HINT}", index) from None

    def _iterate_numeric_cells(self) -> Iterator[str]:
        indices = [index for _, index, labels in self._variables if not labels or labels.has_numbers]
        indices += [*self.result_indices, *self.layout.constraints]
        return (row[index] for _, row in self._sheet.iterate_rows() for index in indices)
