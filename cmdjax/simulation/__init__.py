"""Synthetic clusters."""

from cmdjax.simulation.cluster import simulate
from cmdjax.simulation.options import SimulateOptions

__all__ = ["SimulateOptions", "simulate"]
