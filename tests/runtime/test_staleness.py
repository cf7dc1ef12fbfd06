"""A stored value is never reported after the objective has stopped giving it."""

import contextlib
import functools
import itertools
import runpy
import sqlite3
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 10)}
SETTINGS = {"seed": 1, "plugins": [], "journal": "run.db", "resume": True}

# Each maps file names to their content, in which SHIFT stands for the number that an edit changes.
PROGRAMS = {
    "body": {"model.py": "def cost(d): return (d['x'] - SHIFT) ** 2"},
    "global": {"model.py": "CENTRE = SHIFT\ndef cost(d): return (d['x'] - CENTRE) ** 2"},
    "called function": {"model.py": "def centre(): return SHIFT\ndef cost(d): return (d['x'] - centre()) ** 2"},
    "default argument": {"model.py": "def cost(d, centre=SHIFT): return (d['x'] - centre) ** 2"},
    "closure": {"model.py": "cost = (lambda centre: lambda d: (d['x'] - centre) ** 2)(SHIFT)"},
    "array": {"model.py": "import numpy\nA = numpy.full(9, SHIFT)\ndef cost(d): return (d['x'] - A.mean()) ** 2"},
    "beside a counter": {
        "model.py": """
            class Model:
                def __init__(self): self.calls, self.centre = 0, SHIFT
                def __call__(self, d):
                    self.calls += 1
                    return (d["x"] - self.centre) ** 2
            cost = Model()
        """
    },
    "cached function": {
        "model.py": """
            import functools
            @functools.cache
            def centre(): return SHIFT
            def cost(d): return (d["x"] - centre()) ** 2
        """
    },
    "other module": {
        "model.py": "import stale_helper\ndef cost(d): return (d['x'] - stale_helper.CENTRE) ** 2",
        "stale_helper.py": "CENTRE = SHIFT",
    },
    "data file": {
        "model.py": "import pathlib\ndef cost(d): return (d['x'] - int(pathlib.Path('centre.txt').read_text())) ** 2",
        "centre.txt": "SHIFT",
    },
    "computed file name": {
        "model.py": "import numpy\ndef cost(d): return (d['x'] - numpy.loadtxt('case%d.txt' % 1)) ** 2",
        "case1.txt": "SHIFT",
    },
    "script": {"simulate": "#!/bin/sh\nawk -v x=$1 'BEGIN { print (x - SHIFT) ^ 2 }'"},
    "sourced script": {
        "simulate": '#!/bin/sh\n. "$(dirname "$0")/setup.sh"\nawk -v x=$1 -v c=$C \'BEGIN { print (x - c) ^ 2 }\'',
        "setup.sh": "C=SHIFT",
    },
}


@pytest.fixture(autouse=True)
def _import_without_bytecode(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)


def create_problem(files, shift):
    for name, text in files.items():
        Path(name).write_text(textwrap.dedent(text).replace("SHIFT", str(shift)) + "\n")
    if "simulate" in files:
        Path("simulate").chmod(0o755)
        return lem.Problem(SPACE, lem.Command(["./simulate", "{x}"]))
    try:
        return lem.Problem(SPACE, runpy.run_path("model.py")["cost"])
    finally:
        sys.modules.pop("stale_helper", None)


@pytest.mark.parametrize("files", PROGRAMS.values(), ids=PROGRAMS)
def test_edit_blocks_resume(files):
    lem.optimize(create_problem(files, 3), 4, **SETTINGS)
    before = Path("run.db").read_bytes()
    with pytest.raises(lem.LemError, match=r"cannot resume.*now gives"):
        lem.optimize(create_problem(files, 88), **SETTINGS)
    assert Path("run.db").read_bytes() == before
    assert len(lem.optimize(create_problem(files, 3), 6, **SETTINGS).evaluations) == 6


@pytest.mark.parametrize("files", PROGRAMS.values(), ids=PROGRAMS)
def test_edit_invalidates_warm_start(files):
    lem.optimize(create_problem(files, 3), 4, **SETTINGS)
    result = lem.optimize(create_problem(files, 88), 2, initial="run.db", target=0, plugins=[])
    assert result.value == pytest.approx((result.best["x"] - 88) ** 2, rel=1e-4)


@pytest.mark.parametrize("name", PROGRAMS)
def test_unchanged_objective_is_not_evaluated_again(name, capsys):
    files = PROGRAMS[name]
    lem.optimize(problem := create_problem(files, 3), 4, **SETTINGS)
    lem.optimize(problem, 5, **SETTINGS)
    lem.optimize(create_problem(files, 3), 6, **SETTINGS)
    assert capsys.readouterr().err == ""


def test_edit_that_changes_no_value_costs_two_evaluations():
    calls = []
    first = lem.optimize(lem.Problem(SPACE, lambda d: calls.append(d) or 2 * d["x"] + 1), 4, **SETTINGS)
    rewritten = lem.Problem(SPACE, lambda d: calls.append(d) or d["x"] + d["x"] + 1)
    lem.optimize(rewritten, 5, **SETTINGS)
    assert len(lem.optimize(rewritten, 6, **SETTINGS).evaluations) == 6
    assert (len(calls), calls[4]) == (8, first.best)


