"""The initial mass function."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.special import ndtr, ndtri

# Miller and Scalo 1979: normal in log10(mass)
LOG_MASS_MEAN = -1.02
LOG_MASS_SD = 0.67729


def log_imf(mass: Float[ArrayLike, "*n"]) -> Float[Array, "*n"]:
    """The log of dN/dm, up to a constant."""
    return -0.5 * ((jnp.log10(mass) - LOG_MASS_MEAN) / LOG_MASS_SD) ** 2 - jnp.log(mass)


def draw_masses(
    count: int, lightest: float, heaviest: float, rng: np.random.Generator
) -> Float[np.ndarray, " count"]:
    """Masses from the IMF, between two limits."""
    above = ndtr((LOG_MASS_MEAN - np.log10([heaviest, lightest])) / LOG_MASS_SD)
    return 10 ** (LOG_MASS_MEAN - LOG_MASS_SD * ndtri(rng.uniform(above[0], above[1], count)))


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
