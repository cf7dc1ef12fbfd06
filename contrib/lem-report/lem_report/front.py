"""The Pareto front, projected on two objectives and coloured by a third."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

import lem_framework as lem
from lem_framework.result.front_table import find_balanced_index
from lem_report.columns import HistoryColumns
from lem_report.drawing import (
    MARKERS,
    build_error_bars,
    build_numeric_axis,
    create_figure,
    is_log_distributed,
    subsample_rows,
)
from lem_report.labels import format_title

_MAX_FRONT_MARKERS = 2000


def plot_front(result: lem.Result) -> go.Figure:
    """Plot the front over the other designs. `customdata` has each marker's history row.

    `layout.meta` has, for the roles x, y and colour, the update that assigns each objective to that role.
    """
    columns, front, signs = HistoryColumns(result), result.recommendation, result.problem.specification.signs
    if not columns.has_front:
        raise lem.ProblemError("a Pareto front needs several objectives")
    indices, front_label = subsample_rows(np.ones(len(front.rows), dtype=bool), "Pareto front", _MAX_FRONT_MARKERS)
    if len(indices):
        objectives = front.values * signs
        indices = np.union1d(indices, [*objectives.argmin(axis=0), find_balanced_index(objectives)])
    traces, values = [], []
    for name, style, mask in (("dominated", "feasible", columns.feasible), ("infeasible",) * 2 + (columns.infeasible,)):
        rows, legend_label = subsample_rows(mask & ~columns.recommended, name)
        traces.append(go.Scatter(name=legend_label, marker=MARKERS[style], opacity=0.45, hoverinfo="skip"))
        values.append(columns.values[rows])
    values.append(front.values[indices])
    front_trace = go.Scatter(
        name=front_label,
        marker=MARKERS["good"] | {"size": 9, "line": {"color": "white", "width": 0.5}},
        customdata=front.rows[indices].tolist(),
        hoverinfo="x+y",
        selected={"marker": {"size": 20}},
        unselected={"marker": {"opacity": 1}},
    )
    traces.append(front_trace)
    updates: dict[str, list[Any]] = {"x": [], "y": []} | ({"colour": []} if len(signs) > 2 else {})
    for index, name in enumerate(columns.objective_names):
        arrays, front_values = [array[:, index].tolist() for array in values], values[-1][:, index]
        axis = build_numeric_axis(front_values, log=is_log_distributed(front_values), margin=0.12)
        axis["title"] = {"text": format_title(f"{name} ({'minimized' if signs[index] > 0 else 'maximized'})")}
        errors = None if front.standard_errors is None else build_error_bars(front.standard_errors[indices, index])
        for role in "xy":
            updates[role].append(
                [{role: arrays, f"error_{role}": [None, None, errors]}, {f"{role}axis": axis}, [0, 1, 2]]
            )
        if "colour" in updates:
            colours = {"marker.color": arrays[-1:], "marker.colorbar.title.text": axis["title"]["text"]}
            updates["colour"].append([colours, {}, [2]])
    if "colour" in updates:
        front_trace.marker.update(
            colorscale="Viridis", colorbar={"thickness": 10, "title": {"side": "right"}, "xpad": 4}
        )
    figure = create_figure(
        [trace.update(mode="markers") for trace in traces],
        height=440,
        showlegend=True,
        hoverdistance=40,
        meta=updates,
    )
    for index, options in enumerate(updates.values()):
        figure.plotly_update(*options[index])
    return figure
