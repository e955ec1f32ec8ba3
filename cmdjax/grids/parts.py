"""Every named table, and where it comes from: built in, or downloaded and compiled once."""

from functools import cache, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from threading import RLock
from typing import Any, NamedTuple

from cmdjax.cache import cache_directory
from cmdjax.grids import references as cite
from cmdjax.grids.storage import built_in, read_table, write_table
from cmdjax.grids.tables import Atmosphere, Cooling, IsochroneGrid, WhiteDwarfGrid
from cmdjax.grids.white_dwarfs import atmosphere_of, cooling_of

# Raise this whenever compiling gives different tables, so that no cache serves stale ones.
COMPILER_VERSION = 3
# A batch's threads all ask for a new table at once.
_COMPILING = RLock()


class Part(NamedTuple):
    """``compiler`` names a function in `cmdjax.grids.sources`, then its arguments.

    It is imported only when needed: pooch and SciPy take longer to import than a table to load.
    """

    kind: type
    name: str
    reference: str
    compiler: tuple[str, ...] = ()

    @property
    def state(self) -> str:
        if not self.compiler:
            return "built in"
        return "fetched" if self._file.is_file() else "not fetched"

    def load(self) -> Any:
        if not self.compiler:
            return _built_in(self.kind, self.name)
        with _COMPILING:
            if not self._file.is_file():
                function, *arguments = self.compiler
                write_table(
                    resolve_name(f"cmdjax.grids.sources.{function}")(*arguments), self._file
                )
            return stored(self.kind, self._file)

    @property
    def _file(self) -> Path:
        return cache_directory() / "grids" / f"v{COMPILER_VERSION}" / f"{self.name}.npz"


def stored(kind: type, path: Path) -> Any:
    return _read(kind, path, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _read(kind: type, path: Path, _modified: int) -> Any:
    return read_table(kind, path.read_bytes())


@cache
def _built_in(kind: type, name: str) -> Any:
    if kind is IsochroneGrid:
        return built_in(IsochroneGrid, name)
    return (cooling_of if kind is Cooling else atmosphere_of)(built_in(WhiteDwarfGrid, name))


def _named(kind: type, *rows: tuple[str, ...]) -> dict[str, Part]:
    return {name: Part(kind, name, reference, tuple(rest)) for name, reference, *rest in rows}


ISOCHRONES = _named(
    IsochroneGrid,
    ("parsec", cite.PARSEC),
    ("mist", cite.MIST),
    ("girardi", cite.GIRARDI, "girardi:girardi"),
    ("yale", cite.YALE, "base9:yale"),
    ("dartmouth", cite.DARTMOUTH, "dartmouth:dartmouth"),
)
COOLING = _named(
    Cooling,
    ("montreal", cite.MONTREAL),
    ("wood", cite.WOOD, "cooling:wood"),
    ("althaus", cite.ALTHAUS, "cooling:althaus"),
    ("renedo", cite.RENEDO, "cooling:renedo"),
    ("montgomery", cite.MONTGOMERY, "cooling:montgomery", "wdtables_orig"),
    ("montgomery-2018", cite.MONTGOMERY, "cooling:montgomery", "wdtables_2018"),
)
ATMOSPHERES = _named(
    Atmosphere,
    ("montreal", cite.BERGERON_2020),
    ("bergeron", cite.BERGERON, "bergeron:bergeron", "bergeron"),
    ("bergeron-2020", cite.BERGERON_2020, "bergeron:bergeron", "bergeron_2020"),
    ("bergeron-hst", cite.BERGERON_2020, "bergeron:bergeron", "bergeron_2026_hst"),
)
