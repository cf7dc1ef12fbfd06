"""Random spaces and constraints, each constraint with a reference implementation in Python."""

import math
import operator
import random
from typing import NamedTuple

import numpy as np
import pytest

import lem_framework as lem

DOMAINS = [
    lambda **when: lem.Real(0, 10, **when),
    lambda **when: lem.Real(-3.5, 2.25, **when),
    lambda **when: lem.Real(1e-3, 50, log=True, **when),
    lambda **when: lem.Real(0.7, 3, step=0.1, **when),
    lambda **when: lem.Integer(-4, 9, **when),
    lambda **when: lem.Integer(1, 100, log=True, **when),
    lambda **when: lem.Ordinal([1, 2, 8, 32], **when),
]
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
UNARY = {
    "abs({})": abs,
    "sqrt({})": math.sqrt,
    "log({})": math.log,
    "sin({})": math.sin,
    "floor({})": math.floor,
    "tanh({} / 50)": lambda x: math.tanh(x / 50),
    "(-{})": operator.neg,
    "({} ** 2)": lambda x: x**2,
    "({} ** 3)": lambda x: x**3,
    "({} ** -1)": lambda x: x**-1,
    "({} ** 1.5)": lambda x: math.pow(x, 1.5),
    "({} % 3)": lambda x: x % 3,
}
COLOURS = ["red", "green", "blue"]


class Formula(NamedTuple):
    text: str
    evaluate: object


def return_nan_on_error(function):
    def wrapper(*arguments):
        try:
            return math.nan if any(map(math.isnan, arguments)) else function(*arguments)
        except (ValueError, ArithmeticError):
            return math.nan

    return wrapper


class RandomProblem:
    """A random problem that is feasible by construction: all constraints hold at `witness`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numeric_names = [f"x{i}" for i in range(self.random.randint(2, 6))]
        self.domains = {name: self.random.choice(DOMAINS)() for name in self.numeric_names}
        self.domains |= {"colour": lem.Nominal(COLOURS), "coats": self.random.choice(DOMAINS)(when="colour != 'red'")}
        self.space = lem.Space(self.domains)
        self.witness = self.space.decode(self.space.sample(1, np.random.default_rng(seed))[0])
        self.constraints = [self.generate_constraint() for _ in range(self.random.randint(1, 5))]
        self.texts = [constraint.text for constraint in self.constraints]

    def find_violated(self, design):
        return [
            c.text for c in self.constraints if ("coats" in design or "coats" not in c.text) and not c.evaluate(design)
        ]

    def generate_constraint(self):
        while True:
            formula = self.generate_condition(2, self.numeric_names + ["coats"] * (self.random.random() < 0.3))
            if formula.evaluate({"coats": 1} | self.witness):
                return formula

    def generate_condition(self, depth, names):
        kind = self.random.choice(
            ["comparison"] * 4 + ["label", "equation"] + ["or", "and", "if", "count"] * (depth > 0)
        )
        if kind == "label":
            chosen = tuple(self.random.sample(COLOURS, self.random.randint(1, 2)))
            return Formula(f"colour in {chosen}", lambda d: d["colour"] in chosen)
        if kind in ("comparison", "equation"):
            return getattr(self, f"generate_{kind}")(names)
        (a, first), (b, second) = self.generate_condition(depth - 1, names), self.generate_condition(depth - 1, names)
        return {
            "or": Formula(f"({a} or {b})", lambda d: first(d) or second(d)),
            "and": Formula(f"({a} and {b})", lambda d: first(d) and second(d)),
            "if": Formula(f"(if colour == 'red' then {a})", lambda d: d["colour"] != "red" or first(d)),
            "count": Formula(f"count({a}, {b}, x0 > 1) >= 2", lambda d: first(d) + second(d) + (d["x0"] > 1) >= 2),
        }[kind]

    def generate_comparison(self, names):
        (a, left), (b, right) = self.generate_expression(2, names), self.generate_expression(1, names)
        sign = self.random.choice(list(RELATIONS))
        return Formula(f"{a} {sign} {b}", lambda d: RELATIONS[sign](left(d), right(d)))

    def generate_equation(self, names):
        a, b = self.random.sample(self.numeric_names, 2)
        total = self.witness[a] + 2 * self.witness[b]
        return Formula(
            f"{a} + 2*{b} == {total!r}", lambda d: abs(d[a] + 2 * d[b] - total) <= 1e-9 * (abs(d[a]) + 2 * abs(d[b]))
        )

    def generate_expression(self, depth, names):
        if not depth or self.random.random() < 0.2:
            name = self.random.choice(names)
            return Formula(name, lambda d: float(d[name]))
        (a, first), kind = self.generate_expression(depth - 1, names), self.random.random()
        if kind < 0.3:
            template = self.random.choice(list(UNARY))
            return Formula(template.format(a), lambda d: return_nan_on_error(UNARY[template])(first(d)))
        number = round(self.random.uniform(0.1, 5), 2)
        b, second = self.generate_expression(depth - 1, names) if kind < 0.8 else (number, lambda d: number)
        sign = self.random.choice([*OPERATORS, "+", "min", "max"])
        if sign in OPERATORS:
            return Formula(f"({a} {sign} {b})", lambda d: return_nan_on_error(OPERATORS[sign])(first(d), second(d)))
        return Formula(
            f"{sign}({a}, {b})", lambda d: return_nan_on_error(min if sign == "min" else max)(first(d), second(d))
        )


@pytest.fixture
def make_random_problem():
    return RandomProblem


@pytest.fixture
def rng():
    return np.random.default_rng(0)
