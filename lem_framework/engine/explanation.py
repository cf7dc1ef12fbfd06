"""The explanation of a history, and its rendering as text and JSON."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from lem_framework.errors import truncate_items
from lem_framework.language import Condition, Rule
from lem_framework.language.expressions import format_number
from lem_framework.problem.outcome import Outcome

_MAX_LISTED_STATEMENTS = 5
_MIN_SHOWN_DISTANCE = 0.001


@attrs.frozen(repr=False)
class Finding(ABC):
    """A rule with its support in the whole history."""

    rule: Rule
    hits: int
    """The number of covered designs for which the rule's conclusion holds."""
    covered: int

    def covers(self, design: Mapping[str, Any]) -> bool:
        """Return whether `design` satisfies every condition."""
        return self.rule.covers(design)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the rule's variables, in the order of its conditions."""
        return tuple(variable.name for variable in self.rule.variables)

    def to_json(self) -> dict[str, Any]:
        return {
            "text": str(self),
            "conditions": [str(condition) for condition in self.rule.conditions],
            "variables": list(self.variables),
            "hits": self.hits,
            "covered": self.covered,
        }

    @abstractmethod
    def __str__(self) -> str: ...

    def __repr__(self) -> str:
        return f"<{self}>"


@attrs.frozen(repr=False)
class GoodRule(Finding):
    """A rule that describes the best designs. Its support counts feasible designs only."""

    threshold: float
    """A design is good if its value is this or better."""
    maximize: bool
    infeasible: int
    """The number of infeasible designs that the rule also covers."""

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"threshold": self.threshold}

    def __str__(self) -> str:
        designs = "such feasible designs" if self.infeasible else "such designs"
        reached = f"{format_number(self.threshold)} or {'more' if self.maximize else 'less'}"
        return f"good when {self.rule}: {self.hits:,} of {self.covered:,} {designs} reached {reached}"


@attrs.frozen(repr=False)
class FrontRule(GoodRule):
    """With several objectives, `threshold` is a distance behind the Pareto front, as a fraction of its extent."""

    def __str__(self) -> str:
        designs = "such feasible designs" if self.infeasible else "such designs"
        position = f"within {100 * self.threshold:.3g}% of" if self.threshold >= _MIN_SHOWN_DISTANCE else "on"
        return f"good when {self.rule}: {self.hits:,} of {self.covered:,} {designs} are {position} the front"


@attrs.frozen(repr=False)
class FailureRule(Finding):
    """A rule that predicts failed evaluations or rejected designs."""

    reason: str
    """The failure reason of the hits, such as `timeout` or `turned down`."""
    others: int
    """The number of covered designs that gave no value for another reason."""

    @property
    def constraint(self) -> str:
        """The rule's negation, as the text of a declared constraint. The best design satisfies it."""
        return min(str(self.rule.negated()), f"not ({self.rule})", key=len)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"reason": self.reason, "constraint": self.constraint}

    def __str__(self) -> str:
        support = f"{self.hits:,} of {self.covered:,} such designs"
        others = f", and {self.others:,} more for other reasons" if self.others else ""
        if self.reason == Outcome.rejected().reason:
            return f"turned down when {self.rule}: {support} were turned down"
        return f"fails when {self.rule}: {support} failed{f' ({self.reason})' if self.reason else ''}{others}"


@attrs.frozen
class Statement:
    """A part of an explanation that is not a rule. Its numbers are rounded, and `str` gives one line of text."""

    def to_json(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False).items()
        return {"text": str(self)} | {key: str(item) if isinstance(item, Condition) else item for key, item in fields}


@attrs.frozen
class SharedCondition(Statement):
    """A narrow range or a label of one variable, which nearly all designs of a Pareto front have."""

    variable: str
    condition: Condition
    hits: int
    front_size: int

    def __str__(self) -> str:
        return f"{self.hits:,} of its {self.front_size:,} designs have {self.condition}"


@attrs.frozen
class Trend(Statement):
    """A variable that moves a design along a Pareto front."""

    variable: str
    objective: str
    start: str
    """The variable's value where `objective` is lowest, as text."""
    end: str

    def __str__(self) -> str:
        return f"{self.variable} goes from {self.start} to {self.end} as {self.objective} rises"


@attrs.frozen
class Sensitivity(Statement):
    """What is known about a constraint or a bound that is active at the best design."""

    name: str
    """Of the constraint, or of the bound's variable."""
    kind: str
    """`constraint`, `lower bound` or `upper bound`."""
    drivers: tuple[str, ...] = ()
    """The variables that change a constraint's margin, in descending order of their effects."""
    relaxation: float | None = None
    """A step in the units of the constraint's margin or of the variable. None if the data supports no estimate."""
    gain: float | None = None
    """The first-order estimate of how much the objective would improve with `relaxation`. It is positive."""

    def __str__(self) -> str:
        parts = [f"driven by {', '.join(self.drivers)}"] * bool(self.drivers)
        if self.relaxation is not None and self.gain is not None:
            parts += [f"relaxing it by {format_number(self.relaxation)} would gain about {format_number(self.gain)}"]
        return f"{self.name if self.kind == 'constraint' else f'{self.kind} of {self.name}'}: {'; '.join(parts)}"


