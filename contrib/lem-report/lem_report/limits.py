"""Each constrained quantity against its limits, as strip plots that the page draws in SVG."""

import math
from typing import NamedTuple

import numpy as np

import lem_framework as lem
from lem_framework.engine.margins import compute_margin_columns, get_rules, sort_constraint_names
from lem_framework.engine.replicates import list_inliers
from lem_framework.language import Range
from lem_framework.language.outputs import Scope
from lem_framework.result.summary import get_displayed_row
from lem_report.columns import HistoryColumns
from lem_report.drawing import subsample_rows

MAX_STRIPS = 24
_MAX_MARKERS = 100
_PADDING_PERCENT = 8


class Strip(NamedTuple):
    """One constraint. Positions are percentages of the plot's width."""

    name: str
    condition: str
    """The text of the constraint, unless that is its name."""
    quantity: str
    reading: str
    """The quantity at the displayed design, or its range over the Pareto front."""
    allowed: tuple[float, float]
    """The positions between which the constraint holds."""
    ticks: dict[float, str]
    others: list[float]
    recommended: list[float]
    error_bar: list[float]
    """The positions of its two ends, or empty."""


def build_strips(result: lem.Result, columns: HistoryColumns) -> list[Strip]:
    """Return the strips of at most `MAX_STRIPS` constraints, with the violated and active ones first."""
    if (displayed_row := get_displayed_row(result)) is None:
        return []
    problem, history = result.problem, result.history
    margins = compute_margin_columns(problem, history, MAX_STRIPS)
    names = list(margins if columns.has_front else sort_constraint_names(result.constraints))
    rules = get_rules(problem.region) | get_rules(problem.specification)
    is_front = columns.has_front and bool(columns.recommended.any())
    (inliers,) = list_inliers(history, np.array([displayed_row]))  # The replicates that the margins average.
    rows = np.flatnonzero(columns.recommended) if is_front else np.array(inliers)
    other_rows = subsample_rows(np.isfinite(history.violations) & ~columns.recommended, "", _MAX_MARKERS)[0]
    strips = []
    for name in [name for name in names if name in margins][:MAX_STRIPS]:
        rule, condition, values = rules.get(name), None, margins[name]
        if rule is None:  # The objective returned it.
            quantity, limits, values = name, (-math.inf, problem.tolerance), problem.tolerance - values
        elif len(rule.conditions) == 1 and isinstance(condition := rule.conditions[0], Range):
            quantity, limits = str(condition.attribute), (condition.low, condition.high)
            values = _compute_attribute(history, condition, np.r_[rows, other_rows], values)
        else:
            quantity, limits = "margin", (0.0, math.inf)
        if len(readings := values[rows][np.isfinite(values[rows])]):
            text = "" if rule is None or quantity in name else str(rule)
            strips.append(_create_strip(name, text, quantity, limits, readings, values[other_rows], is_front=is_front))
    return strips


def _compute_attribute(history: lem.History, condition: Range, rows: lem.Rows, margins: lem.Floats) -> lem.Floats:
    """Return the attribute of `condition` at `rows`, and NaN elsewhere. A vector gives its most critical component."""
    values = np.full(len(history), math.nan)
    for row in rows[np.isfinite(margins[rows])].tolist():
        components = Scope(history.points[[row]], history.outcomes[row].outputs).compute_values(condition.attribute)
        values[row] = components[np.maximum(condition.low - components, components - condition.high).argmax()]
    return values


def _create_strip(
    name: str,
    text: str,
    quantity: str,
    limits: tuple[float, float],
    readings: lem.Floats,
    others: lem.Floats,
    *,
    is_front: bool,
) -> Strip:
    error_bar = np.empty(0)
    if is_front:
        reading = f"{readings.min():.6g} to {readings.max():.6g} on the front"
        readings = np.sort(readings)[np.linspace(0, len(readings) - 1, min(len(readings), _MAX_MARKERS)).astype(int)]
    else:
        error = readings.std(ddof=1) / math.sqrt(len(readings)) if np.ptp(readings) else 0
        readings = readings.mean(keepdims=True)
        reading = f"{readings[0]:.6g}" + (f" ± {error:.2g}" if error else "")
        error_bar = readings + np.array([-error, error]) if error else error_bar
    others, finite_limits = others[np.isfinite(others)], np.array([limit for limit in limits if math.isfinite(limit)])
    central_range = np.quantile(others / 2, [0.1, 0.9], method="nearest") if len(others) else others
    halves = np.r_[central_range, readings / 2, finite_limits / 2, error_bar / 2]
    low, extent = halves.min(), np.ptp(halves)

    @np.errstate(over="ignore")
    def compute_positions(values: lem.Floats) -> list[float]:
        fractions = (values / 2 - low + (not extent) / 2) / (extent or 1)
        return list((_PADDING_PERCENT + (100 - 2 * _PADDING_PERCENT) * fractions).clip(0, 100).round(1).tolist())

    tick_values, ticks = np.r_[finite_limits, 2 * low, 2 * halves.max()], dict[float, str]()
    for index, (position, value) in enumerate(zip(compute_positions(tick_values), tick_values, strict=True)):
        if all(abs(position - other) > 2.5 * _PADDING_PERCENT for other in ticks):
            ticks[position] = f"{value:.{6 if index < len(finite_limits) else 3}g}"
    start, end = compute_positions(np.array(limits))
    positions = [position for position in compute_positions(others) if 0 < position < 100]
    return Strip(
        name, text, quantity, reading, (start, end), ticks, positions, *map(compute_positions, (readings, error_bar))
    )
