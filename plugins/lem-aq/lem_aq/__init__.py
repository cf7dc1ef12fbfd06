"""AQ rule learning: seed, star and cover."""

from collections import deque
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, instance_of, le

import lem_framework as lem
from lem_aq.conditions import generalize_rule
from lem_aq.criteria import Criteria, convert_criteria
from lem_aq.star import StarGenerator
from lem_aq.table import ExampleTable

__all__ = ["AQ"]

_CACHE_SIZE = 4


@attrs.frozen(eq=False)
class AQ:
    """Learns few, short rules that cover every positive example and no negative one."""

    name: ClassVar[str] = "aq"

    maxstar: int = attrs.field(default=3, validator=[instance_of(int), ge(1)])
    """The beam width: how many partial rules a star keeps. A wider beam is slower, and may find simpler rules."""
    generality: float = attrs.field(default=0.5, validator=[ge(0), le(1)])
    """Where ranges end if `Examples.generality` is None: 0 at the positive examples, 1 at the negative ones."""
    criteria: Criteria = attrs.field(default=(), converter=convert_criteria)
    """What selects a star's rule: `new-coverage`, `coverage` or `conditions`, or `[name, tolerance]`, in order."""

    @lem.hookimpl
    def lem_learn(self, search: lem.Search, examples: lem.Examples) -> lem.Hypothesis:
        """Cache the latest hypotheses, since the examples repeat whenever a new design enters neither group."""
        cache = search.state(self, lambda: deque[tuple[object, lem.Hypothesis]](maxlen=_CACHE_SIZE))
        key = _build_cache_key(examples)
        hypothesis = next((cached for cached_key, cached in cache if cached_key == key), None)
        if hypothesis is None:
            cache.append((key, hypothesis := self._learn_cover(examples)))
        return hypothesis

    def _learn_cover(self, examples: lem.Examples) -> lem.Hypothesis:
        """Run the sequential covering algorithm in Figure 2 of Wojtusiak (2006)."""
        if not len(examples.positive):
            return lem.Hypothesis(())
        table = ExampleTable(examples)
        star_generator = StarGenerator(table, self.maxstar, self.criteria)
        generality = self.generality if examples.generality is None else examples.generality
        uncovered = np.ones(len(examples.positive), dtype=bool)
        cover = []
        while uncovered.any():
            bounds, covered = star_generator.find_best_rule(seed=int(uncovered.argmax()), uncovered=uncovered)
            rule, covered = generalize_rule(table, bounds, covered, generality)
            cover.append((rule, covered))
            uncovered &= ~covered
        return lem.Hypothesis(_remove_redundant_rules(cover))


def _build_cache_key(examples: lem.Examples) -> object:
    representation = examples.representation
    cuts = {attribute: values.tobytes() for attribute, values in representation.cuts.items()}
    classes = [(points.dtype, points.tobytes()) for points in (examples.positive, examples.negative)]
    return classes, examples.generality, representation.attributes, cuts


def _remove_redundant_rules(cover: list[tuple[lem.Rule, lem.Mask]]) -> tuple[lem.Rule, ...]:
    """Return the rules by descending coverage, without those whose examples the other rules cover."""
    if len(cover) == 1:
        return (cover[0][0],)
    cover_counts = np.sum([covered for _, covered in cover], axis=0)
    rules = []
    for rule, covered in sorted(cover, key=lambda entry: entry[0].coverage):
        if cover_counts[covered].min() > 1:
            cover_counts -= covered
        else:
            rules.append(rule)
    return tuple(reversed(rules))
