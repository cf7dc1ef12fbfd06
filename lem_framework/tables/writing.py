"""Formatting of a result as a table, with one row per outcome in history order."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from lem_framework.arrays import Design, Points
from lem_framework.engine.history import History
from lem_framework.engine.margins import compute_margin_columns, get_returned_constraints
from lem_framework.engine.replicates import Recommendation
from lem_framework.language.domains import CategoricalDomain, Integer
from lem_framework.problem.outcome import Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.redaction import redact_secrets
from lem_framework.problem.space import Space
from lem_framework.tables.columns import FRONT_COLUMN, MARGIN_PREFIX, OBJECTIVE_PREFIX, ColumnNames, escape_formula
from lem_framework.tables.labels import LabelCodec
from lem_framework.tables.outputs import format_container

_MAX_DECLARED_MARGINS = 1000
_MAX_TEXT_LENGTH = 131_072  # The default limit of Python's CSV reader.


class RunData(Protocol):
    """The part of a `Result` that a table shows."""

    @property
    def problem(self) -> Problem: ...

    @property
    def history(self) -> History: ...

    @property
    def recommendation(self) -> Recommendation: ...


def build_result_columns(result: RunData) -> dict[str, Iterable[Any]]:
    """Return the cells of every design and its outcome."""
    columns = build_variable_columns(result.problem.space, result.history.points, as_cells=True)
    return {**columns, **{name: map(_format_cell, column) for name, column in build_outcome_columns(result).items()}}


def build_design_columns(
    problem: Problem, designs: Mapping[int, Design], constraint_count: int = 0
) -> dict[str, Iterable[Any]]:
    """Return the cells of `designs` with their ids, and empty columns for the outputs, status and constraints."""
    space, specification = problem.space, problem.specification
    names = ColumnNames(space, specification.sources)
    points = np.array([space.encode(design, strict=False) for design in designs.values()]).reshape(-1, len(space))
    outputs = dict.fromkeys([*specification.sources, *specification.used_outputs])
    header = [names.get_result_name(name) if name == "value" else names.get_output_name(name) for name in outputs]
    header += map(names.get_result_name, ["status", *(f"constraint_{index + 1}" for index in range(constraint_count))])
    if problem.noisy and problem.objective_count == 1:
        header.append(names.get_output_name("standard_error"))
    return {
        names.id_name: list(designs),
        **build_variable_columns(space, points, as_cells=True),
        **{name: [None] * len(designs) for name in header},
    }


def build_variable_columns(space: Space, points: Points, *, as_cells: bool) -> dict[str, list[Any]]:
    columns = {}
    for variable, column in zip(space.variables, points.T.tolist(), strict=True):
        if isinstance(domain := variable.domain, CategoricalDomain):
            labels = LabelCodec(domain.values).cells if as_cells else domain.values
            columns[variable.name] = [None if math.isnan(level) else labels[int(level)] for level in column]
        else:
            number_type = int if isinstance(domain, Integer) else float
            columns[variable.name] = [None if math.isnan(number) else number_type(number) for number in column]
    return columns


def build_outcome_columns(result: RunData) -> dict[str, list[Any]]:
    history, names = result.history, ColumnNames(result.problem.space)
    outcomes, is_named = history.outcomes, result.problem.specification.is_named
    returned = [get_returned_constraints(outcome) if outcome.status is Status.OK else [] for outcome in outcomes]
    constraint_count = max(map(len, returned), default=0) if is_named else history.constraints.shape[1]
    result_columns: dict[str, list[Any]] = {
        "value": [None if outcome.objectives else outcome.value for outcome in outcomes],
        "status": [outcome.status.value for outcome in outcomes],
        **{
            f"constraint_{index + 1}": [values[index] if index < len(values) else None for values in returned]
            for index in range(constraint_count)
        },
        "feasible": (history.violations == 0).tolist(),
        "reason": [outcome.reason for outcome in outcomes],
        "detail": [redact_secrets(outcome.detail) for outcome in outcomes],
        "action": list(history.actions),
    }
    columns = {names.get_result_name(name): column for name, column in result_columns.items()}
    for key in dict.fromkeys(key for outcome in outcomes for key in outcome.outputs):
        if is_named and key == "constraints":
            continue
        name = str(key)
        while name in columns or names.is_reserved(name):
            name = f"output_{name}"
        columns[name] = [outcome.outputs.get(key) for outcome in outcomes]
    if result.problem.objective_count > 1:
        for index, text in enumerate(result.problem.specification.objective_texts):
            columns[OBJECTIVE_PREFIX + text] = [
                item.objectives[index] if item.objectives else None for item in outcomes
            ]
        columns[FRONT_COLUMN] = np.isin(np.arange(len(history)), result.recommendation.rows).tolist()
    for name, margins in compute_margin_columns(result.problem, history, _MAX_DECLARED_MARGINS).items():
        columns[MARGIN_PREFIX + name] = [None if math.isnan(margin) else margin for margin in margins.tolist()]
    return columns


def _format_cell(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple | dict):
        return format_container(value)
    return escape_formula(str(value))[:_MAX_TEXT_LENGTH]


def encode_csv(columns: Mapping[str, Iterable[Any]], quote_from: int | None = None) -> bytes:
    """Return `columns` as a CSV file. Header cells from index `quote_from` on are quoted, for `is_export`."""
    quote_from = len(columns) if quote_from is None else quote_from
    text, header = io.StringIO(), list(map(escape_formula, columns))
    writer = csv.writer(text)
    writer.writerow(header[:quote_from])
    if header[quote_from:]:
        text.seek(text.tell() - len(writer.dialect.lineterminator))
        text.write(",")
        csv.writer(text, quoting=csv.QUOTE_ALL).writerow(header[quote_from:])
    writer.writerows(zip(*columns.values(), strict=True))
    content = text.getvalue()
    # Excel requires the byte-order mark for text that is not ASCII.
    return content.encode("utf-8" if content.isascii() else "utf-8-sig", errors="backslashreplace")
