"""Smooth interpolation of white dwarf tables, which stays finite beyond their ends."""

import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator


def pchip_with_tails(
    nodes: Float[np.ndarray, " node"],
    values: Float[np.ndarray, "node *column"],
    points: Float[np.ndarray, " point"],
    reach: float,
) -> Float[np.ndarray, "point *column"]:
    """PCHIP that leaves each end along its last chord and levels off about ``reach`` further on."""
    inside = np.clip(points, nodes[0], nodes[-1])
    beyond = reach * np.tanh((points - inside) / reach)
    first = (values[1] - values[0]) / (nodes[1] - nodes[0])
    last = (values[-1] - values[-2]) / (nodes[-1] - nodes[-2])
    return (
        PchipInterpolator(nodes, values)(inside)
        + np.multiply.outer(np.minimum(beyond, 0), first)
        + np.multiply.outer(np.maximum(beyond, 0), last)
    )
