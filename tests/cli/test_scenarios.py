"""Inputs that other optimizers got wrong, through `lem-run`."""

import csv
import json
import random
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

from lem_framework.journal import read_result

LOG_CALL_SOURCE = "with open('calls', 'a') as calls: print(d, file=calls)\n"


def declare_variables(names, low=0, high=1, variable_type="real", extra_keys=""):
    return "\n".join(
        f'{name} = {{ type = "{variable_type}", low = {low}, high = {high}{extra_keys} }}' for name in names
    )


def read_calls():
    return Path("calls").read_text().splitlines()


@pytest.fixture
def run_problem(lem_run):
    """Run `p.toml`, and return its JSON result and the designs in its journal."""

    def run(budget, flags=""):
        result = lem_run(f"p.toml --json --seed 0 --budget {budget} {flags}").json
        return result, [evaluation.design for evaluation in read_result(result["journal"]).evaluations]

    return run


@pytest.mark.parametrize("non_finite_value", ["math.nan", "math.inf", "-math.inf"])
def test_non_finite_value_is_never_best(problem, run_problem, non_finite_value):
    problem(body=f"return {non_finite_value} if d['x'] < 0 else d['x'] ** 2")
    Path("first.csv").write_text("x\n-0.5\n0.5\n")
    result, designs = run_problem(12, "--initial first.csv")
    assert result["best"]["x"] >= 0 > min(design["x"] for design in designs)


def test_no_best_if_all_evaluations_fail(problem, run_problem, lem_run):
    problem(body="return math.nan")
    result, _ = run_problem(4)
    assert (result["best"], result["value"], result["stop_reason"]) == (None, None, "nothing feasible")
    assert "No design was feasible" in lem_run("p.toml --budget 4").out


def test_unsatisfiable_constraint_is_rejected_by_name(problem, lem_run):
    problem(declare_variables("x"), LOG_CALL_SOURCE + "return 0", rest='[constraints]\ntoo_far = "x >= 2"')
    assert "too_far" in lem_run("p.toml", status=2).err
    assert not Path("calls").exists()


def test_unsatisfiable_graded_constraint_reports_closest(problem, run_problem):
    problem(rest='graded = ["2 - x"]')
    result, designs = run_problem(10)
    assert (result["best"], result["stop_reason"]) == (None, "nothing feasible")
    assert result["closest"]["design"] == {"x": max(design["x"] for design in designs)}


def test_maximization_under_graded_constraint(problem, run_problem, lem_run):
    problem(
        declare_variables("abc", variable_type="integer"), "return sum(d.values()), [d['c']]", rest="maximize = true"
    )
    result, _ = run_problem(20)
    assert (result["best"], result["value"]) == ({"a": 1, "b": 1, "c": 0}, 2)
    assert "Best value: 2\n  a = 1\n  b = 1\n  c = 0\n" in lem_run("p.toml").out


def test_fixed_variables(problem, run_problem):
    problem(declare_variables("x") + "\n" + declare_variables("y", 0.3, 0.3))
    assert {design["y"] for design in run_problem(8)[1]} == {0.3}
    problem(declare_variables("x", 0.3, 0.3))
    assert run_problem(8)[1] == [{"x": 0.3}]


@pytest.mark.parametrize(("low", "high"), [(1e-12, 2e-12), (1e9, 1e9 + 1)])
def test_narrow_and_offset_ranges(problem, run_problem, low, high):
    problem(declare_variables("x", low, high), f"return ((d['x'] - {low}) / {high - low} - 0.37) ** 2")
    samples = {design["x"] for design in run_problem(10)[1]}
    assert len(samples) == 10
    assert low <= min(samples) < max(samples) <= high


def test_overflowing_range_is_rejected(problem, lem_run):
    problem(declare_variables("x", -1.7e308, 1.7e308))
    assert "variables.x" in lem_run("p.toml", status=2).err


def test_log_scale_integer(problem, run_problem):
    variables = declare_variables("x", 1, 100, "integer", ", log = true") + "\n" + declare_variables("y")
    problem(variables, "assert type(d['x']) is int\nreturn 0", run="plugins = []\n[plugins.core]\nfirst_designs = 500")
    samples = np.array([design["x"] for design in run_problem(500)[1]])
    assert 0.35 < np.mean(samples <= 10) < 0.7  # 0.57 on a log scale, and 0.1 on a linear one.
    assert 1 == samples.min() < 80 < samples.max() <= 100


def test_steps_are_exact_after_journal_and_csv(problem, run_problem, lem_run):
    problem(declare_variables("x", 0.8, 1.0, extra_keys=", step = 0.1"))
    assert sorted(design["x"] for design in run_problem(9, "--export all.csv")[1]) == [0.8, 0.9, 1.0]
    assert sorted(row["x"] for row in csv.DictReader(Path("all.csv").read_text().splitlines())) == ["0.8", "0.9", "1.0"]
    result = lem_run("p.toml --initial all.csv --json").json
    assert (result["best"], result["evaluations"]) == ({"x": 0.8}, 0)


def test_optimum_on_bound(problem, run_problem):
    problem(declare_variables("x", 0.32121, 1), run="")
    Path("first.csv").write_text("x\n0.32121\n")
    assert run_problem(15, "--initial first.csv")[0]["best"] == {"x": 0.32121}


@pytest.mark.parametrize("labels", [[0.8, "sqrt", False], [[1, 2], [5, 3]], [1, "1"]])
def test_label_objects_survive_resume(problem, run_problem, labels):
    problem(
        f'x = {{ type = "nominal", values = {json.dumps(labels)} }}',
        LOG_CALL_SOURCE + f"return d['x'] != {labels[-1]!r}",
    )
    run_problem(1)
    assert run_problem(9, "--resume")[0]["best"] == {"x": labels[-1]}
    assert sorted(read_calls()) == sorted(str({"x": label}) for label in labels)


