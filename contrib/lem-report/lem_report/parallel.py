"""Parallel coordinates as SVG lines. Plotly's `Parcoords` needs WebGL, which remote desktops often lack."""

import numpy as np
import plotly.graph_objects as go

import lem_framework as lem
from lem_framework.language import Variable
from lem_report.columns import HistoryColumns, sort_variables_by_importance
from lem_report.drawing import (
    BLUE,
    TEXT_COLOUR,
    build_label_ticks,
    create_figure,
    needs_log_scale,
    subsample_rows,
)
from lem_report.labels import format_plot_labels

MAX_AXES = 12
MAX_LINES = 150
"""The maximum number of lines per category of design."""
_MISSING_POSITION = -0.12  # The position of a missing value, as a fraction of the axis length.

_Axis = tuple[lem.Floats, dict[float, str]]
"""Each design's position in [0, 1], and the tick labels by position."""


def plot_parallel(result: lem.Result) -> go.Figure:
    """Plot one line per design across the most important variables and the objectives, coloured by rank."""
    columns, history = HistoryColumns(result), result.history
    names, axes = zip(*build_axes(result, columns), strict=True)
    positions = np.column_stack([*(positions for positions, _ in axes), np.full(len(history), np.nan)]).round(4)
    quantiles = history.order(np.arange(len(history))).argsort() / max(columns.feasible.sum(), 1)
    others, infeasible = columns.feasible & ~columns.recommended, ~columns.feasible & ~columns.recommended
    if columns.has_front:
        categories = [("dominated", others, "#d5dae0", 0.7), ("Pareto front", columns.recommended, BLUE, 1)]
    else:
        categories = [
            ("worse half", others & (quantiles >= 0.5), "#d5dae0", 0.7),
            ("better half", others & (quantiles >= 0.1) & (quantiles < 0.5), "#9dbfdd", 0.7),
            ("best tenth", others & (quantiles < 0.1), BLUE, 1),
            ("best", columns.recommended, "#f2b600", 3),
        ]
    traces = []
    for name, mask, colour, width in [categories[0], ("not feasible", infeasible, "#eeb0aa", 0.7), *categories[1:]]:
        rows, legend_label = subsample_rows(mask, name, MAX_LINES)
        x, y = np.tile(np.arange(len(axes) + 1), len(rows)), positions[rows].ravel().tolist()
        line = {"color": colour, "width": width, "simplify": False}
        traces += [go.Scatter(x=x, y=y, name=legend_label, mode="lines", line=line)] * bool(len(rows))
    tick_x, tick_y, texts = zip(
        *((axis_index, *tick) for axis_index, (_, ticks) in enumerate(axes) for tick in ticks.items()), strict=True
    )
    font = {"size": 11, "shadow": "0 0 2px white, 0 0 2px white, 0 0 3px white, 0 0 4px white"}
    ticks = go.Scatter(
        x=tick_x, y=tick_y, text=texts, textfont=font, marker={"size": 3, "color": TEXT_COLOUR}, showlegend=False
    )
    traces.append(ticks.update(mode="markers+text", textposition="middle left", unselected_textfont_color=TEXT_COLOUR))
    return create_figure(
        traces,
        height=460,
        hovermode=False,
        dragmode="select",
        xaxis={
            "tickvals": [*range(len(axes))],
            "ticktext": format_plot_labels(names, width=12, max_lines=5),
            "tickangle": 0,
            "range": [-0.8, len(axes) - 0.7],
            "gridcolor": TEXT_COLOUR,
        },
        yaxis={"visible": False, "range": [min(*tick_y, 0) - 0.04, 1.04]},
    )


def build_axes(result: lem.Result, columns: HistoryColumns) -> list[tuple[str, _Axis]]:
    """Return the name and the axis of the most important variables, and of each objective."""
    variables, points = sort_variables_by_importance(result)[:MAX_AXES], result.history.points
    values = np.where((columns.feasible | columns.recommended)[:, None], columns.values, np.nan)
    return [
        *((variable.name, _build_variable_axis(variable, points[:, variable.column])) for variable in variables),
        *zip(columns.objective_names, map(_build_value_axis, values.T), strict=True),
    ]


def _build_variable_axis(variable: Variable, values: lem.Floats) -> _Axis:
    domain = variable.domain
    if labels := build_label_ticks(variable):
        ticks = dict(zip(labels["tickvals"], labels["ticktext"], strict=True))
    else:
        ticks = _compute_ticks(domain.low, domain.high, log=domain.log, is_integer=isinstance(domain, lem.Integer))
    return _build_axis(values, domain.low, domain.high, ticks, "absent", log=domain.log)


def _build_value_axis(values: lem.Floats) -> _Axis:
    if not len(finite_values := values[~np.isnan(values)]):
        return _build_axis(values, 0, 1, {}, "none", log=False)
    low, high, log = finite_values.min(), finite_values.max(), needs_log_scale(finite_values)
    return _build_axis(values, low, high, _compute_ticks(low, high, log=log), "none", log=log)


def _compute_ticks(low: float, high: float, *, log: bool, is_integer: bool = False) -> dict[float, str]:
    """Return up to five ticks, formatted with the fewest significant digits that keep them distinct."""
    tick_values = np.geomspace(low, high, 5) if log else 2 * np.linspace(low / 2, high / 2, 5)  # Avoids overflow.
    tick_values = np.unique(tick_values.round() if is_integer else tick_values)
    digits = next(
        digits for digits in range(3, 18) if len({f"{tick:.{digits}g}" for tick in tick_values}) == len(tick_values)
    )
    return {tick: f"{float(f'{tick:.{digits}g}'):.{max(digits, 6)}g}" for tick in tick_values}


def _build_axis(
    values: lem.Floats, low: float, high: float, ticks: dict[float, str], missing_label: str, *, log: bool
) -> _Axis:
    def normalize(numbers: lem.Floats) -> lem.Floats:
        numbers, (start, end) = (np.log(part) if log else part / 2 for part in (numbers, np.array([low, high])))
        positions: lem.Floats = (numbers - start) / (end - start) if end > start else numbers * 0 + 0.5
        return positions

    tick_labels = dict(zip(normalize(np.array([*ticks], dtype=float)).tolist(), ticks.values(), strict=True))
    return np.nan_to_num(normalize(values), nan=_MISSING_POSITION), tick_labels | (
        {_MISSING_POSITION: missing_label} if np.isnan(values).any() else {}
    )
