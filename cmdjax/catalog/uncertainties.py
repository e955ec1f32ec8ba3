"""Find the errors of each photometric column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cmdjax.catalog import gaia
from cmdjax.catalog.gaia import Column
from cmdjax.catalog.names import Bands, fold
from cmdjax.catalog.options import find_column, parse_bands
from cmdjax.catalog.table import RawTable, parse_number
from cmdjax.errors import InputError

_MAG_PER_RELATIVE_FLUX = 2.5 / np.log(10)


def in_magnitudes(table: RawTable, name: str) -> Column:
    return table.numbers(name) * (1e-3 if table.units.get(name) == "mmag" else 1.0)


def refuse_zeros(table: RawTable, name: str, errors: Column, values: Column, advice: str) -> None:
    zeros = np.flatnonzero((errors == 0) & np.isfinite(values))
    if zeros.size:
        others = f", as in {zeros.size - 1} more rows" if zeros.size > 1 else ""
        raise InputError(f"{table.locate(zeros[0], name)}: the error is zero{others}; {advice}")


def read_error_options(
    table: RawTable, options: Mapping[str, float | str], photometry: Mapping[str, Bands]
) -> dict[str, float | str]:
    """Map the columns that ``--error`` refers to onto a constant or an error column."""
    given: dict[str, float | str] = {}
    for key, value in options.items():
        wanted = tuple(map(gaia.generic, parse_bands(key) or ()))
        columns = [
            c for c, bands in photometry.items() if tuple(map(gaia.generic, bands)) == wanted
        ]
        if key in photometry or (not columns and find_column(table, key) in photometry):
            columns = [find_column(table, key) or key]
        if not columns:
            raise InputError(
                f"--error {key}={value}: the catalogue has no photometry called {key!r}; it has "
                f"{', '.join(photometry) or 'none that is recognised'} (see --band COLUMN=BAND)"
            )
        source = find_column(table, str(value)) or parse_number(value)
        if source is None or (isinstance(source, float) and not 0 < source < 9):
            raise InputError(
                f"--error {key}={value}: expected a positive error in mag, or a column's name"
            )
        given |= dict.fromkeys(columns, source)
    return given


@dataclass(frozen=True)
class ErrorSources:
    """Errors from options, error columns or fluxes, in that order."""

    table: RawTable
    given: Mapping[str, float | str]
    error_columns: Mapping[str, str]

    def has_errors(self, column: str, bands: Bands) -> bool:
        from_fluxes = gaia.generic(bands[0]) in gaia.BANDS and (
            gaia.flux_column(self.table, bands[0]) in self.error_columns
            or gaia.flux_column(self.table, bands[0], signal_to_noise=True) is not None
        )
        return column in self.given or column in self.error_columns or from_fluxes

    def find(self, column: str, bands: Bands, values: Column) -> tuple[Column, str] | None:
        """A column's errors (NaN if blank, negative if flagged as missing) and their origin."""
        source = self.given.get(column, self.error_columns.get(column))
        if isinstance(source, float):
            return np.full(len(values), source), f"errors of {source:g} mag"
        if source is not None:
            errors = in_magnitudes(self.table, source)
            advice = f"correct it, or set the column's errors with --error {column}=VALUE"
            refuse_zeros(self.table, source, errors, values, advice)
            if np.isfinite(errors[np.isfinite(values)]).any():
                return np.where(errors < 9, errors, -errors), f"errors from {source}"
        parts = [self._from_flux(column, band, values) for band in bands]
        variances = [part**2 for part in parts if part is not None]
        if len(variances) == len(bands):
            return np.sqrt(np.sum(variances, axis=0)), "errors from the fluxes"
        return None

    def _from_flux(self, column: str, band: str, values: Column) -> Column | None:
        table = self.table
        if gaia.generic(band) in gaia.BANDS:
            flux = gaia.flux_column(table, band)
            ratio = gaia.flux_column(table, band, signal_to_noise=True)
        else:
            wanted = (
                re.sub("mag", "flux", fold(column)),
                f"{fold(column)}flux",
                f"flux{fold(column)}",
            )
            flux = next((n for n in table.names if n != column and fold(n) in wanted), None)
            ratio = None
        with np.errstate(divide="ignore", invalid="ignore"):
            if flux and flux in self.error_columns:
                flux_errors = table.numbers(self.error_columns[flux])
                advice = f"correct it, or use --error {column}=VALUE"
                refuse_zeros(table, self.error_columns[flux], flux_errors, values, advice)
                relative = flux_errors / table.numbers(flux)
            elif ratio:
                relative = 1 / table.numbers(ratio)
            else:
                return None
        relative = np.where((relative > 0) & np.isfinite(relative), relative, np.nan)
        if np.isnan(relative).all():
            return None
        floor = gaia.ERROR_FLOORS.get(gaia.generic(band), 0.0)
        return np.hypot(_MAG_PER_RELATIVE_FLUX * relative, floor)


def typical_gaia_errors(
    bands: Bands, values: Column, known: Mapping[str, Column], release: str
) -> Column | None:
    """Typical errors of a Gaia magnitude, or of a colour given the magnitudes ``known``."""
    if not all(gaia.generic(band) in gaia.BANDS for band in bands):
        return None
    if len(bands) == 1:
        return gaia.typical_errors(bands[0], values, release)
    first, second = map(gaia.generic, bands)
    known = {gaia.generic(band): magnitudes for band, magnitudes in known.items()}
    if first in known:
        minuend = known[first]
    elif second in known:
        minuend = known[second] + values
    elif (first, second) == ("G_BP", "G_RP") and "G" in known:
        # G lies about half way between BP and RP, which is close enough to look up an error.
        minuend = known["G"] + values / 2
    else:
        return None
    return np.hypot(
        gaia.typical_errors(first, minuend, release),
        gaia.typical_errors(second, minuend - values, release),
    )
