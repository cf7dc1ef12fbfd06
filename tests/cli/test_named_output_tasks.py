"""Named outputs under `--ask`, `--tell`, `--check`, `--json`, `--resume` and `--explain`."""

from pathlib import Path

import pytest

from lem_framework.journal import read_result

MODEL = """def simulate(design):
    with open("calls", "a") as file:
        file.write(".")
    return {"gain": 80 + 2 * design["x"], "power": design["x"]}
"""


def write_problem(objective='minimize = "power"', constraint="gain >= 85", model=MODEL):
    Path("model.py").write_text(model)
    Path("p.toml").write_text(f"""
        variables.x = {{ type = "integer", low = 0, high = 7 }}
        outputs = {{ gain = {{}}, power = {{}} }}
        constraints = {{ loud = "{constraint}", other = "power != -1" }}
        run.plugins = ["probe"]
        [objective]
        function = "model.py:simulate"
        {objective}
    """)


def test_later_sheets_complete_rows(lem_run):
    write_problem()
    assert lem_run("p.toml --ask 1").out.splitlines()[0] == "id,x,gain,power,status"
    steps = [
        ("x,gain,power\n1,90,\n2,86,\n3,nan,1\n", "Recorded: 3", None),
        ("x,power\n1,4\n2,failed\n", "completed: 2", 4),
        ("x,gain,power\n1,90,4\n2,86,failed\n3,nan,1\n", "Recorded: 0; known already: 3", 4),
        ("x,gain,power\n1,91,4\n", "Recorded: 1", 4),
    ]
    for text, message, value in steps:
        Path("sheet.csv").write_text(text)
        run = lem_run("p.toml --tell sheet.csv --json")
        assert message in run.err
        assert run.json["value"] == value
    statuses = sorted((item.design["x"], item.status) for item in read_result(run.json["journal"]).evaluations)
    assert statuses == [(1, "ok"), (1, "ok"), (2, "failed"), (3, "failed")]


@pytest.mark.parametrize("task", ["--resume run.db", "--explain run.db", "--explain all.csv"])
def test_changed_specification_costs_no_evaluation(lem_run, task):
    write_problem()
    report = lem_run("p.toml --budget 8 --journal run.db --export all.csv --json").json
    assert report["outputs"] == {"gain": 86, "power": 3}
    assert (report["constraints"]["loud"]["margin"], report["constraints"]["other"]["margin"]) == (1, "inf")
    write_problem(constraint="gain >= 90")
    assert lem_run(f"p.toml {task} --json").json["best"] == {"x": 5}
    write_problem('maximize = "gain"')
    report = lem_run(f"p.toml {task} --json").json
    assert (report["value"], report["active_bounds"]) == (94, {"x": "upper"})
    write_problem(constraint="gain >= 99")
    report = lem_run(f"p.toml {task} --json").json
    assert (report["unmet_constraints"], report["closest"]["constraints"]) == (["loud"], [])
    assert Path("calls").read_text() == "." * 8


def test_another_objective_drops_the_remembered_target(lem_run):
    write_problem()
    lem_run("p.toml --budget 8 --target 1000")
    assert lem_run("p.toml --resume --json").json["stop_reason"] == "target reached"
    write_problem('minimize = "gain"')
    assert lem_run("p.toml --resume --json").json["evaluations"] == 8


def test_check_shows_margins(lem_run):
    write_problem()
    report = lem_run("p.toml --check --json").json
    margin = report["outputs"]["gain"] - 85
    assert (report["margins"]["loud"]["margin"], report["constraints"]) == (margin, [])
    assert f"\n  loud: margin {margin:g}" in lem_run("p.toml --check").out


def test_check_fails_on_a_missing_output(lem_run):
    write_problem(model=MODEL.replace('"gain"', '"gian"'))
    assert "reason: missing output gain" in lem_run("p.toml --check", status=1).out


def test_json_has_the_pareto_front(lem_run):
    write_problem('minimize = "power"\nmaximize = "gain"', "gain >= 91")
    summary = lem_run("p.toml --budget 20 --json").json
    assert (summary["best"], summary["objectives"]) == (None, ["power", "gain"])
    assert [(item["design"], item["values"]) for item in summary["pareto_front"]] == [
        ({"x": 6}, [6, 92]),
        ({"x": 7}, [7, 94]),
    ]
    assert lem_run("p.toml --check --json").json["values"][1] >= 80
