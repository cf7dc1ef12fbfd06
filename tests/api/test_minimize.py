"""`minimize` and `scipy_method`. Tests that use the `minimize` fixture run through both."""

import itertools
import math
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import lem_framework as lem

BOUNDS = [(-1, 1)] * 2


def scipy_minimize(function, x0, budget=20, *, bounds=BOUNDS, options=(), **arguments):
    options = {"maxfev": budget, "seed": 1, "plugins": ["probe"], **dict(options)}
    return scipy.optimize.minimize(function, x0, method=lem.scipy_method, bounds=bounds, options=options, **arguments)


def run_lem_minimize(function, bounds, budget, *, integer=(), linear=None, **settings):
    constraint_texts = [
        " + ".join(f"{weight} * x{i}" for i, weight in enumerate(row))
        + (f" == {high}" if low == high else f" <= {high}")
        for row, low, high in (zip(linear.A, linear.lb, linear.ub, strict=True) if linear else ())
    ]
    settings = {"seed": 1, "plugins": ["probe"], **settings}
    return lem.minimize(function, bounds, budget=budget, integer=integer, constraints=constraint_texts, **settings)


def run_scipy_method(function, bounds, budget, *, integer=(), linear=None, **settings):
    options = {"integrality": np.isin(range(len(bounds)), integer), **settings}
    x0 = [low for low, _ in bounds]
    result = scipy_minimize(function, x0, budget, bounds=bounds, constraints=linear or (), options=options)
    assert result.success == (result.lem_result.x is not None)
    assert result.nfev == len(result.lem_result.evaluations)
    return result.lem_result


@pytest.fixture(params=[run_lem_minimize, run_scipy_method])
def minimize(request):
    return request.param


def get_vectors(result):
    return np.array([list(evaluation.design.values()) for evaluation in result.evaluations])


def test_result_reports_best_vector_and_value(minimize):
    def objective(x):
        return (x[0] - 0.3) ** 2 + (x[1] - 2) ** 2

    result = minimize(objective, [(-1, 1), (0, 9)], 15, integer=[1], plugins=None)
    assert result.fun == objective(result.x) == min(map(objective, get_vectors(result)))
    assert set(get_vectors(result)[:, 1]) <= set(range(10))


@pytest.mark.parametrize("non_finite_value", [math.nan, math.inf, -math.inf])
def test_non_finite_value_is_never_best(minimize, non_finite_value):
    assert minimize(lambda x: non_finite_value if x[0] < 0 else x[0] + 1, [(-2, 2)], 5, integer=[0]).fun == 1
    infeasible_result = minimize(lambda x: non_finite_value, [(-1, 1)], 15)
    assert (infeasible_result.x, infeasible_result.fun, infeasible_result.stop_reason) == (
        None,
        None,
        lem.StopReason.NOTHING_FEASIBLE,
    )


def test_unsatisfiable_constraint_is_rejected_before_evaluation(minimize):
    with pytest.raises(lem.ProblemError, match=r"no design .* satisfies the constraint"):
        minimize(pytest.fail, [(0, 1)], 5, linear=LinearConstraint([[-1]], ub=-2))


def test_fixed_variable_is_passed_exactly(minimize):
    assert set(get_vectors(minimize(sum, [(0.1, 0.1), (0, 1)], 10))[:, 0]) == {0.1}
    assert get_vectors(minimize(sum, [(0.1, 0.1), (2, 2)], 10)).tolist() == [[0.1, 2]]


@pytest.mark.parametrize(("low", "high"), [(1e-12, 2e-12), (1e9, 1e9 + 1), (0, 0.32121)])
def test_bounds_are_never_exceeded(minimize, low, high):
    points = get_vectors(minimize(lambda x: -x[0], [(low, high)], 20))
    assert low <= points.min() < points.max() <= high


