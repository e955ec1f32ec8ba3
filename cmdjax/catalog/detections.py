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
# How fast one magnitude can fade against another. Outside this, one is a colour.
_SLOPES = 0.5, 2.0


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
    from scipy.stats import poisson_binom

    names, chance = np.array(catalog.measurements), np.ones(catalog.values.shape)
    for band, curve in curves.items():
        column = catalog.measurements.index(band)
        if np.isnan(catalog.values[:, column]).all():
            raise InputError(f"--completeness names {band}, in which no fitted star is measured.")
        chance[:, column] = curve.at(filled_column(catalog.values, column))
    has_curve, seen = np.isin(names, list(curves)), np.isfinite(catalog.values)
    lost, few = ~seen & (chance < _SURE), _FEW_STARS * len(catalog)

    found = (has_curve & ~lost).sum(axis=1)
    fewest = max(int(np.quantile(found, _FEW_STARS, method="lower")), 1)

    def is_required(column: int) -> bool:
        others, own = has_curve & (names != names[column]), chance[:, column]
        if others.sum() < fewest:
            return True
        # Each star seen stands for some that this band lost, and that the others would have listed.
        listed = poisson_binom.sf(fewest - 1, chance[:, others])
        expected = seen[:, column] @ (listed * (1 - own) / np.maximum(own, _LEAST_CHANCE))
        return bool(lost[:, column].sum() <= max(few, _FEW_OF_EXPECTED * expected))

    required = np.array([curved and is_required(n) for n, curved in enumerate(has_curve)])
    kept = ~(lost & required).any(axis=1) & (found >= fewest)
    terms = list(names[required])
    if fewest > len(terms):
        terms.append(f"at least {fewest} of {', '.join(names[has_curve])}")
    note = (
        f"Completeness is given in {', '.join(curves)}. "
        f"A star is taken to be listed if it is seen in {' and '.join(terms)}."
    )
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
            filled[gaps] = _by_rank(other[gaps], np.sort(other[both]), np.sort(known[both]))
    return np.where(np.isnan(filled), np.nanmedian(known), filled)


def _by_rank(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Interpolated, and carried on past the faint end, where few stars have both bands."""
    faint = slice(2 * len(xs) // 3, None)
    slope = np.ptp(ys[faint]) / max(np.ptp(xs[faint]), 1e-6)
    return np.interp(x, xs, ys) + slope * (_SLOPES[0] < slope < _SLOPES[1]) * np.maximum(
        x - xs[-1], 0
    )
