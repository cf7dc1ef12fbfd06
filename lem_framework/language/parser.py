"""Semantic analysis: converts a syntax tree to conditions and expressions. No text is ever executed."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from lem_framework.errors import ProblemError, format_suggestion
from lem_framework.language.expressions import FUNCTIONS, VARIADIC, Call, Constant, Expression, Sum, Variable
from lem_framework.language.outputs import REDUCTIONS, Output, Reduction, list_outputs
from lem_framework.language.relations import (
    MIRRORED_OPERATORS,
    apply_sign,
    build_sum,
    build_truth_condition,
    compare_label_values,
    compare_numbers,
    compare_variables,
    compare_with_label,
    merge_alternatives,
    merge_comparisons,
)
from lem_framework.language.rules import Condition, Rule, all_of, any_of
from lem_framework.language.symbolic import Choice, Count, Equal, Label, get_labels, has_numeric_labels
from lem_framework.language.syntax import Node, parse_tree
from lem_framework.language.tokens import make_syntax_error

_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}
_LITERALS = {"true": True, "True": True, "false": False, "False": False, "None": None}
_FUNCTION_ALIASES = {"mean": "average", "avg": "average", "ln": "log", "pow": "**", "prod": "*"}
_FUNCTION_NAMES = (*filter(str.isidentifier, FUNCTIONS), *_FUNCTION_ALIASES, "sum", "count", "equal", "sum_of_squares")
_VISITS_PER_CHARACTER = 20  # `else` and chains visit a node twice, so nesting them takes exponential time.


def parse_constraint(text: str, variables: Mapping[str, Variable]) -> Rule:
    """Parse a constraint, a printed rule or a printed hypothesis over `variables`."""
    tree = parse_tree(text)
    return all_of([_SemanticAnalyzer(text, variables).build_condition(tree)])


def parse_expression(text: str, variables: Mapping[str, Variable]) -> Expression:
    """Parse a formula over `variables`."""
    tree = parse_tree(text)
    return _SemanticAnalyzer(text, variables).build_expression(tree)


class _SemanticAnalyzer:
    def __init__(self, text: str, variables: Mapping[str, Variable]) -> None:
        self._text = text
        self._variables = variables
        self._remaining_visits = _VISITS_PER_CHARACTER * len(text)
        self._in_brackets = False

    def build_condition(self, node: Node) -> Condition:
        self._count_visit(node)
        match node.kind, node.children:
            case "group", [inner]:
                return self.build_condition(inner)
            case "bracket", [inner]:
                was_in_brackets, self._in_brackets = self._in_brackets, True
                condition, self._in_brackets = self.build_condition(inner), was_in_brackets
                return condition
            case "and" | "or", children:
                return (all_of if node.kind == "and" else any_of)(map(self.build_condition, children))
            case "not", [inner]:
                return self.build_condition(inner).negated()
            case "if", [premise, then, *otherwise]:
                cases = [any_of([self.build_condition(premise).negated(), self.build_condition(then)])]
                return all_of(
                    cases
                    + [any_of([self.build_condition(premise), self.build_condition(branch)]) for branch in otherwise]
                )
            case "compare", children:
                comparisons = zip(pairwise(children), node.value, strict=True)
                return merge_comparisons(
                    [self._build_comparison(left, sign, right) for (left, right), sign in comparisons]
                )
            case "call", [_, _, *_] if node.value == "equal":
                return all_of(self._build_comparison(left, "==", right) for left, right in pairwise(node.children))
        return self._build_boolean(node)

    def build_expression(self, node: Node) -> Expression:
        self._count_visit(node)
        match node.kind, node.children:
            case "number", _:
                return (
                    Constant(float(node.value))
                    if node.value < math.inf
                    else self._fold_constants(node, Constant(math.inf))
                )
            case "name" | "quoted", _:
                return self._resolve_name(node)
            case "group", [inner]:
                return self.build_expression(inner)
            case "sign", [inner]:
                return apply_sign(node.value, self.build_expression(inner))
            case "sum", children:
                return self._fold_constants(
                    node, build_sum([self.build_expression(child) for child in children], ("+", *node.value))
                )
            case "*" | "/" | "%" | "**", children:
                return self._fold_constants(node, Call(node.kind, tuple(map(self.build_expression, children))))
            case "call", _:
                return self._fold_constants(node, self._build_call(node))
            case "if", [premise, then, otherwise]:
                return Choice(
                    self.build_condition(premise), self.build_expression(then), self.build_expression(otherwise)
                )
            case "compare" | "and" | "or" | "not", _:
                return Count((self.build_condition(node),))
        raise self._make_error(node, "expected a number here" + (", not a label" if node.kind == "string" else ""))

    def _build_boolean(self, node: Node) -> Condition:
        """Return the condition for a Boolean literal or a Boolean variable."""
        if variable := self._find_variable(node):
            if (condition := build_truth_condition(variable)) is not None:
                return condition
        elif node.kind == "name" and isinstance(truth := _LITERALS.get(node.value), bool):
            return all_of([]) if truth else any_of([])
        elif node.kind == "tuple":
            raise self._make_error(node, "join conditions with `and` or `or`, not with commas")
        else:
            self.build_expression(node)
        raise self._make_error(node, "this is a value, not a condition. Compare it with something, as in x <= 10")

    def _resolve_name(self, node: Node) -> Expression:
        if variable := self._find_variable(node):
            if not get_labels(variable):
                return variable
            if has_numeric_labels(variable):
                return Label(variable)
            raise self._make_error(node, f"{variable} has labels, not numbers. Compare it with one of its labels")
        if node.value in _CONSTANTS:
            return Constant(_CONSTANTS[node.value])
        has_outputs = any(isinstance(variable, Output) for variable in self._variables.values())
        hint = format_suggestion(node.value, self._variables)
        raise self._make_error(node, f"unknown variable{' or output' * has_outputs} {node.value[:80]!r}. {hint}")

    def _build_call(self, node: Node) -> Expression:
        name, children = _FUNCTION_ALIASES.get(node.value, node.value), node.children
        if node.value not in _FUNCTION_NAMES:
            hint = (
                "Write a product with *."
                if node.value in self._variables
                else format_suggestion(node.value, _FUNCTION_NAMES)
            )
            raise self._make_error(node, f"unknown function {node.value[:80]!r}. {hint}")
        min_arity = 2 if name in ("**", "equal") else 1
        is_variadic = name in (*VARIADIC, *REDUCTIONS, "count", "equal")
        if len(children) < min_arity or (len(children) > min_arity and not is_variadic):
            arity_text = (
                f"{min_arity} or more arguments" if is_variadic else f"{min_arity} argument{'s' * (min_arity > 1)}"
            )
            raise self._make_error(node, f"{node.value} takes {arity_text}, not {len(children)}")
        if name == "count":
            return Count(tuple(map(self.build_condition, children)))
        if name == "equal":
            labelled = tuple(variable for child in children if (variable := self._find_labelled_variable(child)))
            return Equal(labelled) if len(labelled) == len(children) else Count((self.build_condition(node),))
        arguments = tuple(map(self.build_expression, children))
        is_reduction = name == "sum_of_squares" or (name in REDUCTIONS and len(arguments) == 1)
        if is_reduction and any(map(list_outputs, arguments)):
            return Reduction(name, arguments)
        if name == "sum_of_squares":
            name, arguments = "sum", tuple(Call("**", (argument, Constant(2.0))) for argument in arguments)
        return Sum(arguments, (1.0,) * len(children)) if name == "sum" else Call(name, arguments)

    def _build_comparison(self, left: Node, sign: str, right: Node) -> Condition:
        if sign in ("!=", "not in"):
            return self._build_comparison(left, "==" if sign == "!=" else "in", right).negated()
        if sign == "in" or (sign == "==" and right.kind in ("v", "..")):
            return self._build_membership(left, right)
        for operand, relation, other in ((left, sign, right), (right, MIRRORED_OPERATORS[sign], left)):
            if (variable := self._find_labelled_variable(operand)) and (
                condition := self._compare_labels(variable, relation, other)
            ):
                return condition
        return compare_numbers(self.build_expression(left), sign, self.build_expression(right))

    def _build_membership(self, operand: Node, choices: Node) -> Condition:
        if choices.kind == "..":
            low, high = choices.children
            return merge_comparisons(
                [self._build_comparison(operand, ">=", low), self._build_comparison(operand, "<=", high)]
            )
        if choices.kind not in ("v", "tuple", "bracket", "group"):
            raise self._make_error(choices, "expected values such as ('red', 'blue'), or a range such as 2..5")
        alternatives = [
            self._build_membership(operand, child)
            if child.kind == ".."
            else self._build_comparison(operand, "==", child)
            for child in choices.children
        ]
        if (
            choices.kind == "bracket"
            and len(alternatives) == 2
            and any(v.domain.step is None for v in alternatives[0].variables)
        ):
            raise self._make_error(
                choices, "this may be a range or two values. Write a range as a..b, values as (a, b)"
            )
        return merge_alternatives(alternatives)

    def _compare_labels(self, variable: Variable, sign: str, other: Node) -> Condition | None:
        """Return the comparison of the labels of `variable` with `other`, or None if the comparison is arithmetic."""
        is_numeric = has_numeric_labels(variable)
        is_label = self._in_brackets and other.kind == "name" and other.value in map(str, get_labels(variable))
        if not is_label and (other_variable := self._find_labelled_variable(other)):
            if is_numeric and has_numeric_labels(other_variable):
                return None
            with self._locate_errors(other):
                return compare_variables(variable, sign, other_variable)
        if not is_label and is_numeric and other.kind != "string" and other.value not in _LITERALS:
            if not isinstance(value := self.build_expression(other), Constant):
                return None
            with self._locate_errors(other):
                return compare_label_values(variable, sign, value.value, by_order=self._in_brackets)
        if not is_label and (other_variable := self._find_variable(other)):
            raise self._make_error(other, f"{other_variable} is a number, but {variable} has labels")
        label = self._resolve_label(other, variable)
        with self._locate_errors(other):
            return compare_with_label(variable, sign, label)

    def _resolve_label(self, node: Node, variable: Variable) -> Any:
        match node.kind, node.children:
            case "string" | "number", _:
                return node.value
            case "name", _:
                return _LITERALS.get(node.value, node.value)
            case "quoted", _:
                return next((label for label in get_labels(variable) if repr(label) == node.value), node.value)
            case "sign", [Node(kind="number") as inner]:
                return -inner.value if node.value == "-" else inner.value
            case "group", [inner]:
                return self._resolve_label(inner, variable)
            case "tuple" | "bracket", children:
                return (tuple if node.kind == "tuple" else list)(
                    self._resolve_label(child, variable) for child in children
                )
        raise self._make_error(node, f"expected one of the labels of {variable}, in quotes")

    def _find_variable(self, node: Node) -> Variable | None:
        if node.kind == "group":
            return self._find_variable(node.children[0])
        return self._variables.get(node.value) if node.kind in ("name", "quoted") else None

    def _find_labelled_variable(self, node: Node) -> Variable | None:
        variable = self._find_variable(node)
        return variable if variable and get_labels(variable) else None

    def _fold_constants(self, node: Node, expression: Expression) -> Expression:
        """Evaluate a constant `expression` in floating point, so that `9**9**9` overflows immediately."""
        if expression.variables:
            return expression
        if math.isnan(value := float(expression.evaluate(np.empty((1, 0)))[0])):
            raise self._make_error(node, "this is too large, or has no value")
        return Constant(value)

    def _count_visit(self, node: Node) -> None:
        self._remaining_visits -= 1
        if self._remaining_visits < 0:
            raise self._make_error(node, "this repeats its parts too often. Split it into several constraints")

    @contextlib.contextmanager
    def _locate_errors(self, node: Node) -> Iterator[None]:
        try:
            yield
        except ProblemError as error:
            raise self._make_error(node, str(error)) from None

    def _make_error(self, node: Node, message: str) -> ProblemError:
        return make_syntax_error(self._text, node.start, node.end, message)
