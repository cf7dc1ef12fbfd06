"""CPU time to read and write problem files and tables, at a typical size and at ten times that, against peers.

python contrib/benchmarks/file_speed.py
"""

import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import lem_framework as lem
from lem_framework import tables
from lem_framework.cli import read_problem_file


def time_call(function: Callable[[], object]) -> str:
    start = time.process_time()
    function()
    return f"{time.process_time() - start:.3f} s"


def time_problem_file(path: Path, variable_count: int, label_count: int) -> None:
    lines = ["[variables]", f'kind = {{ type = "nominal", values = {[f"label {n}" for n in range(label_count)]} }}']
    lines += [f'x{n} = {{ type = "real", low = 0, high = 1 }}' for n in range(variable_count)]
    lines += ["[constraints]", *(f'c{n} = "x{n} + x{n - 1} <= 1.5"' for n in range(1, variable_count))]
    lines += ["[objective]", f'formula = "{" + ".join(f"x{n} ** 2" for n in range(variable_count))}"']
    path.write_text("\n".join(lines))
    lem_time = time_call(lambda: read_problem_file(path))
    parser_time = time_call(lambda: tomllib.loads(path.read_text()))
    print(
        f"problem file, {variable_count} variables and constraints, {label_count} labels: "
        f"{lem_time} (tomllib alone: {parser_time})"
    )


def time_table(path: Path, row_count: int, variable_count: int) -> None:
    space = {f"x{n}": lem.Real(0, 1) for n in range(variable_count - 1)}
    problem = lem.Problem({**space, "colour": lem.Nominal(["red", "green", "blue"])})
    designs = map(problem.space.decode, problem.space.sample(row_count, np.random.default_rng(1)))
    result = lem.Optimizer(problem, plugins=[], initial=[(design, design["x0"]) for design in designs]).result()
    frame = result.to_frame()
    path.unlink(missing_ok=True)
    pandas_write_time, write_time = (
        time_call(lambda: frame.to_csv(path.with_name("pandas.csv"))),
        time_call(lambda: tables.write_csv(result, path)),
    )
    read_time = time_call(lambda: tables.read_initial(path, problem))
    pandas_read_time = time_call(lambda: pd.read_csv(path).to_dict("records"))
    print(
        f"table, {row_count} rows of {variable_count} variables: write {write_time} (pandas {pandas_write_time}), "
        f"read {read_time} (pandas {pandas_read_time})"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for variable_count, label_count in ((10, 10), (100, 1000), (1000, 10_000)):
            time_problem_file(Path(directory, "problem.toml"), variable_count, label_count)
        for row_count, variable_count in ((10_000, 10), (100_000, 10), (10_000, 100)):
            time_table(Path(directory, "table.csv"), row_count, variable_count)


if __name__ == "__main__":
    main()