def test_overflowing_range_is_rejected(minimize):
    with pytest.raises(lem.ProblemError, match=r"bounds\[0\]: low must be finite"):
        minimize(sum, [(-1.7e308, 1.7e308)], 5)


def test_no_design_is_evaluated_twice(minimize):
    result = minimize(sum, [(1, 100)], 101, integer=[0])
    assert sorted(get_vectors(result)[:, 0]) == list(range(1, 101))
    assert result.stop_reason is lem.StopReason.EXHAUSTED


def test_constant_objective_yields_distinct_designs_and_no_rule(minimize):
    result = minimize(lambda x: 1, BOUNDS, 20, plugins=None)
    assert len(np.unique(get_vectors(result), axis=0)) == 20
    assert not result.rules


def test_objective_side_effects_do_not_change_history(minimize):
    def mutating_objective(x):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        value, x[:] = sum(x), 99
        return value

    assert (
        get_vectors(minimize(mutating_objective, BOUNDS, 15, seed=0)) == get_vectors(minimize(sum, BOUNDS, 15, seed=0))
    ).all()


@pytest.mark.parametrize("return_value", [[0], np.array(0.0), np.zeros(1)])
def test_single_element_array_is_accepted(minimize, return_value):
    assert minimize(lambda x: return_value, BOUNDS, 2).fun == 0


@pytest.mark.parametrize("return_value", [None, "0", np.zeros(2)])
def test_invalid_return_value_is_rejected_at_first_evaluation(minimize, return_value):
    calls = []
    with pytest.raises(lem.ProblemError, match="the objective must return"):
        minimize(lambda x: calls.append(x) or return_value, BOUNDS, 9)
    assert len(calls) == 1


def test_workers_spend_exact_budget(minimize, tmp_path):
    def objective(x):
        with (tmp_path / "calls").open("a") as file:
            file.write("x")
        return sum(x)

    assert len(minimize(objective, [(0, 1)] * 10, 5, workers=4).evaluations) == 5
    assert (tmp_path / "calls").read_text() == "xxxxx"


def test_ordered_integers_satisfy_constraints(minimize):
    ordered = LinearConstraint(np.eye(6, 7) - np.eye(6, 7, 1), ub=0)
    points = get_vectors(minimize(sum, [(200, 8000)] * 7, 15, integer=range(7), linear=ordered))
    assert (np.diff(points) >= 0).all()
    assert len(np.unique(points, axis=0)) == 15


def test_linear_equality_holds(minimize):
    points = get_vectors(minimize(lambda x: x @ x, [(0, 1)] * 7, 15, linear=LinearConstraint(np.ones(7), 1, 1)))
    assert points.sum(axis=1) == pytest.approx(np.ones(15), rel=1e-9)


def test_interrupted_run_keeps_result_and_resumes(minimize, tmp_path):
    calls = []

    def objective(x):
        calls.append(x)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return x @ x

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(objective, BOUNDS, 15, journal=tmp_path / "run.db")
    assert caught.value.lem_result.fun == min(x @ x for x in calls[:7])
    resumed = minimize(objective, BOUNDS, 15, journal=tmp_path / "run.db", resume=True)
    assert len(calls) == 16
    assert (get_vectors(resumed) == get_vectors(minimize(objective, BOUNDS, 15))).all()


def test_nominal_variable_is_level_number():
    result = lem.minimize(lambda x: abs(x[0] - 4), [(2, 5)], nominal=[0], budget=5, seed=1)
    assert (result.x.tolist(), len(result.evaluations), result.stop_reason) == ([4], 4, lem.StopReason.EXHAUSTED)


def test_graded_constraints_determine_best():
    result = run_lem_minimize(lambda x: (-sum(x), [x[2]]), [(0, 1)] * 3, 8, integer=range(3))
    assert result.x.tolist() == [1, 1, 0]
    infeasible_result = run_lem_minimize(lambda x: (-x[0], [1 + x[0]]), [(0, 3)], 4, integer=[0])
    assert (infeasible_result.x, infeasible_result.closest.design) == (None, {"x0": 0})


