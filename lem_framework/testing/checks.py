"""The parts of each hook's contract that cost too much to check in every call. `contracts` has the others."""

import contextlib
import itertools
import random
from collections import deque
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from lem_framework.api.optimizer import Optimizer, SearchEnded
from lem_framework.arrays import Design, Mask, Points
from lem_framework.engine.learning import Examples
from lem_framework.language import Hypothesis, Range, Rule
from lem_framework.testing.harness import BoxLearner, ContractViolation, PluginHarness

_BUDGET = 24
_PENDING_COUNT = 3


def _require(condition: object, requirement: str) -> None:
    if not condition:
        raise ContractViolation(requirement)


def check_selection(harness: PluginHarness, hook: str) -> None:
    for population in harness.generate_populations():
        if groups := harness.call_hook(hook, population=population):
            is_sorted = np.array_equal(groups.high, population[np.isin(population, groups.high)])
            _require(is_sorted, "the H-group must be in order, best first")


def check_representation(harness: PluginHarness, hook: str) -> None:
    points = harness.search.history.points
    for groups in harness.generate_groups():
        for original in harness.generate_representations():
            if (result := harness.call_hook(hook, groups=groups, representation=original)) is None:
                continue
            _require(len(set(result.attributes)) == len(result.attributes), "an attribute is there twice")
            for attribute in result.attributes:
                _require(attribute.evaluate(points).shape == (len(points),), f"{attribute} has no values")
            for attribute, cuts in result.cuts.items():
                _require((np.diff(cuts) >= 0).all(), f"the cuts of {attribute} must be sorted")


def check_features(harness: PluginHarness, hook: str) -> None:
    for feature in itertools.chain.from_iterable(harness.call_hook(hook)):
        values = feature.evaluate(harness.search.history.points)
        _require(np.isfinite(values).any(), f"{feature} has no values")


def check_examples(harness: PluginHarness, hook: str) -> None:
    for examples in harness.generate_examples():
        if result := harness.call_hook(hook, examples=examples):
            _require(len(result.positive), "at least one positive example must remain")


def check_learning(harness: PluginHarness, hook: str) -> None:
    for original in harness.generate_examples():
        without_positive = attrs.evolve(original, positive=original.positive[:0])
        contradictory = attrs.evolve(original, negative=np.vstack([original.negative, original.positive[:1]]))
        for examples in (original, without_positive, contradictory):
            if (hypothesis := harness.call_hook(hook, examples=examples)) is not None and len(examples.positive):
                _check_rules(hypothesis, examples)


def _check_rules(hypothesis: Hypothesis, examples: Examples) -> None:
    separable = _compute_separability(examples)
    covered, false_positives = hypothesis.holds(examples.positive), hypothesis.holds(examples.negative)
    _require(covered[separable.all(axis=1)].all(), f"a positive example is not covered by\n{hypothesis}")
    _require(not false_positives[separable.all(axis=0)].any(), f"a negative one is covered by\n{hypothesis}")
    allowed = {variable for attribute in examples.representation.attributes for variable in attribute.variables}
    for rule in hypothesis.rules:
        count = rule.holds(examples.positive).sum()
        _require(rule.coverage == count, f"{rule} covers {count} examples, not {rule.coverage}")
        _require(allowed >= set(rule.variables), f"{rule} goes outside the representation")


def _compute_separability(examples: Examples) -> Mask:
    """Return, for each pair of a positive and a negative example, whether a condition can separate them."""
    positive, negative = map(examples.representation.table, (examples.positive, examples.negative))
    separable: Mask = (~np.isnan(positive)[:, None] & (positive[:, None] != negative)).any(axis=2)
    return separable


def check_hypothesis(harness: PluginHarness, hook: str) -> None:
    for examples in harness.generate_examples():
        for original in (BoxLearner().lem_learn(examples), Hypothesis()):
            if result := harness.call_hook(hook, hypothesis=original, examples=examples):
                _require(result.holds(harness.search.history.points).any(), f"no design fits\n{result}")


def check_instantiation(harness: PluginHarness, hook: str) -> None:
    space = harness.search.space
    impossible = Hypothesis((Rule((Range(space.variables[0], high=space.low[0] - 1),)),))
    for examples in harness.generate_examples():
        for hypothesis, count in ((BoxLearner().lem_learn(examples), 20), (Hypothesis(), 1), (impossible, 2)):
            points: Points | None = harness.call_hook(
                hook, hypothesis=hypothesis, parents=examples.positive, count=count
            )
            if points is None:
                continue
            _check_points_are_valid(harness, points)
            _require(hypothesis.holds(points).all(), f"a point lies outside the strict\n{hypothesis}")


def check_candidates(harness: PluginHarness, hook: str) -> None:
    for examples in harness.generate_examples():
        hypothesis, parents = BoxLearner().lem_learn(examples), examples.positive
        for original in (parents[:0], harness.search.space.sample(20, harness.search.rng)):
            if (
                points := harness.call_hook(hook, hypothesis=hypothesis, parents=parents, candidates=original)
            ) is not None:
                _check_points_are_valid(harness, points)
                _require(len(points) == len(original), "there must be as many points as it was given")


def _check_points_are_valid(harness: PluginHarness, points: Points) -> None:
    valid = np.array_equal(points, harness.search.space.snap(points), equal_nan=True)
    _require(valid, "points must be valid, as `search.space.snap` makes them")


def check_run(harness: PluginHarness) -> None:
    before = _get_global_random_state()
    first, second = _run_search(harness), _run_search(harness)
    _require(_get_global_random_state() == before, "random numbers must come from `search.rng`")
    _require(first == second, "the same seed gave other designs. Keep state in `search.state`")


def _get_global_random_state() -> tuple[Any, ...]:
    state = np.random.get_state(legacy=False)["state"]  # noqa: NPY002
    return random.getstate(), state["pos"], state["key"].tobytes()


def _run_search(harness: PluginHarness) -> list[Design]:
    optimizer = Optimizer(harness.problem, seed=1, budget=_BUDGET, plugins=harness.plugins)
    pending: deque[Design] = deque()
    while True:
        with contextlib.suppress(SearchEnded):
            while len(pending) < _PENDING_COUNT:
                pending.append(optimizer.ask())
        if not pending:
            return [evaluation.design for evaluation in optimizer.result().evaluations]
        design = pending.popleft()
        optimizer.tell(design, harness.evaluate_design(design))


CHECKS: dict[str, Callable[[PluginHarness, str], None]] = {
    "lem_select": check_selection,
    "lem_adjust_representation": check_representation,
    "lem_construct_features": check_features,
    "lem_constrain_examples": check_examples,
    "lem_learn": check_learning,
    "lem_constrain_hypothesis": check_hypothesis,
    "lem_instantiate": check_instantiation,
    "lem_adjust_candidates": check_candidates,
}
