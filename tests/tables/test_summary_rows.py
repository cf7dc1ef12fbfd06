"""Summary rows are set aside, and observations that resemble them are kept."""

from pathlib import Path

import pytest

import lem_framework as lem
from lem_framework import tables

PROBLEM = lem.Problem({"x": lem.Real(0, 10)}, maximize=True)
NUMBERED = "run,x,value\n1,1,10\n2,3,31\n3,5,17\n"
NAMED = "sample,x,value\nA,1,10\nB,3,31\nC,5,17\n"
UNLABELLED = "x,value\n1,10\n3,31\n5,17\n"


def read_values(text, problem=PROBLEM):
    Path("old.csv").write_text(text, encoding="utf-8")
    return [outcome.value for _, outcome in tables.read_initial("old.csv", problem)]


@pytest.mark.parametrize("table", [NUMBERED, NAMED])
@pytest.mark.parametrize(
    "rows",
    [
        "Total,9,58", "Grand total:,9,58", "SUMME,9,58", "Stdev,2,10.69", "Std. dev. (n=3),1,1", "Mean,3,19.3",
        "Average,3,#DIV/0!", "Min,1,10\nMax,5,31", "Sum,9,", ",9,58", ",3,19.3", "\n,9,58\n,3,19.33", "Count,3,3",
    ],
)  # fmt: skip
def test_trailing_summary_is_set_aside(table, rows):
    with pytest.warns(UserWarning, match="summary row"):
        assert read_values(table + rows) == [10, 31, 17]


@pytest.mark.parametrize(
    "text",
    [
        UNLABELLED + "9,58",
        UNLABELLED + "3,19.33",
        UNLABELLED + "9,58\n3,19.333333333333332",
        UNLABELLED + "Total,58",
        NUMBERED + "6,9,58",
        NUMBERED + "Yhteensä,9,58",
        NUMBERED.replace("\n1,", "\nTotal,9,58\n1,"),
        "x,value,note\n1,10\n3,31\n5,17\n2,10.7,stdev",
        "x,value,mass\n1,10,2.5\n3,31,1.5\n5,17,2.2\n9,58,",
        "batch,x,value\na,1,10\na,1,31\nSum,1,41\nb,5,17",
    ],
)
def test_summary_is_set_aside_in_any_layout(text):
    with pytest.warns(UserWarning, match="summary row"):
        assert read_values(text) == [10, 31, 17]


@pytest.mark.parametrize(
    "text",
    [
        "operator,x,value\nAnna,1,10\nBob,3,31\nMax,5,40",
        "x,value,note\n1,10,\n3,31,\n5,40,max",
        "x,value,quality\n1,10,poor\n3,31,good\n5,17,average",
        "pooling,x,value\nnone,1,10\nmean,3,31\nnone,4,2\nsum,5,17",
        "pooling,x,value\nmean,1,10\nmax,3,31\nsum,5,17",
        "x,value,threads\n1,10,1\n3,31,2\n5,40,max",
        "note,x,value\nbaseline,1,10\ntotal collapse,3,31",
        NUMBERED + "4,9,58",
        NAMED + "D,9,58",
        UNLABELLED + "3,19",
        "x,value\n1,2\n2,4\n3,6\n6,12",
        "x,value\n0,1\n0,1\n10,21\n10,21\n5,11",
        "x,value\n1,5\n2,7\n3,12",
        "x,value\n2,7\n2,7\n2,7\n2,7",
    ],
)
def test_observation_is_kept(text):
    assert len(read_values(text)) == text.count("\n")


def test_summary_word_may_be_a_label_of_a_variable():
    problem = lem.Problem({"pooling": lem.Nominal(["max", "mean", "sum"])})
    assert read_values("pooling,value\nmax,1\nmean,2\nsum,3", problem) == [1, 2, 3]


@pytest.mark.parametrize(("label", "statistic"), [("Total", "sum"), ("std", "std"), (3, "sum"), (3, "mean")])
def test_summary_in_data_frame_is_set_aside(label, statistic):
    frame = pytest.importorskip("pandas").DataFrame({"x": [1.0, 3, 5], "value": [10.0, 31, 17]})
    frame.loc[label] = frame.agg(statistic)
    with pytest.warns(UserWarning, match="summary row"):
        assert len(lem.Optimizer(PROBLEM, initial=frame, plugins=[]).result().history) == 3