def test_no_design_is_evaluated_twice(problem, run_problem):
    problem(declare_variables("x", 1, 100, "integer"))
    assert sorted(design["x"] for design in run_problem(100)[1]) == list(range(1, 101))


def test_small_space_is_exhausted(problem, run_problem):
    problem('x = { type = "nominal", values = ["a", "b", "c", "d"] }', "return 1")
    result, _ = run_problem(5)
    assert (result["evaluations"], result["stop_reason"]) == (4, "space exhausted")


def test_constant_objective(problem, lem_run):
    problem(declare_variables("xy"), "return 1", run="")
    run = lem_run("p.toml --json --budget 30 --seed 0")
    assert (run.json["evaluations"], run.json["rules"], run.json["failure_rules"]) == (30, [], [])
    assert "Warning" not in run.err


def test_objective_side_effects_do_not_change_search(problem, run_problem):
    problem()
    state = random.getstate()
    _, expected = run_problem(10)
    assert random.getstate() == state
    problem(body="numpy.random.seed(1); x, d['x'] = d['x'], 5; return x ** 2", above="import numpy")
    assert run_problem(10)[1] == expected


@pytest.mark.parametrize("return_value", ["[0]", "numpy.zeros(())", "numpy.zeros(1)"])
def test_scalar_return_shapes(problem, run_problem, return_value):
    problem(body=f"return {return_value}", above="import numpy")
    assert run_problem(2)[0]["value"] == 0


@pytest.mark.parametrize("return_value", ["None", "'1'", "[1, 2]"])
def test_invalid_return_value_is_immediate_error(problem, lem_run, return_value):
    problem(body=LOG_CALL_SOURCE + f"return {return_value}")
    assert f"it returned {return_value}" in lem_run("p.toml", status=2).err
    assert len(read_calls()) == 1


def test_workers_respect_budget(problem, run_problem):
    problem(declare_variables("abcdefghij"), LOG_CALL_SOURCE + "return d['a']")
    assert run_problem(5, "--workers 4")[0]["evaluations"] == len(read_calls()) == 5


def test_maximization_equals_negated_minimization(problem, run_problem):
    problem(declare_variables("xy"), objective='formula = "sin(5 * x) * y"\nmaximize = true', run="")
    _, expected = run_problem(20)
    problem(declare_variables("xy"), objective='formula = "-(sin(5 * x) * y)"', run="")
    assert run_problem(20)[1] == expected


def sample_constrained_points(problem, run_problem, variables, constraint):
    run = "plugins = ['probe']\n[plugins.core]\nfirst_designs = 30"
    problem(variables, objective='formula = "b - a"', rest=f'[constraints]\nit = "{constraint}"', run=run)
    points = np.array([list(design.values()) for design in run_problem(45)[1]])
    assert len(points) == 45
    return points


def test_ordering_constraint_chain(problem, run_problem):
    points = sample_constrained_points(
        problem, run_problem, declare_variables("abcdfgh", 200, 8000, "integer"), " <= ".join("abcdfgh")
    )
    assert (np.diff(points) >= 0).all()


def test_sum_to_one_constraint(problem, run_problem):
    points = sample_constrained_points(
        problem, run_problem, declare_variables("abcdfgh"), " + ".join("abcdfgh") + " == 1"
    )
    assert points.sum(axis=1) == pytest.approx(1, abs=2e-9)


def test_constraint_holds_after_rounding(problem, run_problem):
    points = sample_constrained_points(
        problem,
        run_problem,
        declare_variables("a") + "\n" + declare_variables("b", extra_keys=", step = 0.01"),
        "a <= b",
    )
    assert (points[:, 0] <= points[:, 1]).all()


def test_initial_row_outside_bounds(problem, lem_run):
    problem()
    Path("old.csv").write_text("x,value\n0.5,-1\n3,-9\n0.25,\n")
    run = lem_run("p.toml --initial old.csv --budget 1 --json")
    assert "old.csv, row 3, column 'x': 3.0 is outside" in run.err
    assert run.json["best"] == {"x": 0.5}
    assert read_result(run.json["journal"]).evaluations[0].design == {"x": 0.25}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_terminates_subprocesses_and_reports_partial_result(problem, start, signal_number):
    spawn_source = (
        "child = subprocess.Popen(['sleep', '600'])\nwith open('pids', 'a') as pids: print(child.pid, file=pids)\n"
    )
    first_call_source = "if not os.path.exists('first'):\n    os.makedirs('first', exist_ok=True); return 3\n"
    problem(body=f"{first_call_source}{spawn_source}child.wait()")
    process = start("p.toml --workers 2 --json", until="pids", lines=2)
    children = [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]
    process.send_signal(signal_number)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 128 + signal_number
    assert (json.loads(out)["value"], json.loads(out)["stop_reason"]) == (3, "interrupted")
    assert "Traceback" not in err
    assert all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children)


def test_resume_after_kill_repeats_only_running_evaluation(problem, start, run_problem):
    kill_source = "if len(os.listdir('stop')) and os.path.getsize('calls') > 200: os.kill(os.getpid(), 9)\n"
    problem(body=LOG_CALL_SOURCE + kill_source + "return math.sin(9 * d['x'])")
    Path("stop/now").mkdir(parents=True)
    assert start("p.toml --budget 20 --seed 0").wait() == -signal.SIGKILL
    Path("stop/now").rmdir()
    _, resumed = run_problem(20, "--resume")
    assert len(read_calls()) == 21
    assert resumed == run_problem(20)[1]
