"""Small problems with the edge cases that plugins often mishandle."""

import math

from lem_framework.arrays import Design
from lem_framework.language.domains import Domain, Integer, Nominal, Ordinal, Real
from lem_framework.problem.problem import Problem

_MIXED_SPACE: dict[str, Domain] = {
    "width": Real(0, 10),
    "rate": Real(1e-5, 1e-1, log=True),
    "plate": Real(0.25, 2, step=0.25),
    "ribs": Integer(1, 8),
    "pinned": Real(3, 3),
    "grade": Ordinal(["low", "mid", "high"]),
    "colour": Nominal(["red", "green", "blue"]),
    "coats": Integer(1, 4, when="colour != 'red'"),
}


def _compute_cost(design: Design) -> float:
    labels = (design["grade"] != "mid") + (design["colour"] == "blue") + design.get("coats", 2)
    return float((design["width"] - 3) ** 2 + abs(math.log10(design["rate"]) + 3) + design["plate"] + labels)


def _compute_cost_or_fail(design: Design) -> float:
    return math.nan if design["ribs"] > 5 or design["grade"] == "low" else _compute_cost(design)


def _compute_constrained_cost(design: Design) -> tuple[float, list[float]]:
    return design["x"] + design["y"], [design["x"] ** 2 + design["y"] ** 2 - 1, design["y"] - design["x"]]


TEST_PROBLEMS = {
    "declared constraints": Problem(
        _MIXED_SPACE, _compute_cost, constraints=["width < 2 * ribs - 1", "colour == 'red' or width > 2"]
    ),
    "failures": Problem(_MIXED_SPACE, _compute_cost_or_fail, feasible=lambda design: design["width"] < 8),
    "graded constraints": Problem({"x": Real(-1, 1), "y": Real(-1, 1)}, _compute_constrained_cost, maximize=True),
    "constant objective": Problem({"x": Real(1e9, 1e9 + 1)}, lambda design: 1.0),
    "labels only": Problem({name: Nominal([0.8, "sqrt", None]) for name in "ab"}, lambda design: len(str(design))),
}
