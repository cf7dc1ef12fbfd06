"""Evaluations to delta = 0.0001 with and without a plugin that adjusts the representation."""

import statistics

from convergence import ResultCache, Row, create_parser, format_ratio, run_to_delta, select_seeds, summarize_evaluations
from markdown_table import print_table
from valleys import PAIR_OPERATORS, create_valley_task
from yardstick.tasks import CLASSIC_FUNCTIONS, create_large_task

DELTA = 1e-4
BUDGET_PER_VARIABLE = 2000
BASELINE_BUDGET_FACTOR = 4  # The baseline may never converge, so it gets this multiple of the plugin's evaluations.
CASES = {
    **dict.fromkeys(PAIR_OPERATORS, "dci"),
    **dict.fromkeys(("rotated ellipsoid", "rotated discus", "rotated powers"), "pca"),
    "five matter": "relevance",
    **dict.fromkeys(("step", "ellipsoid"), "relevance,dci,pca"),
}


def run_task(plugins: str, function: str, size: int, seed: int, budget: int) -> Row:
    task = (create_large_task if function in CLASSIC_FUNCTIONS else create_valley_task)(function, seed, size)
    return run_to_delta(task, seed, budget, DELTA, plugins=plugins)


def compare_plugins(base_plugins: str, function: str, size: int, seeds: range, cache: ResultCache) -> list[object]:
    extra_plugins, budget = CASES[function], BUDGET_PER_VARIABLE * size
    plugin_runs = [
        cache.get_or_run(run_task, f"{base_plugins},{extra_plugins}", function, size, seed, budget) for seed in seeds
    ]
    baseline_runs = [
        cache.get_or_run(
            run_task,
            base_plugins,
            function,
            size,
            seed,
            min(budget, BASELINE_BUDGET_FACTOR * plugin_run["evaluations"]),
        )
        for seed, plugin_run in zip(seeds, plugin_runs, strict=True)
    ]
    (baseline_mean, baseline_text), (plugin_mean, plugin_text) = (
        summarize_evaluations(baseline_runs),
        summarize_evaluations(plugin_runs),
    )
    ratio, final_delta = (
        format_ratio(baseline_mean / plugin_mean, baseline_runs, plugin_runs),
        statistics.median(run["delta"] for run in baseline_runs),
    )
    return [function, size, f"`{extra_plugins}`", plugin_text, baseline_text, f"{final_delta:.1g}", ratio]


def main() -> None:
    parser = create_parser(__doc__, [10, 50])
    parser.add_argument("--plugins", default="paper", help="the plugins of both runs")
    parser.add_argument("--functions", nargs="+", default=list(CASES), choices=list(CASES))
    arguments = parser.parse_args()
    cache = ResultCache(arguments.record)
    print_table(
        ["Function", "Variables", "Added", "With", "Without", "Median δ without", "Ratio"],
        (
            compare_plugins(arguments.plugins, function, size, select_seeds(size, arguments.seeds), cache)
            for function in arguments.functions
            for size in arguments.sizes
        ),
    )


if __name__ == "__main__":
    main()
