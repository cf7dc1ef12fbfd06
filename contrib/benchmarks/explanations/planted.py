"""Problems whose true explanation is known. The seed determines the optimum and the failure region."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import lem_framework as lem
from lem_framework.language.domains import Domain

SIMULATOR_DOMAINS: dict[str, Domain] = {
    "width": lem.Real(0, 10),
    "height": lem.Real(100, 500),
    "angle": lem.Real(-45, 45),
    "load": lem.Real(0, 1),
    "step": lem.Real(1e-3, 1, log=True),
    "ribs": lem.Integer(1, 12),
    "solver": lem.Nominal(["cg", "gmres", "lu", "qr"]),
    "mesh": lem.Nominal(["tri", "quad", "tet", "hex", "prism", "poly"]),
}
MIXED_DOMAINS: dict[str, Domain] = (
    {f"real{index}": lem.Real(-5, 5) for index in range(12)}
    | {f"whole{index}": lem.Integer(0, 20) for index in range(4)}
    | {f"label{index}": lem.Nominal(["a", "b", "c", "d"]) for index in range(4)}
)
FAILURE_KINDS = ("ranges", "labels", "oblique")
OBJECTIVE_KINDS = ("bowl", "valley", "rugged and noisy")
NULL_KINDS = ("coin flips", "constant", "noise", "noise with outliers")


@attrs.frozen
class PlantedProblem:
    problem: lem.Problem
    is_failing: Callable[[lem.Floats], lem.Mask]
    """The deterministic failure region, as a predicate on points in the unit cube."""
    relevant: frozenset[str]


def create_planted_problem(kind: str, seed: int, random_failure_rate: float = 0.0) -> PlantedProblem:
    rng = np.random.default_rng([seed, *kind.encode()])
    domains = SIMULATOR_DOMAINS if kind in (*FAILURE_KINDS, "coin flips") else MIXED_DOMAINS
    space = lem.Space(domains)
    relevant = rng.permutation(len(space))[: 3 if kind in OBJECTIVE_KINDS else None]
    optimum = space.to_unit(space.from_unit(rng.uniform(0.1, 0.9, (1, len(space)))))[0]
    weights = rng.uniform(1, 3, len(space))
    is_failing = _create_failure_predicate(kind, rng)
    failure_probability = rng.uniform(0.1, 0.7) if kind == "coin flips" else random_failure_rate

    def objective(design: lem.Design) -> float:
        unit = space.to_unit(space.encode(design))
        if rng.random() < failure_probability or is_failing(unit[None])[0]:
            return math.nan
        offsets = np.sqrt(weights) * np.where(space.nominal, 0.45 * (unit != optimum), unit - optimum)
        return 10 + 100 * _compute_value(kind, offsets[relevant], rng)

    return PlantedProblem(
        lem.Problem(domains, objective), is_failing, frozenset(space.names[column] for column in relevant)
    )


def _compute_value(kind: str, offsets: lem.Floats, rng: np.random.Generator) -> float:
    match kind:
        case "constant":
            return 0.0
        case "noise":
            return rng.normal()
        case "noise with outliers":
            return float(rng.standard_cauchy())
        case "valley":
            return float(offsets @ offsets + 10 * (offsets[0] - offsets[1] * (1 + offsets[2])) ** 2)
        case "rugged and noisy":
            return float(offsets @ offsets - 0.03 * np.cos(20 * offsets).sum() + 0.02 * rng.normal())
    return float(offsets @ offsets)


def _create_failure_predicate(kind: str, rng: np.random.Generator) -> Callable[[lem.Floats], lem.Mask]:
    a, b, c = rng.permutation(6)[:3]
    first, second, third = rng.uniform(0.4, 0.6, 3)
    solver, meshes = rng.integers(4), rng.permutation(6)[:2]
    columns = rng.permutation(4)[: rng.integers(2, 4)]
    slopes = rng.uniform(0.5, 1, len(columns)) * rng.choice([-1, 1], len(columns))

    def is_failing(unit: lem.Floats) -> Any:
        if kind == "ranges":
            return (unit[:, a] > first) & (unit[:, b] < second) | (unit[:, c] > 0.6 + third / 2)
        if kind == "labels":
            by_solver = (np.floor(4 * unit[:, 6]) == solver) & (unit[:, a] > first - 0.2)
            return by_solver | np.isin(np.floor(6 * unit[:, 7]), meshes) & (unit[:, b] < second)
        if kind == "oblique":
            return (unit[:, columns] - 0.5) @ slopes > third / 4
        return np.zeros(len(unit), dtype=bool)

    return is_failing
