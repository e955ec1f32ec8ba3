"""Apparent magnitudes: distance, extinction, companions, and G(mass, cluster) itself."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from cmdjax.stellar.interpolation import between
from cmdjax.stellar.isochrone import Track, isochrone
from cmdjax.stellar.models import Cluster, Models
from cmdjax.stellar.white_dwarf import white_dwarfs

_LOG_FLUX_PER_MAG = -0.4 * np.log(10)


def extinction_ratio(
    log_teff: Float[ArrayLike, "*n"], a_v: Float[ArrayLike, ""], models: Models
) -> Float[Array, "*n band"]:
    """Each band's extinction over A_V, for stars of these temperatures."""
    cell, t = models.extinction_log_teff.locate(log_teff, len(models.extinction))
    ratio, saturation = jnp.split(between(models.extinction, cell, jnp.clip(t, 0, 1)), 2, axis=-1)
    return ratio / (1 + saturation * a_v)


def observe(track: Track, cluster: Cluster, models: Models) -> Track:
    """A track of absolute magnitudes, moved to the cluster's distance and dimmed by its dust."""
    extinction = cluster.a_v * extinction_ratio(track.log_teff, cluster.a_v, models)
    return track._replace(magnitudes=track.magnitudes + cluster.modulus + extinction)


def combined_light(
    primary: Float[Array, "*#n band"], companion: Float[Array, "*n band"]
) -> Float[Array, "*n band"]:
    """The magnitudes of two unresolved stars."""
    return (
        primary + jnp.log1p(jnp.exp(_LOG_FLUX_PER_MAG * (companion - primary))) / _LOG_FLUX_PER_MAG
    )


def magnitudes(
    mass: Float[ArrayLike, "*n"],
    cluster: Cluster,
    models: Models,
    *,
    mass_ratio: Float[ArrayLike, "*#n"] = 0.0,
    helium_atmosphere: Bool[ArrayLike, "*#n"] = False,
) -> Float[Array, "*n band"]:
    """G(mass, cluster): apparent magnitudes in ``models.bands``, differentiable in every input.

    Args:
        mass: Initial masses in Msun. Stars past the isochrone's end are white dwarfs. Those
            too heavy to leave one give no light, and infinite magnitudes.
        cluster: Age and [Fe/H] must lie inside the grid; outside, the result is NaN.
        models: From `load_models`.
        mass_ratio: An unresolved companion's mass over ``mass``. White dwarfs have none.
        helium_atmosphere: Whether a white dwarf is a DB, not a DA.
    """
    return _magnitudes(*map(jnp.asarray, (mass, mass_ratio, helium_atmosphere)), cluster, models)


@jax.jit
def _magnitudes(
    mass: Array, mass_ratio: Array, helium: Array, cluster: Cluster, models: Models
) -> Float[Array, "*n band"]:
    living = observe(isochrone(cluster, models), cluster, models)
    dwarfs = white_dwarfs(cluster, models, living.mass[-1])

    single = living.at(mass)
    companion = living.at(mass * jnp.where(mass_ratio > 0, mass_ratio, 1.0))
    alive = jnp.where(mass_ratio[..., None] > 0, combined_light(single, companion), single)

    da, db = (
        observe(track, cluster, models).at(jnp.maximum(mass, track.mass[0])) for track in dwarfs[:2]
    )
    dead = jnp.where(helium[..., None], db, da)
    dead = jnp.where(mass[..., None] > models.wd_upper_mass, jnp.inf, dead)

    inside = _within(cluster.log_age, models.log_age) & _within(cluster.feh, models.feh)
    return jnp.where(inside, jnp.where(mass[..., None] <= living.mass[-1], alive, dead), jnp.nan)


def _within(x: Float[ArrayLike, ""], nodes: Float[Array, " node"]) -> Bool[Array, ""]:
    rounding = 1e-3
    return (nodes[0] - rounding <= x) & (nodes[-1] + rounding >= x)
