"""The hook specifications: the table of contents of the system.

One step of learn and instantiate is selection, representation adjustment, learning, constraint handling and
instantiation. A plugin implements any of the hooks with `@hookimpl`, and may omit arguments that it does not use.

Each docstring ends with how the results of several plugins combine:

- *First result*: the plugin named last is called first, and `None` defers to the next, in the end to `core`.
- *Chained*: plugins are called in the order named, each gets the result of the one before, and `None` keeps it.
- *All results*: every plugin is called, in the order named.

pluggy's `tryfirst`, `trylast`, `specname`, `optionalhook` and wrappers work as it documents them. A wrapper receives
the first result, or else the list of results; of a chained hook, the last item counts.

A plugin draws its random numbers from `search.rng`, keeps its state in `search.state`, and never reads the clock.
A run then depends only on its seed and its outcomes, and is resumed by replaying them.
"""

from collections.abc import Callable, Mapping, Sequence

import pluggy

from lem_framework.arrays import Points, Rows
from lem_framework.engine.actions import ActionPriority
from lem_framework.engine.explanation import Explanation
from lem_framework.engine.learning import Examples, Groups, Representation
from lem_framework.engine.replicates import Recommendation
from lem_framework.engine.search import Action, Event, Search
from lem_framework.engine.stopping import RestartDecision
from lem_framework.language import Expression, Hypothesis

PROJECT = "lem_framework"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

CHAINED_ARGUMENTS = {
    "lem_prioritize_actions": "priorities",
    "lem_adjust_representation": "representation",
    "lem_constrain_examples": "examples",
    "lem_constrain_hypothesis": "hypothesis",
    "lem_adjust_candidates": "candidates",
}
"""For each chained hook, the argument that a plugin's result replaces."""


@hookspec
def lem_start(search: Search) -> None:
    """Start-up. Called once for each search, before any design is proposed or told.

    Validate options against the problem here, so that a mistake costs no evaluation. Returns nothing. All results.
    """


@hookspec
def lem_actions(search: Search) -> Sequence[Action] | None:
    """Action registration. Called once, after `lem_start`.

    Returns the actions to add to this search, beside learn and instantiate. All results.
    """


@hookspec(firstresult=True)
def lem_decide_restart(search: Search) -> RestartDecision | None:
    """Restart policy. Called first whenever designs are needed.

    Returns whether to continue, to restart, or to undo the last restart. First result.
    """


@hookspec(firstresult=True)
def lem_initial_design(search: Search) -> Points | None:
    """Initial design. Called whenever designs are needed, before any action.

    Returns the points that the design since the last restart still lacks, or an array of no points once it is
    complete. The engine repairs or drops those that violate a declared constraint. First result.
    """


@hookspec
def lem_prioritize_actions(
    search: Search, actions: Sequence[Action], priorities: Mapping[str, ActionPriority]
) -> Mapping[str, ActionPriority] | None:
    """Action priorities. Called before each choice of action.

    Gets the eligible actions, and by name the priorities that they declare through `claim` and `underway`. Returns
    a priority for each of them. Chained.
    """


@hookspec(firstresult=True)
def lem_choose_action(
    search: Search, actions: Sequence[Action], paused: Sequence[Action], priorities: Mapping[str, ActionPriority]
) -> Action | None:
    """Action scheduling. Called whenever designs are needed after the initial design, until an action has a new one.

    Gets the `actions` that have not been tried in this step, the `paused` ones that were tried once without a new
    design, and the priorities of both by name. Returns one of either, to run next. First result.
    """


@hookspec(firstresult=True)
def lem_rank(search: Search, rows: Rows) -> Rows | None:
    """Ranking. Called to order the population, and by survival.

    Gets usable rows, possibly none. Returns them best first: by value, by estimated value under noise, or with
    several objectives by Pareto rank and spread. First result.
    """


