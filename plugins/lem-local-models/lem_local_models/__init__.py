"""Local surrogate methods for graded, declared and hidden constraints."""

from lem_local_models.borders import Borders
from lem_local_models.trust_region import TrustRegion

__all__ = ["Borders", "TrustRegion"]
