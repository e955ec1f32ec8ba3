"""Stars that still burn fuel: the isochrone at any age and [Fe/H]."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.stellar.interpolation import between, hermite_weights, locate
from cmdjax.stellar.models import Cluster, Models

# Keeps the logarithm of a step finite where no star lies.
SMALLEST_MASS_STEP = 1e-14
# In mag per dex of mass, for stars below the grid. A few isochrones start flatter than this.
_SLOWEST_FADING = 4.0


class Track(NamedTuple):
    """A polyline through magnitude space, along which initial mass rises linearly.

    ``mass_step`` is carried beside ``mass`` because steps on the giant branch are smaller than
    float32 can resolve in their sum.
    """

    mass: Float[Array, " node"]
    mass_step: Float[Array, " node-1"]
    log_teff: Float[Array, " node"]
    magnitudes: Float[Array, "node band"]

    def through(self, nodes: Int[Array, " kept"]) -> Track:
        """A coarser track through some of the nodes, which include the first and the last."""
        merged = (jnp.arange(len(self.mass_step))[:, None] >= nodes[1:]).sum(axis=1)
        mass_step = jax.ops.segment_sum(self.mass_step, merged, len(nodes) - 1)
        return Track(self.mass[nodes], mass_step, self.log_teff[nodes], self.magnitudes[nodes])

    def within(self, lightest: Float[ArrayLike, ""], heaviest: Float[ArrayLike, ""]) -> Track:
        """The part between two masses. Nodes outside it move to its ends."""
        heaviest = jnp.maximum(heaviest, jnp.maximum(lightest, self.mass[0]))
        mass = jnp.clip(self.mass, lightest, heaviest)
        kept, length = mass == self.mass, jnp.maximum(jnp.diff(self.mass), 1e-6)
        share = jnp.where(kept[1:] & kept[:-1], 1.0, jnp.diff(mass) / length)
        ends = jnp.clip(jnp.array([lightest, heaviest]), self.mass[0], self.mass[-1])
        end = (self.mass > heaviest).astype(int)
        return Track(
            mass,
            jnp.maximum(self.mass_step * share, SMALLEST_MASS_STEP),
            jnp.where(kept, self.log_teff, jnp.interp(ends, self.mass, self.log_teff)[end]),
            jnp.where(kept[:, None], self.magnitudes, self.at(ends)[end]),
        )

    def at(self, mass: Float[Array, "*n"]) -> Float[Array, "*n band"]:
        """Magnitudes at any mass. Below the first node they fade linearly in log mass."""
        cell, t, _ = locate(self.mass, mass)
        t = jnp.where(t < 0, 0.0, jnp.where(t > 1, 1.0, t))
        first_step = jnp.maximum(jnp.log10(self.mass[1] / self.mass[0]), 1e-6)
        fading = jnp.maximum(
            (self.magnitudes[0] - self.magnitudes[1]) / first_step, _SLOWEST_FADING
        )
        below = jnp.where(mass < self.mass[0], jnp.log10(self.mass[0] / mass), 0.0)
        return between(self.magnitudes, cell, t) + below[..., None] * fading


def isochrone(cluster: Cluster, models: Models) -> Track:
    """Absolute magnitudes from the lightest star to the end of the giant branches."""
    feh_cell, *in_feh = locate(models.feh, cluster.feh)
    age_cell, *in_age = locate(models.log_age, cluster.log_age)
    _, _, ages, _, *shape = models.isochrones.shape
    # Whole rows, which XLA copies quickly under vmap too.
    rows = 2 * ages * (2 * feh_cell + np.arange(4)[:, None]) + 2 * age_cell + np.arange(4)
    corners = (
        models.isochrones.reshape(-1, np.prod(shape)).at[rows.ravel()].get(mode="promise_in_bounds")
    )
    weights = jnp.outer(hermite_weights(*in_feh), hermite_weights(*in_age))
    channels = jnp.dot(weights.ravel(), corners, precision="highest").reshape(shape)
    steps = jnp.maximum(channels[0], SMALLEST_MASS_STEP)
    return Track(jnp.cumsum(steps), steps[1:], channels[1], channels[2:].T)
