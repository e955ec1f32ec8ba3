"""Turn photometric columns into measurements with independent errors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from cmdjax.catalog.gaia import Column
from cmdjax.catalog.names import Bands, by_wavelength
from cmdjax.catalog.table import RawTable
from cmdjax.catalog.uncertainties import ErrorSources, in_magnitudes, typical_gaia_errors
from cmdjax.errors import InputError

# Two columns this close in the median, in mag, are copies of one measurement.
_SAME_PHOTOMETRY = 0.03
# No cluster is this red, in mag, between neighbouring bands.
_IMPOSSIBLE_COLOUR = 10
_NEARLY_EVERY_ROW = 0.95


class Measurement(NamedTuple):
    bands: Bands
    values: Column
    errors: Column


def read_values(table: RawTable, column: str, bands: Bands) -> Column:
    """A column's magnitudes or colours, with NaN for 99.9, -999, -9.99 and their like."""
    values = in_magnitudes(table, column)
    return np.where((values > -9) & (values < (50 if len(bands) == 1 else 9)), values, np.nan)


def projection(rows: Sequence[Bands], bands: Sequence[str]) -> Float[np.ndarray, "row band"]:
    matrix = np.zeros((len(rows), len(bands)))
    for i, row in enumerate(rows):
        for band, sign in zip(row, (1, -1), strict=False):
            matrix[i, bands.index(band)] = sign
    return matrix


def drop_duplicates(
    photometry: Mapping[str, Bands],
    named: Mapping[str, Bands],
    sources: ErrorSources,
    notes: list[str],
) -> dict[str, Bands]:
    """Keep one column for each band or colour, and none that is empty."""
    values = {name: read_values(sources.table, name, bands) for name, bands in photometry.items()}

    def rank(name: str) -> tuple[bool, ...]:
        return (
            name not in named,
            not sources.has_errors(name, photometry[name]),
            name != "-".join(photometry[name]),
            "MAG" in name or "Mag" in name,  # Beside Gmag, VizieR's GMAG is absolute.
        )

    kept: dict[Bands, str] = {}
    # Among copies, the longer name is the more specific: GmagCorr before Gmag.
    for name in sorted(photometry, key=lambda name: (rank(name), -len(name), name)):
        if np.isnan(values[name]).all():
            notes.append(f"Ignored {name}: it has no values.")
            continue
        first = kept.setdefault(photometry[name], name)
        if first == name:
            continue
        label = "-".join(photometry[name])
        gaps = np.abs(values[name] - values[first])
        gaps = gaps[np.isfinite(gaps)]
        if rank(name) == rank(first) and not (gaps.size and np.median(gaps) < _SAME_PHOTOMETRY):
            raise InputError(
                f"columns {first!r} and {name!r} both look like {label}, but differ; "
                f"ignore one, as in --band {name}=none, or name its band"
            )
        notes.append(f"Ignored {name}: {first} already gives {label}.")
    return {name: bands for bands, name in kept.items()}


def refuse_impostors(
    table: RawTable, photometry: Mapping[str, Bands], named: Mapping[str, Bands]
) -> None:
    """Refuse a column with a band's name and other contents, such as a radius called R."""
    typical = {name: table.typical_magnitude(name) for name, b in photometry.items() if len(b) == 1}
    for name in sorted(typical.keys() - named.keys(), key=lambda name: typical[name]):
        gaps = [abs(typical[name] - value) for other, value in typical.items() if other != name]
        if gaps and min(gaps) > _IMPOSSIBLE_COLOUR:
            raise InputError(
                f"column {name!r} does not look like a magnitude: it is typically "
                f"{min(gaps):.0f} mag from the nearest other band; ignore it with "
                f"--band {name}=none, or confirm it with --band {name}={photometry[name][0]}"
            )


def measure(
    photometry: Mapping[str, Bands], sources: ErrorSources, release: str, notes: list[str]
) -> list[Measurement]:
    """Magnitudes from blue to red, then the colours that add something to them."""
    all_bands = sorted({band for bands in photometry.values() for band in bands})
    taken: dict[Bands, Measurement] = {}

    def priority(name: str) -> tuple:
        bands = photometry[name]
        has_own_errors = name in sources.given or name in sources.error_columns
        if len(bands) == 1:
            return (0, by_wavelength(bands))
        is_anchored = any((band,) in taken for band in bands)
        return (1, not has_own_errors, not is_anchored, by_wavelength(bands))

    waiting = set(photometry)
    while waiting:
        name = min(waiting, key=priority)
        waiting.remove(name)
        bands = photometry[name]
        if np.linalg.matrix_rank(projection([*taken, bands], all_bands)) == len(taken):
            notes.append(f"Ignored {name}: it follows from the other columns.")
            continue
        known = {key[0]: m.values for key, m in taken.items() if len(key) == 1}
        measurement = _read_measurement(name, bands, sources, known, release, notes)
        if np.isnan(measurement.values).all():
            continue
        anchors = [taken[(band,)] for band in bands if band in known]
        if anchors:
            measurement = _separate(measurement, anchors[0], notes)
        taken[measurement.bands] = measurement
    return sorted(taken.values(), key=lambda m: (len(m.bands), by_wavelength(m.bands)))


def _read_measurement(
    name: str,
    bands: Bands,
    sources: ErrorSources,
    known: Mapping[str, Column],
    release: str,
    notes: list[str],
) -> Measurement:
    label = "-".join(bands)
    values = read_values(sources.table, name, bands)
    typical = typical_gaia_errors(bands, values, known, release)
    if found := sources.find(name, bands, values):
        errors, origin = found
        if typical is not None and (blank := np.isnan(errors) & np.isfinite(typical)).any():
            errors = np.where(blank, typical, errors)
            origin += f" (Gaia's typical errors for {blank.sum()} blanks)"
    elif typical is not None:
        errors, origin = typical, "no errors in the catalogue, so Gaia's typical errors are assumed"
    else:
        raise InputError(
            f"column {name!r} ({label}) has no errors; give them with --error {label}=VALUE "
            f"(in mag, or a column's name), or ignore the column with --band {name}=none"
        )
    usable = np.isfinite(values) & (errors > 0)
    # A value without an error is usually an upper limit or a saturated star.
    if dropped := np.count_nonzero(np.isfinite(values) & ~usable):
        origin += f"; dropped {dropped} of its values for lack of an error"
    notes.append(f"Column {name} is {label}, with {origin}.")
    return Measurement(bands, np.where(usable, values, np.nan), np.where(usable, errors, np.nan))


def _separate(colour: Measurement, anchor: Measurement, notes: list[str]) -> Measurement:
    """Recover a colour's other magnitude, if its errors include those of the ``anchor``."""
    label, (shared,) = "-".join(colour.bands), anchor.bands
    excess = colour.errors**2 - anchor.errors**2
    both = np.isfinite(excess)
    if not both.any() or np.mean(excess[both] > 0) < _NEARLY_EVERY_ROW:
        notes.append(f"Kept {label} as independent of {shared}: its errors are not the larger.")
        return colour
    sign, other = (1, colour.bands[0]) if colour.bands[1] == shared else (-1, colour.bands[1])
    note = f"Recovered {other} from {label} and {shared}, taking the magnitudes as independent"
    if lost := np.count_nonzero(np.isfinite(colour.values) & ~both):
        note += f"; dropped {lost} colours of stars without {shared}"
    notes.append(note + ".")
    # In the few rows where nothing is left to subtract from, the colour's error is a safe bound.
    errors = np.sqrt(np.where(excess <= 0, colour.errors**2, excess))
    return Measurement((other,), anchor.values + sign * colour.values, errors)
