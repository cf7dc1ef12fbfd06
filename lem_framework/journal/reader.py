"""Reads a journal as a result, or as the initial rows of another run. Neither replays it or runs the user's code."""

import json
import os
from pathlib import Path
from typing import Any

from lem_framework.arrays import Design
from lem_framework.engine.stopping import StopReason
from lem_framework.engine.trials import CONTROL
from lem_framework.errors import JournalError
from lem_framework.journal import database, schema
from lem_framework.journal.definition import Definition, describe_changes, deserialize_problem, serialize_problem
from lem_framework.journal.domains import reconcile_domains
from lem_framework.journal.labels import decode_with_labels, serialize_labels
from lem_framework.journal.records import RunLog, Start
from lem_framework.language.domains import CategoricalDomain
from lem_framework.problem.derivation import OutcomeDeriver
from lem_framework.problem.outcome import Outcome
from lem_framework.problem.problem import Problem
from lem_framework.problem.redaction import redact_secrets
from lem_framework.result import DeferredPlugins, Result


def read_result(path: str | os.PathLike[str], problem: Problem | None = None) -> Result:
    """Return the result of a run, finished or not. Pass `problem` to get labels that are not Python literals."""
    is_running = database.is_in_use(path := Path(path))
    log = _read_log(path, schema.OUTCOME_STEPS)
    if problem is None:
        problem = _restore_problem(path, log)
    else:
        changes = list(describe_changes(log.definition, serialize_problem(problem)))
        stored, formula = log.definition["objective"], getattr(problem.objective, "definition", None)
        if problem.is_closed_form and stored and stored["name"] != formula:
            changes.append(f"its objective was {redact_secrets(stored['name'])}")
        if changes:
            raise JournalError(f"{path}: the journal is of another problem: {'; '.join(changes)}")
        problem = reconcile_domains(log, problem)
    start = log.starts[-1]
    reason = StopReason(start.stop_reason or (StopReason.RUNNING if is_running else StopReason.INTERRUPTED))
    log.derive_outcomes(OutcomeDeriver(problem))
    history = log.build_history(problem)
    return Result(problem, history, DeferredPlugins(start.choice, start.options), log.seed, reason, journal=path)


def read_initial(path: str | os.PathLike[str], problem: Problem) -> list[tuple[Design, Outcome]]:
    """Return every design of a journal with its outcome, in the labels of `problem`, which may be another one."""
    log = _read_log(path := Path(path), schema.OUTCOME_STEPS)
    space = _restore_problem(path, log).space
    new_labels = {}
    for variable in space.variables:
        new = problem.space.by_name.get(variable.name)
        if isinstance(old := variable.domain, CategoricalDomain) and new and isinstance(new.domain, CategoricalDomain):
            by_key = dict(zip(map(json.dumps, serialize_labels(new.domain.values)), new.domain.values, strict=True))
            keys = map(json.dumps, log.definition["variables"][variable.name]["values"])
            new_labels[variable] = [by_key.get(key, label) for key, label in zip(keys, old.values, strict=True)]
    told = (row for row in log.list_outcomes() if row[2] != CONTROL)
    return [(decode_with_labels(space, new_labels, point), outcome) for point, outcome, _ in told]


def read_notes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the `notes` that the run was last given."""
    return read_last_start(path).notes


def read_last_start(path: str | os.PathLike[str]) -> Start:
    """Return the settings with which the run was last started or resumed, and why it then stopped."""
    return _read_log(Path(path), schema.NO_STEPS).starts[-1]


def read_definition(path: str | os.PathLike[str]) -> Definition:
    return _read_log(Path(path), schema.NO_STEPS).definition


def _read_log(path: Path, step_filter: str) -> RunLog:
    if (log := database.read_log(path, step_filter)) is None:
        raise JournalError(f"{path}: the journal is empty")
    return log


def _restore_problem(path: Path, log: RunLog) -> Problem:
    try:
        return deserialize_problem(log.definition)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise JournalError(f"{path}: the journal's problem cannot be read: {error}") from None
