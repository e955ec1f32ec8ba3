"""What is particular to Gaia: its releases, zero points and typical errors."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from cmdjax.catalog.names import fold
from cmdjax.catalog.table import RawTable, parse_number
from cmdjax.errors import InputError

Column = Float[np.ndarray, " star"]

BANDS = ("G", "G_BP", "G_RP")

# The uncertainty of EDR3's zero points, which CDS adds to the errors of catalogue I/350.
ERROR_FLOORS = {"G": 0.0027553202, "G_BP": 0.0027901700, "G_RP": 0.0037793818}


class Release(NamedTuple):
    epoch: float
    magnitude_zero_points: dict[str, float]
    parallax_zero_point: float
    parallax_zero_point_sd: float
    # Median errors at _MAGNITUDES: of each band in mag without its floor, of parallax in mas.
    typical_errors: dict[str, tuple[float, ...]]


# Medians of open-cluster members; docs/catalogues.md names the catalogues.
_MAGNITUDES = (6, 10, 14, 16, 18, 20)

# docs/catalogues.md credits the parallax zero points.
RELEASES = {
    "dr2": Release(
        epoch=2015.5,
        magnitude_zero_points={"G": 25.6884, "G_BP": 25.3514, "G_RP": 24.7619},
        parallax_zero_point=-0.03,
        parallax_zero_point_sd=0.03,
        typical_errors={
            "G": (0.00048, 0.00054, 0.00085, 0.0012, 0.0018, 0.0043),
            "G_BP": (0.0017, 0.0014, 0.0038, 0.0055, 0.016, 0.066),
            "G_RP": (0.0025, 0.0016, 0.0027, 0.0045, 0.015, 0.05),
            "parallax": (0.077, 0.047, 0.041, 0.084, 0.19, 0.47),
        },
    ),
    "dr3": Release(
        epoch=2016.0,
        magnitude_zero_points={"G": 25.6874, "G_BP": 25.3385, "G_RP": 24.7479},
        parallax_zero_point=-0.017,
        parallax_zero_point_sd=0.011,
        typical_errors={
            "G": (0.00041, 0.00031, 0.0003, 0.00058, 0.0015, 0.004),
            "G_BP": (0.001, 0.00059, 0.00092, 0.0029, 0.011, 0.052),
            "G_RP": (0.0011, 0.0004, 0.0012, 0.004, 0.014, 0.049),
            "parallax": (0.045, 0.019, 0.018, 0.04, 0.12, 0.53),
        },
    ),
}

_NAMED_RELEASE = re.compile(r"gaia[\s_.]*e?dr\s?([23])", re.IGNORECASE)
_COLUMNS_OF_ONE_RELEASE = {
    "dr2": {"teffval", "agval", "astrometricpseudocolour"},
    "dr3": {"teffgspphot", "nueffusedinastrometry", "pseudocolour", "rvdr2", "dr2radialvelocity"},
}


def generic(band: str) -> str:
    """A band's name without its release."""
    return band.removesuffix("_DR2")


def flux_column(table: RawTable, band: str, signal_to_noise: bool = False) -> str | None:
    """The column with a Gaia band's flux, or flux over error, by the archive's or VizieR's name."""
    letter = generic(band).removeprefix("G_").lower()
    wanted = (f"phot{letter}meanflux", f"f{letter}")
    if signal_to_noise:
        wanted = (f"phot{letter}meanfluxovererror", f"rf{letter}")
    return next((name for name in table.names if fold(name) in wanted), None)


def typical_errors(quantity: str, magnitudes: Column, release: str) -> Column:
    """Typical errors of a band at its own magnitudes, or of "parallax" at magnitudes in G."""
    logs = np.log(RELEASES[release].typical_errors[generic(quantity)])
    # Past the faintest knot the errors keep growing at the same rate.
    beyond = np.clip(magnitudes - _MAGNITUDES[-1], 0, 3) * (logs[-1] - logs[-2]) / 2
    errors = np.exp(np.interp(magnitudes, _MAGNITUDES, logs) + beyond)
    return np.hypot(errors, ERROR_FLOORS.get(generic(quantity), 0.0))


def choose_release(
    table: RawTable, requested: str | None, magnitudes: dict[str, str], columns: Collection[str]
) -> tuple[str, str]:
    """The release and the reason for it, from the strongest evidence that names just one.

    ``magnitudes`` maps Gaia bands to their columns; ``columns`` are all those with Gaia's data.
    """
    if requested is not None:
        release = str(requested).lower().removeprefix("e")
        if release not in RELEASES:
            raise InputError(f"--gaia-release must be dr2 or dr3, not {requested!r}")
        return release, "as --gaia-release says"

    folded = {fold(name): name for name in table.names}

    def first_cells(name: str) -> list[str]:
        return table.text(folded[name])[:100] if name in folded else []

    def named(pattern: re.Pattern[str] | str, texts: Collection[str]) -> set[str]:
        return {f"dr{digit}" for text in texts for digit in re.findall(pattern, text)}

    epochs = set(map(parse_number, first_cells("refepoch") + first_cells("epoch")))
    descriptions = [table.descriptions.get(name, "").lower() for name in columns]
    # Beside a plain source id, one that names a release comes from a cross-match.
    id_words = "name" if folded.keys() & {"source", "sourceid"} else "source|id|name|gaia"
    ids = [name for name in folded if re.search(id_words, name)]
    evidence = {
        "the fluxes' zero point": _releases_from_fluxes(table, magnitudes),
        "the names of the photometry's columns": named("dr([23])", list(map(fold, columns))),
        "the columns' descriptions": named("dr([23])", descriptions),
        "the designations": named(_NAMED_RELEASE, first_cells("designation")),
        "the reference epoch": {key for key, r in RELEASES.items() if r.epoch in epochs},
        "columns that only it has": {
            key for key, names in _COLUMNS_OF_ONE_RELEASE.items() if names & folded.keys()
        },
        "the name of the id column": named("dr([23])", ids),
        "the file's comments": named(_NAMED_RELEASE, [table.comments]),
    }
    for reason, releases in evidence.items():
        if len(releases) == 1:
            return releases.pop(), f"going by {reason}"
    return "dr3", "since the catalogue does not say which (--gaia-release dr2 changes this)"


def _releases_from_fluxes(table: RawTable, magnitudes: dict[str, str]) -> set[str]:
    found = set()
    for band, column in magnitudes.items():
        if (flux_name := flux_column(table, band)) is None:
            continue
        flux, magnitude = table.numbers(flux_name), table.numbers(column)
        usable = (flux > 0) & (np.abs(magnitude) < 50)
        if not usable.any():
            continue
        zero_point = np.median(magnitude[usable] + 2.5 * np.log10(flux[usable]))
        # The releases differ by 0.001 mag in G, which rounding can hide, and by 0.013 otherwise.
        tolerance = 0.0002 if generic(band) == "G" else 0.003
        for key, release in RELEASES.items():
            if abs(zero_point - release.magnitude_zero_points[generic(band)]) < tolerance:
                found.add(key)
    return found
