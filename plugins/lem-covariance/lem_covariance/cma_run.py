"""One run of CMA-ES. It has its own population, so it can continue across a restart of the search."""

import math
from collections import deque

import numpy as np

import lem_framework as lem

_INITIAL_SIGMA = 0.15  # In the unit cube.
_POPULATION_FACTOR = 2  # Times the default population size of CMA-ES.
_POPULATION_GROWTH, _GROWTH_PERIOD = 1.4, 10  # The factor per restart, and the number of restarts until it resets.
_MAX_FULL_COVARIANCE_DIMENSION = 50


class CMARun:
    def __init__(self, search: lem.Search, subspace: lem.Slice, restart_count: int) -> None:
        import cmaes  # Deferred: it imports SciPy, which is slow.

        self._history, self._subspace, self.epoch, self.is_finished = search.history, subspace, search.epoch, False
        dimension, seed = len(subspace.origin), int(search.rng.integers(2**31))
        growth = _POPULATION_GROWTH ** (restart_count % _GROWTH_PERIOD)
        population_size = int((4 + 3 * math.log(dimension)) * _POPULATION_FACTOR * growth)
        strategy_class = cmaes.CMA if dimension <= _MAX_FULL_COVARIANCE_DIMENSION else cmaes.SepCMA
        self._strategy = strategy_class(
            subspace.origin.copy(), _INITIAL_SIGMA, seed=seed, population_size=population_size
        )
        self._best_values: deque[float] = deque(maxlen=10 + 10 * dimension // population_size)

    def run_generation(self) -> lem.Steps:
        strategy, history = self._strategy, self._history
        samples = np.array([strategy.ask() for _ in range(strategy.population_size)])
        rows, values = yield from self._subspace.evaluate(1 - np.abs(samples % 2 - 1))  # Reflected at the bounds.
        order = np.lexsort((values, np.where(rows < 0, math.inf, history.violations[rows])))
        strategy.tell([(samples[index], float(rank)) for rank, index in enumerate(order)])
        self._best_values.append(float(values[order[0]]))
        self.is_finished = strategy.should_stop() or self._has_stagnated(float(history.values[history.best]))

    def _has_stagnated(self, incumbent: float) -> bool:
        """Return whether the range of recent best values is negligible, or far below their gap to `incumbent`."""
        values = self._best_values
        tolerance = max(1e-6 * abs(values[-1]), 0.01 * (values[-1] - incumbent))
        return len(values) == values.maxlen and not max(values) - min(values) > tolerance
