"""How long AQ takes to learn, beside scikit-learn's decision tree on the same examples."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from markdown_table import print_table
from sklearn.tree import DecisionTreeClassifier

import lem_framework as lem

SIZES = [(30, 10), (60, 100), (1_000, 100), (10_000, 100), (1_000, 1_000)]
SEEDS = range(1, 4)
CONCEPTS: dict[str, Callable[[lem.Floats, np.random.Generator], lem.Floats]] = {
    "three planted rules": lambda x, _: -x[:, :9].reshape(-1, 3, 3).min(axis=2).max(axis=1),
    "distance to a point": lambda x, rng: ((x - rng.random(x.shape[1])) ** 2).sum(axis=1),
    "a slanted plane": lambda x, rng: x @ rng.standard_normal(x.shape[1]),
    "pure noise": lambda x, rng: rng.random(len(x)),
}


def time_learner(learn: Callable[[], int], repeat_count: int) -> tuple[float, int]:
    """Return the minimum CPU time in milliseconds, and the number of rules."""
    times = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        rule_count = learn()
        times.append(time.process_time() - start_time)
    return 1e3 * min(times), rule_count


def compare_learners(concept: str, example_count: int, attribute_count: int, seed: int) -> tuple[float, ...]:
    """The better half of the examples is positive. The tree's rules are its positive leaves."""
    rng = np.random.default_rng(seed)
    points = rng.random((example_count, attribute_count))
    values = CONCEPTS[concept](points, rng)
    is_positive = values < np.median(values)
    problem = lem.Problem({f"x{index}": lem.Real(0, 1) for index in range(attribute_count)})
    examples = lem.Examples(points[is_positive], points[~is_positive], lem.Representation.original(problem.space))
    repeat_count = max(1, min(30, 300_000 // points.size))
    # Use a new search for each repetition, since AQ caches its latest hypotheses.
    searches = [lem.Optimizer(problem, seed=seed, plugins=["aq"]).search for _ in range(repeat_count)]

    def fit_tree() -> int:
        tree = DecisionTreeClassifier(random_state=seed).fit(points, is_positive).tree_
        return int(np.sum((tree.children_left < 0) & (tree.value[:, 0, 1] > 0.5)))

    return *time_learner(lambda: len(searches.pop().learn(examples).rules), repeat_count), *time_learner(
        fit_tree, repeat_count
    )


def generate_rows() -> Iterator[list[str]]:
    for example_count, attribute_count in SIZES:
        for concept in CONCEPTS:
            seeds = SEEDS if example_count * attribute_count <= 100_000 else SEEDS[:1]
            results = [compare_learners(concept, example_count, attribute_count, seed) for seed in seeds]
            aq_time, rule_count, tree_time, leaf_count = np.mean(results, axis=0)
            times = (f"{value:,.2f}" for value in (aq_time, tree_time, aq_time / tree_time))
            yield [
                f"{example_count:,}",
                f"{attribute_count:,}",
                concept,
                *times,
                f"{rule_count:.0f}",
                f"{leaf_count:.0f}",
            ]


def main() -> None:
    header = ["Examples", "Attributes", "Concept", "AQ, ms", "Tree, ms", "Ratio", "AQ's rules", "Tree's rules"]
    print_table(header, generate_rows())


if __name__ == "__main__":
    main()