def test_feasibility_check_receives_vector():
    result = run_lem_minimize(sum, BOUNDS, 10, feasible=lambda x: x[0] > 0, initial=[[-1, 0]])
    assert result.rejected
    assert (get_vectors(result)[:, 0] > 0).all()


def test_initial_vectors_run_first_and_known_values_are_free():
    with pytest.warns(UserWarning, match="design 3 is learned from, but is never the best: variable 'x1'"):
        result = run_lem_minimize(sum, BOUNDS, 3, initial=[np.array([0.5, 0.25]), ([0, 0], -7), ([0, 9], -99)])
    assert (get_vectors(result)[0].tolist(), len(result.evaluations), result.fun) == ([0.5, 0.25], 3, -7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": (0, 1)}, r"bounds\[0\]: expected a \(low, high\) pair"),
        ({"bounds": [(0, None)]}, r"bounds\[0\]: high must be a number"),
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\]: low \(2.0\) is above high"),
        ({"bounds": [(0, 1e15)], "nominal": [0]}, "at most 10,000 levels"),
        ({"integer": [2]}, "integer must contain variable indices from 0 to 1"),
        ({"integer": [True, False]}, "integer must contain variable indices"),
        ({"initial": [[0, 0, 0]]}, r"initial\[0\] must be a vector of 2 numbers"),
    ],
)
def test_error_names_invalid_argument(arguments, message):
    with pytest.raises(lem.ProblemError, match=message):
        lem.minimize(sum, **{"bounds": BOUNDS, "budget": 3, **arguments})


def test_scipy_starts_at_x0_and_passes_args():
    result = scipy_minimize(lambda x, a, b: a * x[0] + b * x[1], [0.5, 0.25], 30, args=(1, -1), bounds=Bounds(-1, 1))
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert get_vectors(result.lem_result)[0].tolist() == [0.5, 0.25]
    assert result.fun == result.x[0] - result.x[1]


@pytest.mark.parametrize(
    "constraint",
    [
        NonlinearConstraint(lambda x: x @ x, -np.inf, 0.5),
        NonlinearConstraint(lambda x: [x @ x, x[0]], [0, -np.inf], [0.5, np.inf]),
        {"type": "ineq", "fun": lambda x, limit: limit - x @ x, "args": (0.5,)},
    ],
)
def test_scipy_nonlinear_constraints_determine_feasibility(constraint):
    result = scipy_minimize(sum, [0, 0], constraints=constraint)
    points = get_vectors(result.lem_result)
    assert [e.feasible for e in result.lem_result.evaluations] == [x @ x <= 0.5 for x in points]
    assert result.fun == min(sum(x) for x in points if x @ x <= 0.5)


@pytest.mark.parametrize(("residual", "is_feasible"), [(-2e-4, False), (-5e-5, True), (5e-5, True), (2e-4, False)])
def test_scipy_equality_tolerance(residual, is_feasible):
    result = scipy_minimize(sum, [residual, 0], 1, constraints={"type": "eq", "fun": lambda x: x[0]})
    assert (result.success, result.maxcv) == (is_feasible, abs(residual))


def test_keep_feasible_is_checked_before_objective():
    constraint = NonlinearConstraint(lambda x: x @ x, 0, 0.5, keep_feasible=True)
    assert (
        (get_vectors(scipy_minimize(sum, [1, 1], constraints=[constraint]).lem_result) ** 2).sum(axis=1) <= 0.5
    ).all()


def test_scipy_returns_least_infeasible_point():
    result = scipy_minimize(sum, [0, 0], constraints={"type": "ineq", "fun": lambda x: x[0] - 3})
    assert (result.success, result.message) == (False, "nothing feasible")
    assert result.maxcv == 3 - result.x[0] == 3 - get_vectors(result.lem_result)[:, 0].max()


