"""Styles and helpers that the plots share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import plotly.graph_objects as go

import lem_framework as lem
from lem_framework.language import Variable
from lem_report.columns import format_labels
from lem_report.labels import format_plot_labels

MAX_MARKERS = 1000
"""The maximum number of designs per category in a plot."""
BLUE, RED, AMBER, GREY, TEXT_COLOUR = "#1f6fb5", "#c8372d", "#d98e04", "#9aa3ad", "#1c2530"
MARKERS: dict[str, dict[str, Any]] = {
    "feasible": {"color": GREY, "size": 6},
    "good": {"color": BLUE, "size": 7},
    "infeasible": {"color": AMBER, "size": 6, "symbol": "circle-open"},
    "failed": {"color": RED, "size": 7, "symbol": "x"},
    "turned down": {"color": "#8552a1", "size": 6, "symbol": "square-open"},
    "best": {"color": "#ffd23f", "size": 14, "symbol": "star", "line": {"color": TEXT_COLOUR, "width": 1}},
}
_MAX_TICKS = 20
_AXIS_STYLE = {"gridcolor": "#e8ebef", "zeroline": False, "automargin": True, "exponentformat": "e", "minexponent": 6}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": TEXT_COLOUR},
        "margin": {"l": 10, "r": 10, "t": 32, "b": 10},
        # The toolbar has the top margin, so the legend is below the plot.
        "legend": {"orientation": "h", "x": 0, "xref": "container", "y": 0, "yref": "container", "yanchor": "bottom"},
        "xaxis": _AXIS_STYLE,
        "yaxis": _AXIS_STYLE,
    }
}


def create_figure(traces: Iterable[object], **layout: Any) -> go.Figure:
    return go.Figure(list(traces), {"template": _TEMPLATE, "height": 360} | layout)


def subsample_rows(mask: lem.Mask, name: str, max_count: int = MAX_MARKERS) -> tuple[lem.Rows, str]:
    """Return at most `max_count` evenly spaced rows of `mask`, and a legend label that gives the stride."""
    rows = np.flatnonzero(mask)
    stride = max(1, -(-len(rows) // max_count))
    return rows[::stride], name if stride == 1 else f"{name} (1 in {stride})"


def build_label_ticks(variable: Variable) -> dict[str, Any]:
    """Return the axis ticks of a labelled `variable`, or an empty dict for a numeric one."""
    labels = format_labels(variable)
    stride = len(labels) // _MAX_TICKS + 1
    levels = list(range(0, len(labels), stride))
    return {"tickvals": levels, "ticktext": format_plot_labels(labels[::stride])} if labels else {}


def build_numeric_axis(values: lem.Floats, *, log: bool, margin: float = 0.06) -> dict[str, Any]:
    """Return an axis that spans the finite `values`, extended by the fraction `margin` on both sides."""
    # With this format, the automatic ticks of a log axis are complete numbers at every zoom level.
    axis = {"type": "log", "tickformat": ".7~g"} if log else {"type": "linear", "tickformat": ""}
    values = values[np.isfinite(values)]
    low, high = (np.log10 if log else np.array)([values.min(), values.max()] if len(values) else [1.0, 1.0]).tolist()
    padding = margin * high - margin * low or margin * (abs(low) or 1)
    return axis | {"range": [low - padding, high + padding]}


def build_error_bars(standard_errors: lem.Floats) -> dict[str, Any]:
    return {"array": np.nan_to_num(standard_errors).tolist(), "thickness": 1, "width": 3, "color": TEXT_COLOUR}


def needs_log_scale(values: lem.Floats) -> bool:
    return bool(len(values) and 0 < values.min() < values.max() / 100)


def is_log_distributed(values: lem.Floats) -> bool:
    """Unlike `needs_log_scale`, be false for evenly spread `values` of which one happens to be near zero."""
    return needs_log_scale(values) and bool(np.median(values) < values.max() / 10)
