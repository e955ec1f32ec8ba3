"""`import_isochrones`: the files that people download, as a named set of models."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from cmdjax.bands import EXAMPLES, is_band
from cmdjax.errors import InputError
from cmdjax.grids import references, sets
from cmdjax.grids.accuracy import built_in_twin, leave_one_out_report
from cmdjax.grids.band_names import band_of, base9_band
from cmdjax.grids.build import build_grid
from cmdjax.grids.sources import base9, basti, mist, parsec
from cmdjax.grids.sources.text import Isochrone
from cmdjax.grids.storage import write_table
from cmdjax.grids.tables import IsochroneGrid

_FORMATS = {base9: "", parsec: references.PARSEC, mist: references.MIST, basti: references.BASTI}
_HEAD = 20_000
_MOST_BYTES = 2**30


class Imported(NamedTuple):
    """``notes`` say how the files were read, and how well the grid interpolates."""

    grid: IsochroneGrid
    notes: list[str]


def import_isochrones(
    name: str,
    files: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    bands: Mapping[str, str] | None = None,
    helium: float | None = None,
    overwrite: bool = False,
) -> Imported:
    """Compile PARSEC, MIST, BaSTI or BASE-9 isochrones, and keep them for ``models=name``.

    Args:
        name: Letters, digits, dots, hyphens and underscores.
        files: Of one family, with any ages, metallicities and bands. Folders are searched.
        bands: Maps a column to its band, where the usual names do not, or to ``"none"``.
        helium: Which Y to take from a BASE-9 file that has several.
        overwrite: Whether to replace an earlier import of this name.
    """
    target = sets.imported_file(name)
    if target.exists() and not overwrite:
        raise InputError(f"Models named {name} exist. Pass --overwrite to replace them.")
    given = [files] if isinstance(files, str | PathLike) else files
    grid, notes = read_grid([Path(x).expanduser() for x in given], bands or {}, helium)
    grid = replace(grid, name=name, like=built_in_twin(grid))
    if grid.like:
        notes.append(f"The dwarfs are those of {grid.like}, so its learnt colour offsets apply.")
    write_table(grid, target)
    return Imported(grid, notes + leave_one_out_report(grid))


def read_grid(paths: list[Path], bands: Mapping[str, str], helium: float | None) -> Imported:
    if unknown := [band for band in bands.values() if band != "none" and not is_band(band)]:
        raise InputError(
            f"Unknown band {unknown[0]!r}. Use one of {EXAMPLES}; or a name that ends in its "
            "wavelength, such as y_547nm."
        )
    files = [
        file
        for path in paths
        for file in (sorted(path.rglob("[!.]*")) if path.is_dir() else [path])
        if not file.is_dir()
    ]
    isochrones, named, families = [], dict[str, str | None](), set()
    for file in files:
        try:
            listed, columns, reference = _read(file, bands, helium)
        except InputError as error:
            raise InputError(f"Cannot import {file}: {error}.") from error
        isochrones += listed
        named |= columns
        families.add(reference)
    if len(families) != 1:
        raise InputError(
            "Import files of one family at a time." if files else "There are no files."
        )
    if unused := bands.keys() - named.keys():
        raise InputError(f"There is no column {min(unused)!r}. They are {', '.join(named)}.")

    notes = [
        f"Read {', '.join(f'{c} as {band}' for c, band in named.items() if band) or 'no band'}."
    ]
    if lost := [column for column, band in named.items() if not band and column not in bands]:
        notes.append(
            f"Left out {', '.join(lost)}. To keep a column, name its band or give its wavelength, "
            f"as in --band {lost[0]}=NAME_550nm."
        )
    if len(set(named.values()) - {None}) < 2:
        raise InputError(" ".join(["Isochrones need two known bands.", *notes]))
    grid, left_out = build_grid(isochrones)
    return Imported(replace(grid, reference=families.pop()), notes + left_out)


def _read(
    file: Path, bands: Mapping[str, str], helium: float | None
) -> tuple[list[Isochrone], dict[str, str | None], str]:
    """A file's isochrones, the band of each of its columns, and its family's reference."""
    try:
        if file.stat().st_size > _MOST_BYTES:
            raise InputError("it is over the limit of 1 GB")
        text = file.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(error.strerror) from error
    head = text[:_HEAD]
    if re.match(r"\s*<", head):
        raise InputError("it is a saved web page, not a table. Download the table itself")
    family = next((x for x in _FORMATS if re.search(x.SIGNATURE, head, re.MULTILINE)), None)
    if family is None or "\0" in head:
        raise InputError(
            "it is not PARSEC's CMD output, a MIST .iso.cmd, a BaSTI isochrone or a BASE-9 "
            ".model. An archive must be unpacked first"
        )
    if re.search(r"extinction.*Av\s*=\s*(?![0.]+(?![\d.]))\d", head):
        raise InputError("its magnitudes include extinction. Download it with A_V = 0")

    listed = family.read(text, helium) if family is base9 else family.read(text)
    system = " ".join(re.findall(r"(?i)(?:photometric system|transformations).*", head))
    named = {
        column: bands.get(column)
        or (base9_band(column) if family is base9 else band_of(column, system))
        for column in listed[0].magnitudes
    }
    kept = {column: band for column, band in named.items() if band and band != "none"}
    if twice := [column for column, band in kept.items() if [*kept.values()].count(band) > 1]:
        raise InputError(
            f"{' and '.join(twice)} hold the same band. Drop one: --band {twice[0]}=none"
        )
    renamed = [
        x._replace(magnitudes={band: x.magnitudes[column] for column, band in kept.items()})
        for x in listed
    ]
    return renamed, {column: kept.get(column) for column in named}, _FORMATS[family]
