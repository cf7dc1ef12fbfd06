"""The content of a journal, in memory."""

import enum
from typing import Any, NamedTuple

import attrs

from lem_framework.arrays import Floats
from lem_framework.engine.history import History
from lem_framework.engine.requests import Request
from lem_framework.problem.derivation import OutcomeDeriver
from lem_framework.problem.outcome import Outcome
from lem_framework.problem.problem import Problem


class StepKind(enum.StrEnum):
    OFFERED = "offered"
    """The user gave a design to evaluate first."""
    ASKED = "asked"
    EMPTY = "empty"
    """The search was asked for a design, and had none."""
    PASSED = "passed"
    """A design passed the yes/no check."""
    TOLD = "told"
    CANCELLED = "cancelled"


class Step(NamedTuple):
    kind: StepKind
    point: Floats
    action: str
    outcome: Outcome | None = None
    seconds: float | None = None
    void: str = ""
    """`outage`, `retried` or `replaced` if the step does not count."""
    start_number: int = 1
    trial_id: int = 0
    """0 for a step that belongs to no trial."""
    request: Request = Request()
    source: str = ""
    """The sheet that told it, if any."""


@attrs.frozen(kw_only=True)
class Start:
    """The settings with which the run was started or resumed. The field names are keys in the file."""

    budget: int | None
    target: float | None
    max_checks: int | None
    choice: list[str]
    """The plugins and presets as the user named them."""
    options: dict[str, dict[str, Any]]
    """The options that the user set."""
    plugins: dict[str, dict[str, Any]]
    """The resolved plugins, with all their options."""
    versions: dict[str, str]
    notes: dict[str, Any]
    replayed: bool = False
    """Whether the search continued from its previous state. If not, a new search was told all outcomes."""
    stop_reason: str | None = None
    error: str = ""
    """The type and message of the exception that ended the run, with secrets masked."""


@attrs.define
class RunLog:
    definition: dict[str, Any] = attrs.field(factory=dict)
    seed: int = 0
    starts: list[Start] = attrs.field(factory=list)
    steps: list[Step] = attrs.field(factory=list)
    format: int = 0
    """The format of the file that it was read from."""

    def derive_outcomes(self, deriver: OutcomeDeriver) -> list[int]:
        """Apply the current specification to every outcome, and return the indices of the steps that changed."""
        changed = []
        for index, step in enumerate(self.steps):
            if step.outcome and not step.void:
                outcome = deriver.derive_outcome(step.point, step.outcome, is_new=False)
                if outcome is not step.outcome:
                    self.steps[index] = step._replace(outcome=outcome)
                    changed += [index] * (_get_verdict(outcome) != _get_verdict(step.outcome))
        return changed

    def build_history(self, problem: Problem) -> History:
        trial_ids = [step.trial_id for step in self.steps if step.outcome and not step.void]
        constraint_count = 0 if problem.specification.is_named else self.definition.get("constraint_count") or 0
        return History.of(problem, self.list_outcomes(), constraint_count, trial_ids)

    def list_outcomes(self) -> list[tuple[Floats, Outcome, str]]:
        """Return the point, outcome and action name of each row of the history."""
        return [(step.point, step.outcome, step.action) for step in self.steps if step.outcome and not step.void]


def _get_verdict(outcome: Outcome) -> tuple[object, ...]:
    return outcome.status, outcome.values, outcome.constraints, outcome.penalty, outcome.is_derived
