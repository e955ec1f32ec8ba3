"""``tempering``: each chain is the coldest of a ladder of replicas, and also moves by NUTS."""

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from cmdjax.model.likelihood import all_pairs
from cmdjax.model.stars import Stars
from cmdjax.parallel import device_map, thread_map
from cmdjax.samplers.chains import CHAINS, History, Start, join
from cmdjax.samplers.density import Space, lay_out, log_prior
from cmdjax.samplers.ladder import Replicas, Rungs, evened, first_betas, temper
from cmdjax.samplers.nuts import NutsChains
from cmdjax.samplers.nuts_block import Chain, value_and_gradient
from cmdjax.samplers.seeds import Seed, key_of, new_seed
from cmdjax.stage import Stage

_MOVES_PER_DRAW = 8
# (draws, step-size gain); the powers are evened out after each.
_TUNING = ((10, 0.8), (15, 0.5), (25, 0.3), (50, 0.1))
# A replica has left the pair list if that understates its log density by this much.
_UNLISTED = 1.5
_MOST_STRAYS = 32
_CLIMBS = 6


class TemperingChains(NutsChains):
    """``strays`` are where swaps have taken a chain that its pair list did not reach."""

    name = "tempering"

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        self.strays: list[np.ndarray] = []
        super().__init__(start, rng)
        self.blocks, self.examined = self.finder.in_blocks(), 0
        precision, free = np.linalg.inv(self.axes @ self.axes.T), self.free
        # Each block moves with the other held still, because heat widens them very differently.
        directions = np.zeros_like(precision)
        for part in (slice(free), slice(free, None)):
            directions[part, part] = np.linalg.cholesky(np.linalg.inv(precision[part, part])).T
        self.rungs = Rungs(first_betas(), directions[:free], directions[free:])
        self.ladders = [Replicas.at(point, self.rungs) for point in self.points]

    def warm_up(self, history: History | None = None) -> None:
        for count, gain in _TUNING if history is None else ():
            swap_rates = np.mean([self._temper(gain) for _ in range(count)], axis=(0, 1))
            self.rungs = self.rungs._replace(betas=evened(self.rungs.betas, swap_rates))
        super().warm_up(history)

    def advance(self, count: int, gain: float = 0.0) -> History:
        draws = []
        for _ in range(count):
            swap_rates = self._temper(0.0)
            draws.append(draw := super().advance(1, gain))
            draw.statistics["swap_rate"] = swap_rates.mean(axis=1, keepdims=True)
            draw.statistics["n_steps"] += _MOVES_PER_DRAW * (swap_rates.shape[1] + 1)
        return join(draws, 1)

    def retune(self, history: History, pair_error: float, mixed: bool) -> bool:
        if not self._adopt_strays():
            return super().retune(history, pair_error, mixed)
        self._learn(history)
        return True

    def _temper(self, gain: float) -> Float[np.ndarray, "chain gap"]:
        """Move each ladder from its chain's point, and the chain to where the coldest ends up."""
        seeds = [new_seed(self.rng) for _ in range(CHAINS)]

        def run(chain: int) -> tuple[Replicas, np.ndarray, Chain]:
            state, (points, prior, likelihood, steps) = self.states[chain], self.ladders[chain]
            first = Replicas(
                np.vstack([state.point, points[1:]]), prior, np.r_[np.nan, likelihood[1:]], steps
            )
            setting = self.rungs, _MOVES_PER_DRAW, np.float64(gain), self.space, *self.blocks
            ladder, swap_rates = jax.device_get(_moves(seeds[chain], first, *setting))
            point = ladder.point[0].astype(float)
            listed = value_and_gradient(point, self.space, self.listing.pairs)
            return ladder, swap_rates, Chain(point, *listed, state.step_size)

        self.ladders, swap_rates, self.states = map(
            list, zip(*thread_map(run, range(CHAINS)), strict=True)
        )
        self.points = np.array([state.point for state in self.states])
        whole = np.array([x.log_prior[0] + x.log_likelihood[0] for x in self.ladders])
        unlisted = whole - [state.log_density for state in self.states] > _UNLISTED
        if unlisted.any():
            self.strays += list(self.points[unlisted])
            self._cover(self.covered)
        return np.array(swap_rates)

    def _cover(self, points: Float[np.ndarray, "n dim"]) -> None:
        self.covered = points
        super()._cover(np.vstack([points, *self.strays[-_MOST_STRAYS:]]))

    def _learn(self, history: History) -> None:
        self._adopt_strays()
        super()._learn(history)

    def _adopt_strays(self) -> bool:
        """Whether the new strays have led to a mode that the search missed."""
        fresh, self.examined = np.array(self.strays[self.examined :]), len(self.strays)
        return len(fresh) > 0 and self._adopt_modes(self.rng.permutation(fresh)[:_CLIMBS])


@Stage
def _moves(
    seed: Seed,
    first: Replicas,
    rungs: Rungs,
    count: Int[Array, ""],
    gain: Float[Array, ""],
    space: Space,
    blocks: Stars,
    real: Float[Array, "block row"],
) -> tuple[Replicas, Float[Array, " gap"]]:
    def parts(point: Float[Array, " dim"]) -> tuple[Array, Array]:
        # Hot replicas roam too far for any pair list.
        population, ingredients = lay_out(point, space)[0], space.problem.ingredients
        each = device_map(lambda stars: all_pairs(population, stars, ingredients)[0], blocks)
        return log_prior(point, space), (each * real).sum()

    return temper(parts, first, rungs, count, gain, key_of(seed))
