"""Randomness for the stages, from the fit's one generator."""

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, UInt32

Seed = UInt32[ArrayLike, " 2"]


def new_seed(rng: np.random.Generator) -> Seed:
    return rng.integers(2**32, size=2, dtype=np.uint32)


def key_of(seed: Seed) -> Array:
    return jax.random.wrap_key_data(jax.numpy.asarray(seed), impl="threefry2x32")
