"""A result as text: the stop reason, and the best design with its outputs, margins and active bounds."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from lem_framework.engine.history import History
from lem_framework.engine.margins import ConstraintMargin, sort_constraint_names
from lem_framework.engine.replicates import Recommendation
from lem_framework.engine.stopping import StopReason
from lem_framework.engine.trials import EARLIER
from lem_framework.errors import truncate_items
from lem_framework.language.expressions import format_number
from lem_framework.problem.outcome import Status
from lem_framework.problem.problem import Problem
from lem_framework.result.front_table import format_front

_MAX_LISTED_OUTPUTS = 20
_MAX_COMPONENTS = 6


class ResultData(Protocol):
    """The part of a `Result` that its summary shows."""

    @property
    def problem(self) -> Problem: ...
    @property
    def history(self) -> History: ...
    @property
    def stop_reason(self) -> StopReason: ...
    @property
    def rejected(self) -> int: ...
    @property
    def recommendation(self) -> Recommendation: ...
    @property
    def outputs(self) -> dict[str, Any]: ...
    @property
    def soft_violations(self) -> dict[str, float]: ...
    @property
    def constraints(self) -> dict[str, ConstraintMargin]: ...
    @property
    def active_bounds(self) -> dict[str, str]: ...
    @property
    def unmet_constraints(self) -> list[str]: ...
    @property
    def conflicting_constraints(self) -> list[str]: ...


def format_summary(result: ResultData) -> str:
    history, row = result.history, get_displayed_row(result)
    other_counts = {"turned down": result.rejected, "known before the run": history.actions.count(EARLIER)}
    counts = "".join(f", {name}: {count:,}" for name, count in other_counts.items() if count)
    lines = [f"{result.stop_reason.capitalize()}. Evaluations: {len(history) - sum(other_counts.values()):,}{counts}."]
    if not len(result.recommendation.rows):
        lines.append("No design was feasible." + ("" if row is None else " This one came closest:"))
    elif result.problem.objective_count > 1:
        return "\n".join(lines + format_front(result.problem, history, result.recommendation))
    else:
        lines.append(f"Best value: {format_estimate(history, result.recommendation)}")
    if row is not None:
        lines += [f"  {name} = {label!r}" for name, label in result.problem.space.decode(history.points[row]).items()]
        violated = {name: degree for name, degree in result.soft_violations.items() if degree}
        lines += [f"  It breaks the soft constraint {name!r} by {degree:g}." for name, degree in violated.items()]
        outputs = [f"{name} = {text}" for name, text in format_outputs(get_displayed_outputs(result)).items()]
        margins = [f"{name}: {text}" for name, text in format_margins(result.constraints).items()]
        bounds = [f"{name} ({side})" for name, side in result.active_bounds.items()]
        sections = {
            "Outputs": truncate_items(outputs, _MAX_LISTED_OUTPUTS),
            "Constraints": truncate_items(margins),
            "Variables at a bound": [_join_items(bounds)] if bounds else [],
        }
        lines += ["\n  ".join([heading, *items]) for heading, items in sections.items() if items]
    return "\n".join(lines + describe_infeasibility(result))


def format_estimate(history: History, recommendation: Recommendation) -> str:
    """Return the value of the one recommended design, and under noise its standard error."""
    value, errors = float(recommendation.values[0, 0]), recommendation.standard_errors
    if errors is None:
        return format_number(value)
    count = len(history.list_replicates(int(recommendation.rows[0])))
    basis = f"evaluations of this design: {count}"
    if math.isnan(error := float(errors[0, 0])):
        return f"{value:.6g} (an estimate with an unknown error; {basis})"
    digit_count = 2 + (math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) if value and error else 4)
    return f"{value:.{min(max(digit_count, 6), 17)}g} ± {error:.2g} (standard error; {basis})"


def get_displayed_row(result: ResultData) -> int | None:
    """Return the row of the best design, which under noise need not have the best reading, or else the closest."""
    return int(rows[0]) if len(rows := result.recommendation.rows) else result.history.best


def get_displayed_outputs(result: ResultData) -> Mapping[str, Any]:
    return {} if (row := get_displayed_row(result)) is None else result.outputs or result.history.outcomes[row].outputs


def describe_infeasibility(result: ResultData) -> list[str]:
    """Return a line for each known cause, if nothing was feasible."""
    if len(result.recommendation.rows):
        return []
    incomplete = [item.outputs for item in result.history.outcomes if item.status is Status.OK and item.value is None]
    missing_outputs = [
        name
        for name in result.problem.specification.used_outputs
        if not all(isinstance(outputs.get(name), float | np.ndarray) for outputs in incomplete)
    ]
    causes = {
        "Never met": result.unmet_constraints,
        "Never met together": result.conflicting_constraints,
        f"Outputs missing from {len(incomplete):,} of the rows": missing_outputs,
    }
    return [f"{label}: {_join_items(names)}" for label, names in causes.items() if names]


def format_outputs(outputs: Mapping[str, Any]) -> dict[str, str]:
    """Return the outputs as abbreviated text, except the returned constraints, which are shown as margins."""
    return {name: format_output(value) for name, value in outputs.items() if name != "constraints"}


def format_output(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        components = [
            f"{item:g}" if isinstance(item, float) else reprlib.repr(item) for item in value[:_MAX_COMPONENTS]
        ]
        return f"[{', '.join(components)}" + (f", ...] ({len(value):,} components)" if value[_MAX_COMPONENTS:] else "]")
    return format_number(value) if isinstance(value, float) else reprlib.repr(value)


def format_margins(margins: Mapping[str, ConstraintMargin]) -> dict[str, str]:
    """Return the state of each constraint as text: violated ones first, and then active ones."""
    return {name: _format_margin(margins[name]) for name in sort_constraint_names(margins)}


def _format_margin(constraint: ConstraintMargin) -> str:
    margin = constraint.margin
    words = {
        f"margin {margin:g}": math.isfinite(margin),
        "holds": margin == math.inf,
        "broken" if margin < 0 else "active": constraint.is_active,
        "soft": constraint.is_soft,
    }
    return ", ".join(word for word, applies in words.items() if applies)


def _join_items(items: Sequence[str]) -> str:
    return ", ".join(truncate_items(items))
