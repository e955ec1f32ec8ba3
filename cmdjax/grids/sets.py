"""A set of models: isochrones with a default for each other part, and any swaps."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmdjax.cache import cache_directory
from cmdjax.errors import InputError
from cmdjax.grids import ifmr as relations
from cmdjax.grids import imf as mass_functions
from cmdjax.grids import references, white_dwarfs
from cmdjax.grids.extinction import LAWS, extinction_in
from cmdjax.grids.parts import ATMOSPHERES, COOLING, ISOCHRONES, Part, stored
from cmdjax.grids.storage import built_in, contents, digest
from cmdjax.grids.tables import (
    Atmosphere,
    Cooling,
    ExtinctionTable,
    IsochroneGrid,
    ModelTables,
    WhiteDwarfGrid,
)


class _Recipe(NamedTuple):
    isochrones: str
    wd_cooling: str = "montreal"
    wd_atmosphere: str = "montreal"
    ifmr: str = "cummings-parsec"
    imf: str = "miller-scalo"
    extinction: str = "by-temperature"


SETS = {
    "parsec": _Recipe("parsec"),
    "mist": _Recipe("mist", ifmr="cummings-mist"),
    "paper": _Recipe("girardi", "wood", "bergeron", "weidemann", extinction="constant"),
    "girardi": _Recipe("girardi", wd_atmosphere="bergeron"),
    "yale": _Recipe("yale"),
    "dartmouth": _Recipe("dartmouth"),
}
# Each part's named choices, and what tabulates a user's function in their place.
PARTS: dict[str, tuple[Mapping[str, Any], Callable[[Any], Any]]] = {
    "wd_cooling": (COOLING, white_dwarfs.cooling_from_function),
    "wd_atmosphere": (ATMOSPHERES, white_dwarfs.atmosphere_from_function),
    "ifmr": (relations.RELATIONS, relations.from_function),
    "imf": (mass_functions.IMFS, mass_functions.from_function),
    "extinction": (LAWS, lambda law: law),
}
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
# Those worth not hashing again for each cluster of a batch.
_LARGE = IsochroneGrid | Cooling | Atmosphere
_kept_digest = lru_cache(maxsize=32)(digest)


def load_tables(
    models: str | IsochroneGrid = "parsec",
    **swaps: Any,
) -> ModelTables:
    """The tables of one set, downloaded and compiled first if need be. They are read-only.

    Args:
        models: A set's name, or the result of `cmdjax.tabulate_isochrones`.
        **swaps: A name or a function for any of wd_cooling, wd_atmosphere, ifmr, imf and
            extinction.

    Raises:
        InputError: A name is unknown, a download fails or a file's checksum is wrong.
    """
    if unknown := swaps.keys() - PARTS.keys():
        raise TypeError(f"load_tables() has no part {min(unknown)!r}")
    require_known({"models": models} | swaps)
    name = models if isinstance(models, str) else models.name or "custom"
    recipe = SETS.get(name, _Recipe(name))
    chosen = {part: swaps.get(part) or getattr(recipe, part) for part in PARTS}
    grid, reference = _isochrones(models)
    tables, cited = {}, {"method": references.METHOD, "isochrones": reference}
    for part, choice in chosen.items():
        tables[part], cited[part] = _load_part(part, choice)

    tabulated = built_in(ExtinctionTable, "extinction")
    tables["extinction"] = extinction_in(grid.bands, tabulated, tables["extinction"])
    for part in (part for part, choice in chosen.items() if callable(choice)):
        _require_finite(part, tables[part])
    together = chosen["wd_cooling"] == chosen["wd_atmosphere"] == "montreal"
    hashes = {
        part: _kept_digest(table) if isinstance(table, _LARGE) else digest(table)
        for part, table in ({"isochrones": grid} | tables).items()
    }
    return ModelTables(
        name=name,
        isochrones=grid,
        cooling=tables["wd_cooling"],
        atmosphere=tables["wd_atmosphere"],
        joined=built_in(WhiteDwarfGrid, "montreal") if together else None,
        extinction=tables["extinction"],
        ifmr=tables["ifmr"],
        imf=tables["imf"],
        parts={"isochrones": recipe.isochrones} | {part: label(x) for part, x in chosen.items()},
        references={part: reference for part, reference in cited.items() if reference},
        hashes=hashes,
    )


def require_known(choices: Mapping[str, Any]) -> None:
    """Refuse a name that no set or part has. This loads nothing."""
    named = {part: list(names) for part, (names, _) in PARTS.items()}
    named["models"] = [*SETS, *imported_names()]
    for part, choice in choices.items():
        own: Any = IsochroneGrid if part == "models" else Callable | None
        if not (isinstance(choice, own) or choice in named[part]):
            raise InputError(
                f"Unknown --{part.replace('_', '-')} {choice!r}. "
                f"Choose from: {', '.join(named[part])}."
            )


def label(choice: Any) -> str:
    """What to call a part: its name, or its function's."""
    return choice if isinstance(choice, str) else getattr(choice, "__name__", "custom")


def imported_names() -> list[str]:
    return sorted(path.stem for path in _imports().glob("*.npz"))


def imported_file(name: str) -> Path:
    if name.lower() in (*SETS, "custom") or not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name imported models. Use letters, digits, dots, hyphens and "
            f"underscores, and none of {', '.join(SETS)}."
        )
    return _imports() / f"{name}.npz"


def _imports() -> Path:
    return cache_directory() / "grids" / "imported"


def _isochrones(models: Any) -> tuple[IsochroneGrid, str]:
    if isinstance(models, IsochroneGrid):
        return models, models.reference
    if models in SETS:
        part = ISOCHRONES[SETS[models].isochrones]
        return part.load(), part.reference
    return _isochrones(stored(IsochroneGrid, imported_file(models)))


def _load_part(part: str, choice: Any) -> tuple[Any, str]:
    named, tabulate = PARTS[part]
    if callable(choice):
        return tabulate(choice), ""
    found = named[choice]
    return (found.load(), found.reference) if isinstance(found, Part) else found


def _require_finite(part: str, table: Any) -> None:
    if not all(np.isfinite(x).all() for x in contents(table) if isinstance(x, np.ndarray)):
        raise InputError(f"The function given as {part} must return finite, physical values.")
