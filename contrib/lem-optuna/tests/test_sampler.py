import math
import pickle
import random

import numpy as np
import optuna
import pytest
from lem_optuna import LEMSampler, study_result
from optuna.trial import TrialState

import lem_framework as lem

optuna.logging.set_verbosity(optuna.logging.ERROR)


class SearchRecorder:
    """Records the search of the sampler's most recent optimizer."""

    name = "recorder"

    @lem.hookimpl
    def lem_observe(self, search):
        self.search = search


@pytest.fixture
def recorder():
    return SearchRecorder()


def run_study(objective, trial_count, *plugins, seed=1, job_count=1, catch=(), enqueued=(), **study_settings):
    study = optuna.create_study(sampler=LEMSampler(seed=seed, plugins=plugins), **study_settings)
    for params in enqueued:
        study.enqueue_trial(params)
    study.optimize(objective, n_trials=trial_count, n_jobs=job_count, catch=catch)
    return study


def get_designs(study):
    return [tuple(trial.params.items()) for trial in study.trials]


def quadratic_objective(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (trial.suggest_int("n", 0, 20, step=2) - 6) ** 2


def conditional_objective(trial):
    if trial.suggest_categorical("the model", ["svm", "tree", None]) == "svm":
        loss = abs(math.log10(trial.suggest_float("C", 1e-3, 1e3, log=True)) - 1)
        if trial.suggest_categorical("kernel", ["rbf", "poly"]) == "poly":
            return loss + trial.suggest_int("degree", 2, 5) / 10
        return loss + 0.5
    return 1 + sum(trial.suggest_float(f"width {layer}", 0, 1) for layer in range(trial.suggest_int("layers", 1, 2)))


def test_conditional_parameters_become_conditional_variables(recorder):
    enqueued = [{"the model": "svm", "kernel": kernel} for kernel in ("poly", "rbf")]
    enqueued += [{"the model": model, "layers": layer_count} for model in ("tree", None) for layer_count in (1, 2)]
    study = run_study(conditional_objective, 50, "probe", recorder, enqueued=enqueued)
    space, points = recorder.search.space, recorder.search.history.points
    assert {variable.name for variable in space.conditions} == set(space.names) - {"the model"}
    assert [space.decode(point).keys() for point in points] == [trial.params.keys() for trial in study.trials[:-1]]
    assert len(set(get_designs(study))) == 50
    assert len(space) == 7


def test_unpredictable_parameter_is_unconditional(recorder):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return trial.suggest_float("z", 0, 1) if int(1000 * (x + y)) % 2 else 1 + x

    run_study(objective, 10, recorder, enqueued=[{"x": x, "y": x} for x in (0.00075, 0.00125, 0.00175)])
    assert recorder.search.space.names == ("x", "y", "z")
    assert not recorder.search.space.conditions


def test_range_may_depend_on_another_parameter(recorder):
    def objective(trial):
        total = trial.suggest_int("total", 1, 50)
        return total - 2 * trial.suggest_int("part", 0, total)

    study = run_study(objective, 40, "probe", recorder, enqueued=[{"total": 10}, {"total": 20}])
    assert all(trial.params["part"] <= trial.params["total"] for trial in study.trials)
    assert recorder.search.space.high[1] == max(trial.params["total"] for trial in study.trials[:-1])
    history = recorder.search.history
    for point, outcome in zip(history.points, history.outcomes, strict=True):
        assert outcome.value is None or list(outcome.constraints) == [-point[1], point[1] - point[0]]
    assert not any(evaluation.constraints for evaluation in study_result(study).evaluations)


def test_trials_outside_edited_range_are_skipped(recorder, caplog):
    study = run_study(lambda trial: trial.suggest_float("x", 0, 10), 8, recorder)
    study.optimize(lambda trial: abs(trial.suggest_float("x", 20, 30) - 25), n_trials=12)
    assert len(set(get_designs(study))) == 20
    assert recorder.search.history.points.min() >= 20
    assert "trial 0 is set aside: variable 'x'" in caplog.text


def test_failed_and_pruned_trials_are_told_as_failures(recorder):
    def objective(trial):
        if (x := trial.suggest_float("x", 0, 3)) < 1:
            raise ArithmeticError
        if x > 2:
            trial.report(-99, step=0)
            raise optuna.TrialPruned
        return x + trial.suggest_float("y", 0, 1)

    study = run_study(objective, 25, recorder, catch=(ArithmeticError,), enqueued=[{"x": x} for x in (0.5, 1.5, 2.5)])
    reasons = {TrialState.FAIL: "failed", TrialState.PRUNED: "pruned", TrialState.COMPLETE: ""}
    told = [outcome.reason for outcome in recorder.search.history.outcomes]
    assert told == [reasons[trial.state] for trial in study.trials[:-1]]
    assert set(told) == set(reasons.values())
    assert not recorder.search.space.conditions


def test_hyperband_trials_are_all_told(recorder):
    def objective(trial):
        trial.report(value := quadratic_objective(trial), step=1)
        if trial.should_prune():
            raise optuna.TrialPruned
        return value

    run_study(objective, 15, recorder, pruner=optuna.pruners.HyperbandPruner(max_resource=27), study_name="brackets")
    assert len(recorder.search.history) == 14


def test_threads_share_one_search(recorder):
    study = run_study(quadratic_objective, 30, recorder, job_count=3)
    study.optimize(quadratic_objective, n_trials=1)
    assert len(set(get_designs(study))) == 31
    assert sorted(recorder.search.history.values) == sorted(trial.value for trial in study.trials[:-1])


def test_stored_study_resumes(tmp_path, recorder):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/study.db")
    run_study(conditional_objective, 8, storage=storage, study_name="stored")
    study = optuna.load_study(study_name="stored", storage=storage, sampler=LEMSampler(seed=1, plugins=[recorder]))
    study.optimize(conditional_objective, n_trials=4)
    assert len(set(get_designs(study))) == 12
    assert recorder.search.history.values.tolist() == [trial.value for trial in study.trials[:-1]]
    storage.engine.dispose()


def test_samplers_with_same_seed_do_not_repeat_trials():
    storage = optuna.storages.InMemoryStorage()
    first = run_study(quadratic_objective, 6, "probe", storage=storage, study_name="shared")
    second = optuna.load_study(study_name="shared", storage=storage, sampler=LEMSampler(seed=1, plugins="probe"))
    for _ in range(12):
        running = [(study, trial := study.ask(), quadratic_objective(trial)) for study in (first, second)]
        for study, trial, value in running:
            study.tell(trial, value)
    assert len(set(get_designs(first))) == 30


def test_enqueued_trials_are_told_with_actual_parameters(recorder):
    study = run_study(quadratic_objective, 3, recorder)
    study.enqueue_trial({"x": 1.0, "n": 6})
    study.enqueue_trial({"x": 4.25})
    study.optimize(quadratic_objective, n_trials=3)
    told = [recorder.search.space.decode(point) for point in recorder.search.history.points]
    assert told == [trial.params for trial in study.trials[:-1]]


def test_sampler_is_picklable_and_reusable():
    study = pickle.loads(pickle.dumps(run_study(quadratic_objective, 5, study_name="same")))
    study.optimize(quadratic_objective, n_trials=5)
    assert len(set(get_designs(study))) == 10
    second_study = optuna.create_study(sampler=study.sampler, study_name="same")
    second_study.optimize(quadratic_objective, n_trials=5)
    assert get_designs(second_study) == get_designs(study)[:5]


def test_study_result_supports_any_sampler():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if trial.suggest_categorical("mesh", ["fine", "coarse", "mixed"]) == "coarse":
            raise ArithmeticError
        return x

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=1))
    study.optimize(objective, n_trials=60, catch=(ArithmeticError,))
    result = study_result(study)
    assert (result.best, result.value) == (study.best_params, study.best_value)
    assert "[mesh = coarse]" in str(result.failure_rules[0])


