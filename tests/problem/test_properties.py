"""Invariants over random spaces and constraints."""

import itertools
import random

import numpy as np
import pytest

import lem_framework as lem
from lem_framework.language import Boxes, parse_constraint, parse_expression

STRATEGIES = ["trimming", "approximation", "contrast-set"]
REPRESENTATIONS = ["discretization", "dci", "pca", "relevance"]
ACTIONS = ["probe", "randomize", "local-search", "screening", "quasi-newton", "covariance", "trust-region", "borders"]
PLUGIN_SETS = [
    [],
    ["default"],
    ["paper"],
    *(["aq", *pair] for pair in zip(itertools.cycle(["backtracking", "rejection"]), STRATEGIES + REPRESENTATIONS)),
    *([action] for action in ACTIONS),
]


@pytest.mark.parametrize("seed", range(30))
def test_region_matches_reference_implementation(make_random_problem, seed, rng):
    case = make_random_problem(seed)
    space, region = case.space, lem.Problem(case.domains, constraints=case.texts).region
    points = space.sample(40, rng)
    assert region.contains(points).tolist() == [not case.find_violated(space.decode(point)) for point in points]

    sampled, repaired = region.sample(5, rng), region.repair(points[:10], rng)
    assert region.contains(space.encode(case.witness)[None]).all()
    for point in [*sampled, *repaired[region.contains(repaired)]]:
        assert np.array_equal(space.encode(design := space.decode(point)), point, equal_nan=True)
        assert not case.find_violated(design)


@pytest.mark.parametrize("seed", range(30))
def test_constraint_round_trips_and_narrowing_is_sound(make_random_problem, seed, rng):
    case = make_random_problem(seed)
    space = case.space
    points = space.filled(np.vstack([space.sample(60, rng), space.encode(case.witness)]))
    for text in case.texts:
        rule = parse_constraint(text, space.by_name)
        assert (parse_constraint(str(rule), space.by_name).holds(points) == rule.holds(points)).all()
        assert not (rule.holds(points) & rule.negated().holds(points)).any()

        inside = points[rule.holds(points)]
        is_assigned = rng.random(inside.shape) < 0.6
        boxes = Boxes(space, np.where(is_assigned, inside, space.low), np.where(is_assigned, inside, space.high))
        boxes.narrow(rule)
        assert not boxes.empty.any()
        assert ((space.on_grid(boxes.low) <= inside) & (inside <= space.on_grid(boxes.high))).all()


@pytest.mark.parametrize(("seed", "plugins"), list(enumerate(PLUGIN_SETS, 100)), ids=str)
def test_evaluated_designs_satisfy_constraints(make_random_problem, seed, plugins):
    case, designs = make_random_problem(seed), []

    def objective(design):
        designs.append(design)
        return sum((design[name] - 1) ** 2 for name in case.numeric_names) - design.get("coats", 0)

    options = {"core": {"population": 12, "generation": 4, "first_designs": 8}} if "paper" in plugins else None
    problem = lem.Problem(case.domains, objective, constraints=case.texts)
    result = lem.optimize(problem, budget=24, seed=seed, plugins=plugins, options=options)
    assert designs or result.stop_reason is lem.StopReason.NOTHING_FEASIBLE
    assert [violated for design in designs if (violated := case.find_violated(design))] == []


def test_constraints_hold_when_plugin_ignores_them():
    class UnconstrainedInstantiation:
        name = "unconstrained"

        @lem.hookimpl
        def lem_instantiate(self, search, count):
            return search.rng.uniform(-5, 20, (count, 2))

    problem = lem.Problem({"x": lem.Real(0, 10), "n": lem.Integer(0, 10)}, lambda d: -d["x"], constraints=["x < n / 3"])
    result = lem.optimize(problem, budget=40, seed=1, plugins=[UnconstrainedInstantiation()])
    assert len(result.evaluations) == 40
    assert all(evaluation.design["x"] < evaluation.design["n"] / 3 for evaluation in result.evaluations)


OPERATORS = "+ - * / ** % ( ) [ ] , < <= == != >= = .. & | ! ^ ' \" ` \\ . ; : { } -> ≤ ٣ ² \n \0"
KEYWORDS = "and or not in if then else v count equal min sum log pow True None inf pi 0 1 2.5 1e999 1e-320 9**9"
FRAGMENTS = [
    "x0",
    "x1",
    "colour",
    "coats",
    "red",
    "'blue'",
    "(1, 2)",
    "()",
    "[]",
    "[design = a] <=",
    "__import__('os')",
]
FUZZ_TOKENS = [*OPERATORS.split(" "), *KEYWORDS.split(), *FRAGMENTS]


@pytest.mark.parametrize("seed", range(8))
def test_fuzzed_text_parses_or_raises_problem_error(make_random_problem, seed, rng):
    case, generator, rejections = make_random_problem(seed), random.Random(seed), []
    for _ in range(120):
        tokens = case.generate_constraint().text.replace("(", " ( ").replace(")", " ) ").split()
        for _ in range(generator.randint(1, 2)):
            index = generator.randrange(len(tokens) + 1)
            tokens[index : index + generator.randint(0, 2)] = generator.choices(FUZZ_TOKENS, k=generator.randint(0, 2))
        text = " ".join(tokens)
        for parse_text in (
            lambda text: lem.Problem(case.domains, constraints=[text]).region.sample(1, rng),
            lambda text: str(parse_expression(text, case.space.by_name)),
        ):
            try:
                parse_text(text)
                rejections.append(False)
            except lem.ProblemError:
                rejections.append(True)
    assert 0 < sum(rejections) < len(rejections)
