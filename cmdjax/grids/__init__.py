"""Stellar model tables as NumPy arrays: which sets exist, and how to load them."""

from cmdjax.grids.sets import ModelSet, list_sets, load_tables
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
    "ModelSet",
    "ModelTables",
    "Phase",
    "WhiteDwarfGrid",
    "list_sets",
    "load_tables",
]