@pytest.mark.parametrize(
    ("settings", "message"), [({"seed": -1}, "seed must be"), ({"plugins": "ag"}, "unknown plugin")]
)
def test_invalid_setting_is_rejected_on_construction(settings, message):
    with pytest.raises(lem.LemError, match=message):
        LEMSampler(**settings)


@pytest.mark.filterwarnings("ignore:The value nan")
@pytest.mark.parametrize("non_finite_value", [math.nan, math.inf, -math.inf])
def test_non_finite_values_are_failures(non_finite_value, recorder):
    run_study(lambda trial: non_finite_value if (x := trial.suggest_float("x", -1, 1)) < 0 else x**2, 15, recorder)
    history = recorder.search.history
    assert (np.isinf(history.violations) == (history.points[:, 0] < 0)).all()
    assert study_result(run_study(lambda trial: trial.suggest_float("x", -1, 1) * 0 + non_finite_value, 8)).best is None


def test_trial_constraints_are_graded(recorder):
    def objective(trial):
        bits = [trial.suggest_int(name, 0, 1) for name in "abc"]
        trial.set_constraint("no c", bits[2])
        return sum(bits)

    study = run_study(objective, 8, recorder, direction="maximize")
    assert study_result(study).best == {"a": 1, "b": 1, "c": 0}
    assert (recorder.search.history.constraints[:, 0] == recorder.search.history.points[:, 2]).all()


