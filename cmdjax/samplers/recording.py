"""Compiled runs of a chain, whose length is not part of the program."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from cmdjax.samplers.seeds import Seed, key_of

BLOCK = 128


def record[Carry](
    step: Callable[[Carry, Array], tuple[Carry, Any]],
    first: Carry,
    count: Int[Array, ""],
    seed: Seed,
) -> tuple[Carry, Any]:
    """``lax.scan`` over random keys, for any ``count`` up to `BLOCK` in one compiled program."""
    key = key_of(seed)
    step = jax.jit(step)

    def fill(index: Int[Array, ""], both: tuple[Carry, Any]) -> tuple[Carry, Any]:
        carry, draw = step(both[0], jax.random.fold_in(key, index))
        return carry, jax.tree.map(lambda kept, x: kept.at[index].set(x), both[1], draw)

    shapes = jax.eval_shape(step, first, key)[1]
    blank = jax.tree.map(lambda x: jnp.zeros((BLOCK, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, count, fill, (first, blank))


def recorded(block: Any, count: int) -> Any:
    """The draws that `record` made, on the host."""
    return jax.tree.map(lambda x: np.asarray(x)[:count].copy(), block)


def where(accepted: Bool[Array, "*n"], new: Any, old: Any) -> Any:
    """A chain's state after a proposal."""
    return jax.tree.map(lambda a, b: jnp.where(accepted, a, b), new, old)
