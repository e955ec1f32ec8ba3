"""The one compiled program that differentiates the posterior with the masses integrated out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cmdjax.model.likelihood import PairList
from cmdjax.model.population import LOG_NOTHING
from cmdjax.samplers.density import Space, log_posterior
from cmdjax.samplers.recording import record, recorded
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
    start: Chain,
    count: Int[Array, ""],
    tuning: Tuning,
    space: Space,
    pairs: PairList,
) -> tuple[State, dict[str, Array]]:
    """Its points are steps from ``start`` along the axes, and its gradients are along them too."""

    def whitened(moved: Float[Array, " dim"]) -> tuple[Array, Array]:
        point = start.point + times(tuning.axes, moved)
        value, gradient = jax.value_and_grad(log_posterior)(point, space, pairs)
        return value, times(gradient, tuning.axes)

    def step(carry: tuple[State, Array], key: Array) -> tuple[tuple[State, Array], Any]:
        state, statistics = transition(whitened, *carry, tuning, key)
        return (state, statistics["step_size"]), (state, statistics)

    first = State(
        jnp.zeros_like(start.point), start.log_density, times(start.gradient, tuning.axes)
    )
    return record(step, (first, start.step_size), count, seed)[1]


def value_and_gradient(
    point: Float[np.ndarray, " dim"], space: Space, pairs: PairList
) -> tuple[Float[np.ndarray, ""], Float[np.ndarray, " dim"]]:
    """The log posterior and its gradient, from a step of no length that cannot be rejected.

    Compiling the gradient a second time would add a quarter to the wait for a first fit.
    """
    nowhere = Chain(point, np.float64(LOG_NOTHING), np.zeros(len(point)), np.float64(1e-30))
    tuning = Tuning(np.eye(len(point)), *np.zeros(3))
    state = recorded(nuts_block(np.zeros(2, np.uint32), nowhere, 1, tuning, space, pairs)[0], 1)
    return state.log_density[0], state.gradient[0]
