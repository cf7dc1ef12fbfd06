"""A steel Pratt truss on two supports, analysed by the direct stiffness method. Units are N, m and kg."""

from typing import Any

import numpy as np

GROUPS = ("top", "bottom", "diagonal", "vertical")
PANEL_COUNT, PANEL_LENGTH, NODE_LOAD = 6, 3.0, 40e3
ELASTIC_MODULUS, ALLOWED_STRESS, DENSITY, BUCKLING_SAFETY_FACTOR = 210e9, 235e6, 7850.0, 2.0


def list_members() -> list[tuple[int, int, str]]:
    """Return each member's nodes and group. Nodes 0 to `PANEL_COUNT` are the bottom chord; the top chord follows."""
    top, members = PANEL_COUNT + 1, [(node, node + PANEL_COUNT + 1, "vertical") for node in range(PANEL_COUNT + 1)]
    for left in range(PANEL_COUNT):
        diagonal = (top + left, left + 1) if left < PANEL_COUNT / 2 else (left, top + left + 1)
        members += [(left, left + 1, "bottom"), (top + left, top + left + 1, "top"), (*diagonal, "diagonal")]
    return members


def analyze_truss(design: dict[str, Any]) -> dict[str, Any]:
    """Return the mass, the largest deflection in mm, and each group's largest ratio of force to resistance."""
    starts, ends, groups = map(np.array, zip(*list_members(), strict=True))
    diameters, walls = np.array([design[group].split("x") for group in groups], dtype=float).T / 1000
    areas = np.pi * walls * (diameters - walls)
    second_moments = np.pi / 64 * (diameters**4 - (diameters - 2 * walls) ** 4)

    nodes = np.array([(PANEL_LENGTH * x, y) for y in (0, design["height"]) for x in range(PANEL_COUNT + 1)])
    lengths = np.linalg.norm(vectors := nodes[ends] - nodes[starts], axis=1)
    incidence = np.eye(len(nodes))[ends] - np.eye(len(nodes))[starts]
    loads, is_free = np.zeros_like(nodes), np.ones_like(nodes, dtype=bool)
    loads[1:PANEL_COUNT, 1] = -NODE_LOAD
    is_free[0] = is_free[PANEL_COUNT, 1] = False
    compatibility = (incidence[:, :, None] * (vectors / lengths[:, None])[:, None])[:, is_free]
    stiffnesses = ELASTIC_MODULUS * areas / lengths
    displacements = np.linalg.solve(compatibility.T * stiffnesses @ compatibility, loads[is_free])

    forces = stiffnesses * (compatibility @ displacements)
    buckling_loads = np.pi**2 * ELASTIC_MODULUS * second_moments / lengths**2 / BUCKLING_SAFETY_FACTOR
    ratios = np.maximum(np.abs(forces) / (ALLOWED_STRESS * areas), -forces / buckling_loads)
    return {
        "mass": DENSITY * areas @ lengths,
        "deflection": -1000 * displacements.min(),
        "utilization": [ratios[groups == group].max() for group in GROUPS],
    }
