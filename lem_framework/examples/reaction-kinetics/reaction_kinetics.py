"""The residuals of a kinetic model against concentrations of A and B."""

from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

TIMES = [0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 20.0]
CONCENTRATIONS = np.array([
    [1.031, 0.832, 0.632, 0.463, 0.349, 0.207, 0.111, 0.058, 0.026, 0.056],
    [0.184, 0.295, 0.376, 0.362, 0.324, 0.26, 0.214, 0.136, 0.108, 0.073],
])  # fmt: skip


def compute_residuals(design: dict[str, float]) -> dict[str, Any]:
    """Integrate the reactions A <-> B and 2 B -> C, and return the simulated minus the measured concentrations."""

    def compute_derivatives(time: float, concentrations: Any) -> list[float]:
        a, b = concentrations
        net_rate = design["forward_rate"] * a - design["reverse_rate"] * b
        return [-net_rate, net_rate - 2 * design["dimerization_rate"] * b**2]

    initial_state = [design["initial_a"], 0]
    solution = solve_ivp(compute_derivatives, (0, TIMES[-1]), initial_state, "LSODA", TIMES, rtol=1e-8, atol=1e-10)
    return {"residuals": (solution.y - CONCENTRATIONS).ravel()}
