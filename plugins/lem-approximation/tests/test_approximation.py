"""The feasible area is learned, cached between steps, and intersected with the hypothesis."""

import math

import numpy as np
import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 10), "y": lem.Real(0, 10), "colour": lem.Nominal(["red", "green", "blue"])}
STRICT_OPTIONS = {"checks": 0, "flexibility": 0}


class RecordingPlugin:
    """Records each approximation, and the size of the larger class in each `lem_learn` call."""

    name = "recorder"

    def __init__(self):
        self.areas, self.example_counts = [], []

    @lem.hookimpl
    def lem_learn(self, examples):
        self.example_counts.append(max(len(examples.positive), len(examples.negative)))

    @lem.hookimpl
    def lem_observe(self, event):
        if event.kind == "approximated":
            self.areas.append(event.facts["area"])


def compute_cost(design):
    return math.nan if design["x"] > 6 or (design["colour"] == "red" and design["y"] < 5) else -design["x"]


def create_optimizer(count, objective=compute_cost, **options):
    recorder = RecordingPlugin()
    plugins = ["aq", "backtracking", "approximation", recorder]
    optimizer = lem.Optimizer(lem.Problem(SPACE), seed=1, plugins=plugins, options={"approximation": options})
    space = optimizer.search.space
    for design in map(space.decode, space.sample(count, np.random.default_rng(0))):
        optimizer.tell(design, objective(design))
    return optimizer, recorder


def generate_candidates(optimizer, count=1):
    search = optimizer.search
    groups = search.select()
    return search.instantiate(search.hypothesize(groups), search.history.points[groups.high], count)


def test_area_classifies_training_designs():
    optimizer, recorder = create_optimizer(150)
    generate_candidates(optimizer)
    (area,), history = recorder.areas, optimizer.search.history
    assert np.array_equal(area.holds(history.points), np.isfinite(history.values))


def test_candidates_satisfy_hypothesis_and_area():
    optimizer, recorder = create_optimizer(200, **STRICT_OPTIONS)
    points = generate_candidates(optimizer, 300)
    assert len(points) == 300
    assert recorder.areas[0].holds(points).all()
    assert points[:, 0].min() > 2


def test_variables_constrained_only_by_area_are_inherited():
    optimizer, _ = create_optimizer(0, **STRICT_OPTIONS)
    designs = [(1, 5, "green", 1), (2, 6, "green", 2), (8, 5, "blue", 3), (9, 6, "green", 4)]
    for x, y, colour, value in [*designs, (1, 1, "green", math.nan), (1, 5, "red", math.nan)]:
        optimizer.tell({"x": x, "y": y, "colour": colour}, value)
    x, y, colour = generate_candidates(optimizer, 50).T
    assert (len(set(x)), set(y), set(colour)) == (50, {5, 6}, {1})


@pytest.mark.parametrize(("generality", "rule"), [(1, "[x < 8]"), (0.5, "[x <= 6]"), (0, "[x = 1..4]")])
def test_generality_sets_area_boundary(generality, rule):
    optimizer, recorder = create_optimizer(0, generality=generality)
    for x, value in ((1, 2), (4, 1), (8, math.nan)):
        optimizer.tell({"x": x, "y": 1, "colour": "red"}, value)
    generate_candidates(optimizer)
    assert list(map(str, recorder.areas[0].rules)) == [rule]


@pytest.mark.parametrize("option", ["checks", "flexibility"])
def test_fraction_of_candidates_falls_outside_area(option):
    optimizer, recorder = create_optimizer(200, **{**STRICT_OPTIONS, option: 0.2})
    points = generate_candidates(optimizer, 500)
    assert 0 < np.mean(~recorder.areas[0].holds(points)) < 0.3


def test_area_is_relearned_only_after_misclassification():
    optimizer, recorder = create_optimizer(30)
    generate_candidates(optimizer)
    optimizer.tell({"x": 9.9, "y": 7, "colour": "blue"}, math.nan)
    generate_candidates(optimizer)
    assert len(recorder.areas) == 1
    optimizer.tell({"x": 9.5, "y": 7, "colour": "blue"}, 0)
    generate_candidates(optimizer)
    assert [area.rules[-1].covers({"x": 9.5, "y": 7, "colour": "blue"}) for area in recorder.areas] == [False, True]


def test_long_history_is_subsampled():
    optimizer, recorder = create_optimizer(1000, examples=50)
    generate_candidates(optimizer)
    assert max(recorder.example_counts) == 50
    assert recorder.areas[0].holds(optimizer.search.history.points[optimizer.search.select().high]).all()


def test_no_area_is_learned_without_failures():
    optimizer, recorder = create_optimizer(30, lambda design: design["x"])
    generate_candidates(optimizer)
    assert recorder.areas == []


def test_graded_constraints_need_one_feasible_design():
    optimizer, recorder = create_optimizer(30, lambda design: (design["y"], [design["x"] + 1e-9]))
    assert len(generate_candidates(optimizer))
    assert recorder.areas == []
    optimizer.tell({"x": 0, "y": 5, "colour": "red"}, (5, [0]))
    generate_candidates(optimizer)
    assert recorder.areas[0].holds(optimizer.search.history.points).sum() == 1


@pytest.mark.parametrize("extra_plugins", ["", ",trimming,contrast-set"])
def test_run_recovers_from_infeasible_start(extra_plugins):
    problem = lem.Problem(SPACE, lambda design: design["x"], feasible=lambda design: 6 < design["x"] < 6.4)
    start = {"x": 1, "y": 1, "colour": "red"}
    result = lem.optimize(
        problem, budget=50, seed=1, plugins=f"aq,backtracking,approximation{extra_plugins}", initial=[start]
    )
    assert len(result.evaluations) == 50
    assert all(6 < evaluation.design["x"] < 6.4 for evaluation in result.evaluations)


def test_infeasible_problem_stops_at_max_checks():
    problem = lem.Problem(SPACE, compute_cost, feasible=lambda design: False)
    result = lem.optimize(problem, budget=50, seed=1, plugins="paper,approximation", max_checks=300)
    assert (result.stop_reason, result.best, result.rejected) == (lem.StopReason.MAX_CHECKS, None, 300)
