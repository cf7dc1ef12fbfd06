"""Tables under `--initial`, `--explain`, `--ask`, `--tell` and `--export`."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from lem_framework.journal import read_result

X_VARIABLE = 'x = { type = "real", low = 0, high = 10 }'
GRADED_OBJECTIVE = 'formula = "x"\ngraded = ["5 - x"]'
TABLE_TASKS = ["--initial old.csv --budget 1 --target 6", "--explain old.csv", "--tell old.csv"]


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize("task", TABLE_TASKS)
def test_summary_row_is_not_the_best(lem_run, problem, task):
    problem(X_VARIABLE, objective='formula = "x"\nmaximize = true')
    Path("old.csv").write_text("run,x,value\n1,1,10\n2,3,31\n3,5,17\nTotal,9,58\n")
    run = lem_run(f"p.toml --json {task}")
    assert run.json["value"] == 31
    assert "row 5: it is a summary row" in run.err


def test_partly_filled_constraint_columns_are_not_feasible(lem_run, problem):
    problem(X_VARIABLE, objective="")
    Path("old.csv").write_text("x,value,constraint_1,constraint_2\n1,1,4,\n")
    assert "no row has a number in every constraint column" in lem_run("p.toml --explain old.csv", status=2).err


def test_ask_prints_constraint_columns(lem_run, problem):
    problem(X_VARIABLE, objective=GRADED_OBJECTIVE)
    assert lem_run("p.toml --ask 1 --journal formula.db").out.splitlines()[0] == "id,x,value,status,constraint_1"
    problem(X_VARIABLE, objective="")
    Path("old.csv").write_text("x,value,constraint_1,constraint_2\n1,1,4,0\n")
    lem_run("p.toml --tell old.csv")
    assert lem_run("p.toml --ask 1").out.splitlines()[0] == "id,x,value,status,constraint_1,constraint_2"


@pytest.mark.parametrize(
    "header",
    [
        "value,constraint", "value,Constraints", "value,contraint_1", "value,constriant 1", "value,constraint_stress",
        "value,stauts", "value,feasable", "mass,valeu",
    ],
)  # fmt: skip
def test_misspelled_reserved_column_is_an_error(lem_run, problem, header):
    problem(X_VARIABLE)
    Path("old.csv").write_text(f"x,{header}\n1,1,5\n")
    assert f"column 3 is named {header.split(',')[1]!r}" in lem_run("p.toml --tell old.csv", status=2).err


@pytest.mark.parametrize("task", TABLE_TASKS)
@pytest.mark.parametrize("cell", ["FALSE", "no", "0"])
def test_row_marked_infeasible_is_not_the_best(lem_run, problem, task, cell):
    problem(X_VARIABLE)
    Path("old.csv").write_text(f"x,value,Feasible\n1,1,{cell}\n2,4,True\n")
    run = lem_run(f"p.toml --json {task}")
    assert run.json["best"] == {"x": 2}
    assert "marked as not feasible" in run.err


def test_marking_a_recorded_row_infeasible_corrects_it(lem_run, problem):
    problem(X_VARIABLE)
    for name, sheet in (("old.csv", "x,value\n1,1\n2,4\n"), ("new.csv", "x,value,feasible\n1,1,no\n")):
        Path(name).write_text(sheet)
        run = lem_run(f"p.toml --json --tell {name}")
    assert "trial 1 is corrected" in run.err
    assert run.json["best"] == {"x": 2}


def test_additional_columns_survive_journal_and_export(lem_run, problem):
    problem(X_VARIABLE, objective="")
    outputs = {"Mass (g)": 2.5, "valve": 3, "constant": "007", "action": "=stir", "constraint": [1, 2]}
    Path("old.csv").write_text("x;value;Mass (g);valve;constant;action;output_constraint\n1;4;2,5;3;007;=stir;[1, 2]\n")
    lem_run("p.toml --tell old.csv --export first.csv")
    assert read_result("lem-runs/p-1.db").evaluations[0].outputs == outputs
    lem_run("p.toml --journal second.db --initial first.csv --ask 0")
    assert read_result("second.db").history.outcomes[0].outputs == outputs


def test_sheet_told_again_with_added_column_loses_nothing(lem_run, problem):
    problem(X_VARIABLE, objective="")
    for sheet in ("x,value,mass\n1,4,2.5\n", "x,value,cost\n1,4,7\n", "x,value,mass,cost\n1,4,2.5,7\n"):
        Path("old.csv").write_text(sheet)
        run = lem_run("p.toml --tell old.csv --export all.csv")
    assert "known already: 1" in run.err
    assert len(read_result("lem-runs/p-1.db").evaluations) == 1
    assert [read_rows("all.csv")[-1][name] for name in ("mass", "cost")] == ["2.5", "7"]


@pytest.mark.parametrize("task", ["p.toml --budget 1", "p.toml --tell old.csv", "p.toml --explain old.csv", "old.db"])
def test_export_onto_user_file_is_rejected_before_evaluation(lem_run, problem, task):
    problem(body="open('called', 'w').close(); return 1")
    Path("old.csv").write_text("x,value\n0.5,1\n")
    Path("results.csv").write_text("user data")
    lem_run("p.toml --journal old.db --tell old.csv")
    assert "not overwritten" in lem_run(f"{task} --export results.csv", status=2).err
    assert Path("results.csv").read_text() == "user data"
    assert sorted(path.name for path in Path().glob("*.csv")) == ["old.csv", "results.csv"]
    assert not Path("called").exists()


def test_file_created_during_run_is_not_overwritten(lem_run, problem):
    problem(body="Path('all.csv').write_text('user data'); return 1", above="from pathlib import Path")
    run = lem_run("p.toml --budget 2 --no-journal --export all.csv", status=2)
    [fallback_path] = Path().glob("all-*.csv")
    assert Path("all.csv").read_text() == "user data"
    assert len(read_rows(fallback_path)) == 2
    assert fallback_path.name in run.err


WINDOWS_SIMULATION = """
import builtins, sys
from lem_framework.cli import main

