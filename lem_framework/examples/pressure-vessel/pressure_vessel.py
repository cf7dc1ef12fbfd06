"""The cost and the volume of a pressure vessel, and the plate thicknesses that its pressure requires."""

import math


def compute_cost(design: dict[str, float]) -> dict[str, float]:
    """Return the cost of material, forming and welding, with the outputs that the constraints name."""
    shell, head, radius, length = (design[name] for name in ("shell", "head", "radius", "length"))
    material_cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    welding_cost = 3.1661 * shell**2 * length + 19.84 * shell**2 * radius
    return {
        "cost": material_cost + welding_cost,
        "cubic_feet": math.pi * radius**2 * (length + 4 / 3 * radius) / 12**3,
        "required_shell": 0.0193 * radius,
        "required_head": 0.00954 * radius,
    }
