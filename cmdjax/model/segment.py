"""A Gaussian likelihood integrated along one straight segment, in closed form.

In whitened magnitudes, with ``offset`` from the segment's start to the star, the integrand is
exp(-|offset - t direction|^2 / 2 + slope t) for t from 0 to 1: a truncated normal in t.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float

# Added to a squared length, so that a point-like segment does not divide zero by zero.
_LENGTH_FLOOR = 1e-3
# Mills's ratio over u, as a polynomial in u = 3 / (3 + z): a least-squares fit, good to 3e-6.
_MILLS = (
    *(-0.01298500174502931, 0.1363607445947235, -0.34274948541963673),
    *(0.22071133881877034, 0.055130047859997505, 0.23500801722875617),
    *(0.29513801570331555, 0.33337031849433135, 0.3333332002505379),
)
# Beyond this many sd, a normal's tail is drawn as the exponential that it approaches.
_FAR_TAIL = 8.0


class Position(NamedTuple):
    """The distribution of t: (t - centre) * length is a unit normal, cut to the segment."""

    centre: Float[Array, "*pair"]
    length: Float[Array, "*pair"]


def position(
    offset: Float[Array, "band *pair"],
    direction: Float[Array, "band *pair"],
    slope: Float[Array, "*#pair"],
) -> Position:
    """Where on the segment the star lies."""
    squared_length = (direction * direction).sum(axis=0) + _LENGTH_FLOOR
    pull = (offset * direction).sum(axis=0) + slope + _LENGTH_FLOOR / 2
    return Position(pull / squared_length, jnp.sqrt(squared_length))


def log_integrand(
    offset: Float[Array, "band *pair"],
    direction: Float[Array, "band *pair"],
    slope: Float[Array, "*#pair"],
    t: Float[Array, "*pair"],
) -> Float[Array, "*pair"]:
    miss = offset - t * direction
    return slope * t - 0.5 * (miss * miss).sum(axis=0)


def log_integral(
    offset: Float[Array, "band *pair"],
    direction: Float[Array, "band *pair"],
    slope: Float[Array, "*#pair"],
) -> Float[Array, "*pair"]:
    """The log of the integral, finite however far the star is from the segment.

    It equals the mean of the exponent under the distribution of t, plus that distribution's
    entropy. The sum is stationary in the distribution, so holding it fixed leaves first
    derivatives exact and spares differentiating the special functions.
    """
    mean, variance, entropy = moments(stop_gradient(position(offset, direction, slope)))
    spread = variance * (direction * direction).sum(axis=0)
    return log_integrand(offset, direction, slope, mean) - 0.5 * spread + entropy


def quantile(where: Position, probability: Float[Array, "*pair"]) -> Float[Array, "*pair"]:
    """The t below which the star lies with this probability."""
    # Mirror the segment into the lower tail, where the normal's CDF keeps its precision.
    mirrored = where.centre < 0.5
    high = jnp.where(mirrored, where.centre, 1 - where.centre) * where.length
    share = jnp.where(mirrored, 1 - probability, probability)
    below = ndtr(high - where.length)
    near = high - ndtri(below + share * (ndtr(high) - below))
    far = jnp.log(share + (1 - share) * jnp.exp(high * where.length)) / high
    inward = jnp.clip(jnp.where(high > -_FAR_TAIL, near, far) / where.length, 0, 1)
    return jnp.where(mirrored, inward, 1 - inward)


def moments(where: Position) -> tuple[Float[Array, "*pair"], ...]:
    """The mean, variance and entropy of t."""
    length = where.length
    low = -where.centre * length
    high = low + length
    # Densities are relative to the segment's likeliest point, so that none underflows.
    nearest = jnp.clip(0.0, low, high)
    at_low, at_high = (jnp.exp(-0.5 * (z - nearest) * (z + nearest)) for z in (low, high))
    area = (
        jnp.where((low < 0) & (high >= 0), np.sqrt(2 * np.pi), 0.0)
        + jnp.where(low < 0, -at_low, at_low) * _mills_ratio(jnp.abs(low))
        - jnp.where(high < 0, -at_high, at_high) * _mills_ratio(jnp.abs(high))
    )
    z_mean = (at_low - at_high) / area
    z_variance = 1 + (low * at_low - high * at_high) / area - z_mean**2

    # The entropy is built from the rounded moments, so their rounding cancels in the sum.
    mean = jnp.clip(where.centre + z_mean / length, 0, 1)
    variance = jnp.clip(z_variance / length**2, 0, 1 / 12)
    z = low + mean * length
    entropy = jnp.log(area / length) + 0.5 * ((z - nearest) * (z + nearest) + variance * length**2)
    return mean, variance, entropy


def _mills_ratio(z: Float[Array, "*pair"]) -> Float[Array, "*pair"]:
    """A unit normal's upper tail area over its density, for z >= 0."""
    u = 3 / (3 + z)
    total = jnp.zeros_like(u)
    for coefficient in _MILLS:
        total = (total + coefficient) * u
    return total
