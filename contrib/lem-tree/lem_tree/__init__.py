"""A decision tree as the learner."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from attrs.validators import ge, in_, le

import lem_framework as lem
from lem_tree.columns import EncodedColumn

__all__ = ["Tree"]

_ExcludedRows = dict[int, lem.Rows]
"""For each column that is split on the path to a leaf, the examples in the sibling branches."""


@attrs.frozen(eq=False)
class Tree:
    """Grows scikit-learn's decision tree in full, and makes a rule of each leaf with positive examples."""

    name: ClassVar[str] = "tree"

    criterion: Literal["gini", "entropy"] = attrs.field(default="gini", validator=in_(("gini", "entropy")))
    """The impurity measure that selects a split."""
    generality: float = attrs.field(default=0.5, validator=[ge(0), le(1)])
    """The default position of a range's bounds: 0 at the positive examples, 1 at the negative ones."""

    @lem.hookimpl
    def lem_learn(self, search: lem.Search, examples: lem.Examples) -> lem.Hypothesis:
        if not (positive_count := len(examples.positive)):
            return lem.Hypothesis(())
        attributes, cuts = examples.representation.attributes, examples.representation.cuts
        table = examples.representation.table(np.concatenate([examples.positive, examples.negative]))
        generality = self.generality if examples.generality is None else examples.generality
        # A condition is false where its attribute is absent, so each pattern of absent attributes gets its own tree.
        patterns, pattern_indices = np.unique(~np.isnan(table[:positive_count]), axis=0, return_inverse=True)
        rules = []
        for pattern_index, present in enumerate(patterns):
            rows = np.concatenate(
                [np.flatnonzero(pattern_indices.ravel() == pattern_index), np.arange(positive_count, len(table))]
            )
            positive = rows < positive_count
            columns = [
                EncodedColumn(attribute, values, positive, cuts.get(attribute))
                for attribute, values, is_present in zip(attributes, table[rows].T, present, strict=True)
                if is_present
            ]
            for leaf_rows, excluded_rows in self._iterate_positive_leaves(columns, positive, search.rng):
                conditions = tuple(
                    columns[column_index].build_condition(leaf_rows, excluded_rows[column_index], generality)
                    for column_index in sorted(excluded_rows)
                )
                rules.append(lem.Rule(conditions, int(lem.Rule(conditions).holds(examples.positive).sum())))
        return lem.Hypothesis(tuple(sorted(dict.fromkeys(rules), key=lambda rule: -rule.coverage)))

    def _iterate_positive_leaves(
        self, columns: list[EncodedColumn], positive: lem.Mask, rng: np.random.Generator
    ) -> Iterator[tuple[lem.Rows, _ExcludedRows]]:
        """Fit a tree, and yield each leaf's positive examples with the examples that its path excludes."""
        from sklearn.tree import DecisionTreeClassifier  # Deferred: the import takes about a second.

        if not columns:
            yield np.flatnonzero(positive), {}
            return
        codes = np.column_stack([column.codes for column in columns]).astype(np.float32)
        classifier = DecisionTreeClassifier(criterion=self.criterion, random_state=int(rng.integers(2**32)))
        tree: Any = classifier.fit(codes, positive).tree_
        nodes: list[tuple[int, lem.Rows, _ExcludedRows]] = [(0, np.arange(len(codes)), {})]
        while nodes:
            node, rows, excluded_rows = nodes.pop()
            if not positive[rows].any():
                continue
            if tree.children_left[node] < 0:
                yield rows[positive[rows]], excluded_rows
                continue
            column_index = int(tree.feature[node])
            goes_left = codes[rows, column_index] <= tree.threshold[node]
            for child, in_child in ((tree.children_left[node], goes_left), (tree.children_right[node], ~goes_left)):
                nodes.append(
                    (
                        child,
                        rows[in_child],
                        excluded_rows
                        | {column_index: np.append(excluded_rows.get(column_index, rows[:0]), rows[~in_child])},
                    )
                )
