"""Which detections got a star into the catalogue, as far as the catalogue itself shows."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from cmdjax.catalog.catalog import Catalog
from cmdjax.catalog.curves import Curves
from cmdjax.errors import InputError

# Where a detection is likelier than this, a gap has some other cause, such as saturation.
_SURE = 0.9
# A rule may have this share of the stars as exceptions, or this share of those it rules out.
_FEW_STARS, _FEW_OF_EXPECTED = 0.02, 0.3
_LEAST_CHANCE = 0.02


class Detections(NamedTuple):
    """A star is listed if it is seen in each ``required`` measurement, and in ``fewest`` of those
    that have a curve.

    A rule that is too strict does no harm, once the stars that it has not ``kept`` are left out.
    One that is too lax would count stars that could never have been listed.
    """

    has_curve: Bool[np.ndarray, " measurement"]
    required: Bool[np.ndarray, " measurement"]
    fewest: int
    kept: Bool[np.ndarray, " star"]
    chance: Float[np.ndarray, "kept measurement"]
    note: str


def read_detections(catalog: Catalog, curves: Curves) -> Detections:
    """``chance`` is that of a detection, at each star's measured or estimated magnitudes."""
    names, chance = np.array(catalog.measurements), np.ones(catalog.values.shape)
    for band, curve in curves.items():
        column = catalog.measurements.index(band)
        if np.isnan(catalog.values[:, column]).all():
            raise InputError(f"--completeness names {band}, in which no fitted star is measured.")
        chance[:, column] = curve.at(filled_column(catalog.values, column))
    has_curve, seen = np.isin(names, list(curves)), np.isfinite(catalog.values)
    lost, few = ~seen & (chance < _SURE), _FEW_STARS * len(catalog)

    # Each star seen stands for some that this band lost, and that another would have listed.
    missed = np.where(has_curve, 1 - np.clip(chance, _LEAST_CHANCE, 1 - 1e-6), 1.0)
    by_others = 1 - missed.prod(axis=1, keepdims=True) / missed
    expected = (seen * by_others * missed / np.maximum(chance, _LEAST_CHANCE)).sum(axis=0)
    rare = lost.sum(axis=0) <= np.maximum(few, _FEW_OF_EXPECTED * expected)
    required = has_curve & (rare | (len(curves) == 1))

    found, kept = (has_curve & ~lost).sum(axis=1), ~(lost & required).any(axis=1)
    fewest = max(int(np.quantile(found[kept], _FEW_STARS, method="lower")), 1) if kept.any() else 1
    kept &= found >= fewest
    terms = list(names[required])
    if fewest > len(terms):
        terms.append(f"at least {fewest} of {', '.join(names[has_curve])}")
    note = f"Completeness: a star is taken to be listed if it is seen in {' and '.join(terms)}."
    return Detections(has_curve, required, fewest, kept, chance[kept], note)


def filled_column(
    values: Float[np.ndarray, "star measurement"], column: int
) -> Float[np.ndarray, " star"]:
    """One column, its gaps filled from the stars of the same rank in another."""
    known = values[:, column]
    filled = known.copy()
    for other in values.T:
        both = np.isfinite(known) & np.isfinite(other)
        gaps = np.isnan(filled) & np.isfinite(other)
        if both.any():
            filled[gaps] = np.interp(other[gaps], np.sort(other[both]), np.sort(known[both]))
    return np.where(np.isnan(filled), np.nanmedian(known), filled)
