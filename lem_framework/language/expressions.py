"""Attributes: variables and the expression trees over them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from typing import Any

import attrs
import numpy as np

from lem_framework.arrays import Floats, Points, Rows
from lem_framework.language.domains import Domain
from lem_framework.language.tokens import is_identifier, quote_identifier

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "*": lambda *columns: reduce(np.multiply, columns),
    "/": np.divide,
    "%": np.mod,
    "**": np.power,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.asin,
    "acos": np.acos,
    "atan": np.atan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "min": lambda *columns: reduce(np.minimum, columns),
    "max": lambda *columns: reduce(np.maximum, columns),
    "average": lambda *columns: reduce(np.add, columns) / len(columns),
}
VARIADIC = ("*", "min", "max", "average")
_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_PRECEDENCE = {"*": _PRODUCT, "/": _PRODUCT, "%": _PRODUCT, "**": _POWER}


def format_number(number: float) -> str:
    """Return the shortest text that parses to `number`."""
    return repr(float(number) + 0.0).removesuffix(".0")


class Expression(ABC):
    """An attribute: a function with one value per design. Equal expressions have equal hashes."""

    def evaluate(self, points: Points) -> Floats:
        """Return the value at each point, without warnings: NaN where it is undefined or a variable is absent."""
        with np.errstate(all="ignore"):
            values = self.compute(points)
        return np.where(np.isfinite(values), values, math.nan)

    @abstractmethod
    def compute(self, points: Points) -> Floats:
        """Return the value at each point, with NumPy's floating-point semantics and warnings."""

    @cached_property
    def variables(self) -> tuple["Variable", ...]:
        """The distinct variables that occur in the expression."""
        return collect_variables(list_operands(self))

    @property
    def precedence(self) -> int:
        return _ATOM

    def format_operand(self, precedence: int) -> str:
        return f"({self})" if self.precedence < precedence else str(self)


@attrs.frozen(cache_hash=True)
class Variable(Expression):
    name: str
    column: int
    domain: Domain = attrs.field(eq=False, repr=False)

    def evaluate(self, points: Points) -> Floats:
        return self.compute(points)

    def compute(self, points: Points) -> Floats:
        return points[:, self.column]

    @property
    def variables(self) -> tuple["Variable", ...]:
        return (self,)

    def __str__(self) -> str:
        return self.name if is_identifier(self.name) else quote_identifier(self.name)


@attrs.frozen
class Constant(Expression):
    value: float

    def compute(self, points: Points) -> Floats:
        return np.full(len(points), self.value)

    @property
    def precedence(self) -> int:
        return _SUM if self.value < 0 else _ATOM

    def __str__(self) -> str:
        return format_number(self.value)


def list_operands(node: Any) -> list[Any]:
    """Return the expressions and conditions in the fields of `node`, in order. Only those have `variables`."""
    fields = (field if isinstance(field, tuple) else (field,) for field in attrs.astuple(node, recurse=False))
    return [item for field in fields for item in field if hasattr(item, "variables")]


def collect_variables(nodes: Iterable[Any]) -> tuple[Variable, ...]:
    return tuple(dict.fromkeys(variable for node in nodes for variable in node.variables))


@attrs.frozen(cache_hash=True, slots=False)
class Sum(Expression):
    """Weighted terms, added from left to right: `a - b` is `Sum((a, b), (1, -1))`."""

    terms: tuple[Expression, ...]
    weights: tuple[float, ...]

    def compute(self, points: Points) -> Floats:
        total: Floats = self.addends(points).cumsum(axis=0)[-1]
        return total

    def addends(self, points: Points) -> Floats:
        """Return one row per weighted term and one column per point."""
        columns, weights = self.arrays
        terms = points.T[columns] if len(columns) else np.array([term.compute(points) for term in self.terms])
        weighted: Floats = terms * weights
        return weighted

    @cached_property
    def arrays(self) -> tuple[Rows, Floats]:
        """The terms' column indices (empty unless all terms are variables), and the weights."""
        columns = [term.column for term in self.terms if isinstance(term, Variable)]
        return np.array(columns * (len(columns) == len(self.terms)), dtype=np.intp), np.array(self.weights)[:, None]

    @property
    def precedence(self) -> int:
        return _SUM

    def __str__(self) -> str:
        text = "".join(
            (" - " if weight < 0 else " + ")
            + (
                term.format_operand(_PRODUCT)
                if abs(weight) == 1
                else f"{format_number(abs(weight))}*{term.format_operand(_POWER)}"
            )
            for term, weight in zip(self.terms, self.weights, strict=True)
        )
        return text[3:] if self.weights[0] >= 0 else f"-{text[3:]}"


@attrs.frozen(cache_hash=True, slots=False)
class Call(Expression):
    """An operator or function of `FUNCTIONS`, applied to its arguments."""

    function: str
    arguments: tuple[Expression, ...]

    def compute(self, points: Points) -> Floats:
        values: Floats = FUNCTIONS[self.function](*(argument.compute(points) for argument in self.arguments))
        return np.where(np.isinf(values), math.nan, values)  # Makes `min(1 / 0, 2)` undefined too.

    @property
    def precedence(self) -> int:
        return _PRECEDENCE.get(self.function, _ATOM)

    def __str__(self) -> str:
        if self.precedence == _ATOM:
            return f"{self.function}({', '.join(map(str, self.arguments))})"
        first, *others = self.arguments
        texts = [first.format_operand(_ATOM if self.precedence == _POWER else _PRODUCT)]
        text = f" {self.function} ".join(texts + [other.format_operand(self.precedence + 1) for other in others])
        return f"({text})" if self.function == "%" else text  # Unary minus binds more tightly than `%`.
