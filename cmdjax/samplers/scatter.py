"""Coordinates for the two scatters of each magnitude bin: their joint size, and its split.

With one colour, the stars measure only the sequence's width, to which both add in quadrature. In
the scatters' own logs that is a ridge with a right angle, which chains seldom get round.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.model.priors import BAND_SCATTER, GREY_SCATTER

SITES = ("band_scatter", "grey_scatter")
# The grey scatter that widens a main sequence as much as a unit of the other, in Gaia's bands.
_EXCHANGE = 3.7
_SIZE_UNIT, _SPLIT_UNIT = 0.8, 1.5
# How sharply the grey scatter levels off below its limit.
_KNEE = 4
_BAND, _GREY = np.asarray(BAND_SCATTER.median), np.asarray(GREY_SCATTER.median)


def _log_size_and_split(band: float | np.ndarray) -> Float[np.ndarray, "2 bin"]:
    return np.log([np.hypot(band, _GREY / _EXCHANGE), band * _EXCHANGE / _GREY])


def coordinates_of(band: float) -> Float[np.ndarray, "2 bin"]:
    """Where the band scatter has this value, and the grey one is near its usual."""
    return (_log_size_and_split(band) - _log_size_and_split(_BAND)) / [[_SIZE_UNIT], [_SPLIT_UNIT]]


def unit_normals(
    size: Float[Array, " bin"], split: Float[Array, " bin"]
) -> tuple[Float[Array, " bin"], Float[Array, " bin"], Float[Array, ""]]:
    """The sites of the band and the grey scatter, and the log Jacobian of the map to them."""
    usual_size, usual_split = _log_size_and_split(_BAND)
    log_size, log_odds = usual_size + _SIZE_UNIT * size, 2 * (usual_split + _SPLIT_UNIT * split)
    log_band_share, log_grey_share = jax.nn.log_sigmoid(log_odds), jax.nn.log_sigmoid(-log_odds)
    excess = _KNEE * (log_size + np.log(_EXCHANGE / GREY_SCATTER.most))
    # Of the grey scatter over its limit.
    log_used = jax.nn.log_sigmoid(excess) / _KNEE + log_grey_share / 2
    log_unused = jnp.log(-jnp.expm1(log_used))

    band = (log_size + log_band_share / 2 - np.log(_BAND)) / BAND_SCATTER.sd
    grey = (log_used - log_unused - np.log(_GREY / (GREY_SCATTER.most - _GREY))) / GREY_SCATTER.sd
    log_area = jnp.logaddexp(log_band_share, log_grey_share + jax.nn.log_sigmoid(-excess))
    units = _SIZE_UNIT * _SPLIT_UNIT / (BAND_SCATTER.sd * GREY_SCATTER.sd)
    return band, grey, (log_area - log_unused + np.log(units)).sum()
