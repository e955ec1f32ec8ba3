"""White dwarfs: precursor lifetime, initial-final mass relation, cooling and atmosphere."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from cmdjax.stellar.interpolation import Axis, between, exp10, hermite_weights, locate
from cmdjax.stellar.isochrone import SMALLEST_MASS_STEP, Track
from cmdjax.stellar.models import Cluster, Models

# Chords this short stay well inside errors of 0.005 mag.
FULL_NODES = 160
# Lifetime falls as this power of mass beyond the youngest isochrone, as in BASE-9.
_LIFETIME_EXPONENT = 2.7
# In dex of precursor lifetime: the sequence's length in a cluster too young to have one.
_SHORTEST_SEQUENCE = 1e-4


class WhiteDwarfs(NamedTuple):
    """The cooling sequence, from the newborn white dwarf to the heaviest, for each atmosphere."""

    da: Track
    db: Track
    final_mass: Float[Array, " node"]
    log_cooling_age: Float[Array, " node"]


def white_dwarfs(
    cluster: Cluster, models: Models, last_mass: Float[Array, ""] | None, nodes: int = FULL_NODES
) -> WhiteDwarfs:
    """Absolute magnitudes of the stars heavier than the isochrone's ``last_mass``.

    Without one, the sequence starts at the mass whose lifetime is the cluster's age.
    """
    last_masses = _log_last_masses(cluster, models)
    log_age = jnp.asarray(cluster.log_age)
    longest_lead = log_age - _log_lifetime(models.wd_upper_mass, last_masses, models)

    # Nodes crowd at the start, where a little more mass means much more cooling.
    even = jnp.asarray(np.linspace(0.0, 1.0, nodes))
    lead = (0.99 * even**4 + 0.01 * even) * jnp.maximum(longest_lead, _SHORTEST_SEQUENCE)
    # Ages count from the cluster's own, so that float32 resolves the smallest leads.
    log_mass = _log_mass_with_lifetime(-lead, last_masses, models.log_age - log_age)
    mass = exp10(log_mass) if last_mass is None else last_mass * exp10(log_mass - log_mass[0])
    # The longest lead is only interpolated, so stretch the sequence to end exactly at the limit.
    stretch = jnp.where(longest_lead > 0, models.wd_upper_mass / mass[-1], 1.0)
    mass *= jnp.exp(jnp.log(stretch) * lead / lead[-1])
    mass_step = jnp.maximum(jnp.where(longest_lead > 0, jnp.diff(mass), 0), SMALLEST_MASS_STEP)

    newborn = 10 ** (models.white_dwarf_cooling.start - log_age)
    log_cooling_age = log_age + jnp.log10(newborn - jnp.expm1(-np.log(10) * lead))
    cell, t, _ = locate(models.ifmr[0], mass)
    final_mass = between(models.ifmr[1, :, None], cell, jnp.clip(t, 0, 1))[:, 0]

    cooled = _cool(final_mass, log_cooling_age, models)
    da, db = (Track(mass, mass_step, cooled[:, kind, 0], cooled[:, kind, 1:]) for kind in (0, 1))
    return WhiteDwarfs(da, db, final_mass, log_cooling_age)


def _log_last_masses(cluster: Cluster, models: Models) -> Float[Array, "age 2"]:
    """log10 of the mass at the end of each tabulated age's isochrone, and its slope in age."""
    cell, *position = locate(models.feh, cluster.feh)
    corners = jax.lax.dynamic_slice_in_dim(models.log_last_mass, cell, 2)
    return (hermite_weights(*position)[..., None, None] * corners).sum(axis=(0, 1))


def _log_lifetime(
    mass: Float[ArrayLike, ""], last_masses: Float[Array, "age 2"], models: Models
) -> Float[Array, ""]:
    cell, t, _ = locate(-last_masses[:, 0], -jnp.log10(mass))
    beyond = models.log_age[0] - _LIFETIME_EXPONENT * (jnp.log10(mass) - last_masses[0, 0])
    return jnp.where(t < 0, beyond, between(models.log_age[:, None], cell, t)[0])


def _log_mass_with_lifetime(
    log_age: Float[Array, " node"], last_masses: Float[Array, "age 2"], ages: Float[Array, " age"]
) -> Float[Array, " node"]:
    cell, t, width = locate(ages, log_age)
    corners = jnp.stack([last_masses[cell].T, last_masses[cell + 1].T])
    inside = (hermite_weights(t, width) * corners).sum(axis=(0, 1))
    beyond = last_masses[0, 0] + (ages[0] - log_age) / _LIFETIME_EXPONENT
    return jnp.where(t < 0, beyond, inside)


def _cool(
    final_mass: Float[Array, " node"], log_cooling_age: Float[Array, " node"], models: Models
) -> Float[Array, "node 2 channel"]:
    carbons, masses, ages = models.white_dwarfs.shape[:3]
    mass_cell, in_mass = models.white_dwarf_mass.locate(final_mass, masses)
    age_cell, in_age = models.white_dwarf_cooling.locate(log_cooling_age, ages)
    rows = models.white_dwarfs.reshape(carbons * masses * ages, -1)

    def at_carbon(node: Any) -> Float[Array, "node 2 channel"]:
        first = (node * masses + mass_cell) * ages + age_cell
        lighter, heavier = (between(rows, first + up * ages, in_age) for up in (0, 1))
        return (lighter + in_mass[:, None] * (heavier - lighter)).reshape(len(final_mass), 2, -1)

    if carbons == 1:
        return at_carbon(0)
    cell, t = Axis(0.0, 1 / (carbons - 1)).locate(models.carbon_fraction, carbons)
    return (1 - t) * at_carbon(cell) + t * at_carbon(cell + 1)
