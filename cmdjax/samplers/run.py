"""From a problem to draws: search, climb, warm up, then sample until the target is met."""

import time
from pkgutil import resolve_name

import numpy as np

from cmdjax.model.names import cluster_names
from cmdjax.model.problem import Problem, on_device
from cmdjax.options import SAMPLERS, FitOptions
from cmdjax.preparation import Prepared
from cmdjax.progress import Report
from cmdjax.samplers.chains import CHAINS, PAIR_ERROR_LIMIT, Chains, History, Start, join
from cmdjax.samplers.cohort_check import (
    COHORT_ERROR_LIMIT,
    can_take_more_cohorts,
    cohort_error,
    with_more_cohorts,
    with_pool,
)
from cmdjax.samplers.density import Space, parameters_at
from cmdjax.samplers.diagnostics import ess_bulk, r_hat
from cmdjax.samplers.draws import Draws
from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.modes import find_modes
from cmdjax.samplers.ordering import in_order
from cmdjax.samplers.pair_check import check_pairs
from cmdjax.samplers.pairs import PairFinder
from cmdjax.samplers.search import search, search_bright_stars

R_HAT_LIMIT = 1.01
HIDDEN_R_HAT_LIMIT = 1.05
DRAWS_PER_ESS_LIMIT = 40
_LOWEST_CAP = 1000
_LONG_ENOUGH_TO_TELL = 600
_LONG_ENOUGH_TO_RETUNE = 400
_ATTEMPTS = 4
_STAND_IN_DRAWS = 2000
# Draws of each chain for one effective draw.
_SLOW_MIXING = 0.6


class _TooFewCohorts(Exception):
    """The age spread needs more of them, so the run starts again."""


def find_start(
    prepared: Prepared, options: FitOptions, rng: np.random.Generator, report: Report
) -> Start:
    """The posterior's modes, from which every sampler starts."""
    report("Searching the prior", 0.0)
    candidates = search(prepared.problem, prepared.stars, prepared.tables, rng)
    rivals = search_bright_stars(prepared.problem, prepared.stars, prepared.tables, rng)
    report("Climbing to the best fit", 0.0)
    candidates, problem = in_order(
        np.vstack([candidates[:1], rivals, candidates[1:]]), prepared.problem
    )
    problem, finder = on_device(with_pool(problem, candidates[0])), PairFinder(prepared.stars)
    gradient = _sampler(options, problem).gradient
    modes, space = find_modes(candidates, problem, finder, rng, gradient, len(rivals))
    problem = on_device(with_pool(problem, modes[0].centre))
    return Start(modes, space._replace(problem=problem), finder)


def sample_posterior(
    start: Start, options: FitOptions, rng: np.random.Generator, report: Report
) -> Draws:
    """Draw until every cluster parameter has the bulk ESS asked for, or a cap is reached."""
    sampler = _sampler(options, start.space.problem)
    while True:
        try:
            return _with_fallback(sampler, start, options, rng, report)
        except _TooFewCohorts:
            start = start._replace(space=with_more_cohorts(start.space))


def _sampler(options: FitOptions, problem: Problem) -> type[Chains]:
    return resolve_name(f"cmdjax.samplers.{SAMPLERS[options.sampler]}").suited_to(problem)


def _with_fallback(
    sampler: type[Chains],
    start: Start,
    options: FitOptions,
    rng: np.random.Generator,
    report: Report,
) -> Draws:
    if sampler.uses_cohorts and can_take_more_cohorts(start.space):
        report("Checking the age nodes", 0.0)
        # The mode's own shape stands in for draws, which spares a warm-up with too few.
        _check_cohorts(start.modes[0].draw(_STAND_IN_DRAWS, rng), start.space, start.finder, rng)
    switches = {} if options.decorrelation else {"decorrelate": False}
    draws = _last_attempt(sampler(start, rng, **switches), options.ess, report)
    other = draws.chains.fallback(draws.history, draws.mixed)
    return _last_attempt(other, options.ess, report) if other else draws


def _check_cohorts(
    points: np.ndarray, space: Space, finder: PairFinder, rng: np.random.Generator
) -> float:
    error = cohort_error(points, space, finder, rng)
    if error > COHORT_ERROR_LIMIT and can_take_more_cohorts(space):
        raise _TooFewCohorts
    return error


def _last_attempt(chains: Chains, ess: int, report: Report) -> Draws:
    report("Warming up", 0.0)
    chains.warm_up()
    for _ in range(_ATTEMPTS - 1):
        draws = _sample(chains, ess, True, report)
        if not chains.retune(draws.history, draws.check.error, draws.mixed):
            return draws
    return _sample(chains, ess, False, report)


def _sample(chains: Chains, ess: int, may_retune: bool, report: Report) -> Draws:
    started, cpu_started = time.perf_counter(), time.process_time()
    cap = max(DRAWS_PER_ESS_LIMIT * ess // CHAINS, _LOWEST_CAP)
    history = chains.advance(chains.first_draws(ess))
    parameters, coarseness = parameters_at(history.point, chains.space), 0.0
    if chains.uses_cohorts and chains.space.problem.ingredients.age_spread:
        points = np.concatenate(history.point)
        coarseness = _check_cohorts(points, chains.space, chains.finder, chains.rng)
    while True:
        check = None
        least_ess, worst_r_hat = _mixing(parameters)
        mixed = least_ess >= ess and worst_r_hat <= R_HAT_LIMIT
        mixed = mixed and hidden_r_hat(history) <= HIDDEN_R_HAT_LIMIT
        report("Sampling", min(least_ess / ess, 1.0))
        length = history.point.shape[1]
        hopeless = length > _LONG_ENOUGH_TO_TELL and least_ess * cap / length < 0.5 * ess
        if mixed or chains.stuck or hopeless or length >= cap or (may_retune and history.diverges):
            break
        if may_retune and length >= _LONG_ENOUGH_TO_RETUNE and length / least_ess > chains.patience:
            break
        # A long run is not worth finishing on a pair list that it has already outgrown.
        if (
            may_retune
            and chains.listing
            and length / least_ess > _SLOW_MIXING
            and least_ess < ess / 2
        ):
            check = check_pairs(chains, history)
            if check.error > PAIR_ERROR_LIMIT:
                break
        more = np.clip(1.05 * ess / least_ess - 1, 0.2, 1.0) * length
        block = chains.advance(min(int(more), cap - length))
        history = join([history, block], 1)
        parameters = join([parameters, parameters_at(block.point, chains.space)], 1)
    seconds = time.perf_counter() - started, time.process_time() - cpu_started

    mode = Jumps.between(chains.modes, chains.free).nearest(history.point)
    check = check or check_pairs(chains, history)
    return Draws(chains, history, parameters, mode, check, mixed, *seconds, coarseness)


def hidden_r_hat(history: History) -> float:
    """The worst R-hat of any coordinate: nuisance parameters, and where the models are read."""
    return float(np.max([r_hat(x) for x in np.moveaxis(history.point, -1, 0)]))


def _mixing(parameters: dict[str, np.ndarray]) -> tuple[float, float]:
    """The least ESS and the worst R-hat of the cluster parameters, or else of other scalars."""
    moving = {name: x for name, x in parameters.items() if x.ndim == 2 and np.ptp(x) > 0}
    watched = [moving[name] for name in cluster_names(moving)] or moving.values()
    return min(map(ess_bulk, watched), default=1.0), max(map(r_hat, watched), default=np.inf)
