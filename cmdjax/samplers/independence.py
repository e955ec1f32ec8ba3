"""``independence``: Metropolis-Hastings from one fitted proposal, with masses integrated out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import softmax

from cmdjax.model.likelihood import PairList
from cmdjax.model.population import LOG_NOTHING
from cmdjax.model.problem import Problem
from cmdjax.parallel import device_map, thread_map
from cmdjax.samplers import weights
from cmdjax.samplers.chains import CHAINS, PAIR_ERROR_LIMIT, Chains, History, Start, join, stack
from cmdjax.samplers.density import Space, log_posterior
from cmdjax.samplers.nuts import NutsChains
from cmdjax.samplers.pairs import Listing
from cmdjax.samplers.proposal import Proposal, refit
from cmdjax.samplers.recording import BLOCK, where
from cmdjax.samplers.seeds import Seed, key_of, new_seed
from cmdjax.stage import Stage

PARETO_K_LIMIT = 0.7
# Under this, NUTS gives more for the same work.
ACCEPTANCE_LIMIT = 0.15
_BLOCKS_PER_ROUND = 8
_MOST_ROUNDS = 12
_GOOD_EFFICIENCY = 0.6


class _Offer(NamedTuple):
    point: Any
    log_density: Any
    log_weight: Any


class _StandIn(NutsChains):
    def __init__(
        self,
        start: Start,
        rng: np.random.Generator,
        reason: str = "No independence proposal fits the many parameters of the model error",
    ) -> None:
        super().__init__(start, rng)
        loss = ", and there is no evidence" * (self.space.problem.ingredients.populations == 1)
        self.notes = (f"{reason}, so these draws are from NUTS{loss}.",)


class IndependenceChains(Chains):
    name = "independence"
    listing: Listing

    @classmethod
    def suited_to(cls, problem: Problem) -> type[Chains]:
        return _StandIn if problem.ingredients.model_error else cls

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        super().__init__(start, rng)
        self.proposal = Proposal.around(self.modes, rng)
        self.listing = self.finder.cover(self.territory(), self.space)

    def warm_up(self) -> None:
        """Adaptive importance sampling. The last round is not fitted to: it judges the proposal."""
        nowhere = _Offer(self.points[0], *np.full(2, LOG_NOTHING))
        for done in range(1, _MOST_ROUNDS + 1):
            seeds = [new_seed(self.rng) for _ in range(_BLOCKS_PER_ROUND)]
            offers = join(thread_map(lambda seed: self._block(nowhere, seed)[0], seeds), 0)
            self.log_weights = offers.log_weight.astype(float)
            is_good = done > 1 and weights.efficiency(self.log_weights) > _GOOD_EFFICIENCY
            if is_good or done == _MOST_ROUNDS:
                break
            # On the host like the first proposal, or `_offer` would be compiled a second time.
            self.proposal = jax.device_get(refit(self.proposal, offers.point, offers.log_weight))
            if done % 2:
                self._cover(History(self._resample(offers, (CHAINS, BLOCK)).point, {}))
        self.states = [self._resample(offers, None) for _ in range(CHAINS)]
        self.acceptance = weights.acceptance(self.log_weights)
        self.stuck = not self.acceptance > ACCEPTANCE_LIMIT

    def first_draws(self, ess: int) -> int:
        # A chain that accepts a share a of its proposals has about a / (2 - a) of their ESS.
        return 1 if self.stuck else int(1.2 * ess * (2 / self.acceptance - 1) / CHAINS) + 1

    def advance(self, count: int, gain: float = 0.0) -> History:
        """In whole blocks, so by ``count`` draws or a few more."""
        streams = self.rng.spawn(CHAINS)

        def run(chain: int) -> tuple[_Offer, _Offer, np.ndarray]:
            held, blocks = self.states[chain], []
            for _ in range(0, count, BLOCK):
                blocks.append(self._block(held, new_seed(streams[chain])))
                held = _Offer(*(x[-1] for x in blocks[-1][1]))
            return join(blocks, 0)

        offers, held, accepted = stack(thread_map(run, range(CHAINS)))
        self.states = [_Offer(*(x[chain, -1] for x in held)) for chain in range(CHAINS)]
        self.points = held.point[:, -1]
        self.log_weights = np.append(self.log_weights, offers.log_weight)
        statistics = {
            "lp": held.log_density,
            "acceptance_rate": accepted.astype(float),
            "n_steps": np.ones(accepted.shape, int),
        }
        return History(held.point.astype(float), statistics)

    def retune(self, history: History, pair_error: float, mixed: bool) -> bool:
        if self.stuck:
            return False
        if pair_error > PAIR_ERROR_LIMIT:
            self.thoroughness *= 10
        elif mixed and self._fault(history) is None:
            return False
        self._cover(history)
        self.warm_up()
        return True

    def fallback(self, history: History, mixed: bool) -> Chains | None:
        fault = self._fault(history) or (None if mixed else "its chains did not mix")
        reason = f"The independence proposal fits badly ({fault})"
        return None if fault is None else _StandIn(self.start, self.rng, reason)

    def evidence(self) -> tuple[float, float]:
        return weights.log_mean_weight(self.log_weights)

    def _fault(self, history: History) -> str | None:
        shape = weights.pareto_k(self.log_weights)
        acceptance = history.statistics["acceptance_rate"].mean()
        fits = shape < PARETO_K_LIMIT and acceptance > ACCEPTANCE_LIMIT and not self.stuck
        return None if fits else f"Pareto k {shape:.2f}, acceptance {acceptance:.0%}"

    def _cover(self, history: History) -> None:
        self.listing = self.finder.cover(self.territory(history), self.space, self.thoroughness)

    def _resample(self, offers: _Offer, shape: tuple[int, ...] | None) -> _Offer:
        chosen = self.rng.choice(len(self.log_weights), shape, p=softmax(self.log_weights))
        return _Offer(*(x[chosen] for x in offers))

    def _block(self, held: _Offer, seed: Seed) -> tuple[_Offer, _Offer, np.ndarray]:
        return jax.device_get(_offer(seed, held, self.proposal, self.space, self.listing.pairs))


@Stage
def _offer(
    seed: Seed, held: _Offer, proposal: Proposal, space: Space, pairs: PairList
) -> tuple[_Offer, _Offer, Array]:
    """A block of proposals, what the chain holds after each, and whether it accepted that one."""
    for_points, for_luck = jax.random.split(key_of(seed))
    points = proposal.draw(for_points, BLOCK)
    log_density = device_map(lambda point: log_posterior(point, space, pairs), points)
    log_density = jnp.nan_to_num(log_density, nan=LOG_NOTHING, neginf=LOG_NOTHING)
    offers = _Offer(points, log_density, log_density - proposal.log_density(points))

    def decide(held: _Offer, turn: tuple[_Offer, Array]) -> tuple[_Offer, tuple[_Offer, Array]]:
        offer, luck = turn
        accepted = offer.log_weight - held.log_weight > -luck
        held = where(accepted, offer, held)
        return held, (held, accepted)

    luck = jax.random.exponential(for_luck, (BLOCK,))
    return offers, *jax.lax.scan(decide, held, (offers, luck))[1]
