"""Named sets of plugins with their options. They are names only: the core imports no plugin."""

from typing import Any

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {
        "core": {"centred": True},
        "aq": {},
        "backtracking": {},
        "dci-features": {},
        "screening": {},
        "pareto": {},
        "trust-region": {},
        "borders": {},
        "quasi-newton": {},
        "gauss-newton": {},
        "probe": {"operators": ("one-at-a-time",)},
        "covariance": {},
        "randomize": {"patience": 30},
        "recent-gain": {},
        "noise": {},
    },
    "paper": {
        "core": {"population": 100, "generation": 100, "first_designs": 100},
        "aq": {},
        "backtracking": {"covered_parents": True},
        "discretization": {},
        "probe": {"operators": ("mutation", "crossover")},
        "randomize": {},
        "switching": {},
    },
}
