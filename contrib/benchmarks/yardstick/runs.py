"""One run of one optimizer on one problem."""

import contextlib
import functools
import time
import warnings
from collections import deque
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import lem_framework as lem
from yardstick.applied import APPLIED_SUITES
from yardstick.meter import CountingObjective, RunFinished
from yardstick.peers import PEERS, draw_seed
from yardstick.tasks import SYNTHETIC_SUITES, Task

Row = dict[str, Any]

PROBLEMS_BY_SUITE = {name: problems for name, (_, problems) in (SYNTHETIC_SUITES | APPLIED_SUITES).items()}


@dataclass(frozen=True)
class Variant:
    """A modification of a synthetic suite, to test whether a gain generalizes. The peers are recorded without any."""

    size: int | None = None
    disguised: bool = False
    noise: float = 0.0

    def create_task(self, suite: str, problem: str, seed: int, data_directory: Path = Path()) -> Task:
        if suite in APPLIED_SUITES:
            return APPLIED_SUITES[suite][0](problem, seed, data_directory)
        task = SYNTHETIC_SUITES[suite][0](problem, seed, *([self.size] if self.size else []))
        return disguise_task(task, seed) if self.disguised else task

    @property
    def changes(self) -> Row:
        return {name: value for name, value in asdict(self).items() if value}


def disguise_task(task: Task, seed: int) -> Task:
    """Shuffle the variables, and widen each real variable's bounds by up to half on each side.

    Constrained tasks keep their bounds, which are part of their constraints.
    """
    rng = np.random.default_rng([seed, len(task.lower), 1])
    order = rng.permutation(len(task.lower))
    inverse_order = np.argsort(order)
    margins = rng.uniform(0, 0.5, (2, len(order))) * (task.upper - task.lower)
    margins[:, task.integer + task.nominal] = 0
    margins *= task.starts is None and not task.constraint_count
    return replace(
        task,
        function=lambda x: task.function(x[inverse_order]),
        lower=(task.lower - margins[0])[order],
        upper=(task.upper + margins[1])[order],
        starts=None if task.starts is None else task.starts[:, order],
        integer=sorted(inverse_order[task.integer].tolist()),
        nominal=sorted(inverse_order[task.nominal].tolist()),
        solution=None,
    )


def create_optimizer(task: Task, seed: int, plugins: str = "default") -> lem.Optimizer:
    space: dict[str, Any] = {}
    for i, (low, high) in enumerate(zip(task.lower, task.upper, strict=True)):
        domain_type = lem.Integer if i in task.integer else lem.Real
        space[f"x{i}"] = lem.Nominal(range(int(low), int(high) + 1)) if i in task.nominal else domain_type(low, high)
    initial = None if task.starts is None else [dict(zip(space, start, strict=True)) for start in task.starts]
    specification: dict[str, Any] = {}
    if task.has_residuals:
        specification = {"outputs": ["residuals"], "minimize": "sum_of_squares(residuals)"}
    elif task.objective_count > 1:
        names = [f"f{i}" for i in range(task.objective_count)]
        specification = {"outputs": names, "minimize": names}
    problem = lem.Problem(space, **specification)
    return lem.Optimizer(problem, seed=seed, budget=task.budget, plugins=plugins, initial=initial)


def convert_to_outputs(task: Task, outcome: Any) -> Any:
    """Convert what `task.function` returned to what the problem of `create_optimizer` expects."""
    if task.has_residuals:
        return {"residuals": outcome}
    if task.objective_count == 1:
        return outcome
    values, constraints = outcome if task.constraint_count else (outcome, [])
    return {f"f{i}": value for i, value in enumerate(values)} | {"constraints": constraints}


def run_lem(objective: CountingObjective, task: Task, rng: np.random.Generator, *, plugins: str) -> None:
    minimize: Any = lem.least_squares if task.has_residuals else lem.minimize
    result = minimize(
        objective,
        list(zip(task.lower, task.upper, strict=True)),
        integer=task.integer,
        nominal=task.nominal,
        initial=task.starts,
        budget=task.budget,
        seed=draw_seed(rng),
        plugins=plugins,
        **({"objective_count": task.objective_count} if task.objective_count > 1 else {}),
    )
    if task.true_function:
        objective.recommendation = result.x


def run_lem_with_pending(
    objective: CountingObjective, task: Task, rng: np.random.Generator, *, plugins: str, pending_count: int
) -> None:
    """Ask and tell with `pending_count` designs pending at all times, in first-in, first-out order."""
    optimizer = create_optimizer(task, draw_seed(rng), plugins)
    pending: deque[lem.Design] = deque()
    while True:
        with contextlib.suppress(lem.SearchEnded):
            while len(pending) < pending_count:
                pending.append(optimizer.ask())
        if not pending:
            break
        design = pending.popleft()
        optimizer.tell(design, convert_to_outputs(task, objective(list(design.values()))))
    if task.true_function and (best := optimizer.result().best):
        objective.recommendation = list(best.values())


def run_optimizer(optimizer: str, suite: str, problem: str, seed: int, variant: Variant, data_directory: Path) -> Row:
    """`optimizer` is a peer's name or `lem[:PLUGINS][@PENDING]`, with an optional `/DIVISOR` of the budget."""
    name, _, divisor = optimizer.partition("/")
    name, _, pending_count = name.partition("@")
    name, _, plugins = name.partition(":")
    lem_runner = functools.partial(run_lem, plugins=plugins or "default")
    if pending_count:
        lem_runner = functools.partial(run_lem_with_pending, **lem_runner.keywords, pending_count=int(pending_count))
    task, noise = variant.create_task(suite, problem, seed, data_directory), np.random.default_rng([seed, 2])
    task = replace(task, budget=task.budget // int(divisor or 1))
    objective = CountingObjective(task, lambda: 1 + variant.noise * noise.standard_normal())
    rng, start_time = np.random.default_rng(seed), time.process_time()
    with contextlib.suppress(RunFinished), warnings.catch_warnings(action="ignore"):
        while not objective.is_finished:
            previous_count = objective.call_count
            (lem_runner if name == "lem" else PEERS[name])(objective, task, rng)
            if objective.call_count == previous_count:
                break
    overhead_seconds = time.process_time() - start_time - objective.cpu_seconds
    return {
        "suite": suite, "problem": problem, "seed": seed, "optimizer": optimizer, "variant": variant.changes,
        "hits": objective.hits, "targets": len(task.targets), "budget": task.budget,
        "calls": objective.call_count, "infeasible": objective.infeasible_count,
        "ms": round(1e3 * overhead_seconds / objective.call_count, 3),
    } | ({"regret": objective.compute_regret()} if task.true_function else {})  # fmt: skip
