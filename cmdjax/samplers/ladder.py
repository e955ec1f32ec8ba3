"""Parallel tempering of any prior times likelihood, after Syed et al. (2022).

Replica k samples prior x likelihood^beta_k. Even and odd neighbours offer to swap in turn.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.parallel import device_map
from cmdjax.samplers.random_walk import FIRST_STEP, adapt, chance, draw_moves
from cmdjax.samplers.recording import where

REPLICAS = 16
# Powers are spaced in the log of this plus beta, so that the last can be 0: the prior.
_FAINTEST = 1e-7
_LONGEST_FIRST_STEP = 50.0

# The log prior and the log likelihood, at a point.
Parts = Callable[[Array], tuple[Array, Array]]


class Rungs(NamedTuple):
    """``betas`` fall from 1 to 0. One move follows each ``single`` direction, and one is a random
    mix of the ``joint`` ones."""

    betas: Float[ArrayLike, " replica"]
    single: Float[ArrayLike, "single dim"]
    joint: Float[ArrayLike, "joint dim"]


class Replicas(NamedTuple):
    """A replica whose ``log_likelihood`` is NaN spends its next move on being evaluated."""

    point: Any
    log_prior: Any
    log_likelihood: Any
    steps: Any

    @classmethod
    def at(cls, point: Float[np.ndarray, " dim"], rungs: Rungs) -> Replicas:
        widening = np.minimum((np.asarray(rungs.betas) + _FAINTEST) ** -0.5, _LONGEST_FIRST_STEP)
        steps = FIRST_STEP * np.column_stack([widening] * np.shape(rungs.single)[0] + [widening**0])
        unknown = np.full(REPLICAS, np.nan)
        return cls(np.tile(point, (REPLICAS, 1)), unknown, unknown, steps)


def first_betas() -> Float[np.ndarray, " replica"]:
    return np.append(np.geomspace(1, 1e-4, REPLICAS - 1), 0.0)


def evened(
    betas: ArrayLike, swap_rates: Float[np.ndarray, " gap"]
) -> Float[np.ndarray, " replica"]:
    """Powers between which swaps would be refused equally often."""
    barrier = np.cumulative_sum(1.01 - swap_rates, include_initial=True)
    even = np.linspace(0, barrier[-1], REPLICAS)[1:-1]
    inner = np.exp(np.interp(even, barrier, np.log(np.asarray(betas) + _FAINTEST))) - _FAINTEST
    return np.concatenate([[1.0], inner, [0.0]])


def temper(
    parts: Parts,
    first: Replicas,
    rungs: Rungs,
    moves: Int[ArrayLike, ""],
    gain: ArrayLike,
    key: Array,
) -> tuple[Replicas, Float[Array, " gap"]]:
    """The replicas after some moves and swaps, and each gap's mean chance of a swap."""

    def step(index: Int[Array, ""], carry: tuple[Replicas, Array]) -> tuple[Replicas, Array]:
        for_move, for_swap = jax.random.split(jax.random.fold_in(key, index))
        moved = _move(parts, carry[0], rungs, gain, for_move)
        swapped, chances = _swap(moved, jnp.asarray(rungs.betas), index % 2, for_swap)
        return swapped, carry[1] + chances / moves

    return jax.lax.fori_loop(0, moves, step, (first, jnp.zeros(REPLICAS - 1)))


def _move(parts: Parts, now: Replicas, rungs: Rungs, gain: ArrayLike, key: Array) -> Replicas:
    for_kind, for_mix, for_size = jax.random.split(key, 3)
    kinds, joint = now.steps.shape[1], np.shape(rungs.joint)[0]
    chosen = jax.nn.one_hot(jax.random.randint(for_kind, (REPLICAS,), 0, kinds), kinds)
    mix = jax.random.normal(for_mix, (REPLICAS, joint)) / max(joint, 1) ** 0.5
    direction = chosen[:, :-1] @ rungs.single + chosen[:, -1:] * (mix @ rungs.joint)
    sizes, needed = draw_moves(for_size, REPLICAS)
    known = ~jnp.isnan(now.log_likelihood)
    point = now.point + (known * sizes * (chosen * now.steps).sum(axis=1))[:, None] * direction

    prior, likelihood = device_map(parts, point)
    gained = prior - now.log_prior + rungs.betas * (likelihood - now.log_likelihood)
    accepted = (gained > needed) | ~known
    steps = adapt(now.steps, chance(gained)[:, None], gain * chosen * known[:, None])
    kept = where(accepted, (prior, likelihood), now[1:3])
    return Replicas(jnp.where(accepted[:, None], point, now.point), kept[0], kept[1], steps)


def _swap(now: Replicas, betas: Array, parity: Array, key: Array) -> tuple[Replicas, Array]:
    gained = -jnp.diff(betas) * jnp.diff(now.log_likelihood)
    offered = jnp.arange(REPLICAS - 1) % 2 == parity
    swaps = (offered & (gained > -jax.random.exponential(key, gained.shape))).astype(int)
    source = jnp.arange(REPLICAS) + jnp.diff(swaps, prepend=0, append=0)
    return Replicas._make([*(x[source] for x in now[:3]), now.steps]), chance(gained)
