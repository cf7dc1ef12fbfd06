"""A campaign in spreadsheets: ids, corrections, replicates, batches and workbooks."""

import csv
import zipfile
from pathlib import Path

import openpyxl
import pytest

from lem_framework.journal import read_result
from lem_framework.journal.database import read_log

VARIABLES = """
heat = { type = "real", low = 20, high = 100, step = 5 }
dose = { type = "real", low = 1e-7, high = 1e-5, log = true }
time = { type = "real", low = 1, high = 10 }
"""
X_VARIABLE = 'x = { type = "real", low = 0, high = 10 }'
JOURNAL = Path("lem-runs/p-1.db")


@pytest.fixture
def ask(lem_run, problem):
    problem(VARIABLES, objective="maximize = true")
    return lambda options: list(csv.DictReader(lem_run(f"p.toml --ask {options}").out.splitlines()))


@pytest.fixture
def tell(lem_run):
    def tell_rows(rows, name="done.csv", status=0):
        with Path(name).open("w", newline="") as file:
            if isinstance(rows, str):
                file.write(rows)
            else:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return lem_run(f"p.toml --json --tell {name}", status)

    return tell_rows


def fill_values(rows, *values):
    return [row | {"value": value} for row, value in zip(rows, values, strict=True)]


def read_values():
    return sorted(outcome.value for outcome in read_result(JOURNAL).history.outcomes)


def save_workbook(rows, name="done.xlsx"):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    worksheet = workbook.create_sheet("Runs")
    for row in rows:
        worksheet.append(row)
    workbook.save(name)


def test_changed_value_is_a_correction(ask, tell):
    rows = ask(2)
    tell(fill_values(rows, 434, 50))
    run = tell(fill_values(rows, 43.4, 50), "copy.csv")
    assert "row 2: trial 1 is corrected: value was 434.0 and is 43.4" in run.err
    assert (run.json["value"], read_values()) == (50, [43.4, 50])
    assert [step.outcome.value for step in read_log(JOURNAL).steps if step.void == "replaced"] == [434]


def test_rounded_cells_are_the_asked_design(ask, tell):
    rows = ask(3)
    saved = [row | {"dose": f"{float(row['dose']):.2E}", "time": f"{float(row['time']):.2f}"} for row in rows]
    assert tell(fill_values(saved, 1, 2, 3)).err == "Recorded: 3\n"
    assert tell(fill_values(saved, 1, 2, 3)).err == "Recorded: 0; known already: 3\n"
    assert [item.design["time"] for item in read_result(JOURNAL).evaluations] == [float(row["time"]) for row in rows]


@pytest.mark.parametrize(("heat", "best_value"), [(75, 9), (78, 1), (110, 1)])
def test_changed_design_is_recorded_as_run(ask, tell, heat, best_value):
    rows = fill_values(ask("2 --fix heat=80"), 9, 1)
    rows[0]["heat"] = heat
    run = tell(rows)
    assert f"trial 1 was run with heat = {heat}.0, not 80.0" in run.err
    assert (run.json["value"], read_values(), ask(0)) == (best_value, [1, 9], [])
    assert tell(rows).err == "Recorded: 0; known already: 2\n"


def test_cancelled_trial_is_withdrawn_and_can_return(ask, tell):
    rows = ask(3)
    tell(fill_values(rows, 9, 1, ""))
    cancelled = [
        rows[0] | {"value": 9, "status": "Cancelled"},
        rows[1] | {"value": 1},
        rows[2] | {"value": "cancelled"},
    ]
    assert "trial 3 is cancelled" in tell(cancelled).err
    assert (read_values(), ask(0)) == ([1], [])
    assert tell(cancelled).err == "Recorded: 0; known already: 3\n"
    assert "trial 3 is no longer cancelled" in tell([rows[2] | {"value": 4}]).err
    assert (read_values(), ask(1)[0]["id"]) == ([1, 4], "4")


def test_row_without_id_is_a_new_trial(ask, tell):
    rows = fill_values(ask(2), 5, 6)
    rows.append(rows[0] | {"id": ""})
    assert "row 4: trial 3 is new" in tell(rows).err
    assert tell(rows).err == "Recorded: 0; known already: 3\n"
    rows[2]["value"] = 7
    assert "trial 3 is corrected" in tell(rows).err
    assert read_values() == [5, 6, 7]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": 9}, "there is no trial 9"),
        ({"id": 1}, "row 2 has the id 1 too"),
        ({"dose": 2e-5, "time": 11}, "another design and another result"),
    ],
)
def test_doubtful_id_records_nothing(ask, tell, changes, message):
    rows = ask(2)
    tell(fill_values(rows, 1, 2))
    assert message in tell(fill_values([rows[0], rows[1] | changes], 3, 4), status=2).err
    assert read_values() == [1, 2]


def test_sheet_of_another_campaign_closes_no_trial(ask, tell):
    rows = fill_values(ask("3 --fix heat=20 --fix time=1"), 1, 2, 3)
    assert "another campaign" in tell([row | {"heat": 90, "time": 8} for row in rows], status=2).err
    assert len(ask(0)) == 3


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("monday.csv", "1,434\n2,5\n3,6", [5, 6, 434]),
        ("copy.csv", "1,434\n2,5\n3,6\n4,7", [5, 6, 7, 434]),
        ("monday.csv", "1,43.4\n2,5\n3,6", [5, 6, 43.4]),
        ("monday.csv", "1,434\n2,5\n3,6\n2,5", [5, 5, 6, 434]),
        ("tuesday.csv", "2,5\n4,7", [5, 5, 6, 7, 434]),
        ("tuesday.csv", "2,5", [5, 5, 6, 434]),
        ("monday.csv", "1,430\n2,4\n3,7", [4, 5, 6, 7, 430, 434]),
    ],
)
def test_sheets_without_ids_keep_replicates_and_never_duplicate(problem, tell, name, text, expected):
    problem(X_VARIABLE, objective="")
    tell("x,value\n1,434\n2,5\n3,6", "monday.csv")
    for _ in range(2):
        tell(f"x,value\n{text}", name)
        assert read_values() == expected


