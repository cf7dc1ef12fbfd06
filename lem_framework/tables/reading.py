"""Reading a table of designs and outcomes."""

import math
import os
import reprlib
import warnings
from array import array
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from lem_framework.arrays import Design, Floats, Mask, Points
from lem_framework.errors import ProblemError, truncate_items
from lem_framework.files import read_limited_bytes
from lem_framework.language.domains import CategoricalDomain
from lem_framework.problem.derivation import OutcomeDeriver
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.space import Space
from lem_framework.tables.cells import MARKED_INFEASIBLE, RowParser, UnparsableCellError, mark_infeasible
from lem_framework.tables.columns import DERIVED_PREFIXES
from lem_framework.tables.frames import format_frame
from lem_framework.tables.rounding import remove_rounding_error
from lem_framework.tables.sheet import MAX_TABLE_BYTES, Sheet
from lem_framework.tables.summary_rows import find_summary_rows, parse_summary_label
from lem_framework.tables.workbooks import ZIP_SIGNATURE, read_workbook

NO_RESULTS_MESSAGE = (
    "no usable row has a result. Results go in the column `value`, or in that of an output which the problem file "
    'declares: NAME = {} under [outputs], and minimize = "NAME" or maximize = "NAME" under [objective]'
)
_MAX_LISTED_ITEMS = 10


class TableRow(NamedTuple):
    number: int
    written: Floats
    """The design with the digits of its cells."""
    point: Floats
    """The same, or a point that rounds to it if only that satisfies the problem."""
    outcome: Outcome | None
    trial_id: int | None
    is_cancelled: bool


@attrs.frozen
class Table:
    name: str
    rows: list[TableRow]
    is_export: bool
    has_ids: bool
    has_result_column: bool


def read_initial(source: object, problem: Problem) -> list[Design | tuple[Design, Outcome]]:
    """Return the designs in a CSV file, a workbook or a DataFrame, each with its outcome if it has one."""
    table = read_table(source, problem)
    rows, decode = [row for row in table.rows if not row.is_cancelled], problem.space.decode
    is_allowed = problem.allows(np.array([row.point for row in rows]).reshape(-1, len(problem.space)))
    if causes := [
        f"{table.name}, row {rows[index].number}{describe_violation(problem, rows[index].point)}"
        for index in np.flatnonzero(~is_allowed)
    ]:
        heading = f"{len(causes):,} of {len(rows):,} rows are learned from, but are never the best:"
        warnings.warn("\n  ".join([heading, *truncate_items(causes)]), stacklevel=2)
    return [decode(row.point) if row.outcome is None else (decode(row.point), row.outcome) for row in rows]


def read_table(source: object, problem: Problem, *, constraint_count: int = 0, reads_ids: bool = False) -> Table:
    """Parse a CSV file, a workbook or a DataFrame.

    An unparsable cell raises `ProblemError`. A summary row is set aside with a warning, and so is a design that cannot
    be represented, or that is invalid and has no outcome. `constraint_count` is the number of graded constraints, if it
    is known and `problem` does not declare it. Unless `reads_ids` is set, a column `id` is an additional output.
    """
    constraint_count = problem.constraint_count or constraint_count
    sheet = _open_sheet(source, problem)
    parser = RowParser(sheet, problem, constraint_count)
    rows, causes = _read_rows(sheet, parser, problem, reads_ids=reads_ids)
    row_count = len(rows) + len(causes)
    outcomes = {row.number: row.outcome for row in rows if row.outcome}
    messages = _build_feasibility_warnings(sheet, parser, outcomes)
    messages += _build_output_warnings(sheet, parser, problem, outcomes)
    if problem.constraint_count is None and not constraint_count and parser.layout.constraints:
        # Without one complete row the search cannot know of the graded constraints, and would rank all as feasible.
        outcomes = {number: outcome for number, outcome in outcomes.items() if outcome.value is not None}
        for row_number in () if any(outcome.constraints for outcome in outcomes.values()) else outcomes:
            causes[row_number] = str(sheet.create_error(row_number, "no row has a number in every constraint column"))
    if causes:
        heading = f"{len(causes):,} of {row_count:,} rows set aside:"
        messages.insert(0, "\n  ".join([heading, *truncate_items([causes[number] for number in sorted(causes)])]))
    if not row_count:
        messages.insert(0, f"{sheet.name}: there are no rows below the header")
    for message in messages:
        warnings.warn(message, stacklevel=3)
    return Table(
        sheet.name,
        [row for row in rows if row.number not in causes],
        is_export=parser.layout.is_export,
        has_ids=any(row.trial_id for row in rows),
        has_result_column=bool(parser.result_indices),
    )


