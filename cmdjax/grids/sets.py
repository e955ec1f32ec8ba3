"""The named sets of models, and where each one's compiled tables are."""

import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from threading import Lock

from cmdjax.cache import cache_directory
from cmdjax.errors import InputError
from cmdjax.grids.storage import read_table, write_table
from cmdjax.grids.tables import ExtinctionTable, IsochroneGrid, ModelTables, WhiteDwarfGrid

# Raise this whenever compiling gives different tables, so that no cache serves stale ones.
COMPILER_VERSION = 2


@dataclass(frozen=True)
class ModelSet:
    """A set that ``load_tables`` knows. ``available`` means that it loads with no download."""

    name: str
    description: str
    built_in: bool
    available: bool


@dataclass(frozen=True)
class _Recipe:
    description: str
    ifmr: str
    built_in: bool


_RECIPES = {
    "parsec": _Recipe("PARSEC isochrones, Montreal white dwarfs", "cummings-parsec", True),
    "mist": _Recipe("MIST 2.5 isochrones, Montreal white dwarfs", "cummings-mist", True),
    "paper": _Recipe(
        "Girardi isochrones, Wood cooling, Bergeron atmospheres (von Hippel et al. 2006)",
        "weidemann",
        False,
    ),
}
_PARTS = ("isochrones", "white_dwarfs", "extinction")
# A batch's threads all ask for a new set at once.
_COMPILING = Lock()


def list_sets() -> list[ModelSet]:
    """Every set of models. Nothing is downloaded or loaded."""
    return [
        ModelSet(name, recipe.description, recipe.built_in, _is_available(name))
        for name, recipe in _RECIPES.items()
    ]


@cache
def load_tables(name: str) -> ModelTables:
    """The tables of one set, downloaded and compiled first if need be. They are read-only.

    Raises:
        InputError: The name is unknown, a download fails or a file's checksum is wrong.
    """
    if name not in _RECIPES:
        raise InputError(f"Unknown models {name!r}. Choose from: {', '.join(_RECIPES)}.")
    with _COMPILING:
        if not _is_available(name):
            _compile_paper()
    content = {part: file.read_bytes() for part, file in _table_files(name).items()}
    return ModelTables(
        name=name,
        isochrones=read_table(IsochroneGrid, content["isochrones"]),
        white_dwarfs=read_table(WhiteDwarfGrid, content["white_dwarfs"]),
        extinction=read_table(ExtinctionTable, content["extinction"]),
        ifmr=_RECIPES[name].ifmr,
        hashes={part: hashlib.sha256(data).hexdigest() for part, data in content.items()},
    )


def _cached_file(name: str, part: str) -> Path:
    return cache_directory() / "grids" / f"{name}-v{COMPILER_VERSION}" / f"{part}.npz"


def _table_files(name: str) -> dict[str, Traversable]:
    if not _RECIPES[name].built_in:
        return {part: _cached_file(name, part) for part in _PARTS}
    stems = (name, "montreal", "extinction")
    return {
        part: files("model_grids") / f"{stem}.npz" for part, stem in zip(_PARTS, stems, strict=True)
    }


def _is_available(name: str) -> bool:
    return _RECIPES[name].built_in or all(file.is_file() for file in _table_files(name).values())


def _compile_paper() -> None:
    # Imported here because pooch and SciPy take longer to import than a table takes to load.
    from cmdjax.grids.paper import compile_paper

    tables = compile_paper()
    for index, part in enumerate(_PARTS):
        write_table(tables[index], _cached_file("paper", part))
