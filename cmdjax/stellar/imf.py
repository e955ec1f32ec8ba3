"""The initial mass function."""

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
