"""Learning continues while it makes progress; then the other actions run, and finally a restart."""

import itertools

import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 1), "y": lem.Real(0, 1)}


class RandomAction:
    """One more action, which makes random designs or none."""

    def __init__(self, name, idle=False):
        self.name, self.idle = name, idle

    @lem.hookimpl
    def lem_actions(self):
        return [self]

    def propose(self, search, count):
        return search.space.sample(count, search.rng)[: 0 if self.idle else count]


class RandomInstantiation:
    """An instantiation that makes random designs, with `duplicate_count` duplicates in each batch."""

    name = "scatter"

    def __init__(self, duplicate_count):
        self.duplicate_count = duplicate_count

    @lem.hookimpl
    def lem_instantiate(self, search, parents, count):
        points = search.space.sample(count, search.rng)
        points[: self.duplicate_count] = parents[0]
        return points


def run_optimizer(values, *, plugins=("probe", "randomize"), generation=10, duplicate_count=0, **options):
    """Return an optimizer that was told `values`, regardless of the designs."""
    settings = {
        "core": {"population": 10, "generation": generation, "first_designs": 10},
        "switching": {"learn_probe": 2, "mutation_probe": 2, **options},
    }
    if "probe" in plugins:
        settings["probe"] = {"operators": ["mutation"]}
    plugins = [RandomInstantiation(duplicate_count), *plugins, "switching"]
    optimizer = lem.Optimizer(lem.Problem(SPACE), seed=1, plugins=plugins, options=settings)
    for value in values:
        optimizer.tell(optimizer.ask(), value)
    return optimizer


def list_turns(values, **settings):
    """The actions in order, each with its number of generations."""
    action_names = run_optimizer(values, **settings).search.history.actions
    return [(action, round(len(list(designs)) / 10)) for action, designs in itertools.groupby(action_names)]


def list_actions(values, **settings):
    return [action for action, _ in list_turns(values, **settings)]


def test_learning_continues_with_progress():
    assert list_turns(range(200, 0, -1)) == [("start", 1), ("learn", 19)]


def test_stagnation_triggers_probes_then_restart():
    cycle = [("learn", 2), ("probe", 1), ("learn", 2), ("probe", 1), ("learn", 2), ("randomize", 1)]
    assert list_turns([1] * 150)[1:9] == [*cycle, *cycle[:2]]


def test_probe_progress_postpones_restart():
    assert list_actions([1] * 65 + [0] * 100)[1:11] == ["learn", "probe"] * 4 + ["learn", "randomize"]


def test_generation_equals_population_size():
    optimizer = run_optimizer([1] * 45, generation=1, plugins=[RandomAction("other")])
    action_names = optimizer.search.history.actions
    assert action_names[10:] == ["learn"] * 15 + ["other"] * 5 + ["learn"] * 15


def test_duplicates_count_towards_turn():
    assert run_optimizer([1] * 13, duplicate_count=9).search.history.actions[10:] == ["learn", "learn", "probe"]


def test_gain_below_threshold_is_not_progress():
    values = [100] * 10 + [1 - step / 1000 for step in range(60)]
    assert "probe" not in list_actions(values)
    assert "probe" in list_actions(values, threshold=0.01)


def test_smaller_violation_is_progress():
    assert list_actions([(0, [violation]) for violation in range(80, -1, -1)]) == ["start", "learn"]


def test_failures_count_towards_turn():
    assert list_turns([1] * 10 + [float("nan")] * 50)[1:4] == [("learn", 2), ("probe", 1), ("learn", 2)]


def test_pending_designs_do_not_count_as_stagnation():
    optimizer = run_optimizer([1] * 10)
    for _ in range(150):
        optimizer.ask()
    assert {trial.action for trial in optimizer.search.proposals.values()} == {"learn"}


def test_probing_actions_alternate():
    chosen = list_actions([1] * 120, plugins=[RandomAction("one"), RandomAction("two")], mutation_probe=9)
    assert chosen[2::2] == ["two", "one", "two"]


@pytest.mark.parametrize("plugins", [[], [RandomAction("idle", idle=True)]])
def test_learning_continues_without_other_actions(plugins):
    assert list_actions([1] * 100, plugins=plugins) == ["start", "learn"]


def test_infeasible_restart_is_undone():
    optimizer = run_optimizer([1] * 90 + [float("nan")] * 50)
    assert optimizer.search.history.actions[90:] == ["randomize"] * 10 + ["start"] * 20 + ["learn"] * 20
    assert len(optimizer.search.population) == 10
