"""The checks of a hook's result that are cheap enough for every call. `lem_framework.testing` has the others.

Each check gets a result that is not None, and the hook's arguments. It returns the unmet requirement, or None.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from lem_framework.engine.explanation import Explanation
from lem_framework.engine.learning import Examples, Groups, Representation
from lem_framework.engine.replicates import Recommendation
from lem_framework.engine.stopping import RestartDecision
from lem_framework.language import Expression, Hypothesis, Rule

_Arguments: TypeAlias = Mapping[str, Any]
_Check: TypeAlias = Callable[[Any, _Arguments], str | None]


def _is_row_array(rows: object) -> bool:
    return isinstance(rows, np.ndarray) and rows.ndim == 1 and rows.dtype.kind in "iu"


def _is_distinct_subset(rows: list[int], superset: list[int]) -> bool:
    return len(set(rows).intersection(superset)) == len(rows)


def _create_type_check(expected: type) -> _Check:
    return lambda result, _: None if isinstance(result, expected) else f"an instance of {expected.__name__}"


def _check_groups(result: object, arguments: _Arguments) -> str | None:
    if not isinstance(result, Groups) or not _is_row_array(result.high) or not _is_row_array(result.low):
        return "Groups of two arrays of row numbers"
    if not len(result.high):
        return "an H-group that is not empty"
    if not _is_distinct_subset(result.high.tolist() + result.low.tolist(), arguments["population"].tolist()):
        return "rows of the population, each at most once"
    return None


def _check_representation(result: object, arguments: _Arguments) -> str | None:
    if not isinstance(result, Representation) or not all(isinstance(item, Expression) for item in result.attributes):
        return "a Representation whose attributes are variables or expressions"
    return None


def _check_features(result: object, arguments: _Arguments) -> str | None:
    is_valid = isinstance(result, Sequence) and all(isinstance(item, Expression) for item in result)
    return None if is_valid else "a list of expressions"


def _check_points(result: object, arguments: _Arguments) -> str | None:
    column_count = len(arguments["search"].space)
    if not isinstance(result, np.ndarray) or result.shape[1:] != (column_count,) or result.dtype.kind not in "iuf":
        return f"an array of numbers with a row for each point and {column_count} columns"
    return None


def _check_examples(result: object, arguments: _Arguments) -> str | None:
    if not isinstance(result, Examples):
        return "Examples"
    requirement = _check_points(result.positive, arguments) or _check_points(result.negative, arguments)
    return requirement and f"Examples whose classes are each {requirement}"


def _check_hypothesis(result: object, arguments: _Arguments) -> str | None:
    if not isinstance(result, Hypothesis) or not all(isinstance(rule, Rule) for rule in result.rules):
        return "a Hypothesis made of Rules"
    if not 0 <= result.flexibility <= 1:
        return "a hypothesis whose flexibility is from 0 to 1"
    if not result.rules and "hypothesis" in arguments and arguments["hypothesis"].rules:
        return "a hypothesis with at least one rule"
    return None


def _check_candidates(result: Any, arguments: _Arguments) -> str | None:
    count = arguments["count"]
    return _check_points(result, arguments) or (f"at most {count} points" if len(result) > count else None)


def _check_survivors(result: Any, arguments: _Arguments) -> str | None:
    eligible = arguments["population"].tolist() + arguments["newcomers"].tolist()
    if not _is_row_array(result) or not len(result) or not _is_distinct_subset(result.tolist(), eligible):
        return "an array of at least one row of the population or the newcomers, each at most once"
    return None


def _check_ranking(result: Any, arguments: _Arguments) -> str | None:
    is_valid = _is_row_array(result) and sorted(result.tolist()) == sorted(arguments["rows"].tolist())
    return None if is_valid else "an array of the same rows"


def _check_actions(result: object, arguments: _Arguments) -> str | None:
    is_valid = isinstance(result, Sequence) and all(
        hasattr(item, "name") and hasattr(item, "propose") for item in result
    )
    return None if is_valid else "a list of actions, each with `name` and `propose`"


def _check_priorities(result: object, arguments: _Arguments) -> str | None:
    is_valid = isinstance(result, Mapping) and result.keys() >= arguments["priorities"].keys()
    return None if is_valid else "a dict with an ActionPriority for the name of each action"


def _check_chosen_action(result: object, arguments: _Arguments) -> str | None:
    is_valid = result in arguments["actions"] or result in arguments["paused"]
    return None if is_valid else "one of the actions that it was given"


CONTRACTS: dict[str, _Check] = {
    "lem_actions": _check_actions,
    "lem_decide_restart": _create_type_check(RestartDecision),
    "lem_initial_design": _check_points,
    "lem_prioritize_actions": _check_priorities,
    "lem_choose_action": _check_chosen_action,
    "lem_rank": _check_ranking,
    "lem_recommend": _create_type_check(Recommendation),
    "lem_select": _check_groups,
    "lem_adjust_representation": _check_representation,
    "lem_construct_features": _check_features,
    "lem_constrain_examples": _check_examples,
    "lem_learn": _check_hypothesis,
    "lem_constrain_hypothesis": _check_hypothesis,
    "lem_instantiate": _check_candidates,
    "lem_adjust_candidates": _check_points,
    "lem_screen": _check_points,
    "lem_survive": _check_survivors,
    "lem_explain": _create_type_check(Explanation),
    "propose": _check_points,
}
"""By hook name. `propose` is the method of an action."""
