"""The evaluations as encoded columns, which the report's script sorts, filters and paginates."""

import base64
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lem_framework as lem
from lem_framework.engine.margins import compute_margin_columns
from lem_framework.evaluation.error_lines import find_error_line
from lem_framework.problem.redaction import redact_secrets
from lem_framework.result.summary import format_output
from lem_report.columns import HistoryColumns, format_labels, sort_variables_by_importance
from lem_report.parallel import build_axes

MAX_CELLS = 3_000_000
"""Above this number of cells, the least important columns are omitted."""
_MAX_TEXT_LENGTH = 500
_MAX_DECLARED_CONSTRAINTS = 20
_POSITION_SCALE = 10_000

_Column = dict[str, Any]


def build_table(result: lem.Result) -> dict[str, Any]:
    columns, history, space = HistoryColumns(result), result.history, result.problem.space
    rows = np.flatnonzero(~columns.rejected)
    outcomes = [history.outcomes[row] for row in rows]
    masks = [columns.recommended, columns.feasible, columns.infeasible, columns.failed]
    categories = np.select(masks, range(len(masks)), len(masks))[rows]
    category_names = [columns.recommended_label, "feasible", "infeasible", "failed", "incomplete"]
    counts, trial_ids = np.where(columns.evaluated, columns.evaluation_counts, np.nan), np.array(history.trial_ids)
    table = [_encode_numeric_column("#", counts[rows])]
    if (counts != trial_ids)[rows].any():
        table.append(_encode_numeric_column("id", trial_ids[rows]))
    table += _iterate_objective_columns(result, columns, rows)
    statuses = [
        f"failed: {outcome.reason}" if outcome.status is lem.Status.FAILED else category_names[category]
        for outcome, category in zip(outcomes, categories.tolist(), strict=True)
    ]
    table += [_encode_text_column("outcome", statuses), _encode_text_column("action", columns.actions[rows].tolist())]

    remaining_columns = max(1, MAX_CELLS // max(len(rows), 1) - len(table))
    variables = sorted(sort_variables_by_importance(result)[:remaining_columns], key=lambda variable: variable.column)
    table += [
        _encode_numeric_column(variable.name, history.points[rows, variable.column])
        | {"labels": format_labels(variable), "group": "Design"}
        for variable in variables
    ]
    remaining_columns -= len(variables)
    margins = compute_margin_columns(result.problem, history, _MAX_DECLARED_CONSTRAINTS)
    table += [
        _encode_numeric_column(f"margin: {name}", margins[name][rows]) | {"group": "Constraints"}
        for name in list(margins)[:remaining_columns]
    ]
    remaining_columns -= len(margins)
    output_names = dict.fromkeys(name for outcome in outcomes for name in outcome.outputs)
    outputs = [name for name in output_names if name not in (*columns.objective_names, "constraints")]
    table += [
        _encode_output_column(name, [outcome.outputs.get(name) for outcome in outcomes]) | {"group": "Outputs"}
        for name in outputs[: max(0, remaining_columns)]
    ]
    error_lines = {text: find_error_line(redact_secrets(text)) for text in {outcome.detail for outcome in outcomes}}
    for name, cells in (
        ("error", [error_lines[outcome.detail] for outcome in outcomes]),
        ("working directory", [outcome.folder for outcome in outcomes]),
    ):
        table += [_encode_text_column(name, cells)] if any(cells) else []
    return {
        "columns": table,
        "row_count": len(rows),
        "omitted_column_count": len(space) - len(variables) + max(0, len(outputs) - remaining_columns),
        "history_rows": _encode_array(rows, "<u4"),
        "categories": _encode_array(categories, "u1"),
        "category_names": category_names,
        "position_scale": _POSITION_SCALE,
        "positions": [
            _encode_array((positions[rows].clip(-3, 3) * _POSITION_SCALE).round(), "<i2")
            for _, (positions, _) in build_axes(result, columns)
        ],
    }


def _iterate_objective_columns(result: lem.Result, columns: HistoryColumns, rows: lem.Rows) -> Iterator[_Column]:
    """Yield the columns that sort the best design first. `sign` is -1 where a larger value is better."""
    recommendation, indices = result.recommendation, columns.recommendation_indices
    for index, (name, sign) in enumerate(zip(columns.objective_names, result.problem.specification.signs, strict=True)):
        arrays = {name + ": reading" * columns.has_noise: columns.values[:, index]}
        if columns.has_penalties:
            arrays[f"{name} with penalty"] = columns.penalized_values[:, index]
        if recommendation.standard_errors is not None:
            arrays[f"{name}: estimate"] = np.append(recommendation.values[:, index], np.nan)[indices]
            arrays[f"{name}: standard error"] = np.append(recommendation.standard_errors[:, index], np.nan)[indices]
        for heading, values in arrays.items():
            yield _encode_numeric_column(heading, values[rows]) | {"group": "Objectives", "sign": sign}
    if columns.has_penalties:
        yield _encode_numeric_column("penalty", columns.penalties[rows]) | {"group": "Objectives"}


def _encode_array(values: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _encode_numeric_column(name: str, values: NDArray[Any]) -> _Column:
    return {"name": str(name), "floats": _encode_array(values, "<f8"), "labels": [], "group": "Evaluation"}


def _encode_output_column(name: str, cells: Sequence[object]) -> _Column:
    if all(cell is None or isinstance(cell, Real) for cell in cells):
        return _encode_numeric_column(name, np.array(cells, dtype=float))
    return _encode_text_column(name, [format_output(cell) if isinstance(cell, np.ndarray) else cell for cell in cells])


def _encode_text_column(name: str, cells: Sequence[object]) -> _Column:
    texts = ["" if cell is None else str(cell)[:_MAX_TEXT_LENGTH] for cell in cells]
    levels = {text: level for level, text in enumerate(sorted({*texts} - {""}))}
    return _encode_numeric_column(name, np.array([levels.get(text) for text in texts], dtype=float)) | {
        "labels": list(levels)
    }
