"""A spread of ages as a few cohorts, each a narrow normal in age about one isochrone.

Within a cohort the tracks drift linearly with age, so that integral stays in closed form and no
gap opens between cohorts, however small the errors.
"""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.optimize import brentq
from scipy.special import softmax

from cmdjax.model.mixture import each_population
from cmdjax.model.names import SPREAD
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.tracks import Family, cluster_of, families, measure
from cmdjax.stellar.isochrone import isochrone
from cmdjax.stellar.models import Models

# Cohorts to start from. The scatter of model error often hides a spread well enough for three.
USUAL_AGE_NODES, FEWEST_AGE_NODES = 9, 3
# Of the spacing. Their sum then ripples by 0.5%.
_COHORT_WIDTH = 0.55
_FURTHEST_SD = 3.6
# Stars are pooled below this share of the heaviest mass that is alive among the oldest.
_UNEVOLVED, _OLDEST_SD, _SPREAD_MARGIN = 0.82, 2.5, 0.02
# Between these log ages the limit falls to nothing, because stars still reach the main sequence.
_SETTLING = 7.8, 8.3


class AgeNodes(NamedTuple):
    """Normals of sd ``width``, whose weighted sum is close to a unit normal."""

    centres: Float[np.ndarray, " node"]
    weights: Float[np.ndarray, " node"]
    width: float


@cache
def age_nodes(count: int) -> AgeNodes:
    spacing = min(2.2 / count**0.5, 2 * _FURTHEST_SD / (count - 1))
    centres, width = spacing * (np.arange(count) - (count - 1) / 2), _COHORT_WIDTH * spacing

    def weights(variance: float) -> Float[np.ndarray, " node"]:
        return softmax(-0.5 * centres**2 / variance)

    exact = brentq(lambda variance: weights(variance) @ centres**2 + width**2 - 1, 0.1, 10)
    return AgeNodes(centres, weights(exact), width)


def all_families(parameters: Parameters, problem: Problem) -> tuple[Family, Family]:
    """The tracks of every cohort. Several populations have a leading axis."""
    ingredients = problem.ingredients
    if ingredients.one_isochrone:
        return families(parameters, problem)

    def of_one(own: Parameters) -> tuple[Family, ...]:
        if not ingredients.age_spread:
            return _labelled(own, problem)
        nodes = age_nodes(ingredients.age_nodes)
        if ingredients.model_error:
            return _with_unevolved_pooled(nodes, own, problem)
        return tuple(_merged(family, nodes) for family in at_ages(nodes.centres, own, problem))

    return each_population(of_one, parameters, ingredients)


def at_ages(
    z: Float[ArrayLike, " age"], parameters: Parameters, problem: Problem, masses: Any = None
) -> tuple[Family, ...]:
    """The families at ``z`` sd from the mean age, on a leading axis, each within its ``masses``."""
    return jax.vmap(lambda age, own: _labelled(parameters | {"log_age": age}, problem, own))(
        _ages(z, parameters, problem), masses
    )


def _ages(z: Float[ArrayLike, " age"], parameters: Parameters, problem: Problem) -> Array:
    grid = problem.models.log_age
    return jnp.clip(parameters["log_age"] + parameters[SPREAD] * z, grid[0], grid[-1])


def _labelled(parameters: Parameters, problem: Problem, masses: Any = None) -> tuple[Family, ...]:
    """With the traits that tell cohorts apart, and with every array given for each track."""

    def label(family: Family) -> Family:
        tracks, nodes = family.log_density.shape
        traits = family.traits._replace(
            log_age=parameters["log_age"], population=parameters.get("population", 1.0)
        )
        return family._replace(
            mass_step=jnp.broadcast_to(family.mass_step, (tracks, nodes - 1)),
            traits=jax.tree.map(lambda x: jnp.broadcast_to(x, (tracks, nodes)), traits),
        )

    return tuple(map(label, families(parameters, problem, masses)))


def _merged(by_age: Family, nodes: AgeNodes) -> Family:
    def drift(x: Float[Array, "age *rest"]) -> Array:
        ends = 2 * x[:1] - x[1:2], 2 * x[-1:] - x[-2:-1]
        later, earlier = jnp.concatenate([x[1:], ends[1]]), jnp.concatenate([ends[0], x[:-1]])
        return (later - earlier) * _COHORT_WIDTH / 2

    whole = by_age._replace(
        log_density=by_age.log_density + np.log(nodes.weights)[:, None, None],
        drift=jax.tree.map(drift, by_age),
    )
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), whole)


def pool_limit(log_ages: list[float], spread: float, models: Models) -> float:
    """A mass below which populations of about these ages have barely evolved.

    It is fixed while sampling. If it followed the parameters, each star that it passed would leave
    a ripple.
    """
    log_last_mass = np.median(np.asarray(models.log_last_mass)[:, 0, :, 0], axis=0)
    oldest = max(log_ages) + _OLDEST_SD * (max(spread, 0.0) + _SPREAD_MARGIN)
    heaviest = 10 ** np.interp(oldest, np.asarray(models.log_age), log_last_mass)
    return float(np.interp(min(log_ages), _SETTLING, [0, _UNEVOLVED]) * heaviest)


def _with_unevolved_pooled(
    nodes: AgeNodes, parameters: Parameters, problem: Problem
) -> tuple[Family, Family]:
    """The light stars form one last cohort, as wide as the whole spread.

    They are most of the stars, and at one mass they change too little to need more.
    """
    ages = _ages(np.array([-1, 0, 1, _OLDEST_SD]), parameters, problem)
    plain = jax.vmap(
        lambda age: isochrone(cluster_of(parameters | {"log_age": age}), problem.models)
    )(ages)
    cut = jnp.minimum(problem.pooled_below, plain.mass[-1, -1])
    is_pool = np.append(np.zeros(len(nodes.centres), bool), True)
    masses = jnp.where(is_pool, 0.0, cut), jnp.where(is_pool, cut, np.inf)
    by_age = at_ages(np.append(nodes.centres, 0.0), parameters, problem, masses)
    living, dead = (_merged(f, nodes) for f in jax.tree.map(lambda x: x[:-1], by_age))

    pool = jax.tree.map(lambda x: x[-1], by_age[0])
    mass = jnp.maximum(pool.traits.mass[0], plain.mass[1, 0])
    younger, middle, older = measure(jax.vmap(lambda track: track.at(mass))(plain)[:3], problem)
    still = jax.tree.map(jnp.zeros_like, pool)
    drift = still._replace(
        values=still.values + (older - younger) / 2,
        traits=still.traits._replace(log_age=still.traits.mass + (ages[2] - ages[0]) / 2),
    )
    pool = pool._replace(values=pool.values + (older + younger) / 2 - middle, drift=drift)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), living, pool), dead
