"""The `[objective]` table: a Python function, a formula or a command."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import attrs

from lem_framework.arrays import Design
from lem_framework.cli import references, validators
from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.evaluation import Command
from lem_framework.language import Expression, parse_expression
from lem_framework.problem.space import Space

_KEYS_BY_FORM = {"function": (), "formula": ("graded",), "command": ("template", "output", "pattern", "keep")}


@attrs.frozen
class Formula:
    """An objective, and optional graded constraints, written in the constraint language."""

    space: Space
    expressions: tuple[Expression, ...]

    is_closed_form: ClassVar[bool] = True
    """Evaluation is free and depends only on `definition`, so outdated stored values can be recomputed."""

    @property
    def constraint_count(self) -> int:
        return len(self.expressions) - 1

    @property
    def definition(self) -> str:
        return "; ".join(map(str, self.expressions))

    def __call__(self, design: Design) -> tuple[float, list[float]]:
        points = self.space.encode(design, strict=False)[None]
        value, *constraints = (float(expression.evaluate(points)[0]) for expression in self.expressions)
        return value, constraints


def read_objective(table: object, space: Space, base_directory: Path) -> dict[str, Any]:
    """Return the `Problem` arguments that the `[objective]` table specifies."""
    resolve_function = functools.partial(references.resolve_function, base_directory=base_directory)

    def parse_formula(text: object) -> Expression:
        return parse_expression(validators.validate_string(text), space.by_name)

    keys: dict[str, validators.Validator] = {
        "function": resolve_function,
        "formula": parse_formula,
        "graded": lambda value: [parse_formula(text) for text in validators.parse_string_list(value)],
        "command": _parse_command,
        "template": lambda value: [validators.parse_path(text) for text in validators.parse_string_list(value)],
        "output": validators.validate_string,
        "pattern": validators.validate_string,
        "keep": validators.validate_string,
        "feasible": resolve_function,
        "minimize": _parse_expressions,
        "maximize": lambda value: value if isinstance(value, bool) else _parse_expressions(value),
        "noisy": validators.validate_boolean,
        "tolerance": validators.validate_number,
    }
    if isinstance(table, dict) and "outputs" in table:
        raise ProblemError("objective.outputs: declare the outputs in a table [outputs], such as: gain = {}")
    fields = validators.validate_table(table, keys, "objective")
    with prefix_errors("objective"):
        objective = _build_objective(fields, space, base_directory)
    return {"objective": objective} | {
        key: fields[key] for key in ("feasible", "minimize", "maximize", "noisy", "tolerance") if key in fields
    }


def _build_objective(fields: dict[str, Any], space: Space, base_directory: Path) -> Callable[[Design], Any] | None:
    forms = [form for form in _KEYS_BY_FORM if form in fields]
    if len(forms) > 1:
        raise ProblemError(f"give one of {' and '.join(forms)}")
    for form, keys in _KEYS_BY_FORM.items():
        if form not in fields and (misplaced_keys := [key for key in keys if key in fields]):
            raise ProblemError(f"the key {misplaced_keys[0]!r} goes with {form!r}")
    if "formula" in fields:
        return Formula(space, (fields["formula"], *fields.get("graded", ())))
    if "command" in fields:
        command_options = {key: fields[key] for key in _KEYS_BY_FORM["command"] if key in fields}
        command = Command(fields["command"], folder=base_directory, **command_options)
        command.check(space.names)
        return command
    return fields.get("function")


def _parse_expressions(value: object) -> str | list[str]:
    if not isinstance(value, str | list):
        raise validators.create_type_error('an expression in quotes, such as "power"', value)
    return value if isinstance(value, str) else validators.parse_string_list(value)


def _parse_command(value: object) -> list[str]:
    if not isinstance(value, list) or not value or any(type(argument) not in (str, int, float) for argument in value):
        raise validators.create_type_error(
            'a list of arguments such as ["./simulate", "{width}"], since no shell is used', value
        )
    return [str(argument) for argument in value]
