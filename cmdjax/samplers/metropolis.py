"""``metropolis``: chains of the blocked kernel, and the staged burn-in that tunes it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cmdjax.model.latent import best_frame
from cmdjax.model.problem import Problem
from cmdjax.model.ruler import mass_ruler
from cmdjax.model.stars import Stars
from cmdjax.parallel import thread_map
from cmdjax.samplers.blocked_kernel import (
    BlockedMetropolis,
    Decorrelation,
    MetropolisState,
    regressors,
)
from cmdjax.samplers.chains import Chains, History, Start
from cmdjax.samplers.density import Space, lay_out
from cmdjax.samplers.gibbs import GibbsChains
from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.recording import record, recorded
from cmdjax.samplers.seeds import Seed
from cmdjax.samplers.track_choices import TrackChoices, list_choices
from cmdjax.samplers.walking import StagedChains
from cmdjax.stage import Stage

# Where sweeps are short, several make one draw, which spares memory and the stars' table.
_MOVES_PER_DRAW = 20
# Of the heaviest mass alive: stars this close to it are measured from it.
_EVOLVED_WITHIN = 0.1


class _Target(NamedTuple):
    space: Space
    stars: Stars
    choices: TrackChoices
    decorrelation: Decorrelation


class MetropolisChains(StagedChains):
    name = "metropolis"

    def __init__(self, start: Start, rng: np.random.Generator, decorrelate: bool = True) -> None:
        super().__init__(start, rng)
        self.decorrelate = decorrelate
        self._learn(None)
        kernel = BlockedMetropolis(*self.target)
        self.states = [kernel.init(None, 0, point) for point in self.points]

    @classmethod
    def suited_to(cls, problem: Problem) -> type[Chains]:
        return GibbsChains if problem.ingredients.age_spread else cls

    def _learn(self, history: History | None) -> None:
        points = np.concatenate([self.territory(history), self.territory(history)])
        if history is not None:
            super()._learn(history)
        setting = self.space, *list_choices(points[: len(points) // 2], self.space, self.finder)
        frames = thread_map(lambda point: _best_masses(point, *setting, self.decorrelate), points)
        self.target = _Target(*setting, jax.device_put(self._regress(points, frames)))

    def _regress(self, points: Float[np.ndarray, "n dim"], frames: list[tuple]) -> Decorrelation:
        """Each star's mass on the cluster's parameters, and each parameter on those before it.

        Best masses stand in for the chain's own, whose noise would add up over many stars.
        """
        beyond_last, widths, first = (np.array(x, float) for x in zip(*frames, strict=True))
        evolved = (beyond_last.mean(axis=0) > _EVOLVED_WITHIN * first.mean()) & self.decorrelate
        masses = beyond_last - ~evolved * first[:, None, None]
        origin = points[:, : self.free].mean(axis=0)
        terms = np.asarray(regressors(points[:, : self.free] - origin))
        solver = np.linalg.pinv(terms - terms.mean(axis=0))
        slopes = np.tensordot(masses, solver, (0, 1)) * self.decorrelate
        centre = masses.mean(axis=0) - slopes @ terms.mean(axis=0)
        width, directions = np.median(widths, axis=0), self._directions(self.decorrelate)
        return Decorrelation(
            origin, centre, slopes, width, evolved.astype(float), directions, self.decorrelate
        )

    def _block(
        self, state: MetropolisState, count: int, gain: float, seed: Seed
    ) -> tuple[MetropolisState, History]:
        last, block = _sweeps(seed, state, count, np.float64(gain), self.jumps, self.target)
        return jax.device_get(last), recorded(block, count)


@Stage
def _best_masses(
    point: Float[Array, " dim"],
    space: Space,
    stars: Stars,
    choices: TrackChoices,
    by_cooling: Bool[Array, ""],
) -> tuple[Float[Array, "star track"], Float[Array, "star track"], Float[Array, ""]]:
    """The mean and sd of each star's mass on every track, and the ruler's first mass."""
    population, tracks = lay_out(point, space)
    ruler = mass_ruler(tracks, by_cooling)
    count, options = np.size(stars.brightness), np.shape(choices.nearby)[1]

    def on(track: Int[Array, ""]) -> tuple[Array, Array]:
        assignment = choices.assignment(jnp.full(count, track))
        return best_frame(assignment, population, ruler, stars, space.problem.ingredients)

    centre, width = jax.lax.map(on, jnp.arange(options))
    return centre.T, width.T, ruler.start[0]


@Stage
def _sweeps(
    seed: Seed,
    first: MetropolisState,
    count: Int[Array, ""],
    gain: Float[Array, ""],
    jumps: Jumps,
    on: _Target,
) -> tuple[MetropolisState, History]:
    kernel, sweeps = BlockedMetropolis(*on), -(-_MOVES_PER_DRAW // len(first.point))

    def sweep(state: MetropolisState, _: None) -> tuple[MetropolisState, Array]:
        state = kernel.sample(state, (gain,))
        return state, state.acceptance

    def draw(state: MetropolisState, key: Array) -> tuple[MetropolisState, History]:
        def log_density(point: Float[Array, " dim"]) -> Float[Array, ""]:
            prior, placed = kernel.evaluate(point, state)
            return prior + placed.log_density.sum()

        state, acceptance = jax.lax.scan(sweep, state._replace(rng_key=key), length=sweeps)
        point = jumps.make(log_density, state.point, state.log_density, state.rng_key)
        statistics: dict = {
            "lp": state.log_density,
            "acceptance_rate": acceptance.mean(),
            "n_steps": jnp.array(sweeps * (len(state.point) + 1)),
        }
        return state._replace(point=point, rng_key=None), History(
            state.point, statistics, state.place
        )

    return record(draw, first, count, seed)
