"""The age that each white dwarf gives by itself, with the other stars fixing all else."""

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import softmax

from cmdjax.model.likelihood import explain
from cmdjax.model.names import WD_AGE
from cmdjax.model.population import populate
from cmdjax.model.stars import Stars
from cmdjax.model.tracks import families
from cmdjax.parallel import device_map, thread_map
from cmdjax.samplers.density import Space, parameters_of
from cmdjax.stage import Stage

_AGES_AT_ONCE, _STARS_AT_ONCE = 128, 16
# A few stars can afford smoother curves than many.
_FEWEST_AGES, _MOST_REPEATS = 4096, 8


def single_ages(
    points: Float[np.ndarray, "n dim"],
    space: Space,
    stars: Stars,
    chosen: Int[np.ndarray, " dwarf"],
    rng: np.random.Generator,
) -> tuple[Float[np.ndarray, " age"], Float[np.ndarray, "age dwarf"]]:
    """Log ages that span the prior evenly, and each chosen star's posterior probability at each.

    Each age is paired with a draw of the other parameters, which averages over them.
    """
    prior = space.problem.priors[WD_AGE]
    padded = np.resize(chosen, (-(-len(chosen) // _STARS_AT_ONCE), _STARS_AT_ONCE))
    groups = [stars.take(rows) for rows in padded]
    count = _FEWEST_AGES * max(_MOST_REPEATS // len(groups), 1)
    ages = np.linspace(float(prior.low), float(prior.high), count)
    draws = rng.choice(points, count).reshape(-1, _AGES_AT_ONCE, points.shape[-1])

    def weigh(task: tuple[np.ndarray, np.ndarray]) -> Float[np.ndarray, "age dwarf"]:
        return np.hstack([_log_density(*task, space, group) for group in groups])

    tasks = zip(draws, ages.reshape(len(draws), -1), strict=True)
    return ages, softmax(np.vstack(thread_map(weigh, tasks), dtype=float)[:, : len(chosen)], axis=0)


@Stage
def _log_density(
    points: Float[Array, "age dim"], ages: Float[Array, " age"], space: Space, stars: Stars
) -> Float[Array, "age star"]:
    """Each star's log likelihood, given that it is a catalogued white dwarf."""
    problem = space.problem

    def at(task: tuple[Array, Array]) -> Float[Array, " star"]:
        parameters = parameters_of(task[0], space) | {WD_AGE: task[1]}
        dwarfs = populate(families(parameters, problem)[1:], parameters, problem)
        terms = explain(dwarfs, dwarfs.segments[:-1, None], stars, problem.ingredients).on_segment
        return jax.nn.logsumexp(terms, axis=0)

    return device_map(at, (points, ages))
