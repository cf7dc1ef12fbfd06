"""Reconstructs the engine's state from recorded steps."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lem_framework.engine.candidates import CandidateBatch
from lem_framework.engine.search import HookDispatcher
from lem_framework.engine.trial_manager import TrialManager
from lem_framework.journal.records import RunLog, Step, StepKind
from lem_framework.problem.problem import Problem


def replay_search(
    problem: Problem, hooks: HookDispatcher, log: RunLog, should_continue: Callable[[int], bool]
) -> TrialManager | None:
    """Return the search in its last state, or None if it now asks for other designs.

    `should_continue` gets the number of replayed outcomes, and abandons the replay by returning False.
    """
    first_number = max((number for number, start in enumerate(log.starts, 1) if not start.replayed), default=1)
    earlier_steps = [step for step in log.steps if step.start_number < first_number]
    trials = rebuild_search(problem, hooks, log.seed, log.starts[first_number - 1].budget, earlier_steps)
    steps = (step for step in log.steps[len(earlier_steps) :] if not step.void)
    groups = itertools.groupby(steps, lambda step: (step.start_number, step.kind is StepKind.OFFERED))
    for (start_number, is_offered), group in groups:
        trials.search.budget = log.starts[start_number - 1].budget
        trials.search.target = log.starts[start_number - 1].target
        if is_offered:
            _enqueue_steps(trials, group)
        elif not all(replay_step(trials, step) and should_continue(len(trials.search.history)) for step in group):
            return None
    return trials


def rebuild_search(
    problem: Problem, hooks: HookDispatcher, seed: int, budget: int | None, steps: Sequence[Step]
) -> TrialManager:
    """Return a new search that was told every outcome in `steps`, and has the same pending trials."""
    steps = [step for step in steps if not step.void]
    # With the seed alone it would draw the same initial design again.
    trials = TrialManager(problem, hooks, [seed, len(steps)] if steps else seed, budget)
    closed_ids = {step.trial_id for step in steps if step.kind in (StepKind.TOLD, StepKind.CANCELLED)}
    for step in steps:
        if step.outcome:
            replay_step(trials, step)
    for step in (step for step in steps if step.trial_id):
        trials.register_id(step.trial_id)
        if step.kind is StepKind.ASKED and step.trial_id not in closed_ids:
            trials.restore_trial(step.point, step.action, step.trial_id)
        elif step.kind is StepKind.PASSED and step.trial_id not in closed_ids:
            replay_step(trials, step)
    offered = (step for step in steps if step.kind is StepKind.OFFERED)
    _enqueue_steps(trials, (step for step in offered if problem.region.is_valid(step.point)))
    return trials


def _enqueue_steps(trials: TrialManager, steps: Iterable[Step]) -> None:
    if offered := list(steps):
        trials.enqueue_batch(CandidateBatch(np.array([step.point for step in offered]), offered[0].action))


def replay_step(trials: TrialManager, step: Step) -> bool:
    """Return whether the search reproduced `step`."""
    if step.outcome:
        trials.tell(step.point, step.outcome, step.action, step.trial_id)
    elif step.kind is StepKind.CANCELLED:
        trials.cancel_trial(step.trial_id)
    elif step.kind is StepKind.PASSED:
        if trial := trials.find_trial(step.point):
            trial.has_passed_check = True
    elif (trial := trials.ask(step.request, step.trial_id)) is None:
        return step.kind is StepKind.EMPTY
    else:
        return trial.point.tobytes() == step.point.tobytes() and trial.action == step.action
    return True
