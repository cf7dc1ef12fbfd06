"""The named outputs of a problem, and the objective and graded constraints that are computed from them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.language import Expression, Rule, Variable, parse_expression
from lem_framework.language.outputs import Output, list_outputs
from lem_framework.problem.region.declarations import Constraints, Soft, parse_named_constraints
from lem_framework.problem.space import Space

Outputs: TypeAlias = Iterable[str] | Mapping[str, Mapping[str, Any]]
"""The names, or for each name the keys that tell a command where to find it."""

Objectives: TypeAlias = str | Sequence[str] | None

MAX_OUTPUTS = 10_000
MAX_OBJECTIVES = 6


class Specification:
    """`is_named` is false for the short forms, in which the objective returns its value and constraints itself."""

    def __init__(
        self,
        space: Space,
        outputs: Outputs,
        minimize: Objectives,
        maximize: Objectives | bool,
        constraints: Constraints,
    ) -> None:
        self.sources = _validate_outputs(outputs, space)
        """For each declared output, where a command finds it."""
        if minimize is not None and maximize is True:
            raise ProblemError("with minimize, give maximize as an expression such as 'gain', not as True")
        texts = {"minimize": _list_texts("minimize", minimize), "maximize": _list_texts("maximize", maximize)}
        self.objective_texts = [*texts["minimize"], *texts["maximize"]]
        """The minimized expressions, then the maximized. Empty if the output `value` is optimized."""
        self.signs = [1] * len(texts["minimize"]) + [-1] * len(texts["maximize"]) or [-1 if maximize is True else 1]
        """For each objective, the factor that converts it into one to minimize."""
        if len(self.signs) > MAX_OBJECTIVES:
            raise ProblemError(f"there are {len(self.signs)} objectives; the limit is {MAX_OBJECTIVES}")
        self.is_named = bool(self.sources or self.objective_texts)
        names = _Namespace({name: Output(name) for name in ("value", *self.sources)} | space.by_name)
        objectives = [_parse_objective(key, text, names) for key, items in texts.items() for text in items]
        if len(set(objectives)) < len(objectives):
            raise ProblemError(f"an objective is listed twice: {', '.join(self.objective_texts)}")
        self.objectives: list[Expression] = objectives or [Output("value")]
        self.hard: dict[str, Rule] = {}
        self.soft: dict[str, tuple[Rule, float]] = {}
        self.declared_constraints = self._split_constraints(constraints, names) if self.is_named else constraints
        """The constraints that name only variables."""
        nodes = [*self.objectives, *self.hard.values(), *(rule for rule, _ in self.soft.values())]
        self.used_outputs = list(dict.fromkeys(name for node in nodes for name in list_outputs(node)))  # type: ignore[arg-type]

    def _split_constraints(self, constraints: Constraints, names: Mapping[str, Variable]) -> Constraints:
        declared = {}
        for name, constraint, rule in parse_named_constraints(constraints, names):
            if not list_outputs(rule):
                declared[name] = constraint
            elif isinstance(constraint, Soft):
                self.soft[name] = rule, float(constraint.weight)
            else:
                self.hard[name] = rule
        return declared


class _Namespace(dict[str, Variable]):
    """Also resolves one component of an output, such as `stress[2]`."""

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self and (match := re.fullmatch(r"(.+)\[(\d{1,9})\]", name)):
            return Output(match[1], index=int(match[2])) if isinstance(super().get(match[1]), Output) else default
        return super().get(name, default)


def _list_texts(parameter: str, objectives: Objectives | bool) -> list[str]:
    if objectives is None or (isinstance(objectives, bool) and parameter == "maximize"):
        return []
    texts = list(objectives) if isinstance(objectives, list | tuple) else [objectives]
    if not all(isinstance(text, str) for text in texts):
        raise ProblemError(f"{parameter} must be an expression such as 'power', or a list of them, not {objectives!r}")
    return list(map(str, texts))


def _parse_objective(parameter: str, text: str, names: Mapping[str, Variable]) -> Expression:
    with prefix_errors(parameter):
        return parse_expression(text, names)


def _validate_outputs(outputs: Outputs, space: Space) -> dict[str, dict[str, Any]]:
    if isinstance(outputs, str):
        outputs = [outputs]
    if not isinstance(outputs, Iterable):
        raise ProblemError(f"outputs must be a list of names, not {outputs!r}")
    sources: dict[str, dict[str, Any]] = {}
    for name in outputs:
        source = outputs[name] if isinstance(outputs, Mapping) else {}
        if not isinstance(name, str) or not name or name == "constraints":
            raise ProblemError(f"an output's name must be text, other than 'constraints', not {name!r}")
        if name in sources or name in space.by_name:
            raise ProblemError(
                f"the output {name!r} has the name of {'another output' if name in sources else 'a variable'}"
            )
        if not isinstance(source, Mapping):
            raise ProblemError(f"the output {name!r} must be a dict such as {{}} or {{'pattern': …}}, not {source!r}")
        if len(sources) == MAX_OUTPUTS:
            raise ProblemError(f"there are more than {MAX_OUTPUTS:,} outputs, which is the limit")
        sources[name] = dict(source)
    return sources
