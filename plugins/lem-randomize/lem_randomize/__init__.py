"""LEM3's randomize action: add random designs, or restart."""

from typing import ClassVar, Literal

import attrs
from attrs.validators import ge, in_

import lem_framework as lem
from lem_randomize.stagnation import StagnationDetector

__all__ = ["Randomize"]


@attrs.frozen(eq=False)
class Randomize:
    """Adds random designs to the population, or replaces the population with them."""

    name: ClassVar[str] = "randomize"
    capabilities: ClassVar = lem.Capabilities(multiple_objectives=True)

    mode: Literal["add", "restart"] = attrs.field(default="restart", validator=in_(("add", "restart")))
    """`add` keeps the population, and `restart` empties it, except under noise."""
    patience: int = attrs.field(default=0, validator=ge(0))
    """Act only after this many consecutive designs per real variable without progress. With 0, act whenever chosen."""

    @lem.hookimpl
    def lem_actions(self) -> list[lem.Action]:
        return [self]

    def propose(self, search: lem.Search, count: int) -> lem.Points:
        if self.patience and not search.state(self, StagnationDetector).has_stagnated(search, self.patience):
            return search.history.points[:0]
        if self.mode == "restart" and not search.is_noisy:
            search.restart()
        return search.region.sample(count, search.rng)
