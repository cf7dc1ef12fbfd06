"""Compares rules with a pruned decision tree on measured tables: both learn from some rows and predict the rest."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from yardstick.tables import CSV_TABLES

import lem_framework as lem
from explanations.tree import PrunedTree

TABLE_NAMES = [name for name, table in CSV_TABLES.items() if len(table.signs) == 1]


class MeasuredTable:
    def __init__(self, name: str, data_directory: Path) -> None:
        table = CSV_TABLES[name]
        frame = pd.read_csv(data_directory / f"{table.stem}.csv")
        ((objective, self._sign),) = table.signs.items()
        *inputs, output = (
            frame.columns[key] if isinstance(key, int) else key for key in (*table.nominal, *table.ordered, objective)
        )
        domains = {
            column: (lem.Nominal if index < len(table.nominal) else lem.Ordinal)(sorted(set(frame[column].tolist())))
            for index, column in enumerate(inputs)
        }
        self._problem = lem.Problem(domains, maximize=self._sign < 0, noisy=False)
        designs = (dict(zip(inputs, row, strict=True)) for row in frame[inputs].itertuples(index=False))
        self._points = np.array(list(map(self._problem.space.encode, designs)))
        self._values = frame[output].to_numpy(float)
        self.failed = np.isnan(self._values)

    def explain_rows(self, rows: lem.Rows) -> lem.Explanation:
        designs = map(self._problem.space.decode, self._points[rows])
        return (
            lem.Optimizer(self._problem, initial=list(zip(designs, self._values[rows], strict=True)))
            .result()
            .explanation
        )

    def compare_with_tree(self, row_count: int, seed: int) -> tuple[list[float], list[float]]:
        """Return the metrics of `_compare_rules` for the failures and for the good designs.

        Good is what the explanation calls good, for the tree too. If it marks no design, good is the best tenth.
        """
        training, test = np.split(np.random.default_rng(seed).permutation(len(self._points)), [row_count])
        explanation, values = self.explain_rows(training), self._sign * self._values
        failures = self._compare_rules(explanation.failure_rules, self.failed, training, test)
        threshold = np.nanquantile(values[training], 0.1)
        if explanation.good_rows:
            threshold = values[training[list(explanation.good_rows)]].max()
        if explanation.rules:
            threshold = self._sign * explanation.rules[0].threshold
        training, test = training[~self.failed[training]], test[~self.failed[test]]
        return failures, self._compare_rules(explanation.rules, values <= threshold, training, test)

    def _compare_rules(
        self, findings: Sequence[lem.Finding], positive: lem.Mask, training: lem.Rows, test: lem.Rows
    ) -> list[float]:
        """Return the percentage of positives, then the error percentages and condition counts of rules and tree."""
        if not positive.any():
            return [math.nan] * 5
        space, rules = self._problem.space, tuple(finding.rule for finding in findings)
        tree = PrunedTree(space, space.to_unit(self._points[training]), positive[training])
        return [
            100 * positive[test].mean(),
            100 * np.mean(lem.Hypothesis(rules).holds(self._points[test]) != positive[test]),
            100 * np.mean(tree.predict_positives(space.to_unit(self._points[test])) != positive[test]),
            sum(len(rule.conditions) for rule in rules),
            tree.count_conditions(),
        ]
