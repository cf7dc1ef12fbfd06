"""Benchmark results for the examples that ship with `lem-run`, with the default plugins.

python contrib/benchmarks/examples.py [EXAMPLE ...] [--seeds N]
"""

import argparse
import contextlib
import statistics
import tempfile
from collections.abc import Callable

import lem_framework as lem
from lem_framework.cli import read_problem_file
from lem_framework.examples import get_example_path


def run_example(name: str, seeds: range, budget: int, target: float | None = None) -> list[lem.Result]:
    problem = read_problem_file(get_example_path(name)).problem
    return [lem.optimize(problem, budget, seed=seed, target=target, journal=False) for seed in seeds]


def summarize_target_runs(name: str, seeds: range, target: float) -> str:
    results = run_example(name, seeds, 1000, target)
    reached_count = sum(result.stop_reason is lem.StopReason.TARGET for result in results)
    evaluation_counts = [len(result.evaluations) for result in results]
    return (
        f"{target:.7g} reached within 1,000 evaluations in {reached_count} of {len(seeds)} seeds; "
        f"evaluations: mean {statistics.mean(evaluation_counts):.0f}, most {max(evaluation_counts)}"
    )


def run_tpe_on_digits(seed: int, budget: int) -> float:
    import optuna

    problem = read_problem_file(get_example_path("digits")).problem

    def objective(trial: optuna.Trial) -> float:
        design: lem.Design = {}
        for variable in problem.space.variables:
            name, domain = variable.name, variable.domain
            if name == "degree" and design["kernel"] != "poly":
                continue
            if isinstance(domain, lem.Real):
                design[name] = trial.suggest_float(name, domain.low, domain.high, log=domain.log)
            elif isinstance(domain, lem.Integer):
                design[name] = trial.suggest_int(name, domain.low, domain.high, log=domain.log)
            else:
                design[name] = trial.suggest_categorical(name, domain.values)
        assert problem.objective
        return float(problem.objective(design))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=budget)
    return study.best_value


def format_mean(values: list[float]) -> str:
    return f"{statistics.mean(values):.4g} ± {statistics.stdev(values) / len(values) ** 0.5:.2g}"


def summarize_digits(seeds: range) -> str:
    lem_errors = [100 * result.value for result in run_example("digits", seeds, 60) if result.value is not None]
    tpe_errors = [100 * run_tpe_on_digits(seed, 60) for seed in seeds]
    return f"error in % at 60 evaluations: {format_mean(lem_errors)}; Optuna's TPE: {format_mean(tpe_errors)}"


def summarize_amplifier(seeds: range) -> str:
    best_values = [result.value for result in run_example("amplifier", seeds, 150) if result.value is not None]
    return f"feasible at 150 evaluations in {len(best_values)} of {len(seeds)} seeds; mA: {format_mean(best_values)}"


SUMMARIES: dict[str, Callable[[range], str]] = {
    "pressure-vessel": lambda seeds: summarize_target_runs("pressure-vessel", seeds, 6059.714 * 1.001),
    "g1": lambda seeds: summarize_target_runs("g1", seeds, -14.99),
    "digits": summarize_digits,
    "amplifier": summarize_amplifier,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", default=list(SUMMARIES), help=", ".join(SUMMARIES))
    parser.add_argument("--seeds", type=int, default=10, help="number of seeds, starting at 1")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in arguments.examples:
            print(f"{name}: {SUMMARIES[name](range(1, arguments.seeds + 1))}", flush=True)


if __name__ == "__main__":
    main()
