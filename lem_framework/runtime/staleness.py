"""What a run does about stored outcomes when its functions may have changed."""

import os
from pathlib import Path

import attrs

from lem_framework.engine.history import History
from lem_framework.engine.stopping import StopReason
from lem_framework.engine.trials import EARLIER
from lem_framework.errors import JournalError, truncate_items
from lem_framework.journal import is_journal
from lem_framework.journal.definition import Definition, describe_changes, serialize_problem
from lem_framework.journal.reader import read_definition
from lem_framework.journal.records import RunLog
from lem_framework.notices import print_notice
from lem_framework.problem.outcome import Status
from lem_framework.problem.problem import Problem
from lem_framework.runtime import revalidation
from lem_framework.runtime.fingerprint import exclude_own_state, list_changed_dependencies
from lem_framework.runtime.references import SCRIPT_PREFIX
from lem_framework.runtime.revalidation import ROLE_NAMES, Discrepancy, Evaluator
from lem_framework.runtime.warm_start import Initial, InitialRows, recompute_rows

_UNVERIFIABLE = "the objective may have changed"


@attrs.define
class StalenessGuard:
    problem: Problem
    evaluate: Evaluator
    trusts_opaque_functions: bool
    """Set for ask and tell, where LEM evaluates a design only if a function has visibly changed."""
    has_stale_failures: bool = False
    """Whether every stored evaluation failed, and one of them now succeeds."""
    is_outage_ongoing: bool = False
    _has_excluded_own_state: bool = False

    def validate_resume(self, log: RunLog, path: Path) -> None:
        """Raise `JournalError` if the outcomes in `log` are not those of the problem; else update its definition."""
        old, new = log.definition, serialize_problem(self.problem) | revalidation.fingerprint_problem(self.problem)
        if changes := list(describe_changes(old, new)):
            raise _create_resume_error(path, changes)
        if not (changes := self._describe_doubts(old, new)):
            # The stored fingerprints already exclude the functions' own state.
            log.definition = new | {role: old[role] for role in ROLE_NAMES if old[role]}
            return
        history = log.build_history(self.problem)
        if discrepancy := self._find_discrepancy(history, changes):
            outage_reasons = {step.outcome.reason for step in log.steps if step.outcome and step.void == "outage"}
            if log.starts[-1].stop_reason == StopReason.OUTAGE and discrepancy.current.reason in outage_reasons:
                self.is_outage_ongoing = True
                print_notice(f"the outage is not over: {discrepancy}")
                return
            if any(outcome.status is Status.OK for outcome in history.outcomes):
                raise _create_resume_error(path, [*changes, str(discrepancy)])
            self.has_stale_failures = True
            print_notice(f"{discrepancy}, so the stored failures are refunded and evaluated again")
        log.definition = new | {"objective": new["objective"] or old["objective"]}

    def validate_initial_rows(self, initial: Initial, rows: InitialRows, resumed: History) -> InitialRows:
        """Return `rows` without the outcomes of a journal that the current functions no longer give."""
        if not (isinstance(initial, str | os.PathLike) and is_journal(initial)):
            return rows
        changes = self._describe_doubts(read_definition(initial), revalidation.fingerprint_problem(self.problem))
        if changes and self.problem.is_closed_form and not self.problem.specification.is_named:
            rows = recompute_rows(rows, self.problem, include_values=True)
        history = History.of(self.problem, [(point, outcome, EARLIER) for point, outcome in rows if outcome])
        if not changes or not len(history):
            return rows
        # An earlier start of this run has made the comparison, and its history holds the result.
        if (row := resumed.find(history.points[-1 if history.best is None else history.best])) is not None:
            return rows if resumed.outcomes[row] in history.outcomes else []
        if discrepancy := self._find_discrepancy(history, changes):
            print_notice(f"the {len(history):,} outcomes in {initial} are outdated, and are set aside: {discrepancy}")
            return [(discrepancy.point, discrepancy.current)]
        return rows

    def observe_evaluation(self, log: RunLog) -> None:
        """Exclude from the fingerprints what the first evaluation after they were computed has changed."""
        if log.definition and not self._has_excluded_own_state:
            self._has_excluded_own_state = True
            old, new = log.definition, revalidation.fingerprint_problem(self.problem)
            log.definition = old | {
                role: exclude_own_state(old[role], new[role]) for role in ROLE_NAMES if old[role] and new[role]
            }

    def validate_result(self, log: RunLog, history: History) -> None:
        """Raise `JournalError` if a script was edited during the run, and the best outcome no longer holds."""
        old, new = log.definition.get("objective") or {}, None
        if any(key.startswith(SCRIPT_PREFIX) for key in old.get("dependencies", ())):
            new = revalidation.fingerprint_problem(self.problem)["objective"]
        edited = [key for key in list_changed_dependencies(old, new) if key.startswith(SCRIPT_PREFIX)] if new else []
        if edited and (discrepancy := self._find_discrepancy(history, [f"{edited[0]} was edited during the run"])):
            raise JournalError(f"{edited[0]} was edited during the run, and the result is outdated: {discrepancy}")

    def _describe_doubts(self, old: Definition, new: Definition) -> list[str]:
        if self.problem.objective is None:
            return []
        if changes := revalidation.describe_function_changes(old, new):
            return changes
        is_in_doubt = revalidation.is_unverifiable(old, new) and not self.problem.is_closed_form
        return [_UNVERIFIABLE] if is_in_doubt and not self.trusts_opaque_functions else []

    def _find_discrepancy(self, history: History, changes: list[str]) -> Discrepancy | None:
        is_free = self.problem.is_closed_form and self.problem.feasible is None
        # An edit may leave the best value alone, as when it changes the weight of a term that is 0 there.
        row_count, designs = (1, "design is") if changes == [_UNVERIFIABLE] else (2, "design and a typical one are")
        if len(history) and not is_free:
            print_notice(f"{'; '.join(changes)}, so the best stored {designs} evaluated again, outside the budget")
        return revalidation.find_discrepancy(
            history,
            self.evaluate,
            self.problem.specification.sources,
            min_row_count=len(history) if is_free else row_count,
        )


def _create_resume_error(path: Path, changes: list[str]) -> JournalError:
    return JournalError(
        f"{path}: cannot resume, because the problem has changed: {'; '.join(truncate_items(changes))}. To start a new "
        f"run from the stored values that still hold, use --initial {path} (in Python, initial={str(path)!r})"
    )