@hookspec(firstresult=True)
def lem_select(search: Search, population: Rows) -> Groups | None:
    """Selection. Called first in each step of learning.

    Gets the population, best first and never empty. Returns the H-group, which is not empty, and the L-group:
    disjoint rows of the population. First result.
    """


@hookspec
def lem_adjust_representation(search: Search, groups: Groups, representation: Representation) -> Representation | None:
    """Representation adjustment. Called after selection, and to explain a result, when a group may hold failures.

    Gets the groups and a representation, which starts from the user's variables in every step. Returns one with
    attributes added, dropped or discretized. Chained.
    """


@hookspec
def lem_construct_features(search: Search) -> Sequence[Expression] | None:
    """Representation adjustment for models. Called once, when a model first reads `search.features`.

    Returns numeric expressions that a surrogate, a local model or a failure classifier may use where the data
    supports them. `log(x)` offers a log scale for the variable `x`, and any other is a further input. All results.
    """


@hookspec
def lem_constrain_examples(search: Search, examples: Examples) -> Examples | None:
    """Constraint handling. Called before learning.

    Gets the H-group as positive and the L-group as negative examples. Returns the examples to learn from. Chained.
    """


@hookspec(firstresult=True)
def lem_learn(search: Search, examples: Examples) -> Hypothesis | None:
    """Learning. Called in each step, by plugins that learn another concept, and to explain a result.

    Gets examples; either class may be empty. Returns rules over the representation's attributes, each with its
    coverage, that cover the positive examples and not the negative ones, as far as those differ. First result.
    """


@hookspec
def lem_constrain_hypothesis(search: Search, hypothesis: Hypothesis, examples: Examples) -> Hypothesis | None:
    """Constraint handling. Called after learning.

    Gets the hypothesis and the examples that it was learned from. Returns one, with at least one rule, that leads
    to fewer infeasible designs. Chained.
    """


@hookspec(firstresult=True)
def lem_instantiate(search: Search, hypothesis: Hypothesis, parents: Points, count: int) -> Points | None:
    """Instantiation. Called last in each step, once or several times.

    Gets the hypothesis, and parents (never empty) whose values may fill the variables that a rule leaves free.
    Returns up to `count` valid points that satisfy the hypothesis, except for its flexible share. The engine repairs
    or drops those outside `search.region`. First result.
    """


@hookspec
def lem_adjust_candidates(search: Search, hypothesis: Hypothesis, parents: Points, candidates: Points) -> Points | None:
    """Candidate adjustment. Called after each instantiation.

    Gets the hypothesis, the parents and the points generated from them. Returns as many valid points, some of them
    moved or replaced, for example rounded to a discretization. Chained.
    """


@hookspec(firstresult=True)
def lem_screen(search: Search, hypothesis: Hypothesis, draw: Callable[[int], Points], count: int) -> Points | None:
    """Screening. Called in each step, instead of a single instantiation.

    Gets the hypothesis, and `draw`, which returns the requested number of its instances. Returns the `count` points
    that are most worth evaluating. First result.
    """


@hookspec(firstresult=True)
def lem_survive(search: Search, population: Rows, newcomers: Rows) -> Rows | None:
    """Survival. Called when the population is read after new values were told.

    Gets the population, and the new rows that have a value. Returns the surviving rows, at least one. First result.
    """


@hookspec
def lem_observe(search: Search, event: Event) -> None:
    """Observation. Called after each event of a run.

    Gets the event. Returns nothing. All results.
    """


@hookspec(firstresult=True)
def lem_recommend(search: Search) -> Recommendation | None:
    """Recommendation. Called when a result is read, and when a value reaches the target.

    Returns the best feasible design or the Pareto front, with estimated values. It must depend on the history alone,
    and change neither `search.rng` nor a state that the search uses. First result.
    """


@hookspec(firstresult=True)
def lem_explain(search: Search) -> Explanation | None:
    """Explanation. Called when the rules or the variable importance of a result are first read.

    Gets a separate search over the result's history. Returns the explanation. First result, with the standard
    plugin `explain` as the default.
    """
