"""The feasible region of the declared constraints."""

from lem_framework.problem.region.declarations import Constraints, Soft
from lem_framework.problem.region.projection import solve_least_distance
from lem_framework.problem.region.region import Region

__all__ = ["Constraints", "Region", "Soft", "solve_least_distance"]
