"""The plugin `dci-features`: constructive induction for the numeric models."""

from typing import ClassVar

import attrs

import lem_framework as lem
from lem_framework.language import Call, Expression


@attrs.frozen(eq=False)
class DCIFeatures:
    """Offers the models the logarithm of each positive variable, on which scale products and ratios are sums."""

    name: ClassVar[str] = "dci-features"

    @lem.hookimpl
    def lem_construct_features(self, search: lem.Search) -> list[Expression]:
        return [Call("log", (variable,)) for variable in search.space.variables if variable.domain.low > 0]
