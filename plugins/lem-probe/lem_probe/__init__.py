"""LEM3's probe action: new designs by varying good ones, with no learning."""

from typing import ClassVar, Literal

import attrs
from attrs.validators import deep_iterable, gt, in_, le, min_len

import lem_framework as lem
from lem_probe.coordinate_search import CoordinateSearch
from lem_probe.variation import GeneticVariation

__all__ = ["Probe"]

Operator = Literal["mutation", "crossover", "one-at-a-time"]


@attrs.frozen(eq=False)
class Probe:
    """Varies good designs by mutation and crossover, or one variable at a time."""

    name: ClassVar[str] = "probe"

    operators: tuple[Operator, ...] = attrs.field(
        default=("mutation", "crossover", "one-at-a-time"),
        validator=[deep_iterable(in_(("mutation", "crossover", "one-at-a-time"))), min_len(1)],
    )
    """Mutation and crossover form the action `probe`; `one-at-a-time` is an action of its own."""
    mutation_size: float = attrs.field(default=0.1, validator=[gt(0), le(1)])
    """The largest standard deviation of a mutation, as a fraction of the variable's range."""

    @lem.hookimpl
    def lem_actions(self) -> list[lem.Action]:
        actions: list[lem.Action] = []
        if {"mutation", "crossover"} & set(self.operators):
            size = self.mutation_size if "mutation" in self.operators else 0.0
            actions.append(GeneticVariation(mutation_size=size, crossover="crossover" in self.operators))
        if "one-at-a-time" in self.operators:
            actions.append(CoordinateSearch())
        return actions
