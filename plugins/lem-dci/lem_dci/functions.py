"""The `functions` option: templates in `x` that are applied to numeric attributes."""

import functools

import attrs

import lem_framework as lem
from lem_framework.language import Call, Expression, Sum, Variable, parse_expression

_PLACEHOLDER = Variable("x", -1, lem.Real(0, 1))


@functools.cache
def parse_template(text: str) -> Expression:
    """Parse a formula in `x`. A function's name, such as `sqrt`, is short for `sqrt(x)`."""
    try:
        template = parse_expression(f"{text}(x)" if text.isidentifier() else text, {"x": _PLACEHOLDER})
    except lem.ProblemError as error:
        raise ValueError(f"'functions' entry {text!r}: {error}") from None
    if isinstance(template, Variable) or _count_placeholders(template) != 1:
        raise ValueError(f"'functions' entry {text!r} must be an arithmetic formula in which x occurs exactly once")
    return template


def apply_function(text: str, operand: Expression) -> Expression:
    return _substitute_placeholder(parse_template(text), operand)


def _count_placeholders(node: Expression) -> int:
    """Count the occurrences of `x`. One inside a condition cannot be substituted, and counts twice."""
    if isinstance(node, Sum | Call):
        return sum(map(_count_placeholders, node.terms if isinstance(node, Sum) else node.arguments))
    return 1 if isinstance(node, Variable) else 2 * len(node.variables)


def _substitute_placeholder(node: Expression, operand: Expression) -> Expression:
    if isinstance(node, Sum):
        return attrs.evolve(node, terms=tuple(_substitute_placeholder(term, operand) for term in node.terms))
    if isinstance(node, Call):
        return Call(node.function, tuple(_substitute_placeholder(argument, operand) for argument in node.arguments))
    return operand if isinstance(node, Variable) else node
