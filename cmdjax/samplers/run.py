"""From a problem to draws: search, climb, warm up, then sample until the target is met."""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from cmdjax.grids import ModelTables
from cmdjax.model.problem import Problem
from cmdjax.model.stars import Stars
from cmdjax.samplers.chains import CHAINS, Chains
from cmdjax.samplers.density import CLUSTER_PARAMETERS, Space, parameters_at
from cmdjax.samplers.diagnostics import ess_bulk, r_hat
from cmdjax.samplers.modes import find_modes
from cmdjax.samplers.nuts import Transitions
from cmdjax.samplers.pairs import Listing, PairFinder
from cmdjax.samplers.search import search
from cmdjax.samplers.star_draws import draw_stars

# Called with what is going on, and how much of the sampling is done, from 0 to 1.
Report = Callable[[str, float], None]

R_HAT_LIMIT = 1.01
HIDDEN_R_HAT_LIMIT = 1.05
DIVERGENT_LIMIT = 0.01
# In log likelihood: how much what the pair list leaves out may vary over the posterior.
PAIR_ERROR_LIMIT = 0.3
DRAWS_PER_ESS_LIMIT = 40
_FEWEST_DRAWS = 100
_ATTEMPTS = 3
# The most extreme draws stand for almost none of the posterior, and only have to reveal a cliff.
_EXTREME_WEIGHT = 0.3


class Draws(NamedTuple):
    """The chains after warm-up, and what is needed to judge and to extend them."""

    transitions: Transitions
    parameters: dict[str, Float[np.ndarray, "chain draw *shape"]]
    mode: Int[np.ndarray, "chain draw"]
    pair_error: float
    space: Space
    listing: Listing
    seconds: float
    cpu_seconds: float


def sample_posterior(
    problem: Problem,
    stars: Stars,
    tables: ModelTables,
    ess: int,
    rng: np.random.Generator,
    report: Report,
) -> Draws:
    """Draw until every cluster parameter has a bulk ESS of ``ess``, or a cap is reached."""
    report("Searching the prior", 0.0)
    candidates = search(problem, stars, tables, rng)
    report("Climbing to the best fit", 0.0)
    finder = PairFinder(stars)
    chains = Chains(*find_modes(candidates, jax.device_put(problem), finder, rng), finder, rng)

    report("Warming up", 0.0)
    chains.warm_up()
    for attempts_left in reversed(range(_ATTEMPTS)):
        draws = _sample(chains, ess, attempts_left > 0, report)
        history = draws.transitions
        if chains.stuck or not attempts_left:
            break
        if draws.pair_error > PAIR_ERROR_LIMIT:
            chains.widen(history)
        elif _diverges(history):
            chains.acceptance = 1 - (1 - chains.acceptance) / 2.5
            chains.warm_up(history)
        else:
            break
    return draws


def _sample(chains: Chains, ess: int, may_retune: bool, report: Report) -> Draws:
    started, cpu_started = time.perf_counter(), time.process_time()
    cap = max(DRAWS_PER_ESS_LIMIT * ess // CHAINS, 10 * _FEWEST_DRAWS)
    history = chains.advance(_FEWEST_DRAWS)
    while True:
        parameters = parameters_at(np.asarray(history.state.point), chains.space)
        least_ess, worst_r_hat = _mixing(parameters)
        settled = least_ess >= ess and worst_r_hat <= R_HAT_LIMIT
        report("Sampling", min(least_ess / ess, 1.0))
        length = np.shape(history.energy)[1]
        if (
            chains.stuck
            or length >= cap
            or (settled and hidden_r_hat(history) <= HIDDEN_R_HAT_LIMIT)
        ):
            break
        # Stop early if even the cap would fall well short, once the run is long enough to tell.
        if length > 6 * _FEWEST_DRAWS and least_ess * cap / length < 0.7 * ess:
            break
        if may_retune and _diverges(history):
            break
        more = np.clip(1.05 * ess / least_ess - 1, 0.2, 1.0) * length
        block = chains.advance(min(int(more), cap - length))
        history = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), history, block)
    seconds = time.perf_counter() - started, time.process_time() - cpu_started

    mode, error = chains.nearest_mode(history.state.point), _pair_error(chains, history)
    return Draws(
        history,
        parameters,
        mode,
        error,
        chains.space,
        chains.listing,
        *seconds,
    )


def hidden_r_hat(history: Transitions) -> float:
    """The worst R-hat of any coordinate: nuisance parameters, and where the models are read."""
    return float(np.max([r_hat(x) for x in np.moveaxis(history.state.point, -1, 0)]))


def _mixing(parameters: dict[str, np.ndarray]) -> tuple[float, float]:
    """The least ESS and the worst R-hat of the cluster parameters, or else of other scalars."""
    moving = {name: x for name, x in parameters.items() if x.ndim == 2 and np.ptp(x) > 0}
    watched = [x for name, x in moving.items() if name in CLUSTER_PARAMETERS] or moving.values()
    return min(map(ess_bulk, watched), default=1.0), max(map(r_hat, watched), default=np.inf)


def _diverges(history: Transitions) -> bool:
    return bool(np.mean(history.diverging) > DIVERGENT_LIMIT)


def _pair_error(chains: Chains, history: Transitions) -> float:
    """The most that the listed likelihood's shortfall departs from its usual value."""
    points = chains.landmarks(np.concatenate(history.state.point))
    listed = draw_stars(points, chains.space, chains.listing, chains.rng)[1]
    shortfall = (chains.finder.log_likelihoods(points, chains.space) - listed).sum(axis=1)
    departure = np.abs(shortfall - np.median(shortfall))
    departure[len(points) - 2 * chains.free :] *= _EXTREME_WEIGHT
    return float(departure.max())
