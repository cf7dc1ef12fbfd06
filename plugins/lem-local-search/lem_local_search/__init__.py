"""LEM3's local search action: a SciPy method or the user's own operator, started from the best design."""

import math
import pkgutil
from typing import Any, ClassVar

import attrs
import numpy as np
from attrs.validators import ge, in_

import lem_framework as lem
from lem_local_search.replay import Bounds, Objective, Operator, find_next_call

__all__ = ["LocalSearch", "Operator"]

_METHODS = ("COBYLA", "COBYQA", "L-BFGS-B", "Nelder-Mead", "Powell", "SLSQP", "TNC")


def _resolve_operator(operator: Any) -> Any:
    try:
        operator = pkgutil.resolve_name(operator) if isinstance(operator, str) else operator
    except (AttributeError, ImportError) as error:
        raise ValueError(f"operator {operator!r} was not found: {error}") from None
    if operator is not None and not callable(operator):
        raise ValueError(f"operator must be a function, or 'module:function', not {operator!r}")
    return operator


@attrs.frozen(eq=False)
class LocalSearch:
    """Improves the best design's real variables, which the method sees scaled from 0 to 1."""

    name: ClassVar[str] = "local-search"

    method: str = attrs.field(default="SLSQP", validator=in_(_METHODS))
    """A method of `scipy.optimize.minimize` that supports bounds."""
    operator: Any = attrs.field(default=None, converter=_resolve_operator)
    """Replaces `method`: a function `operator(function, start, bounds)`, or its name as `module:function`."""
    calls: int = attrs.field(default=100, validator=ge(1))
    """The maximum number of function calls per variable in one local search."""

    @lem.hookimpl
    def lem_actions(self) -> list[lem.Action]:
        return [lem.Procedure(self.name, self._run_search, capabilities=lem.Capabilities(noise=False, batches=False))]

    def _run_search(self, search: lem.Search) -> lem.Steps:
        history, start_row = search.history, int(search.population[0])
        columns = np.flatnonzero(search.space.continuous & ~np.isnan(history.points[start_row]))
        converged_rows = search.state(self, set[int])
        if not len(columns) or history.violations[start_row] or start_row in converged_rows:
            return
        # SciPy's methods stall on infinity, so an infeasible design gets a finite value worse than the population's.
        values = history.values[search.population]
        penalty = float(values.max() + np.ptp(values) + abs(values[0]) + 1)
        subspace = lem.Slice(search, start_row, columns)
        start, calls = subspace.origin, list[tuple[lem.Floats, float]]()
        best_vector, best_value = start, values[0]
        for call_count in range(1, self.calls * len(columns) + 1):
            match_count, vector = find_next_call(self.operator or self._run_scipy_method, start, calls)
            if vector is None or not np.isfinite(vector).all():
                break
            _, (value,) = yield from subspace.evaluate(vector[None])
            calls.append((vector, penalty if math.isinf(value) else float(value)))
            if value < best_value:
                best_vector, best_value = vector.clip(0, 1), value
            if match_count < len(calls) - 1:
                # A nondeterministic operator cannot be replayed, so it restarts from the best vector so far.
                start, calls = best_vector, []
            if call_count % (2 * len(columns) + 2) == 0:
                yield history.points[:0]
        converged_rows.add(int(search.population[0]))

    def _run_scipy_method(self, function: Objective, start: lem.Floats, bounds: Bounds) -> None:
        import scipy.optimize

        method: Any = self.method
        scipy.optimize.minimize(function, start, method=method, bounds=bounds, tol=1e-12)
