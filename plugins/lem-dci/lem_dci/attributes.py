"""Attributes evaluated on a sample of designs, and the operators that construct new attributes."""

import functools
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self, cast

import attrs
import numpy as np

import lem_framework as lem
from lem_dci.functions import apply_function
from lem_framework.language import Call, Expression, Sum, Variable

OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@attrs.frozen(eq=False, slots=False)
class AttributeTable:
    """A row of values for each attribute, and a column for each design. NaN is missing or undefined."""

    attributes: tuple[Expression, ...]
    values: lem.Floats

    @classmethod
    def from_points(cls, attributes: Iterable[Expression], points: lem.Points) -> Self:
        representation = lem.Representation(tuple(attributes))
        return cls(representation.attributes, np.ascontiguousarray(representation.table(points).T))

    def __len__(self) -> int:
        return len(self.attributes)

    def __add__(self, other: "AttributeTable") -> "AttributeTable":
        return AttributeTable(self.attributes + other.attributes, np.concatenate([self.values, other.values]))

    def take_rows(self, rows: Sequence[int] | lem.Rows) -> "AttributeTable":
        return AttributeTable(tuple(self.attributes[row] for row in rows), self.values[np.asarray(rows, dtype=np.intp)])

    @cached_property
    def columns(self) -> list[frozenset[int]]:
        """The column indices of each attribute's variables."""
        return [get_columns(attribute) for attribute in self.attributes]

    def count_shared_variables(self, other: "AttributeTable") -> lem.Floats:
        """Return a matrix with the number of variables that each attribute shares with each one of `other`."""
        indices = {column: index for index, column in enumerate(frozenset().union(*self.columns, *other.columns))}
        own_incidence, other_incidence = (np.zeros((len(table), len(indices))) for table in (self, other))
        for incidence, table in ((own_incidence, self), (other_incidence, other)):
            rows = [row for row, columns in enumerate(table.columns) for _ in columns]
            incidence[rows, [indices[column] for columns in table.columns for column in columns]] = 1
        return own_incidence @ other_incidence.T

    @property
    def variable_counts(self) -> lem.Rows:
        return np.array([len(columns) for columns in self.columns], dtype=np.intp)

    def encode_values(self, target: lem.Floats) -> lem.Floats:
        """Return the values on an interval scale, with logarithms for the logarithmic attributes.

        Nominal variables get target encoding (the mean `target` of each label), so that a range is a set of labels.
        """
        values = self.values.copy()
        for row, attribute in zip(values, self.attributes, strict=True):
            if is_logarithmic(attribute):
                np.log(np.maximum(row, np.finfo(float).tiny), out=row)
            elif isinstance(attribute, Variable) and isinstance(attribute.domain, lem.Nominal):
                labels = np.unique(row, return_inverse=True)[1]
                row[:] = (np.bincount(labels, target) / np.bincount(labels))[labels]
        return values

    def combine_pairs(self, pairs: Sequence[tuple[int, int]], operators: Sequence[str]) -> "AttributeTable":
        """Apply each operator to each pair of rows, and division in both operand orders."""
        combined = self.take_rows([])
        for operator in operators:
            ordered = [*pairs, *(pair[::-1] for pair in pairs if operator == "/")]
            left, right = self.take_rows([pair[0] for pair in ordered]), self.take_rows([pair[1] for pair in ordered])
            with np.errstate(all="ignore"):
                values = OPERATORS[operator](left.values, right.values)
            values[np.isinf(values)] = np.nan
            operands = zip(left.attributes, right.attributes, strict=True)
            combined += AttributeTable(tuple(combine_attributes(operator, *pair) for pair in operands), values)
        return combined


def get_columns(attribute: Expression) -> frozenset[int]:
    return frozenset(variable.column for variable in attribute.variables)


def is_numeric(attribute: Expression) -> bool:
    """Return whether all variables of `attribute` are real or integer."""
    return all(isinstance(variable.domain, lem.Real | lem.Integer) for variable in attribute.variables)


def is_logarithmic(attribute: Expression) -> bool:
    """Return whether `attribute` is a variable on a log scale, or a product or ratio of such."""
    if isinstance(attribute, Call):
        return attribute.function in ("*", "/") and all(map(is_logarithmic, attribute.arguments))
    return isinstance(attribute, Variable) and attribute.domain.log


def combine_attributes(operator: str, left: Expression, right: Expression) -> Expression:
    """Return `left operator right` in canonical form: sums are flattened, and operands are sorted by column."""
    if operator in "*/":
        operands = sorted((left, right), key=_get_first_column) if operator == "*" else (left, right)
        return Call(operator, tuple(operands))
    weighted_terms = [*_flatten_terms(left, 1.0), *_flatten_terms(right, 1.0 if operator == "+" else -1.0)]
    weighted_terms.sort(key=lambda entry: _get_first_column(entry[0]))
    sign = 1.0 if weighted_terms[0][1] > 0 else -1.0
    return Sum(tuple(term for term, _ in weighted_terms), tuple(sign * weight for _, weight in weighted_terms))


def _get_first_column(attribute: Expression) -> float:
    return min(get_columns(attribute), default=math.inf)


def _flatten_terms(attribute: Expression, sign: float) -> list[tuple[Expression, float]]:
    if isinstance(attribute, Sum):
        return [(term, sign * weight) for term, weight in zip(attribute.terms, attribute.weights, strict=True)]
    return [(attribute, sign)]


def generate_variants(attribute: Expression, operators: Sequence[str], functions: Sequence[str]) -> list[Expression]:
    """Return the sum of the variables, and each variable recombined with the remainder by each operator."""
    variables, variants = attribute.variables, []
    if "+" in operators:
        variants.append(
            functools.reduce(
                functools.partial(combine_attributes, "+"), variables[1:], cast("Expression", variables[0])
            )
        )
    for variable in variables:
        operands = [variable, *(apply_function(function, variable) for function in functions)]
        if (remainder := _remove_variable(attribute, variable)) is not None and remainder.variables:
            variants += [
                combine_attributes(operator, remainder, operand) for operator in operators for operand in operands
            ]
            variants += [combine_attributes("/", operand, remainder) for operand in operands if "/" in operators]
    return [
        variant for variant in dict.fromkeys(variants) if variant != attribute and not isinstance(variant, Variable)
    ]


def _remove_variable(attribute: Expression, variable: Variable) -> Expression | None:
    """Return `attribute` without `variable`, or None if no operand remains."""
    if variable not in attribute.variables:
        return attribute
    if isinstance(attribute, Sum):
        weighted_terms = zip(
            (_remove_variable(term, variable) for term in attribute.terms), attribute.weights, strict=True
        )
        terms = {term: weight for term, weight in weighted_terms if term is not None}
        return Sum(tuple(terms), tuple(terms.values())) if len(terms) > 1 else next(iter(terms), None)
    if isinstance(attribute, Call):
        operands = tuple(
            operand for argument in attribute.arguments if (operand := _remove_variable(argument, variable)) is not None
        )
        return (
            Call(attribute.function, operands)
            if len(operands) == len(attribute.arguments)
            else next(iter(operands), None)
        )
    return None


def compute_depth(attribute: Expression) -> int:
    """Return the minimum depth of a binary expression tree for `attribute`."""
    if isinstance(attribute, Sum):
        return math.ceil(math.log2(sum(2 ** compute_depth(term) for term in attribute.terms)))
    return 1 + max(map(compute_depth, attribute.arguments)) if isinstance(attribute, Call) else 0
