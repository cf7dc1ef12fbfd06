"""Projection against reference solvers, and regions with many sparse constraints."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression, minimize

import lem_framework as lem
from lem_framework.language import Call
from lem_framework.problem.region import solve_least_distance

UNIT = lem.Real(0, 1)


def make_region(variable_count, constraints, domain=UNIT):
    return lem.Problem({f"x{i}": domain for i in range(variable_count)}, constraints=constraints).region


def format_chain(variable_count, template="x{i} <= x{j}"):
    return [template.format(i=i, j=i + 1, parent=i // 2) for i in range(variable_count - 1)]


def format_sum(variable_count):
    return " + ".join(f"x{i}" for i in range(variable_count))


def project_with_slsqp(point, matrix, upper, bounds=None):
    return minimize(
        lambda x: ((x - point) @ (x - point) / 2, x - point),
        point,
        jac=True,
        method="SLSQP",
        bounds=bounds,
        constraints={"type": "ineq", "fun": lambda x: upper - matrix @ x, "jac": lambda x: -matrix},
        options={"ftol": 1e-13, "maxiter": 500},
    ).x


def test_least_distance_matches_slsqp(rng):
    matrix = rng.standard_normal((12, 6))
    upper = matrix @ rng.standard_normal(6) + 0.1
    x, multipliers = solve_least_distance(matrix, upper)
    assert x == pytest.approx(project_with_slsqp(np.zeros(6), matrix, upper), abs=1e-6)
    assert x == pytest.approx(-matrix.T @ multipliers)


def test_least_distance_returns_none_for_inconsistent_rows():
    assert solve_least_distance(np.array([[1.0], [-1.0]]), np.array([-1.0, -1.0])) is None


@pytest.mark.parametrize(
    ("size", "row_length", "has_full_row"), [(8, 5, False), (50, 20, False), (80, 3, False), (80, 2, True)]
)
def test_projection_matches_slsqp(size, row_length, has_full_row, rng):
    matrix = rng.standard_normal((size, size)) * (rng.random((size, size)).argsort(axis=1) < row_length)
    matrix[0] += has_full_row
    upper = matrix @ rng.uniform(0.2, 0.8, size) + 0.05
    constraints = [
        " ".join(f"{row[i]:+}*x{i}" for i in np.flatnonzero(row)) + f" <= {bound}"
        for row, bound in zip(matrix, upper, strict=True)
    ]
    region = make_region(size, constraints)
    points = rng.uniform(region.low, region.high, (2, size))
    expected = np.array([project_with_slsqp(point, matrix, upper, [(0, 1)] * size) for point in points])
    repaired = region.repair(points, rng)
    assert region.rule.holds(repaired).all()
    assert repaired == pytest.approx(expected, abs=1e-3)


def test_long_chain_is_sampled_uniformly_and_projected_exactly(rng):
    size = 1600  # A dense method needs minutes for this.
    region = make_region(size, format_chain(size))
    samples = region.sample(30, rng)
    assert region.rule.holds(samples).sum() == 30
    assert samples.mean(axis=0) == pytest.approx(np.arange(1, size + 1) / (size + 1), abs=0.05)
    assert 0.3 < samples[:, size // 2].std() / (0.5 / size**0.5) < 2.5
    points = rng.random((3, size))
    expected = np.array([isotonic_regression(point).x for point in points])
    assert region.repair(points, rng) == pytest.approx(expected, abs=1e-3)


def test_sparse_projection_reaches_bounds_exactly(rng):
    region = make_region(200, [*format_chain(200), format_sum(200) + " <= 1"])
    repaired = region.repair(np.repeat([0.1, 0.9], [196, 4])[None], rng)[0]
    assert (repaired[:196] == 0).all()
    assert repaired[196:] == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize(
    ("constraints", "domain"),
    [
        (format_chain(150, "x{i} + 0.004 <= x{j}"), UNIT),
        (format_chain(150, "1.01 * x{i} <= x{j}"), UNIT),
        (format_chain(150, "x{i} < x{j}"), lem.Integer(0, 400)),
        (format_chain(150, "x{parent} <= x{j}"), UNIT),
        (format_chain(150, "x{j} <= x0"), UNIT),
        (format_chain(150, "abs(x{j} - x{i}) <= 0.01"), UNIT),
        (format_chain(150, "x{i}**2 <= x{j}"), UNIT),
        (format_chain(150, "(x{j} - x{i})**2 <= 0.0001"), UNIT),
        ([*format_chain(150), format_sum(150) + " == 60"], UNIT),
        ([format_sum(150) + " == 1"], UNIT),
    ],
    ids=["gaps", "coefficients", "integers", "tree", "star", "band", "power", "square", "chain-and-sum", "simplex"],
)
def test_sparse_region_is_sampled_and_repaired(constraints, domain, rng):
    region = make_region(150, constraints, domain)
    samples = region.sample(4, rng)
    assert region.rule.holds(samples).sum() == len(np.unique(samples, axis=0)) == 4
    assert region.rule.holds(region.repair(region.space.sample(4, rng), rng)).all()


def test_operation_count_is_independent_of_number_of_similar_constraints(monkeypatch, rng):
    regions = [make_region(size, format_chain(size, "exp(x{i}) <= {j}.5 * x{j} + 2")) for size in (10, 200)]
    for region in regions:
        region.margins(region.low[None])
    calls, compute, call_counts = [], Call.compute, []
    monkeypatch.setattr(Call, "compute", lambda self, points: calls.append(self) or compute(self, points))
    for region in regions:
        calls.clear()
        region.contains(region.space.sample(5, rng))
        call_counts.append(len(calls))
    assert 0 < call_counts[0] == call_counts[1]
