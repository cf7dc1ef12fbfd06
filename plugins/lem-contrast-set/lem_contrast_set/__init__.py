"""Infeasible designs as a contrast set: section 3.2.3 of Wojtusiak (2006)."""

from typing import ClassVar, Literal

import attrs
import numpy as np
from attrs.validators import ge, in_, instance_of, le

import lem_framework as lem

__all__ = ["ContrastSet"]

_POOL_FACTOR = 10  # Recent and random history rows examined, each, per design of the contrast set.


@attrs.frozen(eq=False)
class ContrastSet:
    """Adds infeasible designs to the L-group, so that the rules about good designs exclude them."""

    name: ClassVar[str] = "contrast-set"
    requires: ClassVar[tuple[str, ...]] = ("lem_learn",)

    size: int = attrs.field(default=100, validator=[instance_of(int), ge(1)])
    """The maximum number of infeasible designs added to the L-group in one step."""
    subset: Literal["nearest", "random"] = attrs.field(default="nearest", validator=in_(("nearest", "random")))
    """Which designs are added if there are more than `size`: the nearest to the H-group, or a random sample."""
    flexibility: float = attrs.field(default=0.05, validator=[ge(0), le(1)])
    """The fraction of designs instantiated outside the rules, with a density that decreases with distance."""

    @lem.hookimpl
    def lem_constrain_examples(self, search: lem.Search, examples: lem.Examples) -> lem.Examples | None:
        history = search.history
        rows = self._sample_pool(search)
        rows = rows[history.infeasible(rows)]
        # Designs that violate a graded constraint can be ranked, and so may be in one of the groups already.
        if len(ranked_rows := rows[history.usable(rows)]):
            rows = np.setdiff1d(rows, np.intersect1d(ranked_rows, search.population), assume_unique=True)
        if not len(rows):
            return None
        if len(rows) > self.size and self.subset == "nearest":
            rows = history.nearest(rows, examples.positive, self.size)
        elif len(rows) > self.size:
            rows = search.rng.choice(rows, self.size, replace=False)
        return attrs.evolve(examples, negative=np.concatenate([examples.negative, history.points[rows]]))

    @lem.hookimpl
    def lem_constrain_hypothesis(self, hypothesis: lem.Hypothesis) -> lem.Hypothesis:
        return attrs.evolve(hypothesis, flexibility=max(hypothesis.flexibility, self.flexibility))

    def _sample_pool(self, search: lem.Search) -> lem.Rows:
        """Return all rows, or a sample of a long history. `nearest` includes the latest, which tend to be near."""
        row_count, pool_size = len(search.history), 2 * _POOL_FACTOR * self.size
        if row_count <= pool_size:
            return np.arange(row_count)
        recent_count = pool_size // 2 if self.subset == "nearest" else 0
        older_rows = search.rng.choice(row_count - recent_count, pool_size - recent_count, replace=False)
        return np.concatenate([older_rows, np.arange(row_count - recent_count, row_count)])
