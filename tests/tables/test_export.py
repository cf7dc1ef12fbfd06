"""An export replaces an earlier export and no other file."""

import csv
import os
import resource
from pathlib import Path

import pytest

import lem_framework as lem
from lem_framework import tables

EXPORT_PATH = Path("all.csv")


def create_result(row_count=2, **outputs):
    optimizer = lem.Optimizer(lem.Problem({"x": lem.Real(0, 1000)}), plugins=[])
    for x in range(row_count):
        optimizer.tell({"x": x}, {"value": x, "constraints": [-1], **outputs})
    return optimizer.result()


def insert_column(index, name):
    rows = list(csv.reader(EXPORT_PATH.read_text().splitlines()))
    with EXPORT_PATH.open("w", newline="") as file:
        csv.writer(file).writerows([*row[:index], name, *row[index:]] for row in rows)


MODIFICATIONS = {
    "script": lambda: EXPORT_PATH.write_text("def cost(design): return 1\n"),
    "user table": lambda: EXPORT_PATH.write_text("x,value,status\n1,2,ok\n"),
    "binary": lambda: EXPORT_PATH.write_bytes(b"\xff\0\xfe"),
    "first column": lambda: insert_column(0, "notes"),
    "inner column": lambda: insert_column(3, "notes"),
    "last column": lambda: insert_column(99, "notes"),
    "quoted last column": lambda: insert_column(99, "notes, private"),
    "column appended as text": lambda: EXPORT_PATH.write_text(EXPORT_PATH.read_text().replace("\n", ",notes\n")),
    "row": lambda: EXPORT_PATH.write_text(EXPORT_PATH.read_text() + "5,3\n"),
}


@pytest.mark.parametrize("outputs", [{}, {"mass": 2}])
@pytest.mark.parametrize("modification", MODIFICATIONS)
def test_user_data_is_not_overwritten(modification, outputs):
    tables.write_csv(create_result(**outputs), EXPORT_PATH)
    MODIFICATIONS[modification]()
    content = EXPORT_PATH.read_bytes()
    with pytest.raises(lem.ProblemError, match="not overwritten"):
        tables.write_csv(create_result(**outputs), EXPORT_PATH)
    assert EXPORT_PATH.read_bytes() == content


@pytest.mark.parametrize("outputs", [{}, {"mass": 2, 'é, "b"\n': None}])
def test_export_is_replaced_through_symlink_and_keeps_permissions(outputs):
    EXPORT_PATH.touch(mode=0o600)
    Path("link.csv").symlink_to(EXPORT_PATH)
    for row_count in (2, 3):
        tables.write_csv(create_result(row_count, **outputs), "link.csv")
    assert tables.is_export(EXPORT_PATH)
    assert len(tables.read_initial(EXPORT_PATH, create_result().problem)) == 3
    assert EXPORT_PATH.stat().st_mode & 0o777 == 0o600


def test_failed_write_preserves_previous_export():
    tables.write_csv(create_result(), EXPORT_PATH)
    content, large_result = EXPORT_PATH.read_bytes(), create_result(200)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(lem.ProblemError, match="cannot be written"):
            tables.write_csv(large_result, EXPORT_PATH)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert EXPORT_PATH.read_bytes() == content
    assert list(Path().iterdir()) == [EXPORT_PATH]


def test_export_to_pipe():
    os.mkfifo(EXPORT_PATH)
    with os.fdopen(os.open(EXPORT_PATH, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        tables.write_csv(create_result(), EXPORT_PATH)
        assert pipe.read().startswith("x,value,status")
