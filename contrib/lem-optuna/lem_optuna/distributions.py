"""Conversion of Optuna's distributions to LEM's domains."""

from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

import lem_framework as lem

Domain = lem.Real | lem.Integer | lem.Nominal


def convert_distribution(name: str, distribution: Any, when: str | None = None) -> Domain:
    try:
        if isinstance(distribution, CategoricalDistribution):
            # Optuna stores equal choices, such as 1 and True, as the first of them.
            indices = sorted({distribution.to_internal_repr(choice) for choice in distribution.choices})
            choices = map(distribution.to_external_repr, indices)
            labels = [choice.item() if isinstance(choice, np.generic) else choice for choice in choices]
            return lem.Nominal(labels, when=when)
        if isinstance(distribution, IntDistribution) and distribution.step == 1:
            return lem.Integer(distribution.low, distribution.high, log=distribution.log, when=when)
        return lem.Real(distribution.low, distribution.high, log=distribution.log, step=distribution.step, when=when)
    except lem.ProblemError as error:
        raise lem.ProblemError(f"parameter {name!r}: {error}") from None


def convert_to_parameter(value: Any, distribution: BaseDistribution) -> Any:
    return distribution.to_external_repr(distribution.to_internal_repr(value))


def sample_uniformly(name: str, distribution: BaseDistribution, rng: np.random.Generator) -> Any:
    space = lem.Space({name: convert_distribution(name, distribution)})
    return convert_to_parameter(space.decode(space.sample(1, rng)[0])[name], distribution)


def snap_to_distribution(name: str, distribution: BaseDistribution, value: float) -> Any:
    space = lem.Space({name: convert_distribution(name, distribution)})
    return convert_to_parameter(space.snap(np.array([[value]], dtype=float)).item(), distribution)


def merge_distributions(first: Any, second: Any) -> BaseDistribution:
    """Return a distribution that covers both, or `second` unless they are numeric ranges of the same type."""
    if type(first) is not type(second) or isinstance(first, CategoricalDistribution):
        return second  # type: ignore[no-any-return]
    low, high, log = min(first.low, second.low), max(first.high, second.high), first.log and second.log
    shares_grid = first.step and first.step == second.step and round((first.low - second.low) / first.step, 6) % 1 == 0
    if isinstance(first, IntDistribution):
        return IntDistribution(low, high, log=log, step=first.step if shares_grid else 1)
    return FloatDistribution(low, high, log=log, step=first.step if shares_grid else None)
