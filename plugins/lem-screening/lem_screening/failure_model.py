"""The probability that a design fails, from rules that the run's learner induces, and from an oblique boundary."""

import math
from collections import deque

import numpy as np
from lem_models.classifiers.logistic import BayesianLogisticRegression

import lem_framework as lem
from lem_screening.inputs import ModelInputs

_ENSEMBLE_SIZE = 4
_MAX_FAILURES, _MAX_SUCCESSES = 100, 200
_CHANCE_LEVEL = 1e-3  # With random failures, a rule must cover a number of failures that is this unlikely in a row.
_BOUNDARY_EXPONENT = 2.0  # Of its probability, since expected improvement is highest where no design has a value.
_MAX_BOUNDARY_INPUTS = 100  # The recent designs cannot determine a plane in more, and fitting time is cubic.


class FailureModel:
    """The rule sets are learned at different times and generalities, so they disagree where the data is sparse.

    The boundary is a plane in the ordered inputs. With logarithms, that is a limit on a product of their powers.
    """

    def __init__(self, search: lem.Search, inputs: ModelInputs) -> None:
        self._search, self._inputs = search, inputs
        self._members: deque[list[lem.Rule]] = deque(maxlen=_ENSEMBLE_SIZE)
        self._seen_count = 0
        self._is_ordered = (inputs.levels > 1) & ~inputs.nominal
        self._boundary = BayesianLogisticRegression(int(self._is_ordered.sum()))
        self._has_boundary = False

    def fit(self, failed: lem.Rows, succeeded: lem.Rows) -> None:
        self._update_ensemble(failed, succeeded)
        self._has_boundary = len(failed) > 1 and self._is_ordered.sum() <= _MAX_BOUNDARY_INPUTS
        if self._has_boundary:
            rows = np.concatenate([failed, succeeded])
            self._boundary.fit(self._encode(self._search.history.points[rows]), np.arange(len(rows)) >= len(failed))

    def predict_log_success(self, points: lem.Points) -> lem.Floats:
        """Return the log probability of success. A rule's weight grows with the number of failures that it covers."""
        log_probabilities = np.zeros(len(points))
        if self._has_boundary:
            log_probabilities += _BOUNDARY_EXPONENT * self._boundary.predict_log_probability(self._encode(points))
        for member in self._members:
            for rule in member:
                log_probabilities[rule.holds(points)] -= np.log1p(rule.coverage**2) / len(self._members)
        return log_probabilities

    def _encode(self, points: lem.Points) -> lem.Floats:
        return self._inputs.encode(points, is_logarithmic=True)[:, self._is_ordered] - 0.5

    def _update_ensemble(self, failed: lem.Rows, succeeded: lem.Rows) -> None:
        """Drop the rules that cover a new success. After that, or after a new failure, learn a new member."""
        search = self._search
        points, rng, is_refuted = search.history.points, search.rng, False
        new_successes = points[succeeded[succeeded >= self._seen_count]]
        for member in self._members:
            consistent = [rule for rule in member if not rule.holds(new_successes).any()]
            is_refuted |= len(consistent) < len(member)
            member[:] = consistent
        if len(failed) and (is_refuted or failed[-1] >= self._seen_count):
            positive, negative = points[rng.permutation(failed[-_MAX_FAILURES:])], points[succeeded[-_MAX_SUCCESSES:]]
            examples = lem.Examples(positive, negative, lem.Representation.original(search.space), rng.uniform(0.2, 1))
            min_coverage = 0.0
            if search.history.has_random_failures:
                min_coverage = math.log(_CHANCE_LEVEL) / math.log(len(failed) / (len(failed) + len(succeeded)))
            rules = search.learn(examples).rules
            self._members.append([rule for rule in rules if rule.conditions and rule.coverage >= min_coverage])
        self._seen_count = len(points)
