"""An LEM run as a self-contained HTML report, and as plotly figures."""

from lem_report.bars import plot_actions, plot_importance
from lem_report.front import plot_front
from lem_report.page import write_report
from lem_report.parallel import plot_parallel
from lem_report.progress import plot_progress
from lem_report.rules import plot_rule

__all__ = [
    "plot_actions",
    "plot_front",
    "plot_importance",
    "plot_parallel",
    "plot_progress",
    "plot_rule",
    "write_report",
]
