"""Rendering of the HTML report."""

import contextlib
import datetime
import json
import os
import shlex
from pathlib import Path
from typing import Any

import jinja2
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

import lem_framework as lem
from lem_framework.errors import JournalError
from lem_framework.journal import read_last_start
from lem_framework.journal.records import Start
from lem_framework.result.front_table import find_balanced_index
from lem_framework.result.summary import (
    describe_infeasibility,
    format_estimate,
    format_margins,
    format_outputs,
    get_displayed_outputs,
    get_displayed_row,
)
from lem_report.bars import MAX_BARS, plot_actions, plot_importance
from lem_report.columns import HistoryColumns
from lem_report.failures import find_rule_example, summarize_failures
from lem_report.front import plot_front
from lem_report.limits import MAX_STRIPS, build_strips
from lem_report.parallel import MAX_AXES, plot_parallel
from lem_report.progress import plot_progress
from lem_report.rules import plot_rule
from lem_report.table import build_table

_MAX_CARD_ITEMS = 100
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lem_report"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters |= {"thousands": "{:,}".format, "shell_quote": shlex.quote, "repr": repr}


def write_report(result: lem.Result, path: str | os.PathLike[str]) -> Path:
    """Write a self-contained HTML report to `path` and return it. Only an earlier report is overwritten."""
    path = Path(path)
    if path.is_file() and path.stat().st_size and not _is_report(path):
        raise lem.ProblemError(f"{path} exists and is not a report, so it is not overwritten. Name another file")
    columns, history = HistoryColumns(result), result.history
    page = _TEMPLATES.get_template("report.html").render(
        result=result,
        start=_read_start(result),
        written=datetime.datetime.now().astimezone(),
        explanation=result.explanation,
        columns=columns,
        card=_build_card(result, columns),
        failures=summarize_failures(history, columns.failed),
        rule_examples=[find_rule_example(history, rule) for rule in result.failure_rules],
        strips=build_strips(result, columns),
        table=build_table(result),
        figures={name: json.loads(figure.to_json()) for name, figure in _create_figures(result, columns).items()},
        plotly=get_plotlyjs(),
        max_card_items=_MAX_CARD_ITEMS,
        max_axes=MAX_AXES,
        max_bars=MAX_BARS,
        max_strips=MAX_STRIPS,
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
    return path


def _create_figures(result: lem.Result, columns: HistoryColumns) -> dict[str, go.Figure]:
    figures, explanation = {}, result.explanation
    if columns.has_front and columns.recommended.any():
        figures["front"] = plot_front(result)
    if len(result.history):
        figures["parallel"] = plot_parallel(result)
    if not columns.rejected.all():
        figures["progress"] = plot_progress(result)
    if columns.evaluated.any():
        figures["actions"] = plot_actions(result)
    if explanation.importance:
        figures["importance"] = plot_importance(result)
    for category, rules in (("good", explanation.rules), ("failing", explanation.failure_rules)):
        figures |= {f"{category}-{number}": plot_rule(result, rule) for number, rule in enumerate(rules, 1)}
    return figures


def _build_card(result: lem.Result, columns: HistoryColumns) -> dict[str, Any]:
    """Return the data of the first card: the best design, a balanced one on the front, or else the closest."""
    recommendation, row = result.recommendation, get_displayed_row(result)
    if columns.has_front and len(recommendation.rows):
        index = find_balanced_index(recommendation.values * result.problem.specification.signs)
        return {"row": int(recommendation.rows[index]), "margins": {}}
    margins = format_margins(result.constraints)
    return {
        "row": row,
        "design": {} if row is None else result.evaluation(row).design,
        "estimate": format_estimate(result.history, recommendation) if len(recommendation.rows) else "",
        "margins": margins,
        "sections": {
            "Constraints": margins,
            "Outputs": format_outputs(get_displayed_outputs(result)),
            "At a bound": result.active_bounds,
        },
        "infeasibility_causes": describe_infeasibility(result),
    }


def _read_start(result: lem.Result) -> Start | None:
    """Return the run's budget and error, which only its journal has. That may have been moved since."""
    with contextlib.suppress(JournalError):
        return read_last_start(result.journal) if result.journal else None
    return None


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="lem-report">' in file.read(200)
