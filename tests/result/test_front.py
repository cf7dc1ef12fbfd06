"""A Pareto front in the summary, the export and the progress."""

import numpy as np
import pytest

import lem_framework as lem
from lem_framework import tables
from lem_framework.engine.hypervolume import compute_hypervolume

ROWS = [(5, 5), (0, 0), (10, 1e9), (4, 7e8), (9, 1)]


def create_problem(**arguments):
    return lem.Problem(
        {"x": lem.Integer(0, 9)}, outputs=["mass", "gain"], minimize="mass", maximize="gain", **arguments
    )


def create_result(**arguments):
    optimizer = lem.Optimizer(create_problem(**arguments), plugins=[])
    for x, (mass, gain) in enumerate(ROWS):
        optimizer.tell({"x": x}, {"mass": mass, "gain": gain})
    return optimizer.result()


def test_summary_has_ends_and_balanced_design():
    assert create_result().summary.splitlines()[1:] == [
        "Pareto front: 3 designs",
        "        least mass  most gain  balanced",
        "  mass  0           10         4",
        "  gain  0           1e+09      7e+08",
        "  id    2           3          4",
        "  x     1           2          3",
    ]


def test_empty_front_names_the_unmet_constraint():
    lines = create_result(constraints="mass <= -1").summary.splitlines()
    assert (lines[1], lines[-1]) == ("No design was feasible. This one came closest:", "Never met: mass <= -1")


def test_export_marks_the_front_and_reads_back(tmp_path):
    result, path = create_result(), tmp_path / "all.csv"
    frame = result.to_frame()
    assert frame["pareto: optimal"].tolist() == [False, True, True, True, False]
    assert frame["objective: gain"].tolist() == [gain for _, gain in ROWS]
    assert frame["value"].isna().all()
    tables.write_csv(result, path)
    tables.write_csv(result, path)
    front = lem.Optimizer(create_problem(), initial=path).result().pareto_front
    assert [(item.values, item.outputs) for item in front] == [
        (item.values, item.outputs) for item in result.pareto_front
    ]


def test_hypervolumes_match_rectangles():
    areas = [0.6 * 0.1, 1.1 * 0.1, 0.11 + 0.1 * 1.0, *[0.21 + 0.6 * 0.7] * 2]
    assert create_result().compute_hypervolumes() == pytest.approx(np.array(areas) / 1.21)


@pytest.mark.parametrize("count", [2, 4, 6])
def test_hypervolume_of_one_point_is_its_box(count):
    box = np.array([[0.0], [10.0]]).repeat(count, axis=1)
    assert compute_hypervolume(np.full((1, count), 2.2), box) == pytest.approx(0.8**count, rel=0.02)


def test_progress_shows_the_hypervolume(capsys):
    lem.minimize(lambda x: (x[0], 1 - x[0]), [(0, 1)], objective_count=2, integer=[0], budget=5, progress=True)
    assert capsys.readouterr().err.endswith(f"front of 2, hypervolume {0.21 / 1.21:.4f}\n")
