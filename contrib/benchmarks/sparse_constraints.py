"""CPU time per design of a default run under sparse declared constraints. Arguments select structures by name."""

import sys
import time
from collections.abc import Iterator

import numpy as np
from markdown_table import print_table

import lem_framework as lem

BUDGET = 40
VARIABLE_COUNTS = (100, 1_000)
TEMPLATES = {
    "chain": "x{i} <= x{j}",
    "integer-chain": "x{i} < x{j}",
    "chain-and-sum": "x{i} <= x{j}",
    "tree": "x{parent} <= x{j}",
    "band": "abs(x{j} - x{i}) <= 0.01",
    "nonlinear": "x{i}**2 <= x{j}",
}


def measure_run(structure: str, variable_count: int) -> tuple[float, float]:
    """Return the mean and the maximum CPU seconds per design. The first design includes the declaration."""
    domain = lem.Integer(0, 100_000) if structure == "integer-chain" else lem.Real(0, 1)
    space = {f"x{i}": domain for i in range(variable_count)}
    constraints = [TEMPLATES[structure].format(i=i, j=i + 1, parent=i // 2) for i in range(variable_count - 1)]
    if structure == "chain-and-sum":
        constraints.append(f"{' + '.join(space)} == {0.4 * variable_count}")
    # The unconstrained optimum violates about half of the constraints, so many are active at the solution.
    optimum = np.random.default_rng(0).uniform(domain.low, domain.high, variable_count)
    timestamps = [time.process_time()]

    def compute_distance(design: lem.Design) -> float:
        timestamps.append(time.process_time())
        return float(np.square(np.array(list(design.values())) - optimum).sum())

    lem.optimize(lem.Problem(space, compute_distance, constraints=constraints), BUDGET, seed=0, journal=False)
    durations = np.diff(timestamps)
    return float(durations.mean()), float(durations.max())


def generate_rows(structures: list[str]) -> Iterator[list[str]]:
    for structure in structures:
        (small_mean, _), (large_mean, large_max) = (measure_run(structure, count) for count in VARIABLE_COUNTS)
        ratio = large_mean / small_mean
        yield [structure, f"{small_mean:.2f}", f"{large_mean:.2f}", f"{ratio:.1f}", f"{large_max:.1f}"]


def main() -> None:
    header = ["Structure", "100 variables (s)", "1,000 variables (s)", "Ratio", "Slowest design (s)"]
    print_table(header, generate_rows(sys.argv[1:] or list(TEMPLATES)))


if __name__ == "__main__":
    main()
