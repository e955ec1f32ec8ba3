"""The coherent error of the models: an offset in each band that varies along the sequence."""

import json
from importlib import resources
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.bands import WAVELENGTHS
from cmdjax.grids import Phase

DWARF_KNOTS = (2900, 3300, 3700, 4200, 4800, 5600, 6600, 8500, 15000)
GIANT_KNOTS = (4000, 5000)
# How wrong uncalibrated models may be in BP-RP at each knot, in mag.
_COLOUR_SD = (0.20, 0.15, 0.10, 0.05, 0.025, 0.015, 0.015, 0.02, 0.03, 0.10, 0.04)
# Relative to that: each band's own error, and what calibration leaves of both.
_BAND_SD = 0.35
CALIBRATED_SD = 0.3
# The band nearest this wavelength has no offset: along the sequence it would trade with mass.
_ANCHOR_NM = 620


class OffsetPrior(NamedTuple):
    """Offsets are ``mean + (knot_sd * z) @ mixing`` for unit normal z."""

    mean: Float[ArrayLike, "knot band"]
    knot_sd: Float[ArrayLike, "knot 1"]
    mixing: Float[ArrayLike, "band-1 band"]


def load_calibration(models: str) -> dict[str, list[float]]:
    """Each calibrated band's mean offset at the knots, for one set of models."""
    text = resources.files("model_grids").joinpath("offsets.json").read_text()
    return json.loads(text).get(models, {}).get("offsets", {})


def offset_prior(bands: tuple[str, ...], calibration: dict[str, list[float]]) -> OffsetPrior:
    """A tilt in colour that all bands share, and a smaller error of each band's own."""
    wavenumber = np.array([1 / WAVELENGTHS[band] for band in bands])
    anchor = np.argmin(
        np.abs(1 / wavenumber - _ANCHOR_NM) - [50 * (b in calibration) for b in bands]
    )
    tilt = (wavenumber - wavenumber[anchor]) / (1 / WAVELENGTHS["G_BP"] - 1 / WAVELENGTHS["G_RP"])
    freedom = np.array([CALIBRATED_SD if band in calibration else 1.0 for band in bands])
    covariance = (np.outer(tilt, tilt) + _BAND_SD**2 * np.eye(len(bands))) * np.outer(
        freedom, freedom
    )

    free = np.arange(len(bands)) != anchor
    mixing = np.zeros((len(bands) - 1, len(bands)))
    mixing[:, free] = np.linalg.cholesky(covariance[np.ix_(free, free)]).T
    mean = [calibration.get(band, np.zeros(len(_COLOUR_SD))) for band in bands]
    return OffsetPrior(np.transpose(mean), np.array(_COLOUR_SD)[:, None], mixing)


def giant_share(phase: Int[np.ndarray, " eep"]) -> Float[np.ndarray, " eep"]:
    """Rises from 0 to 1 across the subgiant branch."""
    subgiant = phase == Phase.SUBGIANT
    return np.cumsum(subgiant) / subgiant.sum()


def offset_along(
    log_teff: Float[Array, " node"], giant: Float[Array, " node"], offset: Float[Array, "knot band"]
) -> Float[Array, "node band"]:
    """The offset at each node of an isochrone."""
    weights = [
        (1 - giant[:, None]) * hat_weights(log_teff, np.log10(DWARF_KNOTS)),
        giant[:, None] * hat_weights(log_teff, np.log10(GIANT_KNOTS)),
    ]
    return jnp.dot(jnp.concatenate(weights, axis=1), offset, precision="highest")


def hat_weights(x: Float[Array, " n"], knots: Float[ArrayLike, " knot"]) -> Float[Array, "n knot"]:
    """Weights that interpolate linearly between knots, and hold still beyond them."""
    knots = jnp.asarray(knots)
    passed = jnp.clip((x[:, None] - knots[:-1]) / jnp.diff(knots), 0, 1)
    return -jnp.diff(passed, axis=1, prepend=1.0, append=0.0)
