"""A rule-based classifier of the feasible area, which persists between steps."""

import attrs
import numpy as np

import lem_framework as lem


@attrs.define
class ExampleReservoir:
    """A bounded sample of the history rows of one class, feasible or infeasible."""

    capacity: int
    rows: lem.Rows = attrs.field(factory=lambda: np.empty(0, dtype=np.intp))
    _random_keys: lem.Floats = attrs.field(factory=lambda: np.empty(0))

    def add_rows(self, rows: lem.Rows, search: lem.Search, high_group: lem.Points) -> None:
        """Above `capacity`, fill half with the rows nearest to `high_group`, and the rest by reservoir sampling."""
        self.rows = np.concatenate([self.rows, rows])
        self._random_keys = np.concatenate([self._random_keys, search.rng.random(len(rows))])
        if len(self.rows) > self.capacity:
            is_near = np.isin(self.rows, search.history.nearest(self.rows, high_group, self.capacity // 2))
            retained = np.sort(np.where(is_near, -1, self._random_keys).argsort()[: self.capacity])
            self.rows, self._random_keys = self.rows[retained], self._random_keys[retained]


class FeasibleAreaModel:
    def __init__(self, max_examples: int, generality: float, lag: float) -> None:
        self.hypothesis = lem.Hypothesis()
        """Rules that cover the feasible designs."""
        self._generality, self._lag = generality, lag
        self._feasible, self._infeasible = ExampleReservoir(max_examples), ExampleReservoir(max_examples)
        self._checked_count = self._learned_count = 0
        self._is_stale = False

    def update_rules(self, search: lem.Search, examples: lem.Examples) -> bool:
        """Relearn the rules, and return True, if they misclassify a design and enough designs are new."""
        history = search.history
        if not self._is_stale and self._checked_count < len(history):
            rows = np.arange(self._checked_count, len(history))
            inside = self.hypothesis.holds(history.points[rows])
            self._is_stale = bool(np.where(inside, history.infeasible(rows), history.violations[rows] == 0).any())
        self._checked_count = len(history)
        example_count = len(self._feasible.rows) + len(self._infeasible.rows)
        if not self._is_stale or len(history) - self._learned_count < self._lag * example_count:
            return False
        rows = np.arange(self._learned_count, len(history))
        self._feasible.add_rows(rows[history.violations[rows] == 0], search, examples.positive)
        self._infeasible.add_rows(rows[history.infeasible(rows)], search, examples.positive)
        self._learned_count = len(history)
        if not len(self._feasible.rows):
            return False
        self._is_stale = False
        # Sort best first, so that a seed-based learner builds its most general rules around the best designs.
        positive, negative = history.points[history.order(self._feasible.rows)], history.points[self._infeasible.rows]
        # Use the original variables: constructed attributes separate the H- and L-groups, and change at each step.
        representation = attrs.evolve(lem.Representation.original(search.space), cuts=examples.representation.cuts)
        self.hypothesis = search.learn(lem.Examples(positive, negative, representation, self._generality))
        return True
