"""The peer: scikit-learn's decision tree, pruned by cross-validation."""

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier

import lem_framework as lem

_MAX_ALPHA_COUNT = 20


class PrunedTree:
    def __init__(self, space: lem.Space, unit: lem.Floats, positive: lem.Mask) -> None:
        self._space = space
        self._feature_variables = np.repeat(np.arange(len(space)), np.where(space.nominal, space.levels, 1).astype(int))
        features, tree = self._encode_features(unit), DecisionTreeClassifier(random_state=0)
        alphas = np.unique(tree.cost_complexity_pruning_path(features, positive).ccp_alphas.clip(0))
        # The strongest pruning first, so that it wins ties.
        alphas = np.unique(np.quantile(alphas, np.linspace(0, 1, _MAX_ALPHA_COUNT), method="nearest"))[::-1]
        search = GridSearchCV(tree, {"ccp_alpha": alphas}, cv=KFold(5, shuffle=True, random_state=0))
        self._tree = search.fit(features, positive).best_estimator_

    def predict_positives(self, unit: lem.Floats) -> lem.Mask:
        return np.asarray(self._tree.predict(self._encode_features(unit)), dtype=bool)

    @property
    def split_count(self) -> int:
        return int(self._tree.get_n_leaves()) - 1

    def count_conditions(self, node: int = 0, tested: frozenset[int] = frozenset()) -> int:
        """Count the conditions on the paths to positive leaves. As in LEM, all tests of a variable count once."""
        nodes = self._tree.tree_
        if nodes.children_left[node] < 0:
            return len(tested) * bool(self._tree.classes_[nodes.value[node].argmax()])
        tested |= {int(self._feature_variables[nodes.feature[node]])}
        return self.count_conditions(nodes.children_left[node], tested) + self.count_conditions(
            nodes.children_right[node], tested
        )

    def _encode_features(self, unit: lem.Floats) -> lem.Floats:
        """One-hot encode the nominal variables."""
        levels = self._space.levels
        columns = [
            np.floor(unit[:, [column]] * levels[column]) == np.arange(levels[column]) if nominal else unit[:, [column]]
            for column, nominal in enumerate(self._space.nominal)
        ]
        return np.hstack(columns)
