"""Search quality of the plugins `quasi-newton` and `covariance`."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import rosen

import lem_framework as lem

ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 6)))[0]
Function = Callable[[lem.Floats], float]


def evaluate_ellipsoid(x: lem.Floats) -> float:
    return float(np.logspace(0, 5, 6) @ (ROTATION @ (x - 0.37)) ** 2)


def evaluate_valley(x: lem.Floats) -> float:
    return float((x[0] + x[1] - 0.7) ** 2 + 1000 * (x[0] - x[1] - 0.1) ** 2 + (x[2] - 0.2) ** 2)


def run_plugin(plugin: str, function: Function, dimension: int, budget: int, target: float, seed: int) -> lem.History:
    bounds, plugins = [(-2, 2)] * dimension, f"{plugin},recent-gain"
    return lem.minimize(function, bounds, budget=budget, target=target, seed=seed, plugins=plugins).history


def compute_covariance_share(amplitude: float, seed: int) -> float:
    def evaluate(x: lem.Floats) -> float:
        return float(np.sum(np.abs(x - 0.3) ** 1.5) + amplitude * np.sin(90 * (x @ [1, 2, 3, 4])) ** 2)

    result = lem.minimize(evaluate, [(0, 1)] * 4, budget=600, seed=seed, plugins="quasi-newton,covariance,recent-gain")
    return float(np.mean(np.array(result.history.actions[300:]) == "covariance"))


def measure_ellipsoid_evaluations(seed: int) -> float:
    """Return the evaluations that `quasi-newton` needs to reach 1e-6 on a rotated ellipsoid, at most 600."""
    return len(run_plugin("quasi-newton", evaluate_ellipsoid, 6, 600, 1e-6, seed))


def measure_rosenbrock_evaluations(seed: int) -> float:
    """Return the evaluations that `quasi-newton` needs to reach 1e-6 on Rosenbrock's function, at most 600."""
    return len(run_plugin("quasi-newton", lambda x: float(rosen(x)), 3, 600, 1e-6, seed))


def measure_six_digit_regret(seed: int) -> float:
    """Return the regret of `quasi-newton` after 200 evaluations that are rounded to six digits."""

    def evaluate(x: lem.Floats) -> float:
        return float(f"{100 + np.arange(1, 7) @ (ROTATION @ (x - 0.37)) ** 2:.6g}")

    return float(run_plugin("quasi-newton", evaluate, 6, 200, 0, seed).values.min() - 100)


def measure_gradient_evaluations_under_noise(seed: int) -> float:
    """Return how many of 200 noisy evaluations `quasi-newton` uses."""
    rng = np.random.default_rng(seed)
    history = run_plugin("quasi-newton", lambda x: evaluate_ellipsoid(x) * rng.normal(1, 0.01), 6, 200, 0, seed)
    return history.actions.count("quasi-newton")


def measure_noisy_valley_evaluations(seed: int) -> float:
    """Return the evaluations that `covariance` needs to reach 1e-7 in a noisy valley, at most 1,500."""
    rng = np.random.default_rng(seed)
    return len(run_plugin("covariance", lambda x: evaluate_valley(x) * rng.normal(1, 0.05), 3, 1500, 1e-7, seed))


def measure_hidden_constraint_evaluations(seed: int) -> float:
    """Return the evaluations that `covariance` needs to reach an optimum on a hidden constraint, at most 2,000."""
    return len(run_plugin("covariance", lambda x: evaluate_valley(x) if x[2] > 0.5 else np.nan, 3, 2000, 0.091, seed))


def measure_smooth_covariance_share(seed: int) -> float:
    """Return the share of `covariance` in the second half of a run on a smooth objective."""
    return compute_covariance_share(0, seed)


def measure_rugged_other_share(seed: int) -> float:
    """Return the share of actions other than `covariance` in the second half of a run on a rugged objective."""
    return 1 - compute_covariance_share(1, seed)
