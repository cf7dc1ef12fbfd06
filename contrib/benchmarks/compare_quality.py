"""Run the measures in quality/ over many seeds, and exit with status 1 if one is worse than its stored baseline.

Each comparison is a one-sided Mann-Whitney U test, Bonferroni-corrected for the number of measures that were run.
A measure without a baseline also fails.
"""

import argparse
import importlib
import json
import math
import pkgutil
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from markdown_table import print_table
from scipy.stats import mannwhitneyu
from threadpoolctl import threadpool_limits

QUALITY_DIRECTORY = Path(__file__).with_name("quality")
BASELINE_PATH = QUALITY_DIRECTORY / "baseline.json"
SEEDS = range(1, 21)
FAMILY_WISE_ERROR_RATE = 0.01

Measure = Callable[[int], float]
Samples = dict[str, list[float]]
"""One value per seed, keyed by `AREA.NAME`."""


def find_measures(areas: list[str]) -> dict[str, Measure]:
    """Return the `measure_*` functions that the modules `quality.AREA` define, keyed by `AREA.NAME`."""
    return {
        f"{area}.{name.removeprefix('measure_')}": function
        for area in areas
        for name, function in vars(importlib.import_module(f"quality.{area}")).items()
        if name.startswith("measure_") and function.__module__ == f"quality.{area}"
    }


def run_measure(measure: Measure, seed: int) -> float:
    """Return the value to six significant digits, so that rounding errors tie. NaN ranks last, as infinity."""
    with threadpool_limits(1):
        value = measure(seed)
    return math.inf if math.isnan(value) else float(f"{value:.6g}")


def collect_samples(measures: dict[str, Measure], job_count: int) -> Iterator[tuple[str, list[float]]]:
    with ProcessPoolExecutor(job_count) as pool:
        for name, measure in measures.items():
            yield name, list(pool.map(run_measure, [measure] * len(SEEDS), SEEDS))


def compare_sample(sample: list[float], baseline: list[float] | None, measure_count: int) -> list[str]:
    """Return the table cells: both medians, the corrected p-value and the status."""
    median = f"{statistics.median(sample):.4g}"
    if baseline is None:
        return ["", median, "", "NO BASELINE"]
    p_value = min(1.0, measure_count * float(mannwhitneyu(sample, baseline, alternative="greater").pvalue))
    status = "REGRESSION" if p_value < FAMILY_WISE_ERROR_RATE else "ok"
    return [f"{statistics.median(baseline):.4g}", median, f"{p_value:.2g}", status]


def write_baseline(baseline: Samples) -> None:
    """Write one line per measure, so that a diff shows which measures changed."""
    lines = (f"  {json.dumps(name)}: {json.dumps(sample)}" for name, sample in sorted(baseline.items()))
    BASELINE_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    known_areas = [module.name for module in pkgutil.iter_modules([str(QUALITY_DIRECTORY)])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=known_areas, metavar="AREA", help=", ".join(known_areas))
    parser.add_argument("--update", action="store_true", help="store the results as the baseline of these areas")
    parser.add_argument("--jobs", type=int, default=1, help="number of worker processes")
    arguments = parser.parse_args()
    if unknown_areas := [area for area in arguments.areas if area not in known_areas]:
        parser.error(f"unknown area {unknown_areas[0]!r}; choose from {', '.join(known_areas)}")

    measures = find_measures(arguments.areas)
    baseline: Samples = json.loads(BASELINE_PATH.read_text()) if BASELINE_PATH.exists() else {}
    samples: Samples = {}
    statuses = set()

    def generate_rows() -> Iterator[list[str]]:
        for name, sample in collect_samples(measures, arguments.jobs):
            samples[name], cells = sample, compare_sample(sample, baseline.get(name), len(measures))
            statuses.add(cells[-1])
            yield [name, *cells]

    print_table(["Measure", "Baseline median", "Median", "Corrected p", "Status"], generate_rows())
    if arguments.update:
        skipped_areas = set(known_areas) - set(arguments.areas)
        write_baseline({name: old for name, old in baseline.items() if name.split(".")[0] in skipped_areas} | samples)
    elif statuses - {"ok"}:
        sys.exit("Some measures regressed or have no baseline. Pass --update to accept the new results.")


if __name__ == "__main__":
    main()
