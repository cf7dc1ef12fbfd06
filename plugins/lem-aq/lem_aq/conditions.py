"""Converts the bounds that star generation selected into a rule of the requested generality."""

import math

import numpy as np

import lem_framework as lem
from lem_aq.star import Bound
from lem_aq.table import ExampleTable
from lem_framework.language import Among, Condition, Range, Variable

Endpoint = tuple[float, bool]
"""A range's endpoint, negated for a lower bound, and whether it is open."""


def generalize_rule(
    table: ExampleTable, bounds: list[Bound], covered: lem.Mask, generality: float
) -> tuple[lem.Rule, lem.Mask]:
    """Return the rule and the mask of the positive examples that it covers.

    Start from the most specific rule for the `covered` examples. Drop the redundant bounds, and move each other bound
    towards the nearest negative example that no other bound excludes.
    """
    positives, first_negative = covered.nonzero()[0], table.positive_count
    bounds = list(dict.fromkeys((row, 1 if row in table.nominal_rows else sign) for row, sign in bounds))
    excluded = {bound: ~_match_tightest_bound(table, bound, positives) for bound in bounds}
    exclusion_counts = sum(excluded.values(), np.zeros(table.codes.shape[1], dtype=np.intp))
    for bound in reversed(bounds[:-1]):
        if not (excluded[bound] & (exclusion_counts == 1))[first_negative:].any():
            exclusion_counts -= excluded.pop(bound)

    labels: dict[int, frozenset[int]] = {}
    endpoints: dict[Bound, Endpoint] = {}
    for bound, outside in excluded.items():
        row, sign = bound
        exclusion_counts -= outside
        negatives = first_negative + (outside & (exclusion_counts == 0))[first_negative:].nonzero()[0]
        if not len(negatives):
            continue
        if row in table.nominal_rows:
            labels[row] = _select_labels(table, row, positives, negatives, generality)
            inside = _match_levels(table.values[row], labels[row])
        else:
            endpoint, is_open = endpoints[bound] = _compute_endpoint(table, bound, positives, negatives, generality)
            inside = sign * table.values[row] < endpoint if is_open else sign * table.values[row] <= endpoint
        exclusion_counts += ~inside

    covered = exclusion_counts[:first_negative] == 0
    rows = sorted({*labels, *(row for row, _ in endpoints)})
    if generality == 0:
        for bound in {(row, -sign) for row, sign in endpoints} - endpoints.keys():
            endpoints[bound] = _compute_endpoint(table, bound, covered.nonzero()[0], positives[:0], generality)
    conditions = tuple(_build_condition(table, row, labels, endpoints) for row in rows)
    return lem.Rule(conditions, int(np.count_nonzero(covered))), covered


def _match_levels(values: lem.Floats, levels: frozenset[int]) -> lem.Mask:
    allowed = np.zeros(max(levels) + 2, dtype=bool)
    allowed[list(levels)] = True
    return allowed[np.fmin(values, len(allowed) - 1).astype(np.intp)]


def _collect_levels(values: lem.Floats) -> frozenset[int]:
    return frozenset(values[~np.isnan(values)].astype(int).tolist())


def _match_tightest_bound(table: ExampleTable, bound: Bound, positives: lem.Rows) -> lem.Mask:
    row, sign = bound
    if row in table.nominal_rows:
        return _match_levels(table.values[row], _collect_levels(table.values[row, positives]))
    signed_codes = sign * table.codes[row]
    inside: lem.Mask = signed_codes <= signed_codes[positives].max()
    return inside


def _select_labels(
    table: ExampleTable, row: int, positives: lem.Rows, negatives: lem.Rows, generality: float
) -> frozenset[int]:
    """Return the allowed levels. Those that occur in neither class are allowed if `generality` exceeds 0.5."""
    if generality <= 0.5:
        return _collect_levels(table.values[row, positives])
    all_levels = frozenset(range(int(table.attributes[row].variables[0].domain.high) + 1))
    return all_levels - _collect_levels(table.values[row, negatives])


def _compute_endpoint(
    table: ExampleTable, bound: Bound, positives: lem.Rows, negatives: lem.Rows, generality: float
) -> Endpoint:
    """Interpolate by `generality` between the outermost positive (`inner`) and the nearest negative (`outer`)."""
    row, sign = bound
    signed_codes, attribute = sign * table.codes[row], table.attributes[row]
    inner = float(signed_codes[positives].max())
    outer = float(np.fmin.reduce(signed_codes[negatives], initial=math.inf))
    domain = attribute.domain if isinstance(attribute, Variable) else None
    if outer == math.inf:  # All `negatives` have missing values, which any bound excludes.
        if generality > 0 and domain:
            return sign * (domain.high if sign > 0 else domain.low), False
        generality, outer = 0, inner + 2
    if row in table.cuts:
        return _extend_to_cut(table.cuts[row], sign, _interpolate_on_grid(inner, outer, 1, generality), outer)
    if generality == 0:
        return inner, False
    if domain and domain.step:
        return _interpolate_on_grid(inner, outer, domain.step, generality), False
    if generality == 1:
        return outer, True
    endpoint = inner + generality * (outer - inner)
    if inner < endpoint < outer:  # Rounding for readability moves the endpoint by at most 5% of the gap.
        endpoint = round(endpoint, 1 - math.floor(math.log10(min(endpoint - inner, outer - endpoint))))
    return endpoint if inner <= endpoint < outer else inner, False


def _interpolate_on_grid(inner: float, outer: float, step: float, generality: float) -> float:
    step_count = round((outer - inner) / step)
    offset = min(int(generality * step_count), step_count - 1) * step
    endpoint = round(inner + offset, 6 - math.floor(math.log10(step)))
    return endpoint if inner <= endpoint < outer else inner


def _extend_to_cut(cuts: lem.Floats, sign: int, signed_code: float, outer: float) -> Endpoint:
    """Move an endpoint outwards to the next cut point. It is open if the nearest negative, `outer`, lies on that."""
    code = int(abs(signed_code))
    cut_index = code // 2 if sign > 0 else (code - 1) // 2
    if not 0 <= cut_index < len(cuts):
        return math.inf, False
    return sign * float(cuts[cut_index]), sign * (2 * cut_index + 1) == outer


def _build_condition(
    table: ExampleTable, row: int, labels: dict[int, frozenset[int]], endpoints: dict[Bound, Endpoint]
) -> Condition:
    attribute = table.attributes[row]
    if row in labels:
        return Among(attribute.variables[0], labels[row])
    (low, low_open), (high, high_open) = (endpoints.get((row, sign), (math.inf, False)) for sign in (-1, 1))
    return Range(attribute, -low, high, low_open, high_open)
