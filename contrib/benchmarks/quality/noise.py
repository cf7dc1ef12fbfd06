"""Search quality under noise and with fixed variables."""

import math

import numpy as np

import lem_framework as lem
from lem_framework.language.domains import Domain

SPACE: dict[str, Domain] = dict.fromkeys("xy", lem.Real(0, 10))


def compute_bowl(design: lem.Design) -> float:
    return float((design["x"] - 3) ** 2 + (design["y"] - 7) ** 2)


def run_noisy_bowl(seed: int, failure_rate: float = 0.0) -> tuple[float, float]:
    """Return the true and the reported value of the best design."""
    rng = np.random.default_rng([seed, 1])

    def evaluate(design: lem.Design) -> float:
        return math.nan if rng.random() < failure_rate else rng.normal(compute_bowl(design))

    result = lem.optimize(lem.Problem(SPACE, evaluate), 35, seed=seed, journal=False)
    assert result.best is not None
    assert result.value is not None
    return compute_bowl(result.best), result.value


def measure_bowl_regret(seed: int) -> float:
    return run_noisy_bowl(seed)[0]


def measure_estimate_error(seed: int) -> float:
    true_value, reported_value = run_noisy_bowl(seed)
    return abs(reported_value - true_value)


def measure_random_failure_regret(seed: int) -> float:
    return run_noisy_bowl(seed, failure_rate=0.2)[0]


def measure_new_task_regret(seed: int) -> float:
    """Return the regret after 6 evaluations of a new task, which follow 20 of a related one."""
    optimizer, regret = lem.Optimizer(lem.Problem(SPACE | {"task": lem.Nominal(["old", "new"])}), seed=seed), math.inf
    for _ in range(20):
        optimizer.tell(design := optimizer.ask(fixed={"task": "old"}), compute_bowl(design))
    for _ in range(6):
        design = optimizer.ask(fixed={"task": "new"})
        regret = min(regret, value := compute_bowl(design | {"x": design["x"] - 1}))
        optimizer.tell(design, 20 + value)
    return regret