def test_scipy_callbacks_receive_incumbent():
    points, values = [], []

    def stop_after_six(intermediate_result):
        values.append(intermediate_result.fun)
        if len(values) == 6:
            raise StopIteration

    result = scipy_minimize(sum, [1, 1], callback=stop_after_six)
    assert (result.nfev, result.status, values[-1]) == (6, 99, result.fun)
    scipy_minimize(sum, [1, 1], 6, callback=points.append)
    assert [sum(x) for x in points] == values == sorted(values, reverse=True)


def test_scipy_unused_arguments_are_accepted():
    assert scipy_minimize(lambda x: (x @ x, 2 * x), [0, 0], 3, jac=True, tol=1e-3).fun == 0
    with pytest.warns(scipy.optimize.OptimizeWarning, match="Unknown solver options: xatol"):
        scipy_minimize(sum, [0, 0], 3, options={"xatol": 1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": None}, r"bounds must contain a \(low, high\) pair"),
        ({"bounds": Bounds(0, np.inf)}, "high must be finite"),
        ({"bounds": [(0, 1)] * 3}, "x0 has 2 variables, but bounds has 3"),
        ({"constraints": [{"type": "less"}]}, r"constraints\[0\] must be a LinearConstraint"),
        ({"constraints": LinearConstraint(np.ones(3), 0, 1)}, r"constraints\[0\] has 3 columns"),
    ],
)
def test_scipy_error_names_invalid_argument(arguments, message):
    with pytest.raises(lem.ProblemError, match=message):
        scipy_minimize(sum, [0, 0], **arguments)


def test_integer_bounds_are_rounded_inwards(minimize):
    assert sorted(get_vectors(minimize(sum, [(-2.5, 4.5)], 20, integer=[0]))[:, 0]) == list(range(-2, 5))
    with pytest.raises(lem.ProblemError, match=r"bounds\[0\]: there is no integer between"):
        minimize(sum, [(0.2, 0.8)], 5, integer=[0])


def test_scipy_outage_is_not_success():
    call_counter = itertools.count()
    result = scipy_minimize(lambda x: x @ x if next(call_counter) < 15 else math.nan, [0, 0], 200)
    assert (result.success, result.status, result.message, result.fun) == (False, 2, "outage", 0)


def test_scipy_max_time_is_not_success(monkeypatch):
    calls = []
    for clock in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: 3600.0 * len(calls))
    result = scipy_minimize(lambda x: calls.append(x) or 0, [0, 0], options={"max_time": 9000, "journal": False})
    assert (result.success, result.message, result.nfev) == (False, "time is up", 2)


def test_keep_feasible_has_no_effect_on_equality():
    constraint = NonlinearConstraint(lambda x: x @ x, 2, 2, keep_feasible=True)
    result = scipy_minimize(sum, [0, 0], 5, bounds=[(-2, 2)] * 2, constraints=constraint)
    assert (result.nfev, result.lem_result.rejected) == (5, 0)
    assert result.maxcv == pytest.approx(abs(result.x @ result.x - 2), abs=1e-12)


def test_keep_feasible_applies_per_component():
    constraint = NonlinearConstraint(lambda x: x, -np.inf, [0, -2], keep_feasible=[True, False])
    result = scipy_minimize(sum, [0, 0], 10, constraints=constraint)
    assert (result.nfev, result.success, result.maxcv) == (10, False, result.x[1] + 2)
    assert (get_vectors(result.lem_result)[:, 0] <= 0).all()


def test_args_need_not_be_tuple():
    assert scipy_minimize(lambda x, weights: x @ weights, [1, 1], 1, args=[2, 3]).fun == 5
    assert lem.scipy_method(lambda x, weights: x @ weights, [1, 1], [2, 3], bounds=BOUNDS, maxfev=1).fun == 5


