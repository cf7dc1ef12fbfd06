"""Search quality with several objectives. Each measure is the shortfall of a hypervolume."""

import math
from collections.abc import Callable
from typing import Any

import moocore
import numpy as np

import lem_framework as lem


def compute_zdt1(x: lem.Floats) -> lem.Floats:
    """The front is `f1 = 1 - sqrt(f0)`."""
    distance = 1 + 9 * x[1:].mean()
    return np.array([x[0], distance - math.sqrt(x[0] * distance)])


def compute_shortfall(designs: list[lem.Design], max_f0: float = 1) -> float:
    """Return the relative shortfall of ZDT1's hypervolume, with the reference point `(max_f0, 1)`."""
    values = np.reshape([compute_zdt1(np.array(list(design.values()))) for design in designs], (-1, 2))
    volume = moocore.hypervolume(values, ref=[max_f0, 1]) if designs else 0.0
    return float(1 - volume / (2 / 3 * max_f0**1.5))


def find_front(function: Callable[[lem.Floats], Any], seed: int, **settings: Any) -> list[lem.Design]:
    result = lem.minimize(function, [(0, 1)] * 4, objective_count=2, budget=25, seed=seed, journal=False, **settings)
    return [evaluation.design for evaluation in result.pareto_front]


def measure_unequal_scales(seed: int) -> float:
    return compute_shortfall(find_front(lambda x: compute_zdt1(x) * [1e-9, 1e9], seed))


def measure_limited_objective(seed: int) -> float:
    return compute_shortfall(find_front(compute_zdt1, seed, constraints=["f0 <= 0.2"]), max_f0=0.2)


def measure_failures(seed: int) -> float:
    return compute_shortfall(find_front(lambda x: math.nan if x[0] > 0.6 else compute_zdt1(x), seed), max_f0=0.6)


def measure_noisy_batches(seed: int) -> float:
    space = {f"x{index}": lem.Real(0, 1) for index in range(4)}
    optimizer = lem.Optimizer(lem.Problem(space, outputs=["a", "b"], minimize=["a", "b"], noisy=True), seed=seed)
    rng = np.random.default_rng(seed)
    for _ in range(4):
        for design in optimizer.ask_batch(8):
            readings = compute_zdt1(np.array(list(design.values()))) + 0.05 * rng.standard_normal(2)
            optimizer.tell(design, dict(zip("ab", readings, strict=True)))
    return compute_shortfall([evaluation.design for evaluation in optimizer.result().pareto_front])
