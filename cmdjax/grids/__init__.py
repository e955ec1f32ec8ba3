"""Stellar model tables as NumPy arrays: which sets exist, and how to load them."""

from cmdjax.grids.sets import load_tables
from cmdjax.grids.tables import (
    Detail,
    ExtinctionTable,
    IsochroneGrid,
    ModelTables,
    Phase,
    WhiteDwarfGrid,
)

__all__ = [
    "Detail",
    "ExtinctionTable",
    "IsochroneGrid",
    "ModelTables",
    "Phase",
    "WhiteDwarfGrid",
    "load_tables",
]