@attrs.frozen
class Progress(Statement):
    """The last significant gain of a run. Evaluations count from 1, and include those known before the run."""

    evaluation_count: int
    last_gain_at: int
    """The evaluation that completed the gain, or the first feasible one if there was no gain."""
    gain: float
    """In the objective's units; with several objectives, as a fraction of the final hypervolume. 0 if none."""
    is_improving: bool
    is_hypervolume: bool = False

    def __str__(self) -> str:
        position = f"evaluation {self.last_gain_at:,} of {self.evaluation_count:,}"
        if not self.gain:
            return f"no real gain since the first feasible design, {position}"
        gain = f"{self.gain:.1%} of the hypervolume" if self.is_hypervolume else format_number(self.gain)
        state = "still improving" if self.is_improving else "levelled off"
        return f"{state}: the last real gain, {gain}, came at {position}"


@attrs.frozen(repr=False)
class Explanation:
    """The rules and the variable importance learned from a history. `str` renders them as plain text."""

    rules: tuple[GoodRule, ...]
    failure_rules: tuple[FailureRule, ...]
    importance: Mapping[str, float]
    """The variables with a significant effect on the value, in descending order of their shares, which sum to 1."""
    failures: int
    """The number of designs that failed or were rejected."""
    unexplained: int
    """The number of those that no failure rule covers."""
    is_constant: bool = False
    """Whether at least two designs have a value, and all values are equal."""
    good_rows: tuple[int, ...] = ()
    """The rows of the history that count as good, one for each design."""
    pruned: int = 0
    """The number of trials that were stopped early. They are not among the `failures`."""
    sensitivities: tuple[Sensitivity, ...] = ()
    """Of the active constraints and bounds about which something is known."""
    progress: Progress | None = None
    shared_conditions: tuple[SharedCondition, ...] = ()
    trends: tuple[Trend, ...] = ()
    importance_by_objective: Mapping[str, Mapping[str, float]] = attrs.field(factory=dict)
    """With several objectives, the ranking for each. `importance` is then their mean."""

    @property
    def note_on_rules(self) -> str:
        """The message shown in place of `rules`; empty if there is a rule."""
        return "" if self.rules else "No rule was found for what the best designs have in common."

    @property
    def note_on_failures(self) -> str:
        """The message shown after `failure_rules`; empty if those cover all failures."""
        if not self.failures:
            return "No design failed." + f" {self.pruned:,} {'was' if self.pruned == 1 else 'were'} pruned." * bool(
                self.pruned
            )
        if not self.failure_rules:
            return f"No rule was found for the {_format_count(self.failures)}."
        return f"No rule covers the other {_format_count(self.unexplained)}." if self.unexplained else ""

    @property
    def note_on_importance(self) -> str:
        """The message shown in place of `importance`; empty if a variable is ranked."""
        if self.is_constant and not self.importance:
            return "No variable was seen to change the value."
        return "" if self.importance else "Too few evaluations to rank the variables, or too much noise."

    def to_json(self) -> dict[str, Any]:
        return {key: encode(getattr(self, key)) for key, encode in JSON_ENCODERS.items()}

    def __str__(self) -> str:
        failures = [line for rule in self.failure_rules for line in (str(rule), f"  to avoid it: {rule.constraint}")]
        rankings = [
            f"{name}: {_format_shares(shares)}" for name, shares in self.importance_by_objective.items() if shares
        ]
        front = [truncate_items(items, _MAX_LISTED_STATEMENTS) for items in (self.shared_conditions, self.trends)]
        sections = {
            "Good designs": [*map(str, self.rules), self.note_on_rules],
            "Along the front": [*front[0], *front[1]],
            "Failures": [*failures, self.note_on_failures],
            "Variables that matter": [*(rankings or [_format_shares(self.importance)]), self.note_on_importance],
            "Active limits": truncate_items(self.sensitivities, _MAX_LISTED_STATEMENTS),
            "Progress": [str(self.progress or "")],
        }
        return "\n".join("\n  ".join([title, *filter(None, lines)]) for title, lines in sections.items() if any(lines))

    __repr__ = __str__


def _format_count(count: int) -> str:
    return f"{count:,} design{'' if count == 1 else 's'} that gave no value"


def _list_shares(importance: Mapping[str, float]) -> list[dict[str, Any]]:
    return [{"variable": name, "share": share} for name, share in importance.items()]


def _list_items(items: Sequence[Finding | Statement]) -> list[dict[str, Any]]:
    return [item.to_json() for item in items]


def _format_shares(importance: Mapping[str, float]) -> str:
    texts = [f"{name} {share:.0%}" if share >= 0.01 else f"{name} <1%" for name, share in importance.items()]
    return ", ".join(truncate_items(texts))


JSON_ENCODERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("rules", "failure_rules"), _list_items),
    "importance": _list_shares,
    "importance_by_objective": lambda rankings: {name: _list_shares(shares) for name, shares in rankings.items()},
    **dict.fromkeys(("shared_conditions", "trends", "sensitivities"), _list_items),
    "progress": lambda progress: progress and progress.to_json(),
}