def test_jac_true_is_thread_safe():
    class Gradient:  # SciPy's cache reads the value after it has released the previous gradient.
        def __del__(self):
            time.sleep(0.002)

    def objective(x):
        time.sleep(0.002)
        return x @ x, Gradient()

    with ThreadPoolExecutor(4) as executor:
        options = {"executor": executor, "plugins": []}
        result = scipy_minimize(objective, [0, 0], 20, jac=True, options=options).lem_result
    assert [evaluation.value for evaluation in result.evaluations] == [x @ x for x in get_vectors(result)]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated lazily from Python 3.14")
def test_callback_annotation_is_not_evaluated():
    def callback(intermediate_result: UndefinedName):  # noqa: F821
        values.append(intermediate_result.fun)

    values = []
    scipy_minimize(sum, [1, 1], 1, callback=callback)
    assert values == [2]


def compute_distance(x, centre=0.0):
    return (x - centre) @ (x - centre)


@pytest.mark.parametrize(
    ("original", "changed"),
    [
        ({"args": (0.5,)}, {"args": (-0.7,)}),
        ({"args": (np.zeros(2),)}, {"args": (np.ones(2),)}),
        ({"constraints": NonlinearConstraint(sum, -2, 2)}, {"constraints": NonlinearConstraint(sum, 1, 2)}),
        (
            {"constraints": NonlinearConstraint(sum, -2, 2, keep_feasible=True)},
            {"constraints": NonlinearConstraint(sum, 1, 2, keep_feasible=True)},
        ),
        (
            {"function": lambda x: (x @ x, 2 * x), "jac": True},
            {"function": lambda x: (x @ x + 5, 2 * x), "jac": True},
        ),
    ],
)
def test_scipy_resume_rejects_changed_problem(original, changed):
    def run_with_journal(arguments, budget):
        options = {"journal": "run.db", "resume": True}
        return scipy_minimize(**{"function": compute_distance, **arguments}, x0=[0, 0], budget=budget, options=options)

    run_with_journal(original, 5)
    assert run_with_journal(original, 6).nfev == 6
    with pytest.raises(lem.LemError, match=r"run\.db"):
        run_with_journal(changed, 7)


@pytest.mark.parametrize(
    "convert",
    [tuple, np.array, lambda values: (values, [-1]), lambda values: {"value": values, "constraints": [-1]}],
)
def test_several_objectives(convert):
    def compute_values(x):
        return convert([x[0], 1 - x[0] + x[1]]) if x[0] < 0.9 else np.nan

    initial = [([0, 0], convert([0, 1])), [0.95, 0]]
    result = lem.minimize(compute_values, [(0, 1)] * 2, objective_count=2, initial=initial, budget=6, plugins=[])
    assert result.evaluations[0].status is lem.Status.FAILED
    assert result.pareto_front[0].values == (0, 1)
    assert all(e.values == (e.design["x0"], 1 - e.design["x0"] + e.design["x1"]) for e in result.pareto_front)


def test_several_objectives_respect_constraints():
    result = lem.minimize(
        lambda x: ([x[0], -x[0]], [x[0] - 6]),
        [(0, 9)],
        integer=[0],
        objective_count=2,
        constraints=["f0 >= 4"],
        budget=10,
    )
    assert [e.values for e in result.pareto_front] == [(4, -4), (5, -5), (6, -6)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective_count": 7}, "objective_count must be an integer from 1 to 6"),
        ({"objective_count": 3}, "must be 3 numbers"),
        ({"objective_count": 2, "initial": [([0], 1.0)]}, r"initial\[0\] must be 2 numbers"),
    ],
)
def test_wrong_objective_count_is_rejected(arguments, message):
    with pytest.raises(lem.ProblemError, match=message):
        lem.minimize(lambda x: [1, 2], [(0, 1)], budget=5, **arguments)


def test_noisy_is_passed_to_problem():
    assert lem.minimize(sum, BOUNDS, noisy=False, budget=1).problem.noisy is False
