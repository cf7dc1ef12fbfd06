"""Surrogate-assisted screening: generate many candidates, and evaluate those of highest acquisition value."""

import itertools
from collections.abc import Callable
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, instance_of

import lem_framework as lem
from lem_screening.mutation import compute_repair_limit, enforce_constraints, mutate_points

__all__ = ["Screening"]

_MAX_HYPOTHESIS_SAMPLES = 30
_MAX_PENDING = 64
_MAX_COARSE_LEVELS = 100  # On so coarse a grid, a round without a better candidate indicates a local maximum.
_FIRST_CHUNK_SIZE = 8
_SHORTLIST_PER_DESIGN = 20  # For each design of a batch after the first.


@attrs.frozen(eq=False)
class Screening:
    """Ranks a hypothesis's designs, and mutations of the best, by expected improvement under a Gaussian process."""

    name: ClassVar[str] = "screening"

    candidates: int = attrs.field(default=70, validator=[instance_of(int), ge(1)])
    """The number of mutations ranked per round."""
    rounds: int = attrs.field(default=5, validator=[instance_of(int), ge(1)])
    """The maximum number of rounds. Each after the first mutates the highest-ranked candidates so far."""
    evaluations: int = attrs.field(default=110, validator=[instance_of(int), ge(50)])
    """The maximum training set size of the Gaussian process. Fitting time is cubic in it."""

    @lem.hookimpl
    def lem_screen(self, search: lem.Search, draw: Callable[[int], lem.Points], count: int) -> lem.Points | None:
        from lem_screening.acquisition import PARENT_COUNT, AcquisitionFunction  # Deferred: SciPy is slow to import.
        from lem_screening.noisy_acquisition import NoisyAcquisitionFunction

        if len(search.population) < 3 or search.problem.objective_count > 1:
            return None
        acquisition_class = NoisyAcquisitionFunction if search.is_noisy else AcquisitionFunction
        acquisition = search.state((self, acquisition_class), lambda: acquisition_class(search))
        acquisition.fit_models(self.evaluations)
        if search.proposals:
            acquisition.condition_on_pending(search.pending[-_MAX_PENDING:])
        parents = acquisition.parents
        # Each sample of the hypothesis may need a repair too.
        batch = draw(max(min(2 * compute_repair_limit(search.region), _MAX_HYPOTHESIS_SAMPLES), 2 * count))
        points, scores = batch[:0], np.empty(0)
        may_stop_early = count == 1 and search.space.levels.max() <= _MAX_COARSE_LEVELS
        for _ in range(self.rounds):
            previous_count = len(scores)
            batch = enforce_constraints(search, np.vstack([mutate_points(search, parents, self.candidates), batch]))
            points, scores = np.vstack([points, batch]), np.append(scores, acquisition.compute_log_acquisition(batch))
            order = np.argsort(-scores)
            if may_stop_early and previous_count and scores[:previous_count].max() >= scores.max():
                break
            parents, batch = points[order[:PARENT_COUNT]] if len(points) else parents, batch[:0]
        chunks = np.split(order, [_FIRST_CHUNK_SIZE])  # The first usually suffices, unless many designs are pending.
        unseen = (index for chunk in chunks if len(chunk) for index in chunk[search.is_new(points[chunk])])
        shortlist = points[list(itertools.islice(unseen, 1 + _SHORTLIST_PER_DESIGN * (count - 1)))]
        return acquisition.select_batch(shortlist, count)
