"""Each star's covariance: its own errors, fitted scatter, and its place in the cluster's depth.

The covariance is diagonal plus two rank-one terms, one equal in all bands and one along the
reddening vector. Whitening applies them one at a time, which stays precise in float32.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.model.ingredients import Ingredients
from cmdjax.model.priors import Parameters
from cmdjax.model.stars import Stars

_LOG_DISTANCE_PER_MAG = np.log(10) / 5
_HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)
# No model is this good in any band, whatever the fitted scatter says.
_LEAST_SCATTER = 0.003


class Directions(NamedTuple):
    """How the measurements answer to distance and to A_V."""

    grey: Float[Array, " measurement"]
    reddening: Float[Array, " measurement"]


class Whitener(NamedTuple):
    """A linear map that turns each star's errors into unit normals."""

    scale: Float[Array, "measurement 1 star"]
    shrinks: tuple[Float[Array, "measurement 1 star"], ...]

    def __call__(
        self, x: Float[Array, "measurement pair #star"]
    ) -> Float[Array, "measurement pair star"]:
        x = x * self.scale
        for shrink in self.shrinks:
            x = x - shrink * (shrink * x).sum(axis=0)
        return x


class StarNoise(NamedTuple):
    """``values`` are moved to the cluster's centre. ``log_factor`` holds the Gaussian's
    normalisation and the parallax's likelihood."""

    values: Float[Array, "measurement star"]
    whiten: Whitener
    log_factor: Float[Array, " star"]


def star_noise(
    stars: Stars, parameters: Parameters, directions: Directions, ingredients: Ingredients
) -> StarNoise:
    """The Gaussian about its track that each member is drawn from."""
    values, variance = jnp.asarray(stars.values), jnp.square(stars.errors)
    log_factor = grey_variance = jnp.zeros(values.shape[-1])
    loadings = []
    if ingredients.parallaxes:
        log_factor, behind, grey_variance = _place_by_parallax(stars, parameters)
        values = values - directions.grey[:, None] * behind
    if ingredients.model_error:
        band, grey = (
            parameters[f"{kind}_scatter"][stars.magnitude_bin] for kind in ("band", "grey")
        )
        variance, grey_variance = variance + _LEAST_SCATTER**2 + band**2, grey_variance + grey**2
        loadings.append(directions.reddening[:, None] * parameters["a_v_scatter"])
    if ingredients.parallaxes or ingredients.model_error:
        loadings.append(directions.grey[:, None] * jnp.sqrt(grey_variance))

    whiten = Whitener((jax.lax.rsqrt(variance) * stars.seen)[:, None], ())
    log_factor -= (stars.seen * (0.5 * jnp.log(variance) + _HALF_LOG_TWO_PI)).sum(axis=0)
    for loading in loadings:
        # The inverse square root of 1 + u u' is 1 - u u' / (n (1 + n)), where n^2 = 1 + u'u.
        u = whiten(loading[:, None])
        stretch = jnp.sqrt(1 + (u * u).sum(axis=0))
        shrink = u * jax.lax.rsqrt(stretch * (1 + stretch))
        whiten = whiten._replace(shrinks=(*whiten.shrinks, shrink))
        log_factor -= jnp.log(stretch[0])
    return StarNoise(values, whiten, log_factor)


def excess_variance(
    parameters: Parameters, reddening: Float[Array, ""], ingredients: Ingredients
) -> Float[Array, " bin"]:
    """The variance of one magnitude beyond its measurement error, in each bin of brightness."""
    variance = _LEAST_SCATTER**2 + parameters["band_scatter"] ** 2 + parameters["grey_scatter"] ** 2
    variance += (reddening * parameters["a_v_scatter"]) ** 2
    return variance + _depth_in_mag(parameters) ** 2 if ingredients.parallaxes else variance


def _depth_in_mag(parameters: Parameters) -> Float[Array, ""]:
    distance = 10 * jnp.exp(_LOG_DISTANCE_PER_MAG * parameters["modulus"])
    return parameters["depth_pc"] / distance / _LOG_DISTANCE_PER_MAG


def _place_by_parallax(stars: Stars, parameters: Parameters) -> tuple[Float[Array, " star"], ...]:
    """The parallax's log likelihood, and the mean and variance that it leaves for the star's
    modulus relative to the cluster's."""
    depth = _depth_in_mag(parameters)
    central = 100 * jnp.exp(-_LOG_DISTANCE_PER_MAG * parameters["modulus"])
    observed = stars.parallax - parameters["parallax_zero_point"]
    error_variance = jnp.square(stars.parallax_error * parameters.get("parallax_error_factor", 1.0))

    # Parallax is not linear in modulus across a nearby cluster, so expand it about the star.
    spread = (_LOG_DISTANCE_PER_MAG * central * depth) ** 2
    likely = central + spread / (spread + error_variance) * (observed - central)
    likely = jnp.maximum(likely, 0.3 * central)
    slope = _LOG_DISTANCE_PER_MAG * likely
    residual = observed - likely * (1 - jnp.log(likely / central))
    variance = (slope * depth) ** 2 + error_variance

    log_likelihood = -0.5 * (residual**2 / variance + jnp.log(variance)) - _HALF_LOG_TWO_PI
    behind = -slope * depth**2 * residual / variance
    return stars.has_parallax * log_likelihood, behind, depth**2 * error_variance / variance
