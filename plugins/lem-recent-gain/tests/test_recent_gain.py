from collections import Counter

import attrs

import lem_framework as lem


@attrs.frozen(eq=False)
class HalfRangeAction:
    """An action that draws from one half of the range."""

    name: str
    low: float
    claim: float = 0.0

    @lem.hookimpl
    def lem_actions(self):
        return [self]

    def propose(self, search, count):
        return self.low + search.rng.random((count, 1))


def count_designs(improving_actions, claim=0.0):
    """Yield the design count of each action in each phase of 200, in which only one action's designs improve."""
    plugins = [HalfRangeAction("left", 0), HalfRangeAction("right", 1, claim), "recent-gain"]
    optimizer, best = lem.Optimizer(lem.Problem({"x": lem.Real(0, 2)}), seed=1, plugins=plugins), 0
    for improving in improving_actions:
        counts = Counter()
        for _ in range(200):
            design = optimizer.ask()
            action = next(iter(optimizer.search.proposals.values())).action
            best -= action == improving
            optimizer.tell(design, best if action == improving else 1)
            counts[action] += 1
        yield counts


def test_share_follows_recent_gain():
    first, second = count_designs(["left", "right"])
    assert first["left"] > 150
    assert first["right"] > 3
    assert second["right"] > 130


def test_weight_is_honored_without_gain():
    (counts,) = count_designs(["left"], claim=0.5)
    assert 0.4 < counts["right"] / counts["left"] < 0.6


def test_end_of_step_gives_no_turn_before_it_is_due():
    def generate_steps(search):
        while True:
            yield search.space.sample(1, search.rng)
            yield search.history.points[:0]

    class Stepping:
        @lem.hookimpl
        def lem_actions(self):
            return [lem.Procedure("stepping", generate_steps, claim=20)]

    problem = lem.Problem({"x": lem.Real(0, 2)}, lambda design: 1)
    actions = lem.optimize(
        problem, 104, seed=1, plugins=[Stepping(), HalfRangeAction("left", 0), "recent-gain"]
    ).history.actions
    assert actions.count("stepping") >= 95
