"""Interpolation on the model grids: cubic Hermite in age and [Fe/H], linear in fine tables."""

from typing import NamedTuple

import interpax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

# Past this, bisection is faster.
_MOST_COMPARISONS = 20_000


class Axis(NamedTuple):
    """An evenly spaced axis."""

    start: Float[ArrayLike, ""]
    step: Float[ArrayLike, ""]

    @classmethod
    def of(cls, nodes: Float[np.ndarray, " node"]) -> Axis:
        return cls(nodes[0], (nodes[-1] - nodes[0]) / (len(nodes) - 1))

    def locate(
        self, x: Float[ArrayLike, "*n"], size: int
    ) -> tuple[Int[Array, "*n"], Float[Array, "*n"]]:
        """The cell that holds ``x``, and the position in it: outside 0 to 1 beyond the ends."""
        position = (jnp.asarray(x) - self.start) / self.step
        cell = jnp.clip(jnp.floor(position), 0, size - 2)
        return cell.astype(int), position - cell


def count_below(nodes: Float[Array, " node"], x: Float[Array, "*n"]) -> Int[Array, "*n"]:
    """How many of the rising ``nodes`` are not above ``x``."""
    method = "compare_all" if x.size * len(nodes) < _MOST_COMPARISONS else "scan_unrolled"
    return jnp.searchsorted(nodes, x, side="right", method=method)


def locate(
    nodes: Float[Array, " node"], x: Float[ArrayLike, "*n"]
) -> tuple[Int[Array, "*n"], Float[Array, "*n"], Float[Array, "*n"]]:
    """The cell of rising ``nodes`` that holds ``x``, the position in it, and its width."""
    x = jnp.asarray(x)
    cell = count_below(nodes[1:-1], x)
    low = nodes[cell]
    width = nodes[cell + 1] - low
    return cell, (x - low) / jnp.where(width > 0, width, 1.0), width


def hermite_weights(
    t: Float[Array, "*n"], width: Float[ArrayLike, "*#n"]
) -> Float[Array, "2 2 *n"]:
    """Weights of (lower, upper) node by (value, slope) at ``t``; straight beyond the cell."""
    before, after = jnp.where(t < 0, t, 0.0), jnp.where(t > 1, t - 1, 0.0)
    t = t - before - after
    rise = t * t * (3 - 2 * t)
    bulge = t * (1 - t) * width
    return jnp.array(
        [[1 - rise, bulge * (1 - t) + before * width], [rise, after * width - bulge * t]]
    )


def between(
    table: Float[Array, "node channel"], cell: Int[Array, "*n"], t: Float[Array, "*n"]
) -> Float[Array, "*n channel"]:
    """Rows of ``table`` interpolated linearly."""
    low, high = (table.at[cell + step].get(mode="promise_in_bounds") for step in (0, 1))
    return low + t[..., None] * (high - low)


@jax.jit
def with_slopes(
    feh: Float[Array, " feh"], log_age: Float[Array, " age"], values: Float[Array, "feh age *rest"]
) -> Float[Array, "feh 2 age 2 *rest"]:
    """Values with the slopes that make their Hermite interpolant C1 and free of overshoot."""
    by_feh = jnp.stack([values, interpax.approx_df(feh, values, "monotonic", 0)], axis=1)
    return jnp.stack([by_feh, interpax.approx_df(log_age, by_feh, "monotonic", 2)], axis=3)


def small_product(a: Float[ArrayLike, "m k"], b: Float[ArrayLike, "k n"]) -> Float[Array, "m n"]:
    """``a @ b``. XLA would hand it to a pool of threads, which takes longer than the sum."""
    return (jnp.asarray(a)[:, None] * jnp.transpose(b)).sum(axis=-1)


def exp10(x: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """``10**x``, which XLA does not vectorise."""
    return jnp.exp(np.log(10) * x)
