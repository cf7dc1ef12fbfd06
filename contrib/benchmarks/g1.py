"""Table 1 of the first paper: evaluations and infeasible designs until G1 reaches -14.99, from 100 feasible starts."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from convergence import ResultCache, Row
from markdown_table import print_table

import lem_framework as lem

TARGET, BUDGET, START_COUNT = -14.99, 10_000, 100
UPPER = np.array([1.0] * 9 + [100.0] * 3 + [1.0])
CONSTRAINTS = [
    ({1: 2, 2: 2, 10: 1, 11: 1}, 10),
    ({1: 2, 3: 2, 10: 1, 12: 1}, 10),
    ({2: 2, 3: 2, 11: 1, 12: 1}, 10),
    ({1: -8, 10: 1}, 0),
    ({2: -8, 11: 1}, 0),
    ({3: -8, 12: 1}, 0),
    ({4: -2, 5: -1, 10: 1}, 0),
    ({6: -2, 7: -1, 11: 1}, 0),
    ({8: -2, 9: -1, 12: 1}, 0),
]
WEIGHTS = np.array([[terms.get(number, 0) for number in range(1, 14)] for terms, _ in CONSTRAINTS], dtype=float)
LIMITS = np.array([limit for _, limit in CONSTRAINTS], dtype=float)
NAMES = [f"x{number}" for number in range(1, 14)]

PUBLISHED = {"paper,trimming": (1383, 1902), "paper,approximation": (1787, 4045), "paper,contrast-set": (2562, 1731)}
ROWS = [
    *((plugins, "feasible") for plugins in PUBLISHED),
    ("paper,trimming,approximation,contrast-set", "feasible"),
    ("paper", "feasible"),
    ("paper,trimming,-discretization", "feasible"),
    ("paper", "text"),
    ("default", "feasible"),
    ("default", "text"),
]


@dataclass(frozen=True)
class G1:
    """The problem in variables that are `offset + scale * x`."""

    offset: lem.Floats
    scale: lem.Floats

    @classmethod
    def from_form(cls, form: str, rng: np.random.Generator) -> "G1":
        if form == "standard":
            return cls(np.zeros(13), np.ones(13))
        return cls(rng.uniform(-3, 3, 13), rng.uniform(0.5, 2, 13))

    def compute_value(self, design: lem.Design) -> float:
        x = self._to_standard_form(design)
        return float(5 * np.sum(x[:4] - x[:4] ** 2) - x[4:].sum())

    def is_feasible(self, design: lem.Design) -> bool:
        return bool((WEIGHTS @ self._to_standard_form(design) <= LIMITS).all())

    def create_problem(self, constraint_form: str) -> lem.Problem:
        space = dict(zip(NAMES, map(lem.Real, self.offset, self.offset + self.scale * UPPER), strict=True))
        if constraint_form == "feasible":
            return lem.Problem(space, self.compute_value, feasible=self.is_feasible)
        weights = WEIGHTS / self.scale
        expressions = [
            " + ".join(f"{weight}*{name}" for weight, name in zip(row, NAMES, strict=True) if weight) + f" <= {limit}"
            for row, limit in zip(weights, LIMITS + weights @ self.offset, strict=True)
        ]
        return lem.Problem(space, self.compute_value, constraints=expressions)

    def sample_starts(self, rng: np.random.Generator) -> list[lem.Design]:
        """Sample the feasible region uniformly, by rejection. No feasible design has a variable above 3."""
        samples = rng.uniform(0, np.minimum(UPPER, 3), (50 * START_COUNT, 13))
        accepted = samples[(samples @ WEIGHTS.T <= LIMITS).all(axis=1)][:START_COUNT]
        assert len(accepted) == START_COUNT
        return [dict(zip(NAMES, start, strict=True)) for start in (self.offset + self.scale * accepted).tolist()]

    def _to_standard_form(self, design: lem.Design) -> lem.Floats:
        x: lem.Floats = (np.fromiter(design.values(), float, 13) - self.offset) / self.scale
        return x


def run_g1(form: str, plugins: str, constraint_form: str, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    g1 = G1.from_form(form, rng)
    problem, starts = g1.create_problem(constraint_form), g1.sample_starts(rng)
    result = lem.optimize(problem, budget=BUDGET, target=TARGET, seed=seed, plugins=plugins, initial=starts)
    # Declared constraints reject nothing, so check the evaluated designs too, with a tolerance for rounding.
    x = (np.array([list(evaluation.design.values()) for evaluation in result.evaluations]) - g1.offset) / g1.scale
    violation_count = int((x @ WEIGHTS.T > LIMITS + 1e-12).any(axis=1).sum())
    return {"evaluations": len(x), "infeasible": result.rejected + violation_count, "value": result.value}


def format_row(plugins: str, constraint_form: str, runs: list[Row]) -> list[str]:
    counts = (np.array([run[key] for run in runs]) for key in ("evaluations", "infeasible"))
    published = PUBLISHED.get(plugins) if constraint_form == "feasible" else None
    return [
        f"`{plugins}`",
        "`feasible`" if constraint_form == "feasible" else constraint_form,
        *(f"{count.mean():,.0f} ± {count.std():,.0f}" for count in counts),
        f"{sum(run['value'] <= TARGET for run in runs)} of {len(runs)}",
        f"{np.mean([run['value'] for run in runs]):.3f}",
        "{:,} and {:,}".format(*published) if published else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forms", nargs="+", choices=["standard", "shifted"], default=["standard", "shifted"])
    parser.add_argument("--only", nargs="+", metavar="PLUGINS", help="just the rows for these, such as: default")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1, 11))
    parser.add_argument("--record", type=Path, help="append each finished run here, and skip those already there")
    arguments = parser.parse_args()
    cache = ResultCache(arguments.record)
    rows = [
        (plugins, constraint_form)
        for plugins, constraint_form in ROWS
        if not arguments.only or plugins in arguments.only
    ]
    for form in arguments.forms:
        print_table(
            [f"G1, {form}", "Constraints as", "Evaluations", "Infeasible", "Reached", "Mean best", "Published"],
            (
                format_row(*row, [cache.get_or_run(run_g1, form, *row, seed) for seed in arguments.seeds])
                for row in rows
            ),
        )


if __name__ == "__main__":
    main()
