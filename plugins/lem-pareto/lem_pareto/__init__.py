"""Screening for several objectives, by expected hypervolume improvement."""

from collections.abc import Callable
from typing import ClassVar

import attrs
from attrs.validators import ge, instance_of

import lem_framework as lem

__all__ = ["Pareto"]


@attrs.frozen(eq=False)
class Pareto:
    """With several objectives, ranks a hypothesis's designs and steps from the front by expected hypervolume gain."""

    name: ClassVar[str] = "pareto"

    candidates: int = attrs.field(default=100, validator=[instance_of(int), ge(1)])
    """The number of candidates ranked per round."""
    rounds: int = attrs.field(default=5, validator=[instance_of(int), ge(1)])
    """The number of rounds. Each after the first varies the highest-ranked candidates so far."""
    evaluations: int = attrs.field(default=100, validator=[instance_of(int), ge(20)])
    """The maximum training set size of each Gaussian process. Fitting time is cubic in it."""

    @lem.hookimpl
    def lem_screen(self, search: lem.Search, draw: Callable[[int], lem.Points], count: int) -> lem.Points | None:
        if search.problem.objective_count == 1 or len(search.population) < 3:
            return None
        from lem_pareto.screening import FrontScreening  # Deferred: SciPy is slow to import.

        screening = search.state(self, lambda: FrontScreening(search, self.candidates, self.rounds, self.evaluations))
        return screening.select_points(draw, count)

    @lem.hookimpl
    def lem_recommend(self, search: lem.Search) -> lem.Recommendation | None:
        if search.problem.objective_count == 1 or not search.is_noisy:
            return None
        from lem_pareto.estimation import estimate_front

        return estimate_front(search)
