"""The definition of an optimization problem."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from lem_framework.arrays import Design, Mask, Points
from lem_framework.errors import ProblemError
from lem_framework.language.domains import Domain
from lem_framework.problem.region import Constraints, Region, Soft
from lem_framework.problem.space import Space
from lem_framework.problem.specification import Objectives, Outputs, Specification


class Problem:
    """Variables, an objective and constraints.

    `objective` takes a design and returns its value, or `(value, constraints)` with constraints that hold at or
    below 0. It may be omitted for ask and tell. `constraints` are declared as text, and hold for every design
    passed to the objective. `feasible` is a predicate, called before the objective and counted separately.
    `tolerance` is the allowed violation of an inequality, declared or graded.

    With `outputs`, the objective returns a dict of these names, each a number or a vector. `minimize` or `maximize`
    is then an expression of outputs and variables, and a constraint that names an output is graded. Together they
    may list up to six objectives.

    `noisy` is None to detect noise, True to expect it, and False never to repeat a design.
    """

    def __init__(
        self,
        space: Mapping[str, Domain],
        objective: Callable[[Design], Any] | None = None,
        *,
        constraints: Constraints = (),
        feasible: Callable[[Design], Any] | None = None,
        outputs: Outputs = (),
        minimize: Objectives = None,
        maximize: Objectives | bool = False,
        noisy: bool | None = None,
        tolerance: float = 0.0,
    ) -> None:
        for parameter_name, function in (("objective", objective), ("feasible", feasible)):
            if function is not None and not callable(function):
                raise ProblemError(f"{parameter_name} must be a function of a design, not {function!r}")
        if not isinstance(tolerance, int | float) or not 0 <= tolerance < float("inf"):
            raise ProblemError(f"tolerance must be a finite non-negative number, not {tolerance!r}")
        if not isinstance(noisy, bool | None):
            raise ProblemError(f"noisy must be True, False or None, not {noisy!r}")
        self.space = Space(space)
        # An objective that writes values with limited precision, as a command can, determines the resolution.
        if (find_formats := getattr(objective, "find_formats", None)) and (formats := find_formats(self.space.names)):
            self.space = Space(space, formats)
        if constraints is None or isinstance(constraints, str | Soft):
            constraints = [] if constraints is None else [constraints]
        self.constraints = list(constraints) if isinstance(constraints, Iterator) else copy.copy(constraints)
        self.specification = Specification(self.space, outputs, minimize, maximize, self.constraints)
        self.region = Region(self.space, self.specification.declared_constraints, tolerance)
        if bind_outputs := getattr(objective, "bind_outputs", None):
            objective = bind_outputs(self.specification)
        elif objective is not None and (names := [name for name, keys in self.specification.sources.items() if keys]):
            raise ProblemError(
                f"outputs.{names[0]}: keys such as 'pattern' and 'file' go with a command. "
                "A function returns its outputs in a dict, so declare this one as {}"
            )
        self.objective = objective
        self.feasible = feasible
        self.maximize = self.specification.signs[0] < 0
        self.objective_count = len(self.specification.signs)
        self.noisy = noisy
        self.tolerance = tolerance

    @property
    def sign(self) -> int:
        """The factor that converts the objective's value into one to minimize."""
        return -1 if self.maximize else 1

    def allows(self, points: Points) -> Mask:
        """Return which `points` are within the bounds, on the steps, and satisfy the hard declared constraints."""
        return np.asarray(~self.space.find_invalid_values(points).any(axis=1) & self.region.contains(points))

    @property
    def constraint_count(self) -> int | None:
        """The number of graded constraints, if the objective declares it, as a formula does."""
        count = getattr(self.objective, "constraint_count", None)
        return count if isinstance(count, int) and not self.specification.is_named else None

    @property
    def is_closed_form(self) -> bool:
        """Whether the objective is a formula, so that stored values can be recomputed at no cost."""
        return getattr(self.objective, "is_closed_form", False) is True
