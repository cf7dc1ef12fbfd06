"""Selection of the few best designs."""

from typing import ClassVar

import attrs

import lem_framework as lem


@attrs.frozen(eq=False)
class Elite:
    """Selects the best `size` designs as the H-group, and all others as the L-group."""

    name: ClassVar[str] = "elite"

    size: int = attrs.field(default=5, validator=attrs.validators.ge(1))
    """The number of designs in the H-group."""

    @lem.hookimpl
    def lem_select(self, population: lem.Rows) -> lem.Groups:
        return lem.Groups(high=population[: self.size], low=population[self.size :])
