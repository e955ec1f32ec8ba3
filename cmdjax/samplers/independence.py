"""``independence``: Metropolis-Hastings from one fitted proposal, with masses integrated out."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import softmax

from cmdjax.model.likelihood import PairList
from cmdjax.parallel import thread_map
from cmdjax.samplers.chains import CHAINS, PAIR_ERROR_LIMIT, Chains, History, Start
from cmdjax.samplers.density import Space, log_posterior
from cmdjax.samplers.nuts import NutsChains
from cmdjax.samplers.pairs import Listing
from cmdjax.samplers.proposal import Proposal, efficiency, log_mean_weight, pareto_k
from cmdjax.stage import stage

PARETO_K_LIMIT = 0.7
# Under this, NUTS gives more for the same work.
ACCEPTANCE_LIMIT = 0.15
_BATCH = 256
_ROUND = 4 * _BATCH
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 8
_GOOD_EFFICIENCY = 0.5
_HOPELESS_EFFICIENCY = 0.02
# Weights are flattened until this share of the points count, so that a poor start can improve.
_FITTED_EFFICIENCY = 0.1
_SCAN = 1024


class IndependenceChains(Chains):
    name = "independence"
    listing: Listing

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        super().__init__(start, rng)
        self.proposal = Proposal.around(self.modes, rng)
        self.listing = self.finder.cover(self.territory(), self.space)

    def warm_up(self) -> None:
        """Adaptive importance sampling. The last round is not fitted to: it judges the proposal."""
        for done in range(1, _MOST_ROUNDS + 1):
            points, _, log_weights = self._propose(_ROUND)
            resampled = self.rng.choice(_ROUND, (CHAINS, _BATCH), p=_flattened(log_weights))
            if done == _MOST_ROUNDS or (
                done >= _FEWEST_ROUNDS
                and not _HOPELESS_EFFICIENCY < efficiency(log_weights) < _GOOD_EFFICIENCY
            ):
                break
            self.proposal = self.proposal.refitted(points, _flattened(log_weights))
            if done % 2:
                territory = self.territory(History(points[resampled], {}))
                self.listing = self.finder.cover(territory, self.space, self.thoroughness)
        self.points = points[resampled[:, 0]]
        self.log_weights = log_weights
        # The acceptance that these weights imply is the mean of the lesser of two, over their mean.
        lesser = np.sort(softmax(log_weights)) @ np.arange(2 * _ROUND - 1, 0, -2) / _ROUND
        self.stuck = not lesser > ACCEPTANCE_LIMIT
        self.acceptance = lesser

    def first_draws(self, ess: int) -> int:
        # A chain that accepts a share a of its proposals has about a / (2 - a) of their ESS.
        return 100 if self.stuck else max(100, int(1.3 * ess * (2 / self.acceptance - 1) / CHAINS))

    def advance(self, count: int, gain: float = 0.0) -> History:
        points, log_density, log_weights = self._propose(CHAINS * count, self.points)
        self.log_weights = np.concatenate([self.log_weights, log_weights[CHAINS:]])
        # Row 0 holds each chain's present state.
        visited = _run_chains(log_weights.reshape(-1, CHAINS), self.rng)
        accepted = np.diff(visited, axis=1, prepend=0) > 0
        index = visited * CHAINS + np.arange(CHAINS)[:, None]
        self.points = points[index[:, -1]]
        statistics = {
            "lp": log_density[index],
            "acceptance_rate": accepted.astype(float),
            "n_steps": np.ones_like(index),
        }
        return History(points[index], statistics)

    def successor(self, history: History, pair_error: float) -> Chains | None:
        shape, acceptance = pareto_k(self.log_weights), history.statistics["acceptance_rate"].mean()
        if self.stuck or not (shape < PARETO_K_LIMIT and acceptance > ACCEPTANCE_LIMIT):
            chains = NutsChains(self.start, self.rng)
            chains.notes = (
                f"The independence proposal fits badly (Pareto k {shape:.2f}, acceptance "
                f"{acceptance:.0%}), so these draws are from NUTS, and there is no evidence.",
            )
            chains.warm_up()
            return chains
        if not pair_error > PAIR_ERROR_LIMIT:
            return None
        self.thoroughness *= 10
        self.listing = self.finder.cover(self.territory(history), self.space, self.thoroughness)
        self.warm_up()
        return self

    def evidence(self) -> tuple[float, float]:
        return log_mean_weight(self.log_weights)

    def _propose(
        self, count: int, first: Float[np.ndarray, "some dim"] | None = None
    ) -> tuple[Float[np.ndarray, "n dim"], Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
        """Points, with their log densities and log weights: ``first``, then ``count`` new ones."""
        points = self.proposal.draw(count, self.rng)
        points = points if first is None else np.concatenate([first, points])
        padded = np.resize(points, (-(-len(points) // _BATCH), _BATCH, points.shape[1]))
        values = thread_map(lambda x: _log_posteriors(x, self.space, self.listing.pairs), padded)
        log_density = np.concatenate(values, dtype=float)[: len(points)]
        log_density = np.nan_to_num(log_density, nan=-1e30, neginf=-1e30)
        return points, log_density, log_density - self.proposal.log_density(points)


@stage
def _log_posteriors(
    points: Float[Array, "batch dim"], space: Space, pairs: PairList
) -> Float[Array, " batch"]:
    return jax.lax.map(lambda point: log_posterior(point, space, pairs), points)


def _flattened(log_weights: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    powers = (0.7**n for n in range(60) if efficiency(0.7**n * log_weights) > _FITTED_EFFICIENCY)
    return softmax(next(powers, 0.0) * log_weights)


def _run_chains(
    log_weights: Float[np.ndarray, "1+draw chain"], rng: np.random.Generator
) -> Int[np.ndarray, "chain draw"]:
    """The row that each chain holds after each proposal."""
    log_weights = log_weights - log_weights.max()
    offers = np.pad(log_weights[1:], ((0, -(len(log_weights) - 1) % _SCAN), (0, 0)))
    rows = np.arange(1, 1 + len(offers))
    held, visited = (np.zeros(CHAINS, int), log_weights[0]), []
    for part in np.split(np.arange(len(offers)), len(offers) // _SCAN):
        luck = rng.exponential(size=(_SCAN, CHAINS))
        held, chosen = jax.device_get(_accept(held, (rows[part], offers[part], luck)))
        visited.append(chosen)
    return np.concatenate(visited)[: len(log_weights) - 1].T


@stage
def _accept(held: tuple[Array, Array], offers: tuple[Array, ...]) -> tuple[tuple, Array]:
    def decide(held: tuple[Array, Array], offer: tuple[Array, ...]) -> tuple[tuple, Array]:
        row, log_weight, luck = offer
        accepted = log_weight + luck > held[1]
        held = jnp.where(accepted, row, held[0]), jnp.where(accepted, log_weight, held[1])
        return held, held[0]

    return jax.lax.scan(decide, held, offers)
