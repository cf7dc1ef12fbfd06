"""Reconciles the stored points of a run with a problem whose bounds, steps or labels have changed."""

import json
from collections.abc import Sequence

import attrs
import numpy as np

from lem_framework.journal.definition import describe_changes, deserialize_problem, has_other_domains, serialize_problem
from lem_framework.journal.labels import deserialize_label
from lem_framework.journal.records import RunLog
from lem_framework.language.domains import CategoricalDomain, Ordinal
from lem_framework.problem.problem import Problem


def reconcile_domains(log: RunLog, problem: Problem) -> Problem:
    """Convert the points and the definition in `log` to the domains of `problem`, and return the problem to run.

    That is `problem`, unless a stored point has a label that it no longer lists. Such a label is retired: it stays in
    the space, so that its rows inform the models, and the region excludes it.
    """
    old, new = log.definition, serialize_problem(problem)
    if not has_other_domains(old, new) or any(describe_changes(old, new)):
        return problem
    points = np.array([step.point for step in log.steps if len(step.point)]).reshape(-1, len(problem.space))
    domains, retired = {variable.name: variable.domain for variable in problem.space.variables}, {}
    for column, (name, domain) in enumerate(list(domains.items())):
        if isinstance(domain, CategoricalDomain):
            old_keys, new_keys = (list(map(json.dumps, side["variables"][name]["values"])) for side in (old, new))
            is_active = ~np.isnan(points[:, column])
            old_levels = points[is_active, column].astype(int)
            used_keys = {old_keys[level] for level in set(old_levels.tolist())}
            keys = _merge_keys(old_keys, new_keys, used_keys, is_ordered=isinstance(domain, Ordinal))
            level_by_key = {key: level for level, key in enumerate(keys)}
            points[is_active, column] = np.array([level_by_key.get(key, -1) for key in old_keys])[old_levels]
            if removed_keys := used_keys.difference(new_keys):
                labels = {key: deserialize_label(json.loads(key)) for key in removed_keys}
                labels |= zip(new_keys, domain.values, strict=True)
                domains[name] = attrs.evolve(domain, values=[labels[key] for key in keys])
                retired[name] = sorted(level_by_key[key] for key in removed_keys)
    if retired:
        problem = deserialize_problem(
            new | {"retired": retired},
            space=domains,
            objective=problem.objective,
            feasible=problem.feasible,
            constraints=problem.constraints,
            outputs=problem.specification.sources,
        )
    converted_points = iter(points)
    log.steps = [step._replace(point=next(converted_points)) if len(step.point) else step for step in log.steps]
    log.definition = old | {"variables": serialize_problem(problem)["variables"], "retired": retired}
    return problem


def _merge_keys(old: Sequence[str], new: Sequence[str], used: set[str], *, is_ordered: bool) -> list[str]:
    """Return `new` with the `used` keys that it lacks: last, or if `is_ordered` after their predecessors in `old`."""
    merged, index = list(new), 0
    for key in old:
        if key in merged:
            index = merged.index(key) + 1
        elif key in used:
            merged.insert(index if is_ordered else len(merged), key)
            index += 1
    return merged
