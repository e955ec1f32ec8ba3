"""Blocks of NumPyro's No-U-Turn transitions, in whitened coordinates."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, UInt32
from numpyro.infer.hmc_util import IntegratorState, build_tree, euclidean_kinetic_energy

from cmdjax.model.likelihood import PairList
from cmdjax.samplers.density import Space, shared_value_and_gradient
from cmdjax.stage import stage

BLOCK = 128
_MAX_TREE_DEPTH = 6


class State(NamedTuple):
    point: Float[np.ndarray, "*draw dim"]
    log_density: Float[np.ndarray, "*draw"]
    gradient: Float[np.ndarray, "*draw dim"]


class Transitions(NamedTuple):
    """The states visited, and each transition's statistics under ArviZ's names."""

    state: State
    diverging: Float[ArrayLike, "*draw"]
    n_steps: Float[ArrayLike, "*draw"]
    acceptance_rate: Float[ArrayLike, "*draw"]
    energy: Float[ArrayLike, "*draw"]
    step_size: Float[ArrayLike, "*draw"]


class Tuning(NamedTuple):
    """The log step size moves by ``gain`` times each transition's excess acceptance.

    A trajectory is not doubled again once it is ``reach`` long, even if it has not turned.
    """

    axes: Float[ArrayLike, "dim dim"]
    step_size: Float[ArrayLike, ""]
    acceptance: Float[ArrayLike, ""]
    gain: Float[ArrayLike, ""]
    reach: Float[ArrayLike, ""]


@stage
def nuts_block(
    seed: UInt32[Array, " 2"],
    start: State,
    count: Int[Array, ""],
    tuning: Tuning,
    space: Space,
    pairs: PairList,
) -> Transitions:
    """Make ``count`` transitions, at most `BLOCK`. Later entries of the result are zero.

    Its points are steps from ``start`` along the axes, and its gradients are along them too.
    """

    def times(a: ArrayLike, b: ArrayLike) -> Array:
        return jnp.dot(a, b, precision="highest")

    def leapfrog(step_size: Array, unit_mass: Array, now: IntegratorState) -> IntegratorState:
        position, momentum, _, slope = now
        momentum -= step_size / 2 * slope
        position += step_size * momentum
        value, gradient = shared_value_and_gradient(
            start.point + times(tuning.axes, position), space, pairs
        )
        slope = -times(gradient, tuning.axes)
        return IntegratorState(position, momentum - step_size / 2 * slope, -value, slope)

    def transition(last: Transitions, key: Array) -> Transitions:
        for_momentum, for_tree = jax.random.split(key)
        position, log_density, gradient = last.state
        now = IntegratorState(
            position, jax.random.normal(for_momentum, position.shape), -log_density, -gradient
        )
        depth = jnp.ceil(jnp.log2(tuning.reach / last.step_size + 1))
        tree = build_tree(
            leapfrog,
            euclidean_kinetic_energy,
            now,
            jnp.ones_like(position),
            last.step_size,
            for_tree,
            max_tree_depth=(jnp.clip(depth, 1, _MAX_TREE_DEPTH).astype(int), _MAX_TREE_DEPTH),
        )
        acceptance = tree.sum_accept_probs / tree.num_proposals
        return Transitions(
            State(tree.z_proposal, -tree.z_proposal_pe, -tree.z_proposal_grad),
            tree.diverging,
            tree.num_proposals,
            acceptance,
            tree.z_proposal_energy,
            last.step_size * jnp.exp(tuning.gain * (acceptance - tuning.acceptance)),
        )

    def step(
        index: Int[Array, ""], carry: tuple[Transitions, Transitions]
    ) -> tuple[Transitions, Transitions]:
        now = transition(carry[0], jax.random.fold_in(key, index))
        return now, jax.tree.map(lambda kept, x: kept.at[index].set(x), carry[1], now)

    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    origin: Any = jnp.zeros_like(start.point), start.log_density, times(start.gradient, tuning.axes)
    zero = jnp.zeros(())
    first = Transitions(State(*origin), zero > 0, zero.astype(int), zero, zero, tuning.step_size)
    blank = jax.tree.map(lambda x: jnp.zeros((BLOCK, *x.shape), x.dtype), first)
    return jax.lax.fori_loop(0, count, step, (first, blank))[1]