def _open_sheet(source: object, problem: Problem) -> Sheet:
    space, output_names = problem.space, problem.specification.sources
    if not isinstance(source, str | os.PathLike):
        return Sheet("the table", format_frame(source, space).encode(errors="replace"), space, output_names)
    content = read_limited_bytes(Path(source), MAX_TABLE_BYTES)
    return (read_workbook if content.startswith(ZIP_SIGNATURE) else Sheet)(str(source), content, space, output_names)


def _read_rows(
    sheet: Sheet, parser: RowParser, problem: Problem, *, reads_ids: bool
) -> tuple[list[TableRow], dict[int, str]]:
    """Return the usable rows, and by row number why each of the others is set aside."""
    space, rows, causes = problem.space, [], {}
    raw_points, parse_errors, is_summary = _read_points(sheet, parser, space)
    points = space.snap(raw_points)
    is_valid = (np.isnan(points) | (points == raw_points)).all(axis=1) & problem.region.contains(points)
    has_decimals = (np.modf(raw_points)[0] != 0).any(axis=0, where=~np.isnan(raw_points))
    for index, (row_number, cells) in enumerate(parser.iterate_rows()):
        if is_summary[index]:
            causes[row_number] = str(sheet.create_error(row_number, "it is a summary row, such as a total or a mean"))
            continue
        written = point = points[index]
        # A cell of an inactive variable may hold anything, such as `-` or `NA`.
        errors = [error for column, error in parse_errors.get(index, {}).items() if not math.isnan(point[column])]
        if fatal_error := next((error for error in errors if isinstance(error, UnparsableCellError)), None):
            raise fatal_error
        is_cancelled = parser.is_cancelled(cells)
        outcome = None if is_cancelled else parser.parse_outcome(row_number, cells)
        trial_id = parser.parse_trial_id(cells) if reads_ids else None
        if errors:
            causes[row_number] = str(errors[0])
            continue
        if not is_valid[index]:
            try:
                written = space.encode(_decode_raw_point(space, raw_points[index]), strict=False)
                point = remove_rounding_error(problem, written, has_decimals)
                point = point if outcome or is_cancelled or trial_id else _validate_proposal(problem, point)
            except ProblemError as error:
                causes[row_number] = f"{sheet.name}, row {row_number}{_format_suffix(str(error))}"
                continue
        if outcome and trial_id:
            outputs = {name: value for name, value in outcome.outputs.items() if name != sheet.columns.id_name}
            outcome = attrs.evolve(outcome, outputs=outputs)
        if outcome and problem.specification.is_named and not parser.layout.is_export:
            is_feasible = outcome.status is not Status.OK or parser.parse_feasibility(row_number, cells)
            outcome = outcome if is_feasible else _apply_infeasible_mark(problem, point, outcome)
        rows.append(TableRow(row_number, written, point, outcome, trial_id, is_cancelled))
    return rows, causes


def _validate_proposal(problem: Problem, point: Floats) -> Floats:
    """Return `point`, which is yet to be evaluated, or raise `ProblemError` if it is invalid."""
    point = problem.space.encode(problem.space.decode(point))
    if violation := problem.region.describe_violation(point):
        raise ProblemError(violation)
    return point


def _apply_infeasible_mark(problem: Problem, point: Floats, outcome: Outcome) -> Outcome:
    """Return a failure, unless a violated constraint explains why the row is marked as not feasible."""
    derived = OutcomeDeriver(problem).derive_outcome(point, outcome, is_new=False)
    if max(derived.constraints, default=0) > problem.tolerance:
        return outcome
    return attrs.evolve(mark_infeasible(derived), outputs=outcome.outputs)


