"""The initial mass function."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from cmdjax.grids.imf import LOG_MASS
from cmdjax.stellar.interpolation import Axis, between
from cmdjax.stellar.models import Models


def log_imf(mass: Float[ArrayLike, "*n"], models: Models) -> Float[Array, "*n"]:
    """The log of dN/dm, up to a constant."""
    place = Axis.of(LOG_MASS).locate(jnp.log10(mass), len(LOG_MASS))
    return between(models.imf[:, None], *place)[..., 0]


def draw_masses(
    count: int, lightest: float, heaviest: float, models: Models, rng: np.random.Generator
) -> Float[np.ndarray, " count"]:
    """Masses from the IMF, between two limits."""
    falling = np.linspace(np.log10(heaviest), np.log10(lightest), 4000)
    density = np.exp(np.interp(falling, LOG_MASS, np.asarray(models.imf, float))) * 10**falling
    above = np.cumulative_sum(density[1:] + density[:-1], include_initial=True)
    return 10 ** np.interp(rng.uniform(0, above[-1], count), above, falling)


class Pareto(NamedTuple):
    """dN/dm falls as m^-alpha, from ``lightest`` to the heaviest star alive. Alpha exceeds 1."""

    alpha: Any
    lightest: Any

    def log_density(
        self, mass: Float[Array, "*n"], heaviest: Float[Array, ""]
    ) -> Float[Array, "*n"]:
        # The floor serves ages at which no star this heavy is alive.
        alive = jnp.maximum(self._share_below(heaviest), 1e-4)
        scale = (self.alpha - 1) / (self.lightest * alive)
        return jnp.log(scale) - self.alpha * jnp.log(mass / self.lightest)

    def quantile(self, probability: Any, heaviest: Any) -> Any:
        above = 1 - probability * self._share_below(heaviest)
        return self.lightest * above ** (1 / (1 - self.alpha))

    def _share_below(self, mass: Any) -> Any:
        return 1 - (mass / self.lightest) ** (1 - self.alpha)
