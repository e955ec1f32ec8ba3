"""``metropolis`` with an age spread: chains of the Gibbs kernel."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cmdjax.samplers.chains import History, Start
from cmdjax.samplers.gibbs_kernel import Gibbs, GibbsState
from cmdjax.samplers.random_walk import FIRST_STEP
from cmdjax.samplers.recording import record, recorded
from cmdjax.samplers.seeds import Seed
from cmdjax.samplers.walking import StagedChains
from cmdjax.stage import Stage


class GibbsChains(StagedChains):
    name = "metropolis"
    uses_cohorts = False

    def __init__(self, start: Start, rng: np.random.Generator, decorrelate: bool = True) -> None:
        super().__init__(start, rng)
        self.decorrelate, self.stars = decorrelate, jax.device_put(self.finder.stars)
        count = self.finder.count
        steps = np.full(len(self.axes), FIRST_STEP / 2), np.full(count, FIRST_STEP / 2)
        self.states = [GibbsState(point, np.zeros(count), *steps) for point in self.points]

    def _block(
        self, state: GibbsState, count: int, gain: float, seed: Seed
    ) -> tuple[GibbsState, History]:
        kernel = Gibbs(self.space, self.stars, self._directions(self.decorrelate), self.jumps)
        last, block = _sweeps(seed, state, count, np.float64(gain), kernel)
        return jax.device_get(last), recorded(block, count)


@Stage
def _sweeps(
    seed: Seed, first: GibbsState, count: Int[Array, ""], gain: Float[Array, ""], kernel: Gibbs
) -> tuple[GibbsState, History]:
    def draw(state: GibbsState, key: Array) -> tuple[GibbsState, History]:
        state, swept = kernel.sweep(state, gain, key)
        statistics: dict = {
            "lp": swept.log_density,
            "acceptance_rate": swept.acceptance,
            "n_steps": jnp.array(len(state.point) + 5),
        }
        return state, History(swept.point, statistics, traits=swept.traits)  # type: ignore[arg-type]

    return record(draw, first, count, seed)
