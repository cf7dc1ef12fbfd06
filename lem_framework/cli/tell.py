"""`--tell`: records a sheet of results, and reports what it changes."""

import itertools
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TextIO

import attrs

from lem_framework.api.optimizer import get_run
from lem_framework.arrays import Floats
from lem_framework.cli.ask import count_constraints, open_optimizer
from lem_framework.cli.job import Job
from lem_framework.cli.output import check_export, report_result
from lem_framework.cli.streams import print_message
from lem_framework.errors import ProblemError
from lem_framework.journal.records import Step, StepKind
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.redaction import redact_outcome
from lem_framework.runtime.run import OptimizationRun
from lem_framework.tables.matching import (
    Agreement,
    Match,
    SheetMatcher,
    StoredTrial,
    compare_outcomes,
    list_conflicting_outputs,
    merge_outcomes,
)
from lem_framework.tables.reading import NO_RESULTS_MESSAGE, Table, describe_violation, read_table

_RECORDED, _UNASKED, _KNOWN = "recorded", "of those, not as they were asked for", "known already"
_COUNTED_EVENTS = (_RECORDED, _UNASKED, "corrected", "completed", "cancelled", _KNOWN)
_MAX_LISTED_NEW_ROWS = 20


def tell_table(job: Job, path: Path, stdout: TextIO) -> None:
    """Record the results, corrections and cancellations in the table at `path`, in one transaction."""
    check_export(job.settings.export, job.problem.space, job.file.path, job.settings.initial, path)
    with open_optimizer(job) as optimizer:
        run = get_run(optimizer)
        trials = _collect_trials(run.log.steps)
        # Until a design has been asked for, a column `id` can only be the user's own.
        reads_ids = any(trial.asked_point is not None for trial in trials.values())
        table = read_table(path, run.problem, constraint_count=count_constraints(optimizer), reads_ids=reads_ids)
        is_blank = not any(row.outcome or row.is_cancelled for row in table.rows)
        if is_blank and not (len(optimizer.search.history) and table.has_result_column):
            raise ProblemError(f"{path}: {NO_RESULTS_MESSAGE}")
        counts = _record_table(run, trials, table, path.stem)
        counts["awaiting a value"] = len(optimizer.pending)
        labels = [label for label in (*_COUNTED_EVENTS, "awaiting a value") if counts[label] or label == _RECORDED]
        print_message("; ".join(f"{label}: {counts[label]}" for label in labels).capitalize())
        result = optimizer.result()
    if len(result.history) or job.settings.json or job.settings.export:
        report_result(result, job.settings, stdout)


def _collect_trials(steps: Iterable[Step]) -> dict[int, StoredTrial]:
    trials: dict[int, StoredTrial] = {}
    for step in steps:
        if step.trial_id and step.void in ("", "replaced"):
            trial = trials.setdefault(step.trial_id, StoredTrial(step.point))
            trial.sources.update([step.source] if step.source else [])
            if step.kind is StepKind.ASKED:
                trial.asked_point = step.point
            elif step.kind in (StepKind.TOLD, StepKind.CANCELLED) and not step.void:
                trial.point, trial.outcome, trial.is_cancelled = step.point, step.outcome, step.outcome is None
    return trials


def _record_table(run: OptimizationRun, trials: Mapping[int, StoredTrial], table: Table, name: str) -> Counter[str]:
    """Revise the trials that `table` changes, print each change, and return the number of rows by event."""
    rows = [row._replace(outcome=row.outcome and redact_outcome(row.outcome)) for row in table.rows]
    matcher = SheetMatcher(run.problem, trials, attrs.evolve(table, rows=rows), name)
    new_ids = itertools.count(max([run.trials.last_trial_id, *trials]) + 1)
    revisions: dict[int, tuple[Floats, Outcome] | None] = {}
    counts, messages = Counter[str](), []
    for match in matcher.match_rows():
        row, trial = match.row, trials.get(match.trial_id or 0)
        events, changes = _classify_match(run.problem, match, trial)
        counts.update(events)
        if _KNOWN not in events:
            trial_id, outcome = match.trial_id or next(new_ids), row.outcome
            if outcome and trial and trial.outcome:
                outcome = merge_outcomes(trial.outcome, outcome)
            revisions[trial_id] = (
                (match.point, run.derive_outcome(match.point, outcome, is_new=False)) if outcome else None
            )
            if changes and (trial or counts[_UNASKED] <= _MAX_LISTED_NEW_ROWS):
                messages.append(f"{table.name}, row {row.number}: trial {trial_id} {'; '.join(changes)}")
            if outcome and (violation := describe_violation(run.problem, match.point)):
                messages.append(f"{table.name}, row {row.number}{violation}. It is learned from, and is never the best")
    run.revise_trials(revisions, matcher.source)
    for message in messages:
        print_message(message)
    return counts


def _classify_match(problem: Problem, match: Match, trial: StoredTrial | None) -> tuple[list[str], list[str]]:
    """Return the events that a row counts as, and a phrase for each change that is reported."""
    if (told := match.row.outcome) is None:
        return ([_KNOWN], []) if trial is None or trial.is_cancelled else (["cancelled"], ["is cancelled"])
    if trial is None:
        return [_RECORDED, _UNASKED], ["is new"]
    old, new = (problem.space.decode(point) for point in (trial.point, match.point))
    changes = [
        f"was run with {name} = {new.get(name)!r}, not {old.get(name)!r}"
        for name in old | new
        if repr(old.get(name)) != repr(new.get(name))
    ]
    if (stored := trial.outcome) is None:
        return [_RECORDED, *[_UNASKED] * bool(changes)], ["is no longer cancelled"] * trial.is_cancelled + changes
    agreement = compare_outcomes(problem, stored, told)
    if agreement in (Agreement.OTHER_RESULT, Agreement.OTHER_OUTPUTS):
        changes.insert(0, f"is corrected: {_describe_correction(stored, told)}")
    return ["corrected" if changes else _KNOWN if agreement is Agreement.EQUAL else "completed"], changes


def _describe_correction(stored: Outcome, told: Outcome) -> str:
    pairs = {name: (stored.outputs[name], told.outputs[name]) for name in list_conflicting_outputs(stored, told)}
    if told.value is not None and stored.value not in (None, told.value):
        pairs["value"] = stored.value, told.value
    if told.constraints and stored.constraints not in ((), told.constraints):
        pairs["constraints"] = list(stored.constraints), list(told.constraints)
    if stored.status is not told.status and not (pairs and told.status is Status.OK):
        pairs["status"] = stored.status.value, told.status.value
    return ", ".join(f"{name} was {reprlib.repr(old)} and is {reprlib.repr(new)}" for name, (old, new) in pairs.items())
