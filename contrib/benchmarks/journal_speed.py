"""The journal's overhead: writing compared with Optuna's SQLite storage, resuming, and reading."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import optuna
from markdown_table import print_table

import lem_framework as lem
from lem_framework import tables
from lem_framework.journal import read_result


def create_sphere(size: int) -> lem.Problem:
    return lem.Problem({f"x{i}": lem.Real(-1, 2) for i in range(size)}, lambda d: sum(x * x for x in d.values()))


def time_call(function: Callable[[], object]) -> lem.Floats:
    """Return the wall-clock and CPU seconds."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    function()
    return np.array([time.perf_counter() - wall_start, time.process_time() - cpu_start])


def format_times(seconds: lem.Floats) -> str:
    return f"{seconds[0]:.3g} ({seconds[1]:.3g})"


def time_writing(directory: Path, size: int, count: int) -> list[object]:
    """Return the overhead of each storage over a run without one."""

    def time_lem(journal: Path | bool) -> lem.Floats:
        return time_call(lambda: lem.optimize(create_sphere(size), count, seed=1, plugins=[], journal=journal))

    def time_optuna(storage: str | None) -> lem.Floats:
        study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(1))
        objective = lambda trial: sum(trial.suggest_float(f"x{i}", -1, 2) ** 2 for i in range(size))  # noqa: E731
        return time_call(lambda: study.optimize(objective, n_trials=count))

    time_lem(directory / f"warm-up-{size}.db")
    journal = (time_lem(directory / f"lem-{size}.db") - time_lem(False)) / count * 1e3
    storage = (time_optuna(f"sqlite:///{directory}/optuna-{size}.db") - time_optuna(None)) / count * 1e3
    return [size, format_times(journal), format_times(storage), format_times(journal / storage)]


def time_resuming(directory: Path, plugins: str, count: int) -> None:
    problem, path = create_sphere(10), directory / "resumed.db"
    lem.optimize(problem, count, seed=1, plugins=plugins, journal=path)
    search = time_call(lambda: lem.optimize(problem, count, seed=1, plugins=plugins, journal=False))
    resume = time_call(lambda: lem.optimize(problem, journal=path, resume=True))
    print(
        f"{count} evaluations of 10 variables: the search took {format_times(search)} s, "
        f"resuming it {format_times(resume)} s"
    )


def time_reading(directory: Path, count: int) -> None:
    """The journal is written in one commit, to save the minutes that a run would take."""
    problem, path = create_sphere(10), directory / "long.db"
    designs = map(problem.space.decode, problem.space.sample(count, np.random.default_rng(1)))
    lem.Optimizer(problem, plugins=[], journal=path, initial=[(design, design["x0"]) for design in designs]).close()
    read = time_call(lambda: read_result(path))
    export = time_call(lambda: tables.write_csv(read_result(path), directory / "long.csv"))
    size = path.stat().st_size / 1e6
    print(
        f"{count:,} evaluations ({size:.0f} MB): read in {format_times(read)} s, "
        f"read and exported in {format_times(export)} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugins", default="default", help="the plugins of the resumed run")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print("Wall-clock times, with CPU times in brackets.")
    with tempfile.TemporaryDirectory() as name:
        print_table(
            ["Variables", "Journal, ms per evaluation", "Optuna's SQLite storage", "Ratio"],
            (time_writing(Path(name), size, count) for size, count in ((2, 100), (10, 50), (100, 20))),
        )
        time_resuming(Path(name), arguments.plugins, 500)
        time_reading(Path(name), 100_000)


if __name__ == "__main__":
    main()
