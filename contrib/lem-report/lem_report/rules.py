"""The plot of a rule over two of its attributes, which may be expressions such as sums or products of variables."""

import itertools
from typing import Any, NamedTuple

import attrs
import numpy as np
import plotly.graph_objects as go

import lem_framework as lem
from lem_framework import Finding, GoodRule
from lem_framework.language import Among, Condition, Expression, Range, Variable
from lem_report.columns import HistoryColumns, sort_variables_by_importance
from lem_report.drawing import (
    MARKERS,
    build_label_ticks,
    build_numeric_axis,
    create_figure,
    is_log_distributed,
    subsample_rows,
)
from lem_report.labels import format_plot_labels

_JITTER = 0.3  # In grid steps. It separates the markers of designs with the same label.


class _Axis(NamedTuple):
    coordinates: lem.Floats
    """One for each history row."""
    intervals: list[tuple[float, float]]
    """Where the conditions on the axis's attribute hold."""
    layout: dict[str, Any]


def plot_rule(result: lem.Result, rule: Finding) -> go.Figure:
    """Plot the designs so that exactly those that `rule` covers are in the shaded area.

    A design that violates a condition on a third attribute is in a separate subplot below.
    """
    points = result.history.points
    conditions: dict[Expression, list[Range | Among]] = {}
    for condition in rule.rule.conditions:
        if isinstance(condition, Among) or (isinstance(condition, Range) and not condition.is_equation):
            conditions.setdefault(condition.attribute, []).append(condition)
    variables = [
        variable for variable in sort_variables_by_importance(result) if result.problem.space.free[variable.column]
    ]
    attributes = list(dict.fromkeys([*conditions, *variables]))[:2]
    jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, (2, len(points)))
    axes = [
        _build_axis(attribute, conditions.get(attribute, []), points, offsets)
        for attribute, offsets in zip(attributes, jitter, strict=False)
    ]
    names = [attribute.name if isinstance(attribute, Variable) else str(attribute) for attribute in attributes]
    for axis, title in zip(axes, format_plot_labels(names, width=36, max_lines=4), strict=True):
        axis.layout["title"] = title
    x, y, *_ = *axes, *[_Axis(jitter[1], [(-0.5, 0.5)], {"visible": False, "range": [-0.5, 0.5]})] * 2
    plotted: list[Condition] = [condition for attribute in attributes for condition in conditions.get(attribute, [])]
    hidden_rule = lem.Rule(tuple(condition for condition in rule.rule.conditions if condition not in plotted))
    is_below = ~hidden_rule.holds(points) | np.isnan(y.coordinates)

    other_rules = lem.Hypothesis(tuple(other.rule for other in result.failure_rules if other is not rule))
    is_faded = other_rules.holds(points) & ~rule.rule.holds(points) & np.isinf(result.history.violations)
    traces = [_create_shading(x, y, "31,111,181" if isinstance(rule, GoodRule) else "200,55,45")]
    for name, mask in _categorize_designs(result, rule).items():
        rows, legend_label = subsample_rows(mask, name)
        subplots = (("y", y.coordinates, rows[~is_below[rows]]), ("y2", jitter[1], rows[is_below[rows]]))
        for index, (yaxis, coordinates, subset) in enumerate(item for item in subplots if len(item[2])):
            marker = MARKERS[name] | {
                "opacity": np.where(is_faded[subset], 0.2, 0.9) if is_faded[subset].any() else 0.9
            }
            scatter = go.Scatter(x=x.coordinates[subset], y=coordinates[subset], yaxis=yaxis, marker=marker)
            scatter.update(name=legend_label, legendgroup=name, showlegend=not index, customdata=subset.tolist())
            traces.append(scatter.update(mode="markers", hoverinfo="name"))
    return create_figure(
        traces,
        showlegend=True,
        height=400,
        xaxis=x.layout | {"anchor": "free", "position": 0},
        yaxis=y.layout | {"domain": [0.2 if is_below.any() else 0, 1]},
        yaxis2={"domain": [0, 0.15], "range": [-0.5, 0.5], "tickvals": [0], "ticktext": ["other"], "fixedrange": True},
    )


def _categorize_designs(result: lem.Result, rule: Finding) -> dict[str, lem.Mask]:
    columns, history = HistoryColumns(result), result.history
    good = np.isin(np.arange(len(history)), result.explanation.good_rows if isinstance(rule, GoodRule) else [])
    return {
        "feasible": columns.feasible & ~good,
        "infeasible": columns.infeasible,
        "turned down": columns.rejected,
        "failed": columns.failed,
        "good": good,
        "best": np.isin(np.arange(len(history)), [] if columns.has_front else result.recommendation.rows),
    }


def _create_shading(x: _Axis, y: _Axis, colour: str) -> go.Scatter:
    corners = [
        corner
        for (left, right), (low, high) in itertools.product(x.intervals, y.intervals)
        for corner in ((left, low), (right, low), (right, high), (left, high), (left, low), (None, None))
    ]
    return go.Scatter(
        x=[corner[0] for corner in corners],
        y=[corner[1] for corner in corners],
        name="rule holds",
        mode="none",
        fill="toself",
        fillcolor=f"rgba({colour},0.16)",
        hoverinfo="skip",
    )


def _build_axis(
    attribute: Expression, conditions: list[Range | Among], points: lem.Points, jitter: lem.Floats
) -> _Axis:
    values = attribute.evaluate(points)
    bounds = np.array(
        [bound for item in conditions for bound in (item.levels if isinstance(item, Among) else (item.low, item.high))],
        dtype=float,
    )
    bounds, step, ticks = bounds[np.isfinite(bounds)], 0.0, {}
    if isinstance(attribute, Variable):
        domain, ticks = attribute.domain, build_label_ticks(attribute)
        step, log, origin = domain.step or 0, domain.log, domain.low
        limits = np.array([max(origin - step / 2, origin / 2) if log else origin - step / 2, domain.high + step / 2])
    else:
        limits = np.r_[values[~np.isnan(values)], bounds]
        log, origin = is_log_distributed(limits), 0
    layout = build_numeric_axis(limits, log=log, margin=0.04)
    low, high = np.power(10, layout["range"]) if log else layout["range"]

    def round_to_grid(numbers: lem.Floats) -> lem.Floats:
        return origin + np.rint((numbers - origin) / step) * step if step else numbers

    # The conditions are constant between consecutive edges, so one value decides each interval.
    edges = np.r_[low, high, round_to_grid(bounds) - step / 2, round_to_grid(bounds) + step / 2]
    edges = np.unique(edges.clip(low, high))
    placeholder = Variable("attribute", 0, lem.Real(0, 1))
    rule = lem.Rule(tuple(attrs.evolve(condition, attribute=placeholder) for condition in conditions))
    holds = rule.holds(round_to_grid(edges[:-1] / 2 + edges[1:] / 2)[:, None])
    ends = edges[np.flatnonzero(np.diff(np.r_[False, holds, False]))].tolist()
    if log:  # Jitter must not cross zero.
        jitter = np.maximum(jitter, -0.4 * values / (step or 1))
    return _Axis(values + step * jitter, list(zip(ends[::2], ends[1::2], strict=True)), layout | ticks)
