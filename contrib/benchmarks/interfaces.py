"""Time each interface, and Optuna's TPE, at a typical size and at ten times that in one dimension."""

import argparse
import functools
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import lem_optuna
import lem_report
import numpy as np
import optuna
import scipy.optimize
from markdown_table import print_table

import lem_framework as lem
from lem_framework.journal import read_result


@dataclass(frozen=True)
class ProblemSize:
    """`variables` reals and one nominal. Each constraint limits the sum of two reals, and few of them bind."""

    variables: int = 10
    labels: int = 10
    constraints: int = 10
    evaluations: int = 100

    @property
    def bounds(self) -> list[tuple[int, int]]:
        return [(0, 1)] * self.variables + [(0, self.labels - 1)]

    @functools.cached_property
    def matrix(self) -> lem.Floats:
        rng, matrix = np.random.default_rng(0), np.zeros((self.constraints, self.variables + 1))
        for row in matrix:
            row[rng.choice(self.variables, 2, replace=False)] = rng.uniform(0.4, 0.8, 2).round(3)
        return matrix

    @property
    def constraint_texts(self) -> list[str]:
        return [" + ".join(f"{row[i]} * x{i}" for i in np.flatnonzero(row)) + " <= 1" for row in self.matrix]

    @property
    def formula(self) -> str:
        """The text of `compute_cost`."""
        terms = (f"(x{i} - 0.3) ** 2 + 0.05 * sin(20 * x{i})" for i in range(self.variables))
        return " + ".join([*terms, f"sin(x{self.variables})"])

    def create_problem(self) -> lem.Problem:
        space: dict[str, Any] = {f"x{i}": lem.Real(0, 1) for i in range(self.variables)}
        space[f"x{self.variables}"] = lem.Nominal(range(self.labels))
        return lem.Problem(space, compute_design_cost, constraints=self.constraint_texts)


def compute_cost(x: lem.Floats) -> float:
    return float(np.sum((x[:-1] - 0.3) ** 2 + 0.05 * np.sin(20 * x[:-1])) + np.sin(x[-1]))


def compute_design_cost(design: lem.Design) -> float:
    return compute_cost(np.array(list(design.values())))


def run_optimize(size: ProblemSize, directory: Path) -> None:
    """Also writes the journal for `resume_run`, `explain_run` and `write_report`."""
    lem.optimize(size.create_problem(), size.evaluations, seed=1, journal=directory / "run.db")


def run_ask_tell(size: ProblemSize, directory: Path) -> None:
    optimizer = lem.Optimizer(size.create_problem(), seed=1, budget=size.evaluations)
    for _ in range(size.evaluations):
        optimizer.tell(design := optimizer.ask(), compute_design_cost(design))


def run_minimize(size: ProblemSize, directory: Path) -> None:
    lem.minimize(
        compute_cost,
        size.bounds,
        nominal=[size.variables],
        constraints=size.constraint_texts,
        budget=size.evaluations,
        seed=1,
    )


def run_cli(size: ProblemSize, directory: Path) -> None:
    """Includes interpreter startup and rule learning."""
    lines = ["[variables]", *(f'x{i} = {{ type = "real", low = 0, high = 1 }}' for i in range(size.variables))]
    lines += [f'x{size.variables} = {{ type = "nominal", values = {list(range(size.labels))} }}', "[constraints]"]
    lines += [f'c{index} = "{text}"' for index, text in enumerate(size.constraint_texts)]
    (directory / "p.toml").write_text("\n".join([*lines, "[objective]", f'formula = "{size.formula}"']))
    command = [sys.executable, "-m", "lem_framework.cli", "p.toml", f"--budget={size.evaluations}", "--seed=1"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


def run_scipy_method(size: ProblemSize, directory: Path) -> None:
    """The labels are passed as integers."""
    options: Any = {"maxfev": size.evaluations, "seed": 1, "integrality": [False] * size.variables + [True]}
    constraint, method = scipy.optimize.LinearConstraint(size.matrix, ub=1), lem.scipy_method
    scipy.optimize.minimize(
        compute_cost,
        np.zeros(size.variables + 1),
        method=method,
        bounds=size.bounds,
        constraints=constraint,
        options=options,
    )


def run_optuna(sampler: Any, size: ProblemSize, directory: Path) -> None:
    """The constraints are graded."""

    def objective(trial: optuna.Trial) -> float:
        reals = [trial.suggest_float(f"x{i}", 0, 1) for i in range(size.variables)]
        x = np.array([*reals, trial.suggest_categorical("label", list(range(size.labels)))])
        for index, total in enumerate(size.matrix @ x):
            trial.set_constraint(str(index), total - 1)
        return compute_cost(x)

    optuna.create_study(sampler=sampler(seed=1)).optimize(objective, n_trials=size.evaluations)


def resume_run(size: ProblemSize, directory: Path) -> None:
    lem.optimize(size.create_problem(), journal=directory / "run.db", resume=True)


def explain_run(size: ProblemSize, directory: Path) -> None:
    str(read_result(directory / "run.db").explanation)


def write_report(size: ProblemSize, directory: Path) -> None:
    lem_report.write_report(read_result(directory / "run.db"), directory / "run.html")


Interface = Callable[[ProblemSize, Path], None]
INTERFACES: dict[str, Interface] = {
    "optimize": run_optimize,
    "ask/tell": run_ask_tell,
    "minimize": run_minimize,
    "lem-run": run_cli,
    "scipy_method": run_scipy_method,
    "LEMSampler": functools.partial(run_optuna, lem_optuna.LEMSampler),
    "TPESampler": functools.partial(run_optuna, optuna.samplers.TPESampler),
    "resume": resume_run,
    "explain": explain_run,
    "report": write_report,
}


def get_cpu_seconds() -> float:
    return sum(sum(resource.getrusage(scope)[:2]) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def time_interfaces(size: ProblemSize, names: list[str]) -> list[float]:
    seconds = []
    with tempfile.TemporaryDirectory() as directory:
        for name in names:
            start_time = get_cpu_seconds()
            INTERFACES[name](size, Path(directory))
            seconds.append(get_cpu_seconds() - start_time)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without", nargs="+", default=[], choices=list(INTERFACES)[1:])
    excluded = parser.parse_args().without
    names = [name for name in INTERFACES if name not in excluded]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    time_interfaces(ProblemSize(evaluations=30), names)  # Warm-up, to exclude import time.
    typical = ProblemSize()
    scaled_sizes = {
        field.name: replace(typical, **{field.name: 10 * getattr(typical, field.name)}) for field in fields(typical)
    }
    columns = [time_interfaces(size, names) for size in (typical, *scaled_sizes.values())]
    print(f"CPU seconds; usual: {typical}")
    print_table(
        ["Interface", "Usual", *(f"10× {key}" for key in scaled_sizes)],
        ([name, *(f"{seconds:.2f}" for seconds in row)] for name, *row in zip(names, *columns, strict=True)),
    )


if __name__ == "__main__":
    main()
