"""``nuts``: No-U-Turn chains on the posterior with the masses integrated out."""

import numpy as np
from jaxtyping import Float

from cmdjax.samplers.chains import PAIR_ERROR_LIMIT, History, Start
from cmdjax.samplers.hamiltonian import HamiltonianChains
from cmdjax.samplers.nuts_block import Chain, nuts_block, value_and_gradient
from cmdjax.samplers.pairs import Listing
from cmdjax.samplers.recording import recorded
from cmdjax.samplers.seeds import Seed


class NutsChains(HamiltonianChains):
    name = "nuts"
    listing: Listing
    gradient = value_and_gradient

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        super().__init__(start, rng)
        if not self.space.problem.ingredients.model_error:
            self.reach = np.inf
        step_size = np.float64(len(self.axes) ** -0.25)
        self.states = [Chain(point, None, None, step_size) for point in self.points]
        self._cover(self.territory())

    def retune(self, history: History, pair_error: float, mixed: bool) -> bool:
        if self.stuck or not pair_error > PAIR_ERROR_LIMIT:
            return super().retune(history, pair_error, mixed)
        self.thoroughness *= 10
        self._learn(history)
        return True

    def _cover(self, points: Float[np.ndarray, "n dim"]) -> None:
        self.listing = self.finder.cover(points, self.space, self.thoroughness)
        self.states = [self._moved(state, state.point) for state in self.states]

    def _moved(self, state: Chain, point: Float[np.ndarray, " dim"]) -> Chain:
        value, gradient = value_and_gradient(point, self.space, self.listing.pairs)
        return Chain(point, value, gradient, state.step_size)

    def _block(self, state: Chain, count: int, gain: float, seed: Seed) -> tuple[Chain, History]:
        block = nuts_block(seed, state, count, self._tuning(gain), self.space, self.listing.pairs)
        (moved, log_density, slopes), statistics = recorded(block, count)
        points = state.point + moved @ self.axes.T
        gradients = self._unwhitened(slopes)
        last = Chain(points[-1], log_density[-1], gradients[-1], statistics["step_size"][-1])
        return last, History(points, statistics, gradient=gradients)
