"""Tables 1 and 2 of Wojtusiak (2008): delta after 10,000 evaluations, which are 100 generations of 100."""

import statistics
from collections.abc import Iterator, Sequence

from convergence import ResultCache, Row, create_parser, run_to_delta, select_seeds
from markdown_table import print_table
from yardstick.tasks import create_large_task

BUDGET = 10_000
MIN_DELTA = 1e-4  # A run stops here, well below any threshold in the tables.
NO_AIM = " aim=false"  # The suffix of a column that runs `dci` as published.
# For each column, the index of its published mean.
PUBLISHED_INDICES = {"paper": 0, "paper,dci" + NO_AIM: 1, "paper,dci": 1, "paper,-backtracking,rejection,dci": 2}
COLUMNS = (*PUBLISHED_INDICES, "default")
# The published means: no induction, induction with backtracking, induction with rejection.
BY_SIZE = {
    2: (0.021942, 0.01, 0.011148),
    4: (0.01, 0.009134, 0.010078),
    10: (0.050666, 0.048895, 0.058637),
    50: (0.213508, 0.208315, 0.215043),
    100: (0.277329, 0.295008, 0.280424),
}
BY_FUNCTION = {
    "griewank": (0.260521, 0.270987, 0.260965),
    "rastrigin": (0.134349, 0.130729, 0.133836),
    "rosenbrock": (0.019625, 0.018622, 0.018889),
    "sphere": (0.045952, 0.044452, 0.046573),
    "step": (0.09915, 0.104438, 0.11328),
}


def run_task(plugins: str, function: str, size: int, seed: int) -> Row:
    task, options = create_large_task(function, seed, size), {"dci": {"aim": False}} if plugins.endswith(NO_AIM) else {}
    return run_to_delta(task, seed, BUDGET, MIN_DELTA, plugins=plugins.removesuffix(NO_AIM), options=options)


def format_cell(plugins: str, runs: list[Row], published: Sequence[float]) -> str:
    """The threshold is the published mean, or for other plugins a tenth of the row's best published mean."""
    threshold = published[PUBLISHED_INDICES[plugins]] if plugins in PUBLISHED_INDICES else min(published) / 10
    deltas = [max(run["delta"], MIN_DELTA) for run in runs]
    mean = statistics.fmean(deltas)
    text = f"{mean:.2g} ± {statistics.pstdev(deltas):.2g}"
    return f"{text} ({threshold:.2g})" if mean <= threshold else f"**{text}** ({threshold:.2g})"


def main() -> None:
    parser = create_parser(__doc__, list(BY_SIZE))
    parser.add_argument("--plugins", nargs="+", default=COLUMNS, help="the columns, such as `default` alone")
    arguments = parser.parse_args()
    cache = ResultCache(arguments.record)

    def generate_cells(functions: Sequence[str], sizes: Sequence[int], published: Sequence[float]) -> Iterator[str]:
        keys = [
            (name, size, seed) for name in functions for size in sizes for seed in select_seeds(size, arguments.seeds)
        ]
        for plugins in arguments.plugins:
            yield format_cell(plugins, [cache.get_or_run(run_task, plugins, *key) for key in keys], published)

    print("Mean ± standard deviation of delta, and in brackets the threshold. Bold misses it.")
    names, smooth = [f"`{plugins}`" for plugins in arguments.plugins], [name for name in BY_FUNCTION if name != "step"]
    print_table(
        ["Variables", *names], ([size, *generate_cells(smooth, [size], BY_SIZE[size])] for size in arguments.sizes)
    )
    print_table(
        ["Function", *names],
        ([name, *generate_cells([name], arguments.sizes, row)] for name, row in BY_FUNCTION.items()),
    )


if __name__ == "__main__":
    main()