def test_changed_weight_is_detected_if_its_term_is_zero_at_best_design():
    def evaluate(weight, design):
        return 1 + weight * design["x"]

    lem.optimize(lem.Problem(SPACE, functools.partial(evaluate, 1)), 4, initial=[{"x": 0}], **SETTINGS)
    with pytest.raises(lem.LemError, match="now gives"):
        lem.optimize(lem.Problem(SPACE, functools.partial(evaluate, 2)), 5, **SETTINGS)


def test_changed_scale_is_detected_at_zero():
    def evaluate(scale, design):
        return scale * (design["x"] - 3) ** 2

    lem.optimize(lem.Problem(SPACE, functools.partial(evaluate, 1)), 4, initial=[{"x": 3}], **SETTINGS)
    with pytest.raises(lem.LemError, match="cannot resume"):
        lem.optimize(lem.Problem(SPACE, functools.partial(evaluate, 2)), **SETTINGS)


def test_rewrite_after_error_is_checked():
    with pytest.raises(KeyError):
        lem.optimize(lem.Problem(SPACE, lambda d: {3: 1}[d["x"]]), 4, initial=[{"x": 3}], **SETTINGS)
    with pytest.raises(lem.LemError, match="cannot resume"):
        lem.optimize(lem.Problem(SPACE, lambda d: d["x"] + 5), **SETTINGS)
    assert len(lem.optimize(lem.Problem(SPACE, lambda d: d["x"] / 3), **SETTINGS).evaluations) == 4


def test_fixed_objective_retries_failures():
    lem.optimize(lem.Problem(SPACE, lambda d: np.nan), 4, **SETTINGS)
    assert [e.status for e in lem.optimize(lem.Problem(SPACE, lambda d: 1), **SETTINGS).evaluations] == ["ok"] * 4


def test_environment_variable_is_tracked(monkeypatch):
    problem = lem.Problem(SPACE, lem.Command(["sh", "-c", "echo $LOAD"]))
    monkeypatch.setenv("LOAD", "1")
    lem.optimize(problem, 2, **SETTINGS)
    monkeypatch.setenv("LOAD", "2")
    with pytest.raises(lem.LemError, match="the environment variable LOAD"):
        lem.optimize(problem, **SETTINGS)


def test_opaque_state_is_checked_by_evaluation():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        problem = lem.Problem(SPACE, lambda d: d["x"] + connection.execute("PRAGMA user_version").fetchone()[0])
        lem.optimize(problem, 3, **SETTINGS)
        lem.optimize(problem, 4, **SETTINGS)
        connection.execute("PRAGMA user_version = 7")
        with pytest.raises(lem.LemError, match="may have changed"):
            lem.optimize(problem, **SETTINGS)


@pytest.mark.parametrize(("offset", "is_rejected"), [(0, False), (50, True)])
def test_noise_is_distinguished_from_change(offset, is_rejected):
    noise = itertools.cycle([0.1, -0.3, 0.2, 0.0, -0.1])
    lem.optimize(lem.Problem(SPACE, lambda d: 5 + next(noise)), 3, **SETTINGS)
    with pytest.raises(lem.LemError, match="cannot resume") if is_rejected else contextlib.nullcontext():
        assert len(lem.optimize(lem.Problem(SPACE, lambda d: next(noise) + offset + 5), 4, **SETTINGS).evaluations) == 4


def test_optimizer_checks_changed_objective():
    with lem.Optimizer(lem.Problem(SPACE, lambda d: d["x"]), **SETTINGS) as optimizer:
        optimizer.tell({"x": 2}, 2)
    with pytest.raises(lem.LemError, match="cannot resume"):
        lem.Optimizer(lem.Problem(SPACE, lambda d: -d["x"]), **SETTINGS)


def test_script_edited_during_run_is_detected():
    files = PROGRAMS["script"]
    with pytest.raises(lem.LemError, match="simulate was edited during the run"):
        lem.optimize(create_problem(files, 3), 4, callback=lambda _: not create_problem(files, 88), **SETTINGS)


@pytest.mark.parametrize("source", ["old.db", "old.csv"])
def test_changed_formulas_are_recomputed(source, problem, lem_run):
    variables = 'x = { type = "integer", low = 0, high = 9 }'
    problem(variables, objective='formula = "x"\ngraded = ["2 - x"]')
    assert lem_run("p.toml --journal old.db --export old.csv --json").json["best"] == {"x": 2}
    problem(variables, objective='formula = "x + 1"\ngraded = ["5 - x"]')
    result = lem_run(f"p.toml --initial {source} --json").json
    assert (result["best"], result["value"], result["evaluations"]) == ({"x": 5}, 6, 0)
    assert "cannot resume" in lem_run("p.toml --resume old.db", status=2).err
    assert "another problem" in lem_run("p.toml --explain old.db", status=2).err


def test_target_waits_for_constraint_count():
    problem = lem.Problem(SPACE, lambda d: (d["x"], [5 - d["x"]]))
    result = lem.optimize(problem, 5, initial=[({"x": 1}, 1)], target=2, plugins=[])
    assert result.stop_reason != "target reached"
    assert result.best != {"x": 1}
