import math

import numpy as np
import pytest
from lem_screening.acquisition import AcquisitionFunction
from lem_screening.failure_model import FailureModel
from lem_screening.inputs import ModelInputs
from lem_screening.mutation import enforce_constraints, mutate_points
from lem_screening.noisy_acquisition import NoisyAcquisitionFunction

import lem_framework as lem

PLUGINS = "aq,backtracking,screening"
SPACE = {"x": lem.Real(0, 10), "y": lem.Real(0, 10), "ribs": lem.Integer(1, 12), "wood": lem.Nominal(["oak", "ash"])}


def create_optimizer(objective):
    """Return an optimizer that knows `objective(x)` on a grid over the unit interval."""
    initial = [({"x": x}, objective(x)) for x in np.linspace(0, 1, 21)]
    return lem.Optimizer(lem.Problem({"x": lem.Real(0, 1)}), seed=1, initial=initial, plugins=PLUGINS)


def fit_acquisition(objective):
    acquisition = AcquisitionFunction(create_optimizer(objective).search)
    acquisition.fit_models(110)
    return acquisition


@pytest.mark.parametrize(
    ("objective", "expected"),
    [(lambda x: (x - 0.33) ** 2, 0.33), (lambda x: (x, [0.62 - x]), 0.62)],
    ids=["unconstrained", "graded constraint"],
)
def test_acquisition_peaks_at_optimum(objective, expected):
    points = np.linspace(0, 1, 201)[:, None]
    scores = fit_acquisition(objective).compute_log_acquisition(points)
    assert points[scores.argmax(), 0] == pytest.approx(expected, abs=0.05)


def test_conditioning_on_pending_point_lowers_its_acquisition():
    acquisition, point = fit_acquisition(lambda x: (x - 0.33) ** 2), np.array([[0.33]])
    before = acquisition.compute_log_acquisition(point)
    acquisition.condition_on_pending(point)
    assert acquisition.compute_log_acquisition(point) < before


def test_batch_starts_with_best_candidate_and_has_no_duplicates():
    ranked = np.array([[0.33], [0.331], [0.32], [0.9]])
    batch = fit_acquisition(lambda x: (x - 0.33) ** 2).select_batch(ranked, 3)
    assert batch[0, 0] == 0.33
    assert len(np.unique(batch)) == 3


def test_failure_model_penalizes_failing_region_less_once_refuted():
    optimizer = create_optimizer(lambda x: math.nan if x > 0.5 else x)
    model = FailureModel(optimizer.search, ModelInputs(optimizer.search))
    model.fit(np.arange(11, 21), np.arange(11))
    safe, failing = model.predict_log_success(np.array([[0.2], [0.82]]))
    assert failing < -3 < -1 < safe
    optimizer.tell({"x": 0.82}, 1.0)
    model.fit(np.arange(11, 21), np.r_[:11, 21])
    assert model.predict_log_success(np.array([[0.82]])) > failing + 1


def test_failure_model_extrapolates_limit_on_product():
    grid = np.geomspace(3, 30, 9)
    initial = [({"a": a, "b": b}, math.nan if a * b > 100 else 1.0) for a in grid for b in grid]
    problem = lem.Problem({name: lem.Real(1, 100) for name in "ab"})
    search = lem.Optimizer(problem, seed=1, initial=initial, plugins="dci-features").search
    model, rows = FailureModel(search, ModelInputs(search)), np.arange(81)
    for _ in range(3):
        model.fit(rows[~search.history.usable(rows)], rows[search.history.usable(rows)])
    scores = model.predict_log_success(np.array([[50.0, 1.0], [1.0, 50.0], [15.0, 15.0], [90.0, 3.0]]))
    assert scores[:2].min() > -1 > -2 > scores[2:].max()


@pytest.mark.parametrize(
    ("objective", "plugins", "expected"),
    [
        (lambda x: (math.log(x) - 2) ** 2, "dci-features", True),
        (lambda x: math.sin(x / 100), "dci-features", False),
        (lambda x: (math.log(x) - 2) ** 2, "aq", False),
    ],
)
@pytest.mark.parametrize("acquisition_class", [AcquisitionFunction, NoisyAcquisitionFunction])
def test_surrogate_selects_offered_log_scale_by_likelihood(acquisition_class, objective, plugins, expected):
    initial = [({"x": x}, objective(x)) for x in np.r_[np.geomspace(1, 90, 15), np.linspace(100, 1000, 25)]]
    search = lem.Optimizer(lem.Problem({"x": lem.Real(1, 1000)}), seed=1, initial=initial, plugins=plugins).search
    acquisition = acquisition_class(search)
    for _ in range(6):
        acquisition.fit_models(110)
    assert acquisition._inputs.is_logarithmic.tolist() == [expected]


def test_advice_is_a_further_input_and_undefined_values_are_central():
    problem = lem.Problem({"a": lem.Real(1, 10), "b": lem.Real(-5, 5)})
    options = {"dci": {"advice": ["a * sqrt(b)"]}}
    search = lem.Optimizer(problem, seed=1, plugins="aq,dci", options=options).search
    low, high, undefined = ModelInputs(search).encode(np.array([[1, 0.1], [10, 4], [5, -1]]))[:, 2]
    assert low < undefined == 0.5 < high


def test_mutants_are_repaired_onto_declared_equality():
    initial = [({"x": x, "y": 8 - x, "ribs": 3, "wood": "oak"}, x) for x in (1.0, 2.0, 3.0)]
    search = lem.Optimizer(lem.Problem(SPACE, constraints=["x + y == 8"]), seed=1, initial=initial).search
    mutants = mutate_points(search, search.history.points, 200)
    candidates = enforce_constraints(search, mutants)
    assert len(candidates) > search.region.contains(mutants).sum()
    assert candidates[:, 0] + candidates[:, 1] == pytest.approx(8)


@pytest.mark.parametrize(("constraint_count", "expected"), [(10, 16), (250, 8), (1000, 2)])
def test_repairs_are_limited_by_constraint_count(constraint_count, expected):
    space = {f"x{index}": lem.Real(0, 1) for index in range(constraint_count + 1)}
    problem = lem.Problem(space, constraints=[f"x{index} <= x{index + 1}" for index in range(constraint_count)])
    descending = np.tile(np.linspace(1, 0, len(space)), (20, 1))
    assert len(enforce_constraints(lem.Optimizer(problem, seed=1).search, descending)) == expected


@pytest.mark.parametrize(
    "objective",
    [lambda d: 0.0, lambda d: 1.7e308 * math.sin(d["x"]), lambda d: 1e-300 * d["x"], lambda d: math.exp(70 * d["x"])],
)
def test_extreme_values_raise_no_warning(objective):
    result = lem.optimize(lem.Problem(SPACE, objective), 16, seed=1, plugins=PLUGINS)
    assert result.value == min(objective(evaluation.design) for evaluation in result.evaluations)


def test_many_pending_designs_give_batched_proposals():
    batch_sizes = []

    class BatchRecorder:
        @lem.hookimpl
        def lem_observe(self, event):
            if event.kind == "proposed" and event.facts["action"] == "learn":
                batch_sizes.append(event.facts["count"])

    problem = lem.Problem({name: lem.Real(0, 1) for name in "xyz"})
    optimizer = lem.Optimizer(problem, seed=1, plugins=[PLUGINS, BatchRecorder()])
    pending = [optimizer.ask() for _ in range(48)]
    for _ in range(60):
        optimizer.tell(design := pending.pop(0), sum((x - 0.3) ** 2 for x in design.values()))
        pending.append(optimizer.ask())
    assert np.mean(batch_sizes) > 3
