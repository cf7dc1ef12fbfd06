"""Principal components: attributes that are linear combinations of many variables."""

from typing import ClassVar, TypeGuard

import attrs
import numpy as np
from attrs.validators import ge, instance_of

import lem_framework as lem
from lem_framework.language import Variable
from lem_pca.basis import ComponentBasis, compute_spans, extract_coordinates
from lem_pca.sample import RegressionSample

__all__ = ["PCA"]

_MAX_SAMPLE_SIZE = 2000
_SAMPLES_PER_COEFFICIENT = 1.4
_SAMPLES_PER_AXIS = 8
_MAX_ERROR_RATIO = 0.6  # The validation error of the first components, relative to that of the original variables.
_NEGLIGIBLE_ERROR = 1e-6
_REFIT_FRACTION = 0.2  # The fraction of the sample that must be new before the basis is refitted.
_MAX_BACKOFF = 3  # The largest multiplier of `_REFIT_FRACTION`, while refits find no new basis.


@attrs.define
class _RunState:
    basis: ComponentBasis | None = None
    history_length: int = 0
    """The length of the history at the last fit."""
    backoff: float = 1


@attrs.frozen(eq=False)
class PCA:
    """Replaces numeric variables by the principal axes of the region of good designs, if that region is rotated."""

    name: ClassVar[str] = "pca"
    requires: ClassVar[tuple[str, ...]] = ("lem_learn",)

    variables: int = attrs.field(default=60, validator=[instance_of(int), ge(2)])
    """The maximum number of variables to combine. Those most associated with the objective's values are selected."""

    @lem.hookimpl
    def lem_adjust_representation(
        self, search: lem.Search, representation: lem.Representation
    ) -> lem.Representation | None:
        state, history = search.state((self, search.epoch), _RunState), search.history
        numeric = [attribute for attribute in representation.attributes if _is_numeric(attribute)]
        dimension = min(len(numeric), self.variables)
        sample_size = min(
            round(_SAMPLES_PER_COEFFICIENT * (dimension + 1) * (dimension + 2) / 2) + 30, _MAX_SAMPLE_SIZE
        )
        refit_interval = _REFIT_FRACTION * state.backoff * min(sample_size, len(history) - search.epoch)
        if (
            dimension > 1
            and search.problem.objective_count == 1  # The components are those of one function's curvature.
            and len(history) - state.history_length >= refit_interval
            and len(rows := _select_rows(search, sample_size)) >= 4 * dimension + 16
        ):
            basis, state.history_length = self._fit_basis(search, numeric, rows, state.basis), len(history)
            resets_backoff = basis not in (None, state.basis) or len(rows) < sample_size
            state.basis, state.backoff = basis, 1 if resets_backoff else min(state.backoff + 1, _MAX_BACKOFF)
        if state.basis is None:
            return None
        replaced = set(state.basis.variables)
        remaining = [attribute for attribute in representation.attributes if attribute not in replaced]
        attributes = dict.fromkeys([*state.basis.components, *remaining])
        cuts = {attribute: cuts for attribute, cuts in representation.cuts.items() if attribute in attributes}
        return lem.Representation(tuple(attributes), cuts)

    @lem.hookimpl
    def lem_instantiate(
        self, search: lem.Search, hypothesis: lem.Hypothesis, parents: lem.Points, count: int
    ) -> lem.Points | None:
        """Instantiate the rules that use components, and delegate the other rules to the next plugin."""
        basis = search.state((self, search.epoch), _RunState).basis
        if basis is None or not any(map(basis.is_used_by, hypothesis.rules)):
            return None
        rows = _select_rows(search, _SAMPLES_PER_AXIS * len(basis.axes) + 20)
        minimizer = basis.estimate_minimizer(search.history.points[rows], search.history.values[rows])
        coverages = np.array([max(rule.coverage, 1) for rule in hypothesis.rules])
        rule_counts = search.rng.multinomial(count, coverages / coverages.sum()).tolist()
        points = [
            basis.instantiate_rule(search, rule, parents, rule_count, hypothesis.flexibility, minimizer)
            if basis.is_used_by(rule)
            else search.instantiate(attrs.evolve(hypothesis, rules=(rule,)), parents, rule_count)
            for rule, rule_count in zip(hypothesis.rules, rule_counts, strict=True)
            if rule_count
        ]
        return np.concatenate(points) if any(map(len, points)) else None

    def _fit_basis(
        self, search: lem.Search, numeric: list[Variable], rows: lem.Rows, previous: ComponentBasis | None
    ) -> ComponentBasis | None:
        """Choose by validation error among the original variables (None), the `previous` basis and new estimates."""
        points, values = search.history.points[rows], search.history.values[rows]
        normalized = extract_coordinates(numeric, points) / compute_spans(search.space, numeric)
        # In a relevant variable, the distance from the best design grows with the rank.
        distances = np.abs(normalized - normalized[0])
        varying = np.flatnonzero(distances.any(axis=0))
        relevance = np.arange(len(rows)) @ distances[:, varying] / distances[:, varying].sum(axis=0)
        selected = np.sort(varying[np.argsort(-relevance, kind="stable")[: self.variables]])
        if len(selected) < 2:
            return None
        variables, sample = [numeric[index] for index in selected], RegressionSample(normalized[:, selected], values)
        if (baseline_error := sample.compute_validation_error(np.eye(len(selected)))) < _NEGLIGIBLE_ERROR:
            return None
        estimates = sample.estimate_principal_axes()
        estimates += [previous.axes] if previous and previous.variables == variables else []
        errors = [sample.compute_validation_error(axes) for axes in estimates]
        if min(errors) > baseline_error * (1 if previous else _MAX_ERROR_RATIO):
            return None
        axes = estimates[int(np.argmin(errors))]
        return previous if previous and axes is previous.axes else ComponentBasis(search.space, variables, axes)


def _select_rows(search: lem.Search, count: int) -> lem.Rows:
    """Return the best `count` feasible rows among the population and the recent history, best first."""
    history = search.history
    rows = np.union1d(np.arange(max(search.epoch, len(history) - 3 * count // 2), len(history)), search.population)
    return history.order(rows[history.violations[rows] == 0])[:count]


def _is_numeric(attribute: object) -> TypeGuard[Variable]:
    """Exclude conditional variables, since a sum is undefined where one of its terms is missing."""
    domain = attribute.domain if isinstance(attribute, Variable) else None
    return isinstance(domain, lem.Real | lem.Integer) and domain.when is None
