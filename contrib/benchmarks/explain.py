"""Evaluate the explanations of runs with planted rules, of runs with nothing to explain, and of measured tables."""

import argparse
import time
from collections.abc import Iterator
from itertools import product, starmap
from pathlib import Path

import numpy as np
from explanations.measured import TABLE_NAMES, MeasuredTable
from explanations.planted import FAILURE_KINDS, NULL_KINDS, OBJECTIVE_KINDS, PlantedProblem, create_planted_problem
from explanations.tree import PrunedTree
from markdown_table import print_table

import lem_framework as lem

TEST_SET_SIZE = 20_000


def generate_runs(
    kind: str, options: argparse.Namespace, size: int, noise: float = 0.0
) -> Iterator[tuple[PlantedProblem, lem.Result]]:
    """Yield a run of `size` evaluations for each seed. The runs are cached in `options.histories`."""
    for seed in range(options.first_seed, options.first_seed + options.runs):
        planted = create_planted_problem(kind, seed, noise)
        path = options.histories / f"{options.search or options.plugins} {kind} {noise} {size} {seed}.npy"
        space = planted.problem.space
        if not path.exists():
            result = lem.optimize(
                planted.problem, size, seed=seed, plugins=options.search or options.plugins, journal=False
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.column_stack([result.history.points, result.history.values]))
        observations = [(space.decode(row[:-1]), row[-1]) for row in np.load(path)]
        yield planted, lem.Optimizer(planted.problem, initial=observations, plugins=options.plugins).result()


def compare_with_tree(planted: PlantedProblem, result: lem.Result) -> list[float]:
    space, history = planted.problem.space, result.history
    test_points = space.from_unit(np.random.default_rng(0).random((TEST_SET_SIZE, len(space))))
    expected = planted.is_failing(space.to_unit(test_points))
    rules_start = time.process_time()
    rules = [finding.rule for finding in result.failure_rules]
    tree_start = time.process_time()
    tree = PrunedTree(space, history.unit, np.isinf(history.values))
    return [
        100 * np.mean(lem.Hypothesis(tuple(rules)).holds(test_points) == expected),
        100 * np.mean(tree.predict_positives(space.to_unit(test_points)) == expected),
        sum(len(rule.conditions) for rule in rules),
        tree.count_conditions(),
        tree.split_count,
        tree_start - rules_start,
        time.process_time() - tree_start,
    ]


def report_failure_rules(options: argparse.Namespace) -> None:
    def generate_rows() -> Iterator[list[object]]:
        means = []
        for kind, noise, size in product(FAILURE_KINDS, (0.0, 0.05), (1000, 200)):
            means.append(
                np.mean([compare_with_tree(*run) for run in generate_runs(kind, options, size, noise)], axis=0)
            )
            yield [kind, f"{noise:.0%}", f"{size:,}", *(f"{mean:.1f}" for mean in means[-1])]
        yield ["**all**", "", "", *(f"**{mean:.1f}**" for mean in np.mean(means, axis=0))]

    metrics = "Right, %", "Tree", "Conditions", "Tree", "Tree's splits", "CPU s", "Tree"
    print_table(["Planted", "Random failures", "Evaluations", *metrics], generate_rows())


def report_good_rules(options: argparse.Namespace) -> None:
    def compute_row(kind: str, size: int) -> list[object]:
        checks = []
        for planted, result in generate_runs(kind, options, size):
            names = {name for rule in result.rules for name in rule.variables}
            checks.append([bool(names) and names <= planted.relevant, {*[*result.importance][:3]} == planted.relevant])
        return [kind, f"{size:,}", len(checks), *np.sum(checks, axis=0), sum(map(all, checks))]

    header = ["Objective", "Evaluations", "Runs", "Rules name only the 3", "The 3 are ranked first", "Both"]
    print_table(header, starmap(compute_row, product(OBJECTIVE_KINDS, (1000, 200))))


def report_false_positives(options: argparse.Namespace) -> None:
    def compute_row(kind: str, size: int) -> list[object]:
        false_positives = [
            bool(result.failure_rules if kind == "coin flips" else result.rules or result.importance)
            for _, result in generate_runs(kind, options, size)
        ]
        return [kind, size, len(false_positives), sum(false_positives)]

    header = ["Nothing to find", "Evaluations", "Runs", "Runs that claim a rule"]
    print_table(header, starmap(compute_row, product(NULL_KINDS, (200, 50))))


def report_measured_tables(options: argparse.Namespace) -> None:
    seeds, means = range(options.first_seed, options.first_seed + options.runs), {}
    for name, size in product(TABLE_NAMES, (100, 300)):
        table = MeasuredTable(name, options.data)
        means[name, size] = np.mean([table.compare_with_tree(size, seed) for seed in seeds], axis=0)
    for index, target in enumerate(("Failing", "Good")):
        metrics = {key: mean[index] for key, mean in means.items() if not np.isnan(mean[index]).any()}
        rows = [[*key, *(f"{mean:.1f}" for mean in row)] for key, row in metrics.items()]
        rows.append(["**all**", "", *(f"**{mean:.1f}**" for mean in np.mean(list(metrics.values()), axis=0))])
        print_table(["Table", "Rows", f"{target}, %", "Wrong, %", "Tree", "Conditions", "Tree"], rows)


def main() -> None:
    tables = {"failures": report_failure_rules, "good": report_good_rules, "nothing": report_false_positives}
    tables["measured"] = report_measured_tables
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=list(tables))
    parser.add_argument("--histories", type=Path, default=Path("runs"), help="cache directory for the runs")
    parser.add_argument("--data", type=Path, default=Path(), help="the directory of the measured tables")
    parser.add_argument("--plugins", default="default")
    parser.add_argument("--search", help="other plugins for the runs than for their explanations")
    parser.add_argument("--runs", type=int, default=10, help="number of runs per table row")
    parser.add_argument("--first-seed", type=int, default=101)
    options = parser.parse_args()
    for name in options.tables:
        tables[name](options)


if __name__ == "__main__":
    main()
