"""Bar charts of variable importance and of each action's contribution."""

from collections import Counter

import numpy as np
import plotly.graph_objects as go

import lem_framework as lem
from lem_report.columns import HistoryColumns
from lem_report.drawing import AMBER, BLUE, GREY, RED, create_figure
from lem_report.labels import format_plot_labels

MAX_BARS = 20
_COLOURS = (BLUE, AMBER, "#2a9d78", "#8552a1", RED, GREY)


def plot_importance(result: lem.Result) -> go.Figure:
    """Plot the importance of the `MAX_BARS` most important variables, for each objective."""
    names = list(result.importance)[:MAX_BARS]
    rankings, traces = result.explanation.importance_by_objective or {"value": result.importance}, []
    for label, ranking, colour in zip(format_plot_labels([*rankings]), rankings.values(), _COLOURS, strict=False):
        shares = [ranking.get(name, 0) for name in names]
        traces.append(go.Bar(x=shares, text=[f"{share:.1%}" for share in shares], name=label, marker_color=colour))
    return _create_bar_chart(names, traces)


def plot_actions(result: lem.Result) -> go.Figure:
    """Plot each action's share of the evaluations, and of the improvements or the recommended designs."""
    columns = HistoryColumns(result)
    names = [name for name, _ in Counter(columns.actions[columns.evaluated]).most_common()]
    is_action = np.array([columns.actions == name for name in names]).reshape(len(names), len(columns.actions))
    series = [("evaluations", GREY, is_action[:, columns.evaluated].sum(axis=1))]
    if columns.has_front or columns.has_noise:
        first_rows = [result.history.list_replicates(row)[0] for row in result.recommendation.rows.tolist()]
        series.append(("recommended designs", BLUE, is_action[:, first_rows].sum(axis=1)))
    else:
        rows = columns.improvement_rows
        gains = -2 * (is_action[:, rows[1:]] @ np.diff(result.history.values[rows] / 2))
        series += [("new bests", BLUE, is_action[:, rows].sum(axis=1)), ("gain in value", AMBER, gains + 0.0)]
    traces = []
    for title, colour, array in series:
        amounts = array.tolist()
        texts = [f"{amount:,}" if isinstance(amount, int) else f"{amount:.3g}" for amount in amounts]
        traces.append(go.Bar(x=np.divide(amounts, sum(amounts) or 1), text=texts, name=title, marker_color=colour))
    return _create_bar_chart(names, traces)


def _create_bar_chart(names: list[str], traces: list[go.Bar]) -> go.Figure:
    positions, labels = list(range(len(names))), format_plot_labels(names)
    line_count = max((label.count("<br>") + 1 for label in labels), default=1)
    max_share = max((share for trace in traces for share in trace.x), default=1)
    return create_figure(
        [bars.update(y=positions, orientation="h", textposition="outside", hoverinfo="skip") for bars in traces],
        height=110 + len(names) * (12 + 14 * max(len(traces), line_count)),
        xaxis={"tickformat": ".0%", "tickangle": 0, "range": [0, 1.4 * max_share], "fixedrange": True},
        yaxis={
            "tickvals": positions,
            "ticktext": labels,
            "autorange": "reversed",
            "showgrid": False,
        },
    ).update_yaxes(fixedrange=True, ticklabelstandoff=6)
