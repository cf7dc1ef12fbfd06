"""Print the best known values of the applied suites, as in yardstick/references.json, from long runs of peers."""

import argparse
import functools
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize
from yardstick import applied, models
from yardstick.meter import compute_hypervolume
from yardstick.tables import CSV_TABLES, load_table
from yardstick.tasks import TOLERANCE, Task

from lem_framework import Floats


def evaluate_point(task: Task, x: Floats) -> Any:
    """Return the value and at least one constraint."""
    return task.function(x) if task.constraint_count else (task.function(x), np.array([-1.0]))


def run_slsqp(task: Task, start: Floats, options: Any) -> float:
    """Return the best feasible value from `start` in the unit cube, at which the discrete variables stay fixed."""
    discrete, span = task.integer + task.nominal, task.upper - task.lower
    feasible_values = [np.inf]

    @functools.cache
    def simulate(*u: float) -> Any:
        x = task.lower + np.clip(u, 0, 1) * span
        x[discrete] = np.round(task.lower + start * span)[discrete]
        value, constraints = evaluate_point(task, x)
        if constraints.max() <= TOLERANCE:
            feasible_values.append(value)
        return value, constraints

    def compute_scaled_value(u: Floats) -> float:
        return float(simulate(*u)[0] / scale)

    scale = abs(simulate(*start)[0]) or 1
    constraint: Any = {"type": "ineq", "fun": lambda u: -np.arcsinh(simulate(*u)[1])}
    settings: Any = {"method": "SLSQP", "bounds": [(0, 1)] * len(span), "constraints": constraint, "options": options}
    optimize.minimize(compute_scaled_value, start, **settings)
    return min(feasible_values)


def solve_engineering(name: str, _data_directory: Path) -> Any:
    task, rng = models.create_engineering_model(name), np.random.default_rng(0)
    start_count = {"airfoil": 4, "coating": 150}.get(name, 250 if task.integer else 60)
    options = {"ftol": 1e-6, "maxiter": 25} if name == "coating" else {"ftol": 1e-12, "maxiter": 150}
    return min(run_slsqp(task, start, options) for start in rng.random((start_count, len(task.lower))))


def solve_calibration(name: str, _data_directory: Path) -> Any:
    if name == "hymod":
        task = models.create_hymod_model()
        start, span = (task.lower + task.upper) / 2, task.upper - task.lower
        fit = optimize.least_squares(task.function, start, bounds=(task.lower, task.upper), x_scale=span, ftol=1e-12)
    else:
        fit = optimize.least_squares(*models.load_regression_model(name), method="lm", max_nfev=5000, ftol=1e-14)
    return {"value": float(2 * fit.cost), "solution": fit.x.tolist()}


def run_nsga2(task: Task) -> Floats:
    """Return the feasible objective vectors among 20,000 evaluations."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.optimize import minimize

    vectors = []

    class TaskProblem(ElementwiseProblem):  # type: ignore[misc]
        def _evaluate(self, x: Floats, out: dict[str, Any]) -> None:
            out["F"], out["G"] = evaluate_point(task, x)
            if out["G"].max() <= 0:
                vectors.append(out["F"])

    sizes = {"n_var": len(task.lower), "n_obj": task.objective_count, "n_ieq_constr": task.constraint_count or 1}
    minimize(TaskProblem(xl=task.lower, xu=task.upper, **sizes), NSGA2(100), ("n_eval", 20_000), seed=1)
    return np.array(vectors)


def solve_pareto(name: str, data_directory: Path) -> Any:
    import moocore  # type: ignore[import-not-found, import-untyped, unused-ignore]

    if name in CSV_TABLES:
        vectors = load_table(name, data_directory)[0].reshape(-1, len(CSV_TABLES[name].signs))
    else:
        vectors = run_nsga2(models.create_pareto_model(name))
    front = moocore.filter_dominated(vectors[np.isfinite(vectors).all(axis=1)])
    ideal, nadir = front.min(axis=0).tolist(), front.max(axis=0).tolist()
    return {"ideal": ideal, "nadir": nadir, "hypervolume": compute_hypervolume(front, ideal, nadir)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the measured tables")
    parser.add_argument("--problems", nargs="+")
    arguments = parser.parse_args()
    solvers = {"calibration": solve_calibration, "pareto": solve_pareto, "engineering": solve_engineering}
    with warnings.catch_warnings(action="ignore"):
        references = {
            f"{suite}/{name}": solve_problem(name, arguments.data)
            for suite, solve_problem in solvers.items()
            for name in applied.APPLIED_SUITES[suite][1]
            if not arguments.problems or name in arguments.problems
        }
    print(json.dumps(references, indent=0))


if __name__ == "__main__":
    main()
