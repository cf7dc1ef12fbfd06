"""Scores, and the tables and plots that show them."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from markdown_table import print_table

from lem_framework import Floats
from yardstick.runs import Row

MISSED_TARGET_PENALTY = 10  # A target that is never reached costs this many budgets.


def load_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def compute_target_costs(rows: list[Row]) -> Floats:
    """Return the calls needed for each target of each run."""
    return np.concatenate(
        [row["hits"] + [MISSED_TARGET_PENALTY * row["budget"]] * (row["targets"] - len(row["hits"])) for row in rows]
    )


def compute_score(rows: list[Row]) -> float:
    """Return the geometric mean of the target costs, or of the regrets for a noisy suite."""
    costs = [row["regret"] for row in rows] if "regret" in rows[0] else compute_target_costs(rows)
    return float(np.exp(np.mean(np.log(costs))))


def rank_optimizers(rows: list[Row]) -> dict[str, list[Row]]:
    """Return each optimizer's runs, the best score first."""
    runs = defaultdict(list)
    for row in rows:
        runs[row["optimizer"]].append(row)
    return dict(sorted(runs.items(), key=lambda item: compute_score(item[1])))


def print_scores(rows: list[Row], *, by_problem: bool) -> None:
    problems = list(dict.fromkeys(row["problem"] for row in rows)) if by_problem else []

    def format_row(optimizer: str, runs: list[Row]) -> list[object]:
        reached = sum(len(run["hits"]) for run in runs) / sum(run["targets"] for run in runs)
        infeasible = sum(run["infeasible"] for run in runs) / sum(run["calls"] for run in runs)
        milliseconds = np.median([run["ms"] for run in runs])
        subsets = [runs, *([run for run in runs if run["problem"] == problem] for problem in problems)]
        total, *problem_scores = (f"{compute_score(subset):.0f}" if subset else "" for subset in subsets)
        return [
            optimizer,
            total,
            "" if "regret" in runs[0] else f"{reached:.0%}",
            f"{infeasible:.0%}",
            f"{milliseconds:.2f}",
            len(runs),
            *problem_scores,
        ]

    header = [rows[0]["suite"], "Score", "Reached", "Infeasible", "ms/call", "Runs", *problems]
    print_table(header, (format_row(*item) for item in rank_optimizers(rows).items()))


def plot_profiles(suites: dict[str, list[Row]], path: Path) -> None:
    """Plot the fraction of targets reached against evaluations, for the best four optimizers of each suite."""
    from matplotlib.figure import Figure

    suites = {suite: rows for suite, rows in suites.items() if "regret" not in rows[0]}
    row_count = (len(suites) + 3) // 4
    figure = Figure(figsize=(13, 3 * row_count), layout="constrained")
    for index, (suite, rows) in enumerate(suites.items(), 1):
        axes = figure.add_subplot(row_count, 4, index, title=suite, xscale="log", xlabel="evaluations", ylim=(0, 1))
        calls = np.geomspace(5, max(row["budget"] for row in rows), 200)
        for name, runs in list(rank_optimizers(rows).items())[:4]:
            hits = np.sort([hit for row in runs for hit in row["hits"]])
            fraction = np.searchsorted(hits, calls, side="right") / sum(row["targets"] for row in runs)
            axes.plot(calls, fraction, "k" if name == "lem" else "--", label=name)
        axes.tick_params(which="minor", labelbottom=False)
        axes.legend(frameon=False)
    figure.supylabel("share of targets reached")
    figure.savefig(path, dpi=90)
