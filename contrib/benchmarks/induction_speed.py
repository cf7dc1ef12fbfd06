"""Milliseconds of CPU time for one generation of 100 designs under `paper`, alone and with each plugin."""

import argparse

from convergence import run_to_delta
from markdown_table import print_table
from valleys import create_valley_task

GENERATIONS = 15
COLUMNS = ("paper", "paper,dci", "paper,pca", "paper,relevance")


def time_generation(plugins: str, function: str, size: int) -> int:
    run = run_to_delta(create_valley_task(function, 1, size), 1, 100 * GENERATIONS, 0, plugins=plugins)
    return round(1000 * float(run["seconds"]) / GENERATIONS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000], help="numbers of variables")
    sizes = parser.parse_args().sizes
    time_generation("paper,pca", "sums", 2)  # Warm-up, to exclude import time.
    print_table(
        ["Function", "Variables", *(f"`{plugins}`" for plugins in COLUMNS)],
        (
            [function, size, *(time_generation(plugins, function, size) for plugins in COLUMNS)]
            for function in ("ellipsoid", "sums")
            for size in sizes
        ),
    )


if __name__ == "__main__":
    main()
