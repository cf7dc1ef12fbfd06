"""The immutable arguments and results of the hooks in one step of learn and instantiate."""

from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from lem_framework.arrays import Floats, Points, Rows, make_read_only
from lem_framework.language import Expression
from lem_framework.problem.space import Space


@attrs.frozen(eq=False)
class Groups:
    """The H-group, best first, and the L-group, as rows of the history."""

    high: Rows = attrs.field(converter=make_read_only)
    low: Rows = attrs.field(converter=make_read_only)


@attrs.frozen(eq=False)
class Representation:
    """The attributes that rules may use."""

    attributes: tuple[Expression, ...]
    cuts: Mapping[Expression, Floats] = attrs.field(factory=dict)
    """For a discretized attribute, the sorted values at which a condition's range may end."""

    @classmethod
    def original(cls, space: Space) -> Self:
        """Return the representation that has the user's variables, except the pinned ones."""
        return cls(tuple(variable for variable in space.variables if space.free[variable.column]))

    def table(self, points: Points) -> Floats:
        """Return a row for each point and a column for each attribute; NaN where absent or undefined."""
        columns = [attribute.evaluate(points) for attribute in self.attributes]
        return np.array(columns).reshape(len(columns), len(points)).T


@attrs.frozen(eq=False)
class Examples:
    """A training set: the rules are to cover the positive points and not the negative ones."""

    positive: Points = attrs.field(converter=make_read_only)
    negative: Points = attrs.field(converter=make_read_only)
    representation: Representation
    generality: float | None = None
    """0 asks for ranges that end at the positive examples, 1 at the negative ones. None leaves it to the learner."""
