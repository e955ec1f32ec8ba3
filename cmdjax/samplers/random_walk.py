"""What the Metropolis samplers share: their steps, and how those adapt."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

FIRST_STEP = 2.3
# Steps of nearly one size, either way, waste no proposal on a tiny move (Yang and Rodriguez 2013).
_STEP_CENTRE = 0.95
_BEST_ACCEPTANCE = 0.3


def draw_moves(key: Array, count: int) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
    """Symmetric steps of unit variance, and the gain in log density that each needs."""
    side, size, luck = jax.random.uniform(key, (3, count), minval=1e-7)
    spread = np.sqrt(12 * (1 - _STEP_CENTRE**2)) * (size - 0.5)
    return jnp.where(side < 0.5, -1, 1) * (_STEP_CENTRE + spread), jnp.log(luck)


def chance(gained: Float[Array, "*n"]) -> Float[Array, "*n"]:
    return jnp.nan_to_num(jnp.exp(jnp.minimum(gained, 0)))


def adapt(steps: Array, chances: Array, gain: ArrayLike) -> Array:
    return steps * jnp.exp(gain * (chances - _BEST_ACCEPTANCE))
