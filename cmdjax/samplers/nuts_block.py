"""The one compiled program that differentiates the posterior with the masses integrated out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cmdjax.model.likelihood import PairList
from cmdjax.model.population import LOG_NOTHING
from cmdjax.samplers.density import Space, log_posterior
from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.modes import Mode
from cmdjax.samplers.recording import record, where
from cmdjax.samplers.seeds import Seed
from cmdjax.samplers.trajectory import State, Tuning, times, transition
from cmdjax.stage import Stage


class Chain(NamedTuple):
    point: Any
    log_density: Any
    gradient: Any
    step_size: Any


@Stage
def nuts_block(
    seed: Seed,
    first: Chain,
    steps: Int[Array, ""],
    tuning: Tuning,
    jumps: Jumps,
    space: Space,
    pairs: PairList,
) -> tuple[Chain, dict[str, Array]]:
    """Each draw is its jumps, then one trajectory. The gradients returned are along the axes.

    A jump evaluates its proposal by a trajectory of no length, so the gradient is compiled once.
    """

    def step(carry: tuple[Int[Array, ""], Chain], key: Array) -> tuple[tuple[Array, Chain], Any]:
        done, chain = carry
        for_jump, for_trajectory = jax.random.split(key)
        jumping = done % (1 + jumps.per_draw) < jumps.per_draw
        proposal, needed = jumps.propose(chain.point, for_jump)
        start = where(jumping, _unevaluated(proposal), chain)

        def whitened(moved: Float[Array, " dim"]) -> tuple[Array, Array]:
            point = start.point + times(tuning.axes, moved)
            value, gradient = jax.value_and_grad(log_posterior)(point, space, pairs)
            return value, times(gradient, tuning.axes)

        here = State(jnp.zeros_like(start.point), start.log_density, start.gradient)
        reach = tuning._replace(reach=jnp.where(jumping, 0.0, tuning.reach))
        end, statistics = transition(whitened, here, start.step_size, reach, for_trajectory)
        step_size = jnp.where(jumping, chain.step_size, statistics["step_size"])
        moved = Chain(start.point + times(tuning.axes, end.point), *end[1:], step_size)
        chain = where(~jumping | (end.log_density - chain.log_density > needed), moved, chain)
        return (done + 1, chain), (chain, statistics)

    first = first._replace(gradient=times(first.gradient, tuning.axes))
    return record(step, (jnp.zeros((), int), first), steps, seed)[1]


def value_and_gradient(
    point: Float[np.ndarray, " dim"], space: Space, pairs: PairList
) -> tuple[Float[np.ndarray, ""], Float[np.ndarray, " dim"]]:
    """The log posterior and its gradient, from `nuts_block`.

    Compiling the gradient a second time would add a quarter to the wait for a first fit.
    """
    identity, start = np.eye(len(point)), _unevaluated(point)
    tuning, seed = Tuning(identity, *np.zeros(3)), np.zeros(2, np.uint32)
    jumps = Jumps.between([Mode(point, identity)], np.size(space.softness))
    chain = nuts_block(seed, start, 1, tuning, jumps, space, pairs)[0]
    return np.asarray(chain.log_density)[0], np.asarray(chain.gradient)[0].copy()


def _unevaluated(point: Any) -> Chain:
    """Its next step has no length and cannot be rejected."""
    return Chain(point, np.float64(LOG_NOTHING), np.zeros(len(point)), np.float64(1e-30))
