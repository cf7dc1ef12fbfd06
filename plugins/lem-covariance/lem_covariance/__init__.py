"""CMA-ES with restarts, for rugged and noisy objectives."""

from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge

import lem_framework as lem
from lem_covariance.cma_run import CMARun
from lem_covariance.ruggedness import detect_ruggedness

__all__ = ["Covariance"]

_MIN_LEVELS = 30  # With fewer, mutations soon round to zero.
_MIN_BUDGET_PER_VARIABLE = 40  # A smaller budget ends before the covariance adapts.
_INITIAL_CLAIM, _SMOOTH_CLAIM = 0.1, 0.01


@attrs.frozen(eq=False)
class Covariance:
    """Runs CMA-ES on the numeric variables, with restarts of increasing population size."""

    name: ClassVar[str] = "covariance"

    claim: float = attrs.field(default=8.0, validator=ge(0))
    """The share of designs on a rugged objective, relative to the action that gains most."""

    @lem.hookimpl
    def lem_actions(self) -> list[lem.Action]:
        return [_RestartingCMA(self.claim)]


class _RestartingCMA(lem.Procedure):
    """On a rugged objective, descents gain sooner but converge prematurely, so scheduling by recent gain misleads."""

    def __init__(self, rugged_claim: float) -> None:
        super().__init__(Covariance.name, self._run_generation, _INITIAL_CLAIM)
        self._rugged_claim, self._is_rugged, self._rugged_run_count = rugged_claim, False, 0
        self._run: CMARun | None = None

    def _run_generation(self, search: lem.Search) -> lem.Steps:
        space, run = search.space, self._run
        columns = np.flatnonzero(~space.nominal & (space.levels > _MIN_LEVELS))
        if len(columns) < max(2, space.free.sum() / 2):
            return
        if search.budget is not None and search.budget <= _MIN_BUDGET_PER_VARIABLE * len(columns):
            return
        # On a smooth objective, an old run would lead a restarted search back to the abandoned optimum.
        if run and not run.is_finished and (self._is_rugged or run.epoch == search.epoch):
            yield from run.run_generation()
            return
        subspace = lem.Slice(search, search.population[0], columns)
        self._is_rugged = yield from detect_ruggedness(subspace, search.rng)
        self._run = CMARun(search, subspace, self._rugged_run_count)
        self._rugged_run_count += self._is_rugged
        self.claim = self._rugged_claim if self._is_rugged else _SMOOTH_CLAIM
