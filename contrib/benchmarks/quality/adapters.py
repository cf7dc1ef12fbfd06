"""Search quality through `minimize`, `scipy_method` and `LEMSampler`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import optuna
import scipy.optimize
from lem_optuna import LEMSampler

import lem_framework as lem


def run_scipy_method(seed: int, budget: int, constraint: Any) -> float:
    """Return the optimality gap of `x0 + x1` under a `constraint` whose optimum is at (-0.5, -0.5)."""
    options: Any = {"maxfev": budget, "seed": seed, "journal": False}
    result = scipy.optimize.minimize(
        np.sum, [1, 1], method=lem.scipy_method, bounds=[(-1, 1)] * 2, constraints=constraint, options=options
    )
    return abs(float(result.fun) + 1) if result.success else math.inf


def run_study(objective: Callable[[optuna.Trial], float], sampler: optuna.samplers.BaseSampler) -> float:
    """Return the best value of 40 trials."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, n_trials=40)
    return study.best_value


def evaluate_quadratic(trial: optuna.Trial) -> float:
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (trial.suggest_int("n", 0, 20, step=2) - 6) ** 2


def measure_minimize_mixed_quadratic(seed: int) -> float:
    """Optimality gap after 40 evaluations of a quadratic in a real and an integer."""
    result = lem.minimize(
        lambda x: (x[0] - 0.3) ** 2 + (x[1] - 2) ** 2, [(-1, 1), (0, 9)], budget=40, integer=[1], seed=seed
    )
    return math.inf if result.fun is None else result.fun


def measure_scipy_inequality(seed: int) -> float:
    """Optimality gap after 50 evaluations of a linear function on a disc."""
    return run_scipy_method(seed, 50, {"type": "ineq", "fun": lambda x: 0.5 - x @ x})


def measure_scipy_equality(seed: int) -> float:
    """Optimality gap after 80 evaluations of a linear function on a circle."""
    return run_scipy_method(seed, 80, {"type": "eq", "fun": lambda x: 0.5 - x @ x})


def measure_optuna_quadratic(seed: int) -> float:
    """Optimality gap after 40 trials of a quadratic in a float and a stepped integer."""
    return run_study(evaluate_quadratic, LEMSampler(seed=seed))


def measure_optuna_dependent_range(seed: int) -> float:
    """Optimality gap after 40 trials in which one integer is the upper bound of another."""

    def objective(trial: optuna.Trial) -> float:
        total = trial.suggest_int("total", 1, 50)
        return 50 + total - 2 * trial.suggest_int("part", 0, total)

    return run_study(objective, LEMSampler(seed=seed))
