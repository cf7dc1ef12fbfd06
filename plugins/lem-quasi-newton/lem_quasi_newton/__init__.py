"""Multistart L-BFGS on the continuous variables."""

from typing import ClassVar

import attrs
from attrs.validators import ge

import lem_framework as lem
from lem_quasi_newton.multistart import MultiStartDescent

__all__ = ["QuasiNewton"]


@attrs.frozen(eq=False)
class QuasiNewton:
    """Descends along finite-difference gradients, from the best design and then from random ones."""

    name: ClassVar[str] = "quasi-newton"

    claim: float = attrs.field(default=0.25, validator=ge(0))
    """The maximum share of designs for random restarts that gain nothing, relative to the leading action."""

    @lem.hookimpl
    def lem_actions(self) -> list[lem.Action]:
        return [MultiStartDescent(self.name, self.claim)]
