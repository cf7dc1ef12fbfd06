"""Counts an optimizer's calls and records when each target is first reached."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from lem_framework import Floats
from yardstick.tasks import TOLERANCE, Task

REFERENCE_POINT = 1.1  # Of the hypervolume, with the ideal point at 0 and the nadir point at 1.
MIN_REGRET, MAX_REGRET = 10, 10_000  # In thousandths of the reference gap. The minimum is a tenth of the noise.


class RunFinished(BaseException):
    """The budget is spent or the last target is reached. An optimizer's `except Exception` does not catch it."""


def compute_hypervolume(values: Any, ideal: list[float], nadir: list[float]) -> float:
    import moocore  # type: ignore[import-not-found, import-untyped, unused-ignore]

    scaled = (np.array(values) - ideal) / (np.array(nadir) - ideal)
    return float(moocore.hypervolume(scaled, ref=np.full(len(ideal), REFERENCE_POINT)))


class CountingObjective:
    """Every call costs one, feasible or not. Points are clipped to the box and rounded where discrete.

    The optimizer sees each value times `noise()`. Targets are compared with the true value.
    """

    def __init__(self, task: Task, noise: Callable[[], float] = lambda: 1.0) -> None:
        self.task, self.call_count, self.infeasible_count, self.cpu_seconds = task, 0, 0, 0.0
        self.hits: list[int] = []
        self.recommendation: Any = None
        """The optimizer's answer to a noisy task. None stands for the point with the best observed value."""
        self._noise = noise
        self._cache: dict[bytes, Any] = {}
        self._free_repeat_count = task.budget
        self._observations: list[tuple[Floats, Any]] = []

    @property
    def is_finished(self) -> bool:
        return self.call_count >= self.task.budget or len(self.hits) == len(self.task.targets)

    def __call__(self, x: Any) -> Any:
        if self.is_finished:
            raise RunFinished
        task, start_time, x = self.task, time.process_time(), self._snap_point(x)
        if self._free_repeat_count and x.tobytes() in self._cache:
            self._free_repeat_count -= 1
            return self._cache[x.tobytes()]
        outcome = value = task.function(x)
        if task.constraint_count:
            value = outcome[0] if outcome[1].max() <= TOLERANCE else np.nan
        if task.has_residuals:
            value = float(np.sum(outcome**2))
        self.call_count += 1
        if np.isnan(value).any():
            self.infeasible_count += 1
        else:
            self._record_value(x, value)
        outcome = (outcome[0] * self._noise(), outcome[1]) if task.constraint_count else outcome * self._noise()
        if task.caches_repeats:
            self._cache[x.tobytes()] = outcome
        self.cpu_seconds += time.process_time() - start_time
        return outcome

    def compute_regret(self) -> float:
        """Return the true excess of the recommendation over the optimum, in thousandths of the reference gap."""
        assert self.task.true_function
        x = min(self._observations, key=lambda pair: pair[1])[0] if self.recommendation is None else self.recommendation
        optimum, percentile = self.task.targets
        regret = 1000 * (self.task.true_function(self._snap_point(x)) - optimum) / (percentile - optimum)
        return round(float(np.clip(np.nan_to_num(regret, nan=MAX_REGRET), MIN_REGRET, MAX_REGRET)), 1)

    def _snap_point(self, x: Any) -> Floats:
        point: Floats = np.clip(np.asarray(x, float), self.task.lower, self.task.upper)
        discrete = self.task.integer + self.task.nominal
        point[discrete] = np.round(point[discrete])
        return point

    def _record_value(self, x: Floats, value: Any) -> None:
        task = self.task
        if task.front or task.true_function:
            self._observations.append((x, value))
        if task.true_function:
            return
        if front := task.front:
            vectors = [vector for _, vector in self._observations]
            value = 1 - compute_hypervolume(vectors, front["ideal"], front["nadir"]) / front["hypervolume"]
        while len(self.hits) < len(task.targets) and value <= task.targets[len(self.hits)]:
            self.hits.append(self.call_count)