def test_values_are_exact_and_of_declared_type():
    def objective(trial):
        trial.suggest_categorical("label", [0.8, "sqrt", None, 1, "1"])
        trial.suggest_int("log", 1, 3, log=True)
        return trial.suggest_float("fixed", 3, 3) - trial.suggest_float("step", 0.8, 1.0, step=0.1)

    study = run_study(objective, 45, "probe")  # The size of the search space.
    observed_values = {name: {trial.params[name] for trial in study.trials} for name in study.best_params}
    assert (observed_values["label"], observed_values["fixed"], observed_values["step"]) == (
        {0.8, "sqrt", None, 1, "1"},
        {3},
        {0.8, 0.9, 1.0},
    )
    assert {type(value) for value in observed_values["log"]} == {int}


@pytest.mark.parametrize(("low", "high"), [(1e-12, 2e-12), (1e9, 1e9 + 1), (0, 0.32121)])
def test_bounds_are_never_exceeded(low, high):
    study = run_study(lambda trial: -trial.suggest_float("x", low, high), 20, "probe")
    values = [trial.params["x"] for trial in study.trials]
    assert low <= min(values) < max(values) <= high


def test_overflowing_range_error_names_parameter():
    with pytest.raises(lem.ProblemError, match="parameter 'x': low must be finite and within"):
        run_study(lambda trial: trial.suggest_float("x", -1.7e308, 1.7e308), 1)


def test_no_design_repeats_before_exhaustion():
    study = run_study(lambda trial: trial.suggest_int("n", 1, 100), 102)
    assert sorted(trial.params["n"] for trial in study.trials[:100]) == list(range(1, 101))
    assert all(trial.state is TrialState.COMPLETE for trial in study.trials)


def test_constant_objective_yields_distinct_designs():
    assert len(set(get_designs(run_study(lambda trial: 0 * quadratic_objective(trial), 20, "default")))) == 20


def test_seed_is_independent_of_direction_and_global_generators():
    def negated_objective(trial):
        np.random.seed(5)  # noqa: NPY002
        random.seed(5)
        return -quadratic_objective(trial)

    expected = get_designs(run_study(quadratic_objective, 15, "default", seed=0))
    assert get_designs(run_study(negated_objective, 15, "default", seed=0, direction="maximize")) == expected
    assert get_designs(run_study(quadratic_objective, 15, seed=1)) != expected


