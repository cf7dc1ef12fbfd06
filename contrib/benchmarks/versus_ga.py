"""How many times fewer evaluations than pymoo's genetic algorithm LEM needs to reach delta = 0.01."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from convergence import (
    ResultCache,
    Row,
    create_parser,
    format_ratio,
    get_initial_value,
    run_to_delta,
    select_seeds,
    summarize_evaluations,
)
from markdown_table import print_table
from yardstick.tasks import create_large_task

FUNCTIONS = ("rastrigin", "griewank", "rosenbrock")
DELTA = 0.01
GA_BUDGET = 1_000_000
GA_RESULTS_PATH = Path(__file__).with_name("versus_ga.jsonl")
LEM_BUDGET_PER_VARIABLE = 100


def run_ga(function: str, size: int, seed: int) -> Row:
    """pymoo's GA with its defaults: a population of 100, simulated binary crossover and polynomial mutation."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.core.termination import NoTermination

    task, evaluation_count = create_large_task(function, seed, size), 0
    algorithm = GA().setup(Problem(size, xl=task.lower, xu=task.upper), termination=NoTermination(), seed=seed)
    while evaluation_count < GA_BUDGET:
        offspring = algorithm.ask()
        values = np.array([task.function(x) for x in offspring.get("X")])
        if len(hits := np.flatnonzero(values <= DELTA * get_initial_value(task))):
            return {"evaluations": evaluation_count + int(hits[0]) + 1, "reached": True}
        evaluation_count += len(values)
        algorithm.tell(infills=offspring.set("F", values[:, None]))
    return {"evaluations": evaluation_count, "reached": False}


def run_lem(plugins: str, function: str, size: int, seed: int) -> Row:
    return run_to_delta(
        create_large_task(function, seed, size), seed, LEM_BUDGET_PER_VARIABLE * size, DELTA, plugins=plugins
    )


def compare_optimizers(size: int, seeds: range, plugins: str, cache: ResultCache) -> Iterator[list[object]]:
    ga_cache, ratios, all_ga_runs, all_lem_runs = ResultCache(GA_RESULTS_PATH), [], [], []
    for function in FUNCTIONS:
        ga_runs = [ga_cache.get_or_run(run_ga, function, size, seed) for seed in seeds]
        lem_runs = [cache.get_or_run(run_lem, plugins, function, size, seed) for seed in seeds]
        (ga_mean, ga_text), (lem_mean, lem_text) = summarize_evaluations(ga_runs), summarize_evaluations(lem_runs)
        ratios.append(ga_mean / lem_mean)
        all_ga_runs += ga_runs
        all_lem_runs += lem_runs
        yield [size, function, ga_text, lem_text, format_ratio(ratios[-1], ga_runs, lem_runs)]
    yield [size, "geometric mean", "", "", format_ratio(statistics.geometric_mean(ratios), all_ga_runs, all_lem_runs)]


def main() -> None:
    parser = create_parser(__doc__, [100, 1000])
    parser.add_argument("--plugins", default="default")
    arguments = parser.parse_args()
    cache = ResultCache(arguments.record)
    print_table(
        ["Variables", "Function", "GA", f"`{arguments.plugins}`", "Ratio"],
        (
            row
            for size in arguments.sizes
            for row in compare_optimizers(size, select_seeds(size, arguments.seeds), arguments.plugins, cache)
        ),
    )


if __name__ == "__main__":
    main()