def _build_output_warnings(
    sheet: Sheet, parser: RowParser, problem: Problem, outcomes: dict[int, Outcome]
) -> list[str]:
    """Return warnings for the used outputs that have no column, and for those that evaluated rows lack."""
    specification, layout, messages = problem.specification, parser.layout, []
    if not specification.is_named and layout.value is not None:
        return []
    missing_names = [name for name in specification.used_outputs if name not in parser.named_outputs]
    unused_names = [sheet.header[index] for index in layout.outputs.values()]
    if missing_names and (unused_names or parser.result_indices):
        columns = [
            sheet.columns.get_result_name(name) if name == "value" else sheet.columns.get_output_name(name)
            for name in missing_names[:_MAX_LISTED_ITEMS]
        ]
        effect = "are never the best until completed" if parser.named_outputs else "count as not yet evaluated"
        messages.append(
            f"{sheet.name}: no column is named {' or '.join(map(repr, columns))}, so the rows {effect}."
            + f" Unused columns: {', '.join(map(repr, unused_names[:_MAX_LISTED_ITEMS]))}" * bool(unused_names)
        )
    outputs = {number: item.outputs for number, item in outcomes.items() if item.status is Status.OK}
    messages += [
        f"{sheet.name}: these rows lack the output {name!r}, and are never the best until completed: "
        f"{reprlib.repr(rows)[1:-1]}"
        for name in specification.used_outputs
        if name in parser.named_outputs and (rows := [number for number in outputs if name not in outputs[number]])
    ]
    return messages[:_MAX_LISTED_ITEMS]


def _build_feasibility_warnings(sheet: Sheet, parser: RowParser, outcomes: dict[int, Outcome]) -> list[str]:
    """Return warnings for the rows that have a value but cannot be the best."""
    count, rows_by_cause = parser.constraint_count, defaultdict(list)
    columns = "constraint_1" + f" to constraint_{count}" * (count > 1)
    incomplete_cause = f"lack their graded constraints ({columns}), and are never the best until completed"
    for row_number, outcome in outcomes.items():
        if outcome.value is not None and len(outcome.constraints) < count:
            rows_by_cause[incomplete_cause].append(row_number)
        elif outcome.reason == MARKED_INFEASIBLE:
            rows_by_cause["are marked as not feasible, and count as failed"].append(row_number)
    return [f"{sheet.name}: these rows {cause}: {reprlib.repr(rows)[1:-1]}" for cause, rows in rows_by_cause.items()]


def _read_points(
    sheet: Sheet, parser: RowParser, space: Space
) -> tuple[Points, dict[int, dict[int, ProblemError]], Mask]:
    """Return the rows as points, the parse errors by row index and variable, and which rows are summaries."""
    layout, flat_numbers, parse_errors, labelled_rows = parser.layout, array("d"), {}, []
    numeric_indices = {*layout.variables.values(), *parser.result_indices, *layout.constraints}
    numeric_indices.update(index for index, cell in enumerate(sheet.header) if cell.startswith(DERIVED_PREFIXES))
    text_columns: dict[int, list[str]] = {
        index: [] for index in range(len(sheet.header)) if index not in numeric_indices
    }
    for row_index, (row_number, row) in enumerate(parser.iterate_rows()):
        point, errors = parser.parse_point(row_number, row)
        flat_numbers.extend([*point, *parser.parse_values(row)])
        if errors:
            parse_errors[row_index] = errors
            required_names = [space.names[column] for column in errors if not space.variables[column].domain.when]
            if any(parse_summary_label(row[layout.variables[name]]) for name in required_names):
                labelled_rows.append(row_index)  # A label such as `Total` in place of a variable's value.
        for index, column in text_columns.items():
            column.append(row[index].strip())
    numbers = np.array(flat_numbers).reshape(-1, len(space) + parser.value_count)
    is_summary = find_summary_rows(
        numbers, list(text_columns.values()), variable_count=len(space), starts_with_text=0 in text_columns
    )
    is_summary[labelled_rows] = True
    return numbers[:, : len(space)].copy(), parse_errors, is_summary


def _decode_raw_point(space: Space, raw_point: Floats) -> Design:
    return {
        variable.name: variable.domain.values[int(value)] if isinstance(variable.domain, CategoricalDomain) else value
        for variable, value in zip(space.variables, raw_point.tolist(), strict=True)
        if not math.isnan(value)
    }


def describe_violation(problem: Problem, point: Floats) -> str:
    """Return the suffix for a row's location that says why `problem` does not allow `point`, or an empty string."""
    return _format_suffix(problem.region.describe_violation(point))


def _format_suffix(cause: str) -> str:
    return f", column {cause.removeprefix('variable ')}" if cause.startswith("variable ") else cause and f": {cause}"