def get_told_trials(search):
    pairs = zip(search.history.points, search.history.outcomes, strict=True)
    return [(search.space.decode(point), outcome.value) for point, outcome in pairs if outcome.value is not None]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("free_trial_count", [0, 5])
@pytest.mark.parametrize("fixed_params", [{"y": 0.3}, {"n": 4, "the label": "b"}])
def test_partial_fixed_sampler_tells_actual_parameters(recorder, fixed_params, free_trial_count):
    def objective(trial):
        label = trial.suggest_categorical("the label", ["a", "b", "c"])
        return quadratic_objective(trial) + trial.suggest_float("y", 1e-3, 7, log=True) + "abc".index(label)

    study = run_study(objective, free_trial_count, "default", recorder)
    study.sampler = optuna.samplers.PartialFixedSampler(fixed_params, study.sampler)
    study.optimize(objective, n_trials=25)
    assert get_told_trials(recorder.search) == [(trial.params, trial.value) for trial in study.trials[:-1]]
    assert len(recorder.search.history) == len(study.trials) - 1  # No design was rejected.
    assert len(set(get_designs(study))) == len(study.trials)


def test_partially_enqueued_trials_do_not_repeat(recorder):
    study = run_study(lambda trial: trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1), 3, recorder)
    for _ in range(4):
        study.enqueue_trial({"x": 0.5})
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1), n_trials=6)
    assert len(set(get_designs(study))) == 9
    assert get_told_trials(recorder.search) == [(trial.params, trial.value) for trial in study.trials[:-1]]


def test_label_dependent_range_does_not_repeat(recorder):
    def objective(trial):
        low, high = {"a": (0, 1), "b": (5, 10)}[trial.suggest_categorical("label", ["a", "b"])]
        return abs(trial.suggest_float("x", low, high) - 2)

    study = run_study(objective, 40, "default", recorder)
    assert len(set(get_designs(study))) == 40
    trials = [(trial.params, trial.value) for trial in study.trials]
    assert all(told in trials for told in get_told_trials(recorder.search))


@pytest.mark.filterwarnings("ignore:Choices for a categorical distribution")
@pytest.mark.parametrize(
    "choices",
    [list(np.linspace(0, 1, 3)), list(np.arange(3)), list(np.array(["a", "b"])), [math.inf, math.nan, 0], [2, 1, True]],
)
def test_any_choices_may_control_conditional_parameter(choices):
    def objective(trial):
        choice = trial.suggest_categorical("choice", choices)
        assert choice is trial.params["choice"]
        return trial.suggest_float("x", 0, 1) + (trial.suggest_float("y", 0, 1) if choice is choices[0] else 1)

    study = run_study(objective, 20)
    assert all(("y" in trial.params) == (trial.params["choice"] is choices[0]) for trial in study.trials)
    assert study_result(study).value == study.best_value


def test_front_of_several_objectives_matches_study(recorder):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("values_0", 0, 1)
        trial.set_constraint("limit", x - 0.8)
        return (x - y, x + y) if trial.number != 3 else (math.inf, math.inf)

    study = run_study(objective, 12, "pareto", recorder, directions=["maximize", "minimize"])
    expected = [trial.params for trial in study.best_trials if trial.number != 3]
    front = [evaluation.design for evaluation in study_result(study).pareto_front]
    assert sorted(front, key=str) == sorted(expected, key=str)
    assert recorder.search.history.actions[-1] == "learn"


def test_seven_objectives_are_rejected():
    with pytest.raises(lem.ProblemError, match="7 objectives"):
        run_study(lambda trial: [trial.suggest_float("x", 0, 1)] * 7, 1, directions=["minimize"] * 7)


@pytest.mark.parametrize(("arguments", "expected"), [({}, False), ({"noisy": True}, True)])
def test_replicates_are_opt_in(recorder, arguments, expected):
    study = optuna.create_study(sampler=LEMSampler(plugins=[recorder], **arguments))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    assert recorder.search.problem.noisy is expected
