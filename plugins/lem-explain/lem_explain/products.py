"""Constructs products and ratios of variables, for boundaries that are straight on a log scale."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lem_explain.oblique import generate_slopes, get_quantity
from lem_explain.rounding import find_shortest_decimal
from lem_explain.scoring import RuleScorer
from lem_framework import Mask, Points
from lem_framework.language import Call, Constant, Expression, Sum, Variable

_MAX_EXPONENT = 3
_MAX_FACTORS = 5
_OFFSET_RATIOS = (0.1, 0.25, 0.6, 1.5)  # To the median of the factor that is shifted.


def generate_products(
    scorer: RuleScorer, context: Mask, initial: Sequence[Variable], variables: Sequence[Variable]
) -> Iterator[Expression]:
    """Yield monomials that separate the classes within `context`: of the `initial` variables, then of one more."""
    factors = [factor for variable in variables if (factor := get_quantity(variable)) is not None]
    values = {factor: factor.evaluate(scorer.points) for factor in factors}
    logs = {
        factor: np.log(np.maximum(column, column[column > 0].min() / 2))
        for factor, column in values.items()
        if (column > 0).any() and not (column < 0).any()
    }
    previous = set[Expression]()
    for terms, slopes in generate_slopes(scorer, context, logs, list(map(get_quantity, initial)), _MAX_FACTORS):
        for largest in range(1, _MAX_EXPONENT + 1):
            exponents = np.rint(slopes / (np.abs(slopes).max() or 1) * (largest + 0.3)).astype(int)
            exponents //= np.gcd.reduce(exponents) or 1
            if np.count_nonzero(exponents) < 2:
                continue
            # Divide by as few variables as possible, and never by 0.
            for sign in (1, -1) if np.sign(exponents).sum() >= 0 else (-1, 1):
                powers = dict(zip(terms, (sign * exponents).tolist(), strict=True))
                if max(powers.values()) > 0 and all(values[term].all() for term in terms if powers[term] < 0):
                    if (monomial := _build_monomial(powers)) not in previous:
                        previous.add(monomial)
                        yield monomial
                    break


def generate_shifted_products(points: Points, variables: Sequence[Variable]) -> Iterator[Expression]:
    """Yield `(p + a) * (q + b)` for each split of `variables` into products `p` and `q`: a size with its margins."""
    factors = [get_quantity(variable) for variable in sorted(variables, key=lambda variable: variable.column)]
    positive = [factor for factor in factors if factor is not None and (factor.evaluate(points) > 0).all()]

    def list_shifts(group: list[Expression]) -> list[Expression]:
        product = _build_monomial(dict.fromkeys(group, 1))
        offsets = (float(np.median(product.evaluate(points))) * np.array(_OFFSET_RATIOS)).tolist()
        rounded = [find_shortest_decimal(0.75 * x, 1.3 * x, scale=x) for x in offsets if 1e-100 < x < 1e100]
        return [product, *(Sum((product, Constant(offset)), (1, 1)) for offset in rounded)]

    for size in range(1, len(positive) if len(positive) == len(factors) < _MAX_FACTORS else 0):
        for second in itertools.combinations(positive[1:], size):
            first = [factor for factor in positive if factor not in second]
            pairs = list(itertools.product(list_shifts(first), list_shifts(list(second))))
            yield from (Call("*", pair) for pair in pairs[1:])


def _build_monomial(powers: Mapping[Expression, int]) -> Expression:
    def multiply_factors(sign: int) -> list[Expression]:
        ordered = sorted(
            (term for term in powers if sign * powers[term] > 0), key=lambda term: term.variables[0].column
        )
        factors = [
            term if abs(powers[term]) == 1 else Call("**", (term, Constant(abs(powers[term])))) for term in ordered
        ]
        return factors if len(factors) < 2 else [Call("*", tuple(factors))]

    parts = multiply_factors(1) + multiply_factors(-1)
    return parts[0] if len(parts) == 1 else Call("/", tuple(parts))
