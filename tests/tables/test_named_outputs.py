"""Tables of problems with named outputs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lem_framework as lem
from lem_framework import tables

TABLE_PATH = Path("table.csv")


def create_problem(**overrides):
    arguments = {"outputs": ["gain", "power"], "minimize": "power", "constraints": {"loud": "gain >= 85"}}
    return lem.Problem({"x": lem.Real(0, 100)}, **arguments | overrides)


def load_result(source, **overrides):
    if isinstance(source, str):
        TABLE_PATH.write_text(source)
        source = TABLE_PATH
    return lem.Optimizer(create_problem(**overrides), plugins=[], initial=source).result()


def list_values(result):
    return [outcome.value if outcome.status == "ok" else outcome.reason for outcome in result.history.outcomes]


def test_rows_are_evaluated_failed_incomplete_or_pending():
    text = "X;Gain （dB）;POWER [mW];rig\n1;80;1,5;A\n2;90;2,5;A\n3;Failed;;B\n4;;0,5;B\n5;;;B\n6;nan;1;B\n"
    with pytest.warns(UserWarning, match="lack the output 'gain'.*: 5"):
        result = load_result(text)
    assert list_values(result) == [1.5, 2.5, "failed", None, "returned nan for gain"]
    assert result.outputs == {"gain": 90, "power": 2.5, "rig": "A"}
    assert tables.read_initial(TABLE_PATH, create_problem(constraints=[]))[4] == {"x": 5}


@pytest.mark.parametrize("text", ['x,error\n1,"[3, 4]"\n', "x,Error[1] (mm),Error [0] (mm)\n1,4,3\n"])
def test_vector_forms(text):
    result = load_result(text, outputs=["error"], minimize="sum_of_squares(error)", constraints=[])
    assert (result.value, result.outputs["error"].tolist()) == (25, [3, 4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,gian,power\n1,2,3\n", "Did you mean the output 'gain'"),
        ("x,gain_dB,power\n1,2,3\n", "Did you mean the output 'gain'"),
        ("x,gain,power\n1,high,3\n", "row 2, column 'gain': 'high' is not a number"),
        ("x,gain,power\n1,[1 2],3\n", "not a JSON list"),
        ("x,gain[1],power\n1,2,3\n", r"none for gain\[0\]"),
        ("x,gain,gain[0],power\n1,2,2,3\n", "columns for both"),
        ("x,gain[0],gain[1],power\n1,2,,3\n", "all components are required"),
        ("x,gain,power,status\n1,,,ok\n", "has no output"),
        ("x,gain,power,constraint_1\n1,90,1,\n", "column 'constraint_1': it is empty"),
    ],
)
def test_ambiguous_table_is_rejected(text, message):
    with pytest.raises(lem.ProblemError, match=message):
        load_result(text)


def test_missing_column_is_named():
    with pytest.warns(UserWarning, match="no column is named 'gain'.*'amplification'"):
        result = load_result("x,amplification,power\n1,90,3\n")
    assert result.summary.endswith("Outputs missing from 1 of the rows: gain")


@pytest.mark.parametrize("footer", ["Total,9,240,14", ",9,240,14", "Total,9,240,"])
def test_summary_row_is_set_aside(footer):
    with pytest.warns(UserWarning, match="row 5: it is a summary row"):
        result = load_result(f"run,x,gain,power\n1,1,70,2\n2,3,86,5\n3,5,84,7\n{footer}\n")
    assert list_values(result) == [2, 5, 7]


def test_infeasible_mark_counts_unless_a_constraint_explains_it():
    with pytest.warns(UserWarning, match="marked as not feasible"):
        result = load_result("x,gain,power,feasible\n1,80,1,no\n2,90,2,no\n3,90,3,yes\n")
    assert list_values(result) == [1, "marked infeasible", 3]


@pytest.mark.parametrize("is_frame", [False, True])
def test_export_is_judged_from_its_outputs(is_frame):
    optimizer = lem.Optimizer(create_problem(minimize="log(power)"), plugins=[])
    for x, outputs in enumerate([{"gain": 80, "power": 1}, {"gain": 90, "power": 1}, {"gain": 81, "power": -1}]):
        optimizer.tell({"x": x}, outputs)
    optimizer.tell({"x": 3}, {"gain": 79})
    optimizer.tell({"x": 4}, lem.Outcome(lem.Status.FAILED, reason="timeout", outputs={"gain": 1}))
    tables.write_csv(optimizer.result(), TABLE_PATH)
    assert tables.is_export(TABLE_PATH)
    source = optimizer.result().to_frame() if is_frame else TABLE_PATH
    result = load_result(source, outputs=["gain"], minimize="gain", constraints=["gain >= 80"])
    assert list_values(result) == [80, 90, 81, 79, "timeout"]
    assert result.outputs == {"gain": 80, "power": 1}


def test_raw_value_and_reserved_names_round_trip():
    arguments = {"outputs": ["status", "X"], "constraints": []}
    optimizer = lem.Optimizer(create_problem(minimize="value + status + X", **arguments), plugins=[])
    optimizer.tell({"x": 1}, {"value": 2, "status": 10, "X": 100, "constraints": [-1]})
    result = load_result(optimizer.result().to_frame(), minimize="value - status - X", **arguments)
    assert (result.value, result.constraints["constraint_1"].margin) == (-108, 1)


@pytest.mark.parametrize("is_frame", [False, True])
def test_long_vector_round_trips_exactly(is_frame):
    arguments = {"outputs": ["error"], "minimize": "sum_of_squares(error)", "constraints": ["error <= 9"]}
    optimizer = lem.Optimizer(create_problem(**arguments), plugins=[])
    vector = np.random.default_rng(0).normal(size=10_000)
    optimizer.tell({"x": 1}, {"error": vector})
    tables.write_csv(optimizer.result(), TABLE_PATH)
    assert tables.is_export(TABLE_PATH)
    result = load_result(optimizer.result().to_frame() if is_frame else TABLE_PATH, **arguments)
    np.testing.assert_array_equal(result.outputs["error"], vector)
    assert result.to_frame()["margin: error <= 9"].tolist() == [9 - vector.max()]


def test_margin_columns_cover_every_row():
    constraints = {"small": "x <= 50", "band": "abs(gain - x) <= 85", "peak": "max(gain, power) <= 88"}
    table = pd.DataFrame({"x": [1, 2, 3], "gain": [80, 90, "failed"], "power": [87, 2, None]})
    margins = load_result(table, constraints=constraints).to_frame().filter(like="margin: ")
    assert list(margins) == ["margin: small", "margin: band", "margin: peak"]
    np.testing.assert_array_equal(margins, [[49, 6, 1], [48, -3, -2], [47, np.nan, np.nan]])
