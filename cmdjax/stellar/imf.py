"""The initial mass function."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

# Miller and Scalo 1979: normal in log10(mass)
LOG_MASS_MEAN = -1.02
LOG_MASS_SD = 0.67729


def log_imf(mass: Float[ArrayLike, "*n"]) -> Float[Array, "*n"]:
    """The log of dN/dm, up to a constant."""
    return -0.5 * ((jnp.log10(mass) - LOG_MASS_MEAN) / LOG_MASS_SD) ** 2 - jnp.log(mass)