def test_variable_named_id(ask, tell, problem):
    problem('id = { type = "integer", low = 50, high = 60 }', objective="")
    rows = ask(1)
    assert list(rows[0]) == ["result_id", "id", "value", "status"]
    tell(fill_values(rows, 1))
    assert tell(fill_values(rows, 2), "copy.csv").json["best"] == {"id": int(rows[0]["id"])}
    assert read_values() == [2]


def test_batch_holds_fixed_and_shared_variables(ask, lem_run):
    rows = ask("4 --fix time=2,5 --shared heat")
    assert [len({row[name] for row in rows}) for name in ("id", "dose", "heat")] == [4, 4, 1]
    assert {row["time"] for row in rows} == {"2.5"}
    for options, message in [("--fix heat=200", "outside"), ("--fix heat", "NAME=VALUE"), ("--shared haet", "heat?")]:
        assert message in lem_run(f"p.toml --ask 1 {options}", status=2).err


def test_standard_error_column(ask, tell, problem):
    problem(X_VARIABLE, objective="noisy = true")
    assert "standard_error" in ask(1)[0]
    assert "row 2, column 'Standard error'" in tell("x,value,Standard error\n1,5,-1", status=2).err
    tell("x,value,Standard error\n1,5,0.25")
    assert read_result(JOURNAL).history.outcomes[0].standard_error == 0.25


def test_mixture_is_judged_to_its_digits(problem, tell):
    variables = "\n".join(f'{name} = {{ type = "real", low = 0, high = 100 }}' for name in "abc")
    problem(variables, objective="", rest='[constraints]\ntotal = "a + b + c == 100"')
    text = "a,b,c,value\n33.3,33.3,33.3,2\n50,25.1,25,3\n0,66.7,33.2,4\n40,30,31,1\n"
    run = tell(text)
    assert run.json["best"] == pytest.approx(dict.fromkeys("abc", 100 / 3))
    assert read_result(JOURNAL).history.is_eligible.tolist() == [True, True, True, False]
    assert "row 5: it breaks the constraint 'total'" in run.err
    assert tell(text).err == "Recorded: 0; known already: 4\n"


@pytest.mark.parametrize("task", ["--tell", "--explain"])
def test_result_column_is_read_once_the_problem_names_it(lem_run, problem, task):
    save_workbook([["x", "Toughness (J)"], ["mm", "J"], [1.125, 3], [2, "2,5"]])
    problem(X_VARIABLE, objective="")
    assert "no usable row has a result" in lem_run(f"p.toml {task} done.xlsx", status=2).err
    problem(X_VARIABLE, objective='maximize = "toughness"', rest="[outputs]\ntoughness = {}")
    assert lem_run(f"p.toml --json {task} done.xlsx").json["best"] == {"x": 1.125}


def test_workbook_round_trip_keeps_text_and_digits(lem_run, problem):
    problem(f'{X_VARIABLE}\nkind = {{ type = "nominal", values = ["=1+1"] }}', objective="")
    [design] = lem_run("p.toml --ask 1 --output next.xlsx --json").json
    assert "not overwritten" in lem_run("p.toml --ask 1 --output next.xlsx", status=2).err
    workbook = openpyxl.load_workbook("next.xlsx")
    assert [(cell.value, cell.data_type) for cell in workbook.active[2][:3]] == [
        (1, "n"),
        (design["x"], "n"),
        ("=1+1", "s"),
    ]
    workbook.active["D2"] = 4
    workbook.save("next.xlsx")
    for _ in range(2):
        lem_run("p.toml --tell next.xlsx --export all.xlsx")
    assert lem_run("p.toml --json --initial all.xlsx --journal new.db --tell all.xlsx").json["best"] == design
    assert len(read_result("new.db").history) == 1
    openpyxl.load_workbook("all.xlsx").save("all.xlsx")
    assert "not overwritten" in lem_run(f"{JOURNAL} --export all.xlsx", status=2).err


def test_formula_needs_its_cached_value(lem_run, problem):
    problem(X_VARIABLE, objective="")
    save_workbook([["x", "value"], [1, "=2*3"]])
    assert "cell B2: its formula has no stored value" in lem_run("p.toml --explain done.xlsx", status=2).err
    with zipfile.ZipFile("done.xlsx") as source, zipfile.ZipFile("saved.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</f>", b"</f><v>6</v>"))
    assert lem_run("p.toml --json --explain saved.xlsx").json["value"] == 6
    Path("cut.xlsx").write_bytes(Path("saved.xlsx").read_bytes()[:500])
    assert "cannot be read as an .xlsx workbook" in lem_run("p.toml --explain cut.xlsx", status=2).err


def test_pending_rows_survive_narrowed_problem(ask, tell, problem):
    variables = 'x = {{ type = "real", low = 0, high = {} }}\nkind = {{ type = "nominal", values = {} }}'
    problem(variables.format(10, ["a", "b"]), objective="")
    rows = ask("1 --fix x=9 --fix kind=b") + ask("1 --fix x=2 --fix kind=a") + ask("1 --fix x=1 --fix kind=b")
    problem(variables.format(5, ["c", "b"]), objective="")
    assert ask(0) == rows
    assert tell(fill_values(rows, 1, 2, 3)).json["best"] == {"x": 1, "kind": "b"}
    assert read_values() == [1, 2, 3]
