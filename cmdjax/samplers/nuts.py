"""``nuts``: No-U-Turn chains on the posterior with the masses integrated out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from cmdjax.model.likelihood import PairList
from cmdjax.samplers.chains import PAIR_ERROR_LIMIT, Chains, History, Start, record, recorded
from cmdjax.samplers.density import Space, shared_value_and_gradient, value_and_gradient
from cmdjax.samplers.hamiltonian import HamiltonianChains
from cmdjax.samplers.pairs import Listing
from cmdjax.samplers.trajectory import State, Tuning, times, transition
from cmdjax.stage import stage


class _Chain(NamedTuple):
    point: Any
    log_density: Any
    gradient: Any
    step_size: Any


class NutsChains(HamiltonianChains):
    name = "nuts"
    listing: Listing

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        super().__init__(start, rng)
        if not self.space.problem.ingredients.model_error:
            self.reach = np.inf
        step_size = np.float64(len(self.axes) ** -0.25)
        self.states = [_Chain(point, None, None, step_size) for point in self.points]
        self._cover(self.territory())

    def successor(self, history: History, pair_error: float) -> Chains | None:
        if self.stuck or not pair_error > PAIR_ERROR_LIMIT:
            return super().successor(history, pair_error)
        self.thoroughness *= 10
        self._learn(history)
        return self

    def _cover(self, points: Float[np.ndarray, "n dim"]) -> None:
        self.listing = self.finder.cover(points, self.space, self.thoroughness)
        self.states = [self._moved(state, state.point) for state in self.states]

    def _moved(self, state: _Chain, point: Float[np.ndarray, " dim"]) -> _Chain:
        value, gradient = jax.device_get(value_and_gradient(point, self.space, self.listing.pairs))
        return _Chain(point, value, gradient, state.step_size)

    def _block(
        self, state: _Chain, count: int, gain: float, seed: np.ndarray
    ) -> tuple[_Chain, History]:
        block = _nuts_block(seed, state, count, self._tuning(gain), self.space, self.listing.pairs)
        (moved, log_density, slopes), statistics = recorded(block, count)
        points = state.point + moved @ self.axes.T
        gradients = np.linalg.solve(self.axes.T, slopes.T).T
        last = _Chain(points[-1], log_density[-1], gradients[-1], statistics["step_size"][-1])
        return last, History(points, statistics, gradient=gradients)


@stage
def _nuts_block(
    seed: UInt32[Array, " 2"],
    start: _Chain,
    count: Int[Array, ""],
    tuning: Tuning,
    space: Space,
    pairs: PairList,
) -> tuple[State, dict[str, Array]]:
    """Its points are steps from ``start`` along the axes, and its gradients are along them too."""

    def whitened(moved: Float[Array, " dim"]) -> tuple[Array, Array]:
        point = start.point + times(tuning.axes, moved)
        value, gradient = shared_value_and_gradient(point, space, pairs)
        return value, times(gradient, tuning.axes)

    def step(carry: tuple[State, Array], key: Array) -> tuple[tuple[State, Array], Any]:
        state, statistics = transition(whitened, *carry, tuning, key)
        return (state, statistics["step_size"]), (state, statistics)

    first = State(
        jnp.zeros_like(start.point), start.log_density, times(start.gradient, tuning.axes)
    )
    return record(step, (first, start.step_size), count, seed)[1]
