"""The Python entry points: `optimize`, `Optimizer`, `minimize` and `scipy_method`."""
