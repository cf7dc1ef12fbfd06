"""Infeasibility proofs for declared constraints. They are incomplete: a False result does not imply feasibility."""

from collections.abc import Callable, Mapping

import numpy as np

from lem_framework.errors import ProblemError
from lem_framework.language import Boxes, Rule, all_of
from lem_framework.problem.region.declarations import truncate_name
from lem_framework.problem.region.system import ConstraintSystem
from lem_framework.problem.space import Space

_MAX_PROPAGATION_PASSES = 10
_MAX_BISECTIONS = 60
_MAX_BOXES = 2048
_MAX_BISECTION_COST = 5_000_000  # The sum over all bisections of boxes times variable occurrences.
_MAX_PROOF_COST = 10_000  # Constraints examined in total while minimizing a conflict.
_MIN_PROOF_COST = 100
_MAX_REPORTED_NAMES = 20


def tighten_bounds(space: Space, rule: Rule) -> Boxes:
    """Return a box that encloses every design that satisfies `rule`."""
    box, conditions = Boxes(space, space.low[None], space.high[None]), rule.conditions
    for _ in range(_MAX_PROPAGATION_PASSES):
        width = box.high - box.low
        box.narrow(Rule(conditions))
        if box.empty[0] or (box.high - box.low >= 0.99 * width).all():
            break
        conditions = conditions[::-1]  # Alternate the direction, so that bounds propagate both ways.
    return box


def is_infeasible_by_propagation(space: Space, rule: Rule) -> bool:
    return bool(tighten_bounds(space, rule).empty[0])


def is_infeasible_by_linear_program(space: Space, rule: Rule) -> bool:
    """Maximize the common slack of all linear rows, then that of the strict rows, and test its sign."""
    from scipy.optimize import linprog

    system = ConstraintSystem(space, rule)
    if not (rows := system.is_linear & system.is_required).any():
        return False
    normals = (system.matrix * (space.high - space.low) / system.scale[:, None])[rows]
    upper = ((-system.compute_linear_residuals(space.low[None])[0][0]) / system.scale)[rows]
    for slack_coefficients, threshold in ((np.ones(len(upper)), -1e-6), (system.is_strict[rows], 1e-14)):
        costs, bounds = np.append(np.zeros(len(space)), -1), [(0, 1)] * len(space) + [(None, 1)]
        result = linprog(costs, np.column_stack([normals, slack_coefficients]), upper, bounds=bounds)
        if result.status == 0 and result.x is not None and result.x[-1] < threshold:
            return True
    return False


def is_infeasible_by_bisection(space: Space, rule: Rule) -> bool:
    """Bisect and narrow boxes until all are empty, or until a limit on their number or cost is reached."""
    boxes = tighten_bounds(space, rule)
    is_constrained = np.isin(np.arange(len(space)), [variable.column for variable in rule.variables])
    weights = is_constrained / np.where(space.free, space.high - space.low, 1)
    size = sum(len(condition.variables) for condition in rule.conditions) + len(space)
    cost = 0
    for _ in range(_MAX_BISECTIONS):
        low, high = space.on_grid(boxes.low[~boxes.empty]), space.on_grid(boxes.high[~boxes.empty])
        cost += max(len(low), 200) * size
        if not 0 < len(low) <= _MAX_BOXES or cost > _MAX_BISECTION_COST:
            break
        is_split = np.arange(len(space)) == ((high - low) * weights).argmax(axis=1)[:, None]
        midpoint = space.on_grid((low + high) / 2 - space.step / 4)
        upper = np.where(is_split, np.minimum(midpoint + space.step, high), low)
        boxes = Boxes(space, np.concatenate([low, upper]), np.concatenate([np.where(is_split, midpoint, high), high]))
        boxes.narrow(rule)
    return bool(boxes.empty.all())


def raise_if_infeasible(
    space: Space, constraints: Mapping[str, Rule], prove_infeasible: Callable[[Space, Rule], bool]
) -> None:
    """Raise `ProblemError` if `prove_infeasible` succeeds, naming a conflicting subset found by a deletion filter."""

    def is_infeasible(names: list[str]) -> bool:
        return prove_infeasible(space, all_of(constraints[name] for name in names))

    if not is_infeasible(names := list(constraints)):
        return
    size, cost = len(names), 0
    while size > 1:
        size, start = (size + 1) // 2, 0
        while start < len(names) and (cost := cost + max(len(names) - size, _MIN_PROOF_COST)) <= _MAX_PROOF_COST:
            if is_infeasible(remaining := names[:start] + names[start + size :]):
                names = remaining
            else:
                start += size
    name_list = ", ".join(map(truncate_name, names[:_MAX_REPORTED_NAMES])) + ", …" * (len(names) > _MAX_REPORTED_NAMES)
    if len(names) == 1:
        raise ProblemError(f"no design within the variables' bounds satisfies the constraint {name_list}")
    raise ProblemError(f"no design within the variables' bounds satisfies these constraints together: {name_list}")
