"""The convergence plot: the best value, or the hypervolume, against the number of evaluations."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

import lem_framework as lem
from lem_report.columns import HistoryColumns
from lem_report.drawing import (
    BLUE,
    MARKERS,
    MAX_MARKERS,
    build_error_bars,
    build_numeric_axis,
    create_figure,
    needs_log_scale,
    subsample_rows,
)
from lem_report.labels import format_title

_BEST_LINE = {"color": BLUE, "shape": "hv", "width": 2.5}
_LAST_GAIN_COUNT = 4
_MIN_RELATIVE_GAIN = 1e-3
_MAX_GAIN_RATIO = 10
_MIN_MAGNIFICATION = 3

_Subplot = tuple[list[go.Scatter], dict[str, Any]]
"""The traces and their y axis."""


def plot_progress(result: lem.Result) -> go.Figure:
    """Plot each value and the best so far, with the last gains magnified. Failures are marked in a separate subplot.

    Under noise, plot the estimate for the recommended design, and with several objectives the hypervolume.
    """
    columns = HistoryColumns(result)
    traces, yaxis = (_plot_hypervolume if columns.has_front else _plot_values)(result, columns)
    gain_traces, gain_axis = _plot_last_gains(columns, yaxis)
    rows, legend_label = subsample_rows(columns.failed, "failed")
    reasons = [result.history.outcomes[row].reason for row in rows]
    failures = _create_markers(columns, rows, np.zeros(len(rows)), name=legend_label, marker=MARKERS["failed"])
    failures.update(yaxis="y2", hovertext=[*map(format_title, reasons)], hoverinfo="x+text")
    bottom = 0.08 if len(rows) else 0
    return create_figure(
        [trace for trace in [*traces, *gain_traces, failures] if len(trace.x)],
        showlegend=True,
        height=480 if gain_traces else 360,
        xaxis={"title": "evaluations", "anchor": "free", "position": 0, "tickformat": ",d"}
        | ({"dtick": 1} if columns.evaluated.sum() < 10 else {}),
        yaxis=yaxis | {"domain": [0.48 if gain_traces else bottom, 1]},
        yaxis2={"domain": [0, 0.06], "visible": False, "fixedrange": True},
        yaxis3=gain_axis | {"domain": [bottom, 0.42]},
    )


def _create_markers(columns: HistoryColumns, rows: lem.Rows, y: lem.Floats, **style: Any) -> go.Scatter:
    return go.Scatter(x=columns.evaluation_counts[rows], y=y, customdata=rows.tolist(), mode="markers", **style)


def _plot_hypervolume(result: lem.Result, columns: HistoryColumns) -> _Subplot:
    volumes = result.compute_hypervolumes()
    rows = np.flatnonzero(np.diff(volumes, prepend=-1) > 0)
    rows = np.append(rows, np.arange(len(volumes))[-1:])
    name = "hypervolume of the readings" if columns.has_noise else "hypervolume"
    line = go.Scatter(x=columns.evaluation_counts[rows], y=volumes[rows], name=name, mode="lines", line=_BEST_LINE)
    return [line], {"title": "hypervolume", "rangemode": "tozero"}


def _plot_values(result: lem.Result, columns: HistoryColumns) -> _Subplot:
    values, traces = columns.penalized_values[:, 0], []
    readings = columns.recommended & columns.has_noise
    for name, mask, marker in (
        ("feasible", columns.feasible & ~readings, "feasible"),
        ("infeasible", columns.infeasible & ~readings, "infeasible"),
        ("readings of the best", readings, "good"),
    ):
        rows, legend_label = subsample_rows(mask, name)
        traces.append(_create_markers(columns, rows, values[rows], name=legend_label, marker=MARKERS[marker]))
        reported = np.array([result.history.outcomes[row].standard_error for row in rows], dtype=float)
        traces[-1].update(opacity=0.6, error_y=build_error_bars(reported) if (reported > 0).any() else None)

    rows = columns.improvement_rows
    visible_values = values[rows] if len(rows) else values[readings]
    if len(rows):
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_MARKERS)).astype(int)]
        x, y = columns.evaluation_counts[[*rows, -1]], values[[*rows, rows[-1]]]
        traces.append(go.Scatter(x=x, y=y, name="best so far", mode="lines", line=_BEST_LINE))
    if len(rows := result.recommendation.rows):
        estimate = result.recommendation.values[:, 0] + (values - columns.values[:, 0])[rows]
        traces.append(_create_markers(columns, rows, estimate, name="best", marker=MARKERS["best"]))
        if (errors := result.recommendation.standard_errors) is not None:
            traces[-1].update(name="best: estimate ± standard error", error_y=build_error_bars(errors[:, 0]))
            x, line = columns.evaluation_counts[[0, -1]], {"color": BLUE, "dash": "dot", "width": 1}
            traces.append(
                go.Scatter(x=x, y=estimate.repeat(2), mode="lines", line=line, showlegend=False, name="estimate")
            )
            visible_values = np.r_[visible_values, estimate - errors[0], estimate + errors[0], estimate]

    finite_values = values[columns.feasible if columns.feasible.any() else columns.infeasible]
    log = needs_log_scale(np.r_[finite_values, visible_values[np.isfinite(visible_values)]])
    if not log and len(finite_values):  # Outliers would compress the other values.
        finite_values = np.quantile(finite_values, [0.02, 0.98], method="nearest")
    title = format_title(columns.objective_names[0] + " with penalty" * columns.has_penalties)
    axis = build_numeric_axis(np.r_[finite_values, visible_values], log=log)
    return traces, axis | {"title": title, "visible": bool(len(finite_values))}


def _plot_last_gains(columns: HistoryColumns, main_axis: dict[str, Any]) -> _Subplot:
    """Return the end of the best-so-far line on an axis of its own, unless `main_axis` already resolves it."""
    rows = columns.improvement_rows
    if columns.has_front or len(rows) < 3:
        return [], {}
    values = columns.penalized_values[rows, 0]
    gains, remaining_gains = np.abs(np.diff(values / 2)), np.abs(values[1:] / 2 - values[-1] / 2)
    is_large = gains >= _MIN_RELATIVE_GAIN * abs(values[-1] / 2)
    indices = np.flatnonzero(is_large if is_large.sum() > 1 else gains)[-_LAST_GAIN_COUNT:]
    # A gain that is much larger than all later ones together would hide them.
    start = int(max([indices[0], *indices[:-1][(gains / _MAX_GAIN_RATIO > remaining_gains)[indices[:-1]]] + 1]))
    ends = (np.log10 if main_axis["type"] == "log" else np.array)(values[[start, -1]])
    if np.ptp(ends / 2) > np.ptp(np.divide(main_axis["range"], 2)) / _MIN_MAGNIFICATION:
        return [], {}
    rows, values = rows[start:], values[start:]
    x, y = columns.evaluation_counts[[*rows, -1]], np.r_[values, values[-1]]
    traces = [
        go.Scatter(x=x, y=y, mode="lines", line=_BEST_LINE, hoverinfo="skip"),
        _create_markers(columns, rows[-MAX_MARKERS:], values[-MAX_MARKERS:], marker=MARKERS["good"]),
    ]
    axis = build_numeric_axis(values, log=False, margin=0.1) | {"title": "last gains"}
    return [trace.update(name="last gains", yaxis="y3", showlegend=False) for trace in traces], axis