def open_with_crlf(file, mode="r", *arguments, original=open, **options):
    return original(file, mode, *arguments, **({"newline": "\\r\\n"} if mode == "w" else {}) | options)

builtins.open = open_with_crlf
sys.stdout.reconfigure(encoding="cp1252", newline="\\r\\n")
sys.exit(main())
"""


def test_ask_output_redirected_on_windows_can_be_told(lem_run, problem):
    problem('x = { type = "nominal", values = ["é µ Ω"] }', objective="")
    command = [sys.executable, "-c", WINDOWS_SIMULATION, "p.toml", "--ask", "1"]
    content = subprocess.run(command, capture_output=True, check=True).stdout
    assert b"\r\r" not in content
    Path("done.csv").write_bytes(content.replace(b",,", b",1,"))
    assert lem_run("p.toml --tell done.csv --json").json["best"] == {"x": "é µ Ω"}


@pytest.mark.parametrize("task", TABLE_TASKS)
def test_row_without_graded_constraints_is_not_the_best(lem_run, problem, task):
    problem(X_VARIABLE, objective=GRADED_OBJECTIVE)
    Path("old.csv").write_text("x,value\n1,1\n2,2\n")
    run = lem_run(f"p.toml --json {task}")
    assert run.json["best"] is None or run.json["best"]["x"] >= 5
    assert "lack their graded constraints (constraint_1)" in run.err


def test_later_sheet_completes_graded_constraints(lem_run, problem):
    problem(X_VARIABLE, objective=GRADED_OBJECTIVE)
    for sheet in ("x,value\n1,1\n6,6\n", "x,value,constraint_1\n1,1,4\n6,6,-1\n", "x,value\n1,1\n6,6\n"):
        Path("old.csv").write_text(sheet)
        run = lem_run("p.toml --json --tell old.csv")
    assert run.json["best"] == {"x": 6}
    assert "known already: 2" in run.err


def test_sheet_may_mix_rows_with_and_without_graded_constraints(lem_run, problem):
    problem(X_VARIABLE, objective="")
    Path("old.csv").write_text("x,value,constraint_1\n1,1,\n6,6,-1\n2,2,\n")
    assert lem_run("p.toml --json --tell old.csv").json["best"] == {"x": 6}
