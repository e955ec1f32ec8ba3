"""The coherent error of the models: an offset in each band that varies along the sequence."""

import json
from importlib import resources
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy.linalg import block_diag

from cmdjax.bands import wavelength
from cmdjax.grids import Phase
from cmdjax.stellar.interpolation import small_product

# Knots in K, and how wrong uncalibrated models may be there in BP-RP. They crowd among the
# M dwarfs: any wiggle that the offset cannot follow would be fitted by the cluster's parameters.
DWARF_KNOTS = {
    **{2400: 0.25, 2650: 0.22, 2850: 0.20, 3000: 0.19, 3150: 0.17, 3300: 0.15, 3450: 0.13},
    **{3600: 0.11, 3750: 0.10, 3950: 0.07, 4250: 0.05, 4800: 0.03, 5600: 0.02, 6600: 0.02},
    **{7500: 0.02, 9500: 0.025, 15000: 0.03},
}
GIANT_KNOTS = {4000: 0.10, 5000: 0.04}
# Part of the variance is each knot's own; the rest is shared over this range of log Teff.
_OWN_VARIANCE = 0.4
_COHERENCE = 0.07
# Relative to that: each band's own error, and what calibration leaves of both.
_BAND_SD = 0.35
CALIBRATED_SD = 0.3
# The band nearest this wavelength has no offset: along the sequence it would trade with mass.
_ANCHOR_NM = 620


class OffsetPrior(NamedTuple):
    """Offsets are ``mean + along_knots @ z @ across_bands`` for unit normal z."""

    mean: Float[ArrayLike, "knot band"]
    along_knots: Float[ArrayLike, "knot knot"]
    across_bands: Float[ArrayLike, "band-1 band"]


def load_calibration(models: str) -> dict[str, list[float]]:
    """Each calibrated band's mean offset at the knots, for one set of models."""
    text = resources.files("model_grids").joinpath("offsets.json").read_text()
    return json.loads(text).get(models, {}).get("offsets", {})


def offset_prior(bands: tuple[str, ...], calibration: dict[str, list[float]]) -> OffsetPrior:
    """A tilt in colour that all bands share, and a smaller error of each band's own."""
    wavenumber = np.array([1 / wavelength(band) for band in bands])
    anchor = np.argmin(
        np.abs(1 / wavenumber - _ANCHOR_NM) - [50 * (b in calibration) for b in bands]
    )
    tilt = (wavenumber - wavenumber[anchor]) / (1 / wavelength("G_BP") - 1 / wavelength("G_RP"))
    freedom = np.array([CALIBRATED_SD if band in calibration else 1.0 for band in bands])
    covariance = (np.outer(tilt, tilt) + _BAND_SD**2 * np.eye(len(bands))) * np.outer(
        freedom, freedom
    )

    free = np.arange(len(bands)) != anchor
    mixing = np.zeros((len(bands) - 1, len(bands)))
    mixing[:, free] = np.linalg.cholesky(covariance[np.ix_(free, free)]).T
    along_knots = block_diag(_along(DWARF_KNOTS), _along(GIANT_KNOTS))
    mean = np.array([calibration.get(band, [0.0] * len(along_knots)) for band in bands])
    return OffsetPrior(mean.T, along_knots, mixing)


def _along(knots: dict[int, float]) -> Float[np.ndarray, "knot knot"]:
    log_teff, sd = np.log10(list(knots)), np.array(list(knots.values()))
    shared = np.exp(-0.5 * ((log_teff[:, None] - log_teff) / _COHERENCE) ** 2)
    correlation = _OWN_VARIANCE * np.eye(len(knots)) + (1 - _OWN_VARIANCE) * shared
    return sd[:, None] * np.linalg.cholesky(correlation)


def giant_share(phase: Int[np.ndarray, " eep"]) -> Float[np.ndarray, " eep"]:
    """Rises from 0 to 1 across the subgiant branch."""
    subgiant = phase == Phase.SUBGIANT
    return np.cumsum(subgiant) / subgiant.sum()


def offset_along(
    log_teff: Float[Array, " node"], giant: Float[Array, " node"], offset: Float[Array, "knot band"]
) -> Float[Array, "node band"]:
    """The offset at each node of an isochrone."""
    weights = [
        (1 - giant[:, None]) * _hat_weights(log_teff, np.log10(list(DWARF_KNOTS))),
        giant[:, None] * _hat_weights(log_teff, np.log10(list(GIANT_KNOTS))),
    ]
    return small_product(jnp.concatenate(weights, axis=1), offset)


def _hat_weights(x: Float[Array, " n"], knots: Float[ArrayLike, " knot"]) -> Float[Array, "n knot"]:
    """Weights that interpolate linearly between knots, and hold still beyond them."""
    knots = jnp.asarray(knots)
    passed = jnp.clip((x[:, None] - knots[:-1]) / jnp.diff(knots), 0, 1)
    return -jnp.diff(passed, axis=1, prepend=1.0, append=0.0)
