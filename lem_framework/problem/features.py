"""The constructed inputs that models may use beside the variables."""

from collections.abc import Iterable
from typing import Self

import attrs
import numpy as np

from lem_framework.arrays import Floats, Mask, make_read_only
from lem_framework.language import Call, Expression
from lem_framework.problem.space import Space

_MIN_BOUND_RATIO = 1e-9  # A smaller lower bound stands for 0.


@attrs.frozen(eq=False)
class Features:
    """The results of `lem_construct_features`. Each model decides from the data how far it uses them."""

    log_rates: Floats = attrs.field(converter=make_read_only)
    """For each variable that may be modelled on a log scale, its range over its lower bound. 0 for the others."""
    expressions: tuple[Expression, ...]
    """The features other than a variable's logarithm."""

    @classmethod
    def from_expressions(cls, space: Space, expressions: Iterable[Expression]) -> Self:
        features = dict.fromkeys(expressions, True)
        logarithms = [Call("log", (variable,)) for variable in space.variables]
        is_positive = space.low > np.maximum(space.step / 2, _MIN_BOUND_RATIO * space.high)
        is_offered = np.array([features.pop(logarithm, False) for logarithm in logarithms])
        is_valid = is_offered & is_positive & (space.continuous | space.stepped) & ~space.log
        rates = np.zeros(len(space))
        np.divide(space.high - space.low + space.step, space.low - space.step / 2, out=rates, where=is_valid)
        return cls(rates, tuple(features))

    def apply_log_scales(self, unit: Floats, mask: Mask | bool = True) -> Floats:
        """Return the coordinates `unit` in the unit cube with a log scale for each variable of `mask` that has one."""
        columns, scaled = np.flatnonzero(self.log_rates * mask), unit.copy()
        rates = self.log_rates[columns]
        scaled[:, columns] = np.log1p(np.maximum(unit[:, columns], 0) * rates) / np.log1p(rates)
        return scaled
