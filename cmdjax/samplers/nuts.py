"""``nuts``: No-U-Turn chains on the posterior with the masses integrated out."""

import jax
import numpy as np
from jaxtyping import Float

from cmdjax.samplers.chains import PAIR_ERROR_LIMIT, History, Start
from cmdjax.samplers.hamiltonian import HamiltonianChains
from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.modes import more_modes
from cmdjax.samplers.nuts_block import Chain, nuts_block, value_and_gradient
from cmdjax.samplers.pairs import Listing
from cmdjax.samplers.recording import recorded
from cmdjax.samplers.seeds import Seed

_RECENT_DRAWS = 50


class NutsChains(HamiltonianChains):
    name = "nuts"
    listing: Listing
    gradient = value_and_gradient
    patience = 2.0

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        super().__init__(start, rng)
        if not self.space.problem.ingredients.model_error:
            self.reach = np.inf
        step_size = np.float64(len(self.axes) ** -0.25)
        self.states = [Chain(point, None, None, step_size) for point in self.points]
        self._cover(self.territory())

    def retune(self, history: History, pair_error: float, mixed: bool) -> bool:
        crawls = not (mixed or history.diverges) and self.free > 0
        outgrown = pair_error > PAIR_ERROR_LIMIT
        if self.stuck or not (outgrown or crawls):
            return super().retune(history, pair_error, mixed)
        # A chain may have wandered into a mode that the search missed.
        wandered = crawls and self._adopt_modes(history.point[:, -_RECENT_DRAWS:].mean(axis=1))
        if outgrown:
            self.thoroughness *= 10
        elif wandered or self.patience < np.inf:
            self.jumps = Jumps.along_ridge(self.modes, self.free, history.point)
            self.patience = np.inf
        else:
            return False
        self._learn(history)
        return True

    def _adopt_modes(self, starts: Float[np.ndarray, "n dim"]) -> bool:
        """Climb from these points, and say whether that found a new mode."""
        known = self.modes
        self.modes = more_modes(
            starts, known, self.space, self.finder, self.rng, value_and_gradient
        )
        if is_new := bool({id(mode) for mode in self.modes} - {id(mode) for mode in known}):
            self.jumps = Jumps.between(self.modes, self.free)
        return is_new

    def _cover(self, points: Float[np.ndarray, "n dim"]) -> None:
        self.listing = self.finder.cover(points, self.space, self.thoroughness)
        self.states = [
            Chain(point, *value_and_gradient(point, self.space, self.listing.pairs), step_size)
            for point, _, _, step_size in self.states
        ]

    def _block(self, state: Chain, count: int, gain: float, seed: Seed) -> tuple[Chain, History]:
        each, setting = 1 + self.jumps.per_draw, (self.jumps, self.space, self.listing.pairs)
        block = nuts_block(seed, state, count * each, self._tuning(gain), *setting)
        draws, statistics = jax.tree.map(
            lambda x: x[each - 1 :: each], recorded(block, count * each)
        )
        draws = draws._replace(gradient=self._unwhitened(draws.gradient))
        history = History(draws.point.astype(float), statistics, gradient=draws.gradient)
        return Chain(*(x[-1] for x in draws)), history
