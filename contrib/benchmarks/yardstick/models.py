"""Engineering, regression and multi-objective models from public packages, as tasks without targets."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lem_framework import Floats
from yardstick.tasks import Task

ENGINEERING_BUDGET, PARETO_BUDGET, CALIBRATION_BUDGET_PER_VARIABLE = 300, 100, 30
CEC2020_MODELS: dict[str, tuple[str, list[int]]] = {  # The class in enoppy, and its integer variables.
    "alkylation": ("OptimalOperationAlkylationUnitProblem", []),
    "synthesis": ("ProcessSynthesis02Problem", [3, 4, 5, 6]),
    "batch-plant": ("MultiProductBatchPlantProblem", [0, 1, 2]),
    "reducer": ("WeightMinimizationSpeedReducerProblem", [2]),
    "refrigeration": ("OptimalDesignIndustrialRefrigerationSystemProblem", []),
    "spring": ("TensionCompressionSpringDesignProblem", []),
    "welded-beam": ("WeldedBeamDesignProblem", []),
}


def create_airfoil_model() -> Task:
    """Minimize the drag of a 17-parameter section under limits on lift, pitching moment and thickness."""
    import neuralfoil  # type: ignore[import-not-found, import-untyped, unused-ignore]

    def simulate(x: Floats) -> tuple[float, Floats]:
        shape: Any = {"upper_weights": x[:8], "lower_weights": x[8:16], "leading_edge_weight": 0.0, "TE_thickness": 0.0}
        aero = neuralfoil.get_aero_from_kulfan_parameters(shape, alpha=x[16], Re=5e5, model_size="small")
        lift, drag, moment, confidence = (float(aero[key][0]) for key in ("CL", "CD", "CM", "analysis_confidence"))
        thickness = x[:8] - x[8:16]
        actual = np.array([lift, moment, confidence, thickness[1:4].mean(), thickness[-1]])
        return drag, np.array([0.9, -0.12, 0.9, 0.3, 0.1]) - actual

    lower, upper = np.r_[[0.05] * 8, [-0.3] * 8, 0], np.r_[[0.45] * 8, [0.2] * 8, 8]
    return Task(simulate, lower, upper, ENGINEERING_BUDGET, [], constraint_count=5)


def create_coating_model() -> Task:
    """Minimize the mean visible reflectance of four films on glass, over their materials and thicknesses."""
    import tmm  # type: ignore[import-not-found, import-untyped, unused-ignore]

    refractive_indices = np.array([1.63, 2.35, 1.38, 2.05, 1.46])

    def simulate(x: Floats) -> float:
        stack = [1, *refractive_indices[np.round(x[:4]).astype(int)], 1.52], [np.inf, *x[4:], np.inf]
        return float(np.mean([tmm.coh_tmm("s", *stack, 0, wavelength)["R"] for wavelength in np.linspace(420, 680, 7)]))

    lower, upper = np.repeat([0.0, 5.0], 4), np.repeat([4.0, 160.0], 4)
    return Task(simulate, lower, upper, ENGINEERING_BUDGET, [], nominal=[0, 1, 2, 3])


def create_engineering_model(name: str) -> Task:
    if name not in CEC2020_MODELS:
        return {"airfoil": create_airfoil_model, "coating": create_coating_model}[name]()
    from enoppy.paper_based import rwco_2020  # type: ignore[import-not-found, import-untyped, unused-ignore]

    class_name, integer = CEC2020_MODELS[name]
    model = getattr(rwco_2020, class_name)()
    lower, upper = np.array(model.lb, float), np.array(model.ub, float)
    lower[integer], upper[integer] = np.ceil(lower[integer]), np.floor(upper[integer])

    def simulate(x: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            value, constraints = np.ravel(model.get_objs(x))[0], np.ravel(model.get_cons(x))
        return float(value), np.nan_to_num(constraints, nan=1e9, posinf=1e9)

    constraint_count = len(simulate(upper)[1])
    return Task(simulate, lower, upper, ENGINEERING_BUDGET, [], constraint_count=constraint_count, integer=integer)


@functools.cache
def load_regression_model(name: str) -> tuple[Callable[[Floats], Floats], Floats]:
    """Return the residual function and the standard start of a NIST or CUTEst fit."""
    from optiprofiler.problem_libs import s2mpj  # type: ignore[import-not-found, import-untyped, unused-ignore]

    problem = s2mpj.s2mpj_load(name)
    return problem.ceq, problem.x0


def create_hymod_model() -> Task:
    """Fit the HYMOD rainfall-runoff model to measured discharge."""
    from spotpy.examples import spot_setup_hymod_python  # type: ignore[import-not-found, import-untyped, unused-ignore]

    model = spot_setup_hymod_python.spot_setup()
    observed = np.array(model.evaluation())
    lower, upper = np.array([1, 0.1, 0.1, 0.001, 0.1]), np.array([500, 2, 0.99, 0.1, 0.99])
    budget = CALIBRATION_BUDGET_PER_VARIABLE * len(lower)
    return Task(
        lambda x: np.array(model.simulation(x.tolist())) - observed, lower, upper, budget, [], has_residuals=True
    )


def create_pareto_model(name: str) -> Task:
    """Return a problem of the RE suite from jMetalPy, or any other from pymoo."""
    if not name.startswith("RE"):
        from pymoo.problems import get_problem

        model = get_problem(name)
        counts = {"constraint_count": model.n_ieq_constr, "objective_count": model.n_obj}
        return Task(lambda x: tuple(model.evaluate(x)), model.xl, model.xu, PARETO_BUDGET, [], **counts)
    from jmetal.problem.multiobjective import re  # type: ignore[import-not-found, import-untyped, unused-ignore]

    model = getattr(re, name)()

    def compute_objectives(x: Floats) -> Floats:
        solution = model.create_solution()
        solution.variables = x.tolist()
        try:
            return np.array(model.evaluate(solution).objectives)
        except ZeroDivisionError:
            return np.full(model.number_of_objectives(), np.nan)

    lower, upper = np.array(model.lower_bound, float), np.array(model.upper_bound, float)
    return Task(compute_objectives, lower, upper, PARETO_BUDGET, [], objective_count=model.number_of_objectives())
