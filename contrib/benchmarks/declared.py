"""CPU time per design under dense declared constraints, compared with projection by SciPy's SLSQP."""

import time
from collections.abc import Callable

import numpy as np
from markdown_table import print_table
from scipy.optimize import LinearConstraint, minimize

import lem_framework as lem

SIZES = [(10, 10), (100, 100), (100, 1_000), (1_000, 100)]
DESIGN_COUNT = 20
SLSQP_POINT_COUNT = 2  # SLSQP takes seconds at the larger sizes.


def measure_milliseconds(operation: Callable[[], lem.Points], region: lem.Region) -> str:
    """Return the CPU time of `operation` per feasible design."""
    start_time = time.process_time()
    points = operation()
    return f"{1e3 * (time.process_time() - start_time) / region.contains(points).sum():.2f}"


def project_with_slsqp(points: lem.Points, matrix: lem.Floats, upper: lem.Floats) -> lem.Points:
    def compute_distance(x: lem.Floats, point: lem.Floats, /) -> tuple[float, lem.Floats]:
        return float((x - point) @ (x - point)) / 2, x - point

    constraint, bounds = LinearConstraint(matrix, ub=upper - 1e-6), [(0.0, 1.0)] * points.shape[1]
    return np.array(
        [minimize(compute_distance, p, (p,), "SLSQP", True, bounds=bounds, constraints=constraint).x for p in points]
    )


def measure_size(variable_count: int, constraint_count: int) -> list[str]:
    """Return the table row for dense random inequalities that enclose a small neighbourhood of one point."""
    rng = np.random.default_rng(1)
    matrix = rng.standard_normal((constraint_count, variable_count)).round(3)
    upper = (matrix @ rng.uniform(0.2, 0.8, variable_count) + 0.5).round(3)
    texts = [
        " ".join(f"{weight:+}*x{column}" for column, weight in enumerate(row)) + f" <= {limit}"
        for row, limit in zip(matrix, upper, strict=True)
    ]
    start_time = time.process_time()
    problem = lem.Problem({f"x{column}": lem.Real(0, 1) for column in range(variable_count)}, constraints=texts)
    declaration_seconds = time.process_time() - start_time

    region, search = problem.region, lem.Optimizer(problem, seed=1, plugins=["backtracking"]).search
    parents, infeasible_points = region.sample(DESIGN_COUNT, rng), problem.space.sample(DESIGN_COUNT, rng)
    operations: list[Callable[[], lem.Points]] = [
        lambda: region.sample(DESIGN_COUNT, rng),
        lambda: search.instantiate(lem.Hypothesis(), parents, DESIGN_COUNT),
        lambda: region.repair(infeasible_points, rng),
        lambda: project_with_slsqp(infeasible_points[:SLSQP_POINT_COUNT], matrix, upper),
    ]
    return [
        f"{variable_count:,}",
        f"{constraint_count:,}",
        f"{declaration_seconds:.2f}",
        *(measure_milliseconds(operation, region) for operation in operations),
    ]


def main() -> None:
    header = ["Variables", "Constraints", "Declaring (s)", "First design", "Instantiated", "Repaired", "SLSQP"]
    print_table(header, (measure_size(*size) for size in SIZES))


if __name__ == "__main__":
    main()
