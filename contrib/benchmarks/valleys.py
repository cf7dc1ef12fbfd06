"""Functions whose good designs lie along combinations of variables. Each has its optimum, 0, at a random location."""

from collections.abc import Callable
from typing import Any

import numpy as np
from yardstick.tasks import DELTAS, Task

from lem_framework import Floats

LOW, HIGH = 1.0, 10.0
PAIR_OPERATORS = {"sums": np.add, "differences": np.subtract, "products": np.multiply, "ratios": np.divide}
STEEPNESS = 100
SHAPES: dict[str, Callable[[Floats], Any]] = {
    "ellipsoid": lambda z: np.logspace(0, 4, len(z)) @ z**2,
    "five matter": lambda z: z[:5] @ z[:5],
    "discus": lambda z: 1e4 * z[0] ** 2 + z[1:] @ z[1:],
    "powers": lambda z: np.logspace(0, 3, len(z)) @ np.abs(z) ** np.linspace(3, 1.5, len(z)),
}


def create_valley_task(name: str, seed: int, size: int) -> Task:
    """`name` is a key of `PAIR_OPERATORS` or of `SHAPES`, or `rotated` followed by a key of `SHAPES`."""
    rng = np.random.default_rng([seed, size])
    optimum = rng.uniform(LOW + 0.2 * (HIGH - LOW), HIGH - 0.2 * (HIGH - LOW), size)
    sample = rng.uniform(LOW, HIGH, (100, size))
    if name in PAIR_OPERATORS:
        operator, (first, second) = PAIR_OPERATORS[name], rng.permutation(size).reshape(2, -1)
        optimal_values = operator(optimum[first], optimum[second])
        scale = sample.std() / operator(sample[:, first], sample[:, second]).std()

        def function(x: Floats) -> float:
            residuals = scale * (operator(x[first], x[second]) - optimal_values)
            return float(STEEPNESS * residuals @ residuals + (x - optimum) @ (x - optimum))
    else:
        shape = SHAPES[name.removeprefix("rotated ")]
        rotation = np.eye(size) if name in SHAPES else np.linalg.qr(rng.standard_normal((size, size)))[0]

        def function(x: Floats) -> float:
            return float(shape(rotation @ (x - optimum)))

    initial = min(map(function, sample))
    return Task(function, np.full(size, LOW), np.full(size, HIGH), 100 * size, [delta * initial for delta in DELTAS])
