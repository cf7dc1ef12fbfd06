"""Whether `a * b` and `c + d` are found among ten variables, and appear in the result's rules."""

import argparse
from collections.abc import Iterator

import numpy as np
from markdown_table import print_table

import lem_framework as lem

EXPECTED_ATTRIBUTES = ("a * b", "c + d")
BUDGETS = {"paper,dci": 1000, "default,dci": 300}


def create_problem(seed: int) -> lem.Problem:
    product, total = np.random.default_rng(seed).uniform([15, 8], [45, 14])

    def objective(design: lem.Design) -> float:
        return float(((design["a"] * design["b"] - product) / 5) ** 2 + (design["c"] + design["d"] - total) ** 2)

    return lem.Problem({name: lem.Real(1, 10) for name in "abcdefghij"}, objective)


class AttributeRecorder:
    """Records the attributes that are passed to the learner."""

    def __init__(self) -> None:
        self.attributes: set[str] = set()

    @lem.hookimpl
    def lem_adjust_representation(self, representation: lem.Representation) -> None:
        self.attributes.update(map(str, representation.attributes))


def generate_rows(plugin_sets: list[str], seeds: int) -> Iterator[list[object]]:
    for plugins in plugin_sets:
        budget, found_count, explained_count, rule_texts = BUDGETS.get(plugins, 300), 0, 0, []
        for seed in range(1, seeds + 1):
            result = lem.optimize(
                create_problem(seed),
                budget=budget,
                seed=seed,
                plugins=[plugins, recorder := AttributeRecorder()],
                journal=False,
            )
            found_count += recorder.attributes.issuperset(EXPECTED_ATTRIBUTES)
            rule_texts.append("; ".join(str(finding.rule) for finding in result.rules))
            explained_count += all(attribute in rule_texts[-1] for attribute in EXPECTED_ATTRIBUTES)
        yield [
            f"`{plugins}`",
            budget,
            f"{found_count} of {seeds}",
            f"{explained_count} of {seeds}",
            f"`{rule_texts[0]}`",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="number of seeds")
    parser.add_argument("--plugins", nargs="+", default=list(BUDGETS))
    arguments = parser.parse_args()
    header = ["Plugins", "Evaluations", "Both found in the search", "Both in the result's rules", "Seed 1"]
    print_table(header, generate_rows(arguments.plugins, arguments.seeds))


if __name__ == "__main__":
    main()
