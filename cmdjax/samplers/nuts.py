"""Blocks of NumPyro's No-U-Turn transitions, in whitened coordinates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, UInt32
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from cmdjax.model.likelihood import PairList
from cmdjax.samplers.density import Space, shared_value_and_gradient
from cmdjax.stage import stage

BLOCK = 128
_MAX_TREE_DEPTH = 6


class State(NamedTuple):
    point: Float[ArrayLike, "*draw dim"]
    log_density: Float[ArrayLike, "*draw"]
    gradient: Float[ArrayLike, "*draw dim"]


class Transitions(NamedTuple):
    """The states visited, and each transition's statistics under ArviZ's names."""

    state: State
    diverging: Float[ArrayLike, "*draw"]
    n_steps: Float[ArrayLike, "*draw"]
    acceptance_rate: Float[ArrayLike, "*draw"]
    energy: Float[ArrayLike, "*draw"]
    step_size: Float[ArrayLike, "*draw"]


class Tuning(NamedTuple):
    """The log step size moves by ``gain`` times each transition's excess acceptance."""

    axes: Float[ArrayLike, "dim dim"]
    step_size: Float[ArrayLike, ""]
    acceptance: Float[ArrayLike, ""]
    gain: Float[ArrayLike, ""]


@stage
def nuts_block(
    seed: UInt32[Array, " 2"],
    start: State,
    count: Int[Array, ""],
    tuning: Tuning,
    space: Space,
    pairs: PairList,
) -> Transitions:
    """Make ``count`` transitions, at most `BLOCK`. Later entries of the result are zero."""

    def times(a: ArrayLike, b: ArrayLike) -> Array:
        return jnp.dot(a, b, precision="highest")

    # NUTS takes its gradient from the shared trace instead of differentiating the model again.
    @jax.custom_jvp
    def potential(whitened: Float[Array, " dim"]) -> Float[Array, ""]:
        return with_slope((whitened,), (whitened,))[0]

    @potential.defjvp
    def with_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        point = start.point + times(tuning.axes, primals[0])
        value, gradient = shared_value_and_gradient(point, space, pairs)
        return -value, -(times(gradient, tuning.axes) * tangents[0]).sum()

    initialise, transition = hmc(potential, algo="NUTS")
    first = initialise(
        ParamInfo(
            jnp.zeros_like(start.point), -start.log_density, -times(start.gradient, tuning.axes)
        ),
        num_warmup=0,
        step_size=tuning.step_size,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=_MAX_TREE_DEPTH,
        rng_key=jax.random.wrap_key_data(seed, impl="threefry2x32"),
    )

    def record(now: HMCState) -> Transitions:
        state = State(now.z, -now.potential_energy, -now.z_grad)
        step_size = now.adapt_state.step_size
        return Transitions(
            state, now.diverging, now.num_steps, now.accept_prob, now.energy, step_size
        )

    def step(
        index: Int[Array, ""], carry: tuple[HMCState, Transitions]
    ) -> tuple[HMCState, Transitions]:
        now = transition(carry[0])
        change = jnp.exp(tuning.gain * (now.accept_prob - tuning.acceptance))
        now = now._replace(
            adapt_state=now.adapt_state._replace(step_size=now.adapt_state.step_size * change)
        )
        return now, jax.tree.map(lambda kept, x: kept.at[index].set(x), carry[1], record(now))

    blank = jax.tree.map(lambda x: jnp.zeros((BLOCK, *x.shape), x.dtype), record(first))
    return jax.lax.fori_loop(0, count, step, (first, blank))[1]
