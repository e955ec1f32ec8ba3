"""A spread of ages as a few cohorts, each a narrow normal in age about one isochrone.

Within a cohort the tracks drift linearly with age, so that integral stays in closed form and no
gap opens between cohorts, however small the errors.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.optimize import brentq
from scipy.special import softmax

from cmdjax.model.ingredients import Ingredients
from cmdjax.model.mixture import each_population
from cmdjax.model.names import SPREAD
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.tracks import Family, families
from cmdjax.stellar.interpolation import locate
from cmdjax.stellar.isochrone import SMALLEST_MASS_STEP

# Of the spacing. Their sum then ripples by 0.5%.
_COHORT_WIDTH = 0.55
_FURTHEST_SD = 3.6
_MOST_NODES_POOLED = 7
# Of the heaviest mass alive in the oldest cohort.
_UNEVOLVED = 0.7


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


def pools_unevolved(ingredients: Ingredients) -> bool:
    """Whether the light stars form one last cohort, as wide as the whole spread."""
    return ingredients.age_nodes <= _MOST_NODES_POOLED


def all_families(parameters: Parameters, problem: Problem) -> tuple[Family, Family]:
    """The tracks of every cohort. Several populations have a leading axis."""
    ingredients = problem.ingredients
    if ingredients.one_isochrone:
        return families(parameters, problem)

    def of_one(own: Parameters) -> tuple[Family, ...]:
        if not ingredients.age_spread:
            return _labelled(own, problem)
        nodes = age_nodes(ingredients.age_nodes)
        living, dead = at_ages(nodes.centres, own, problem)
        if pools_unevolved(ingredients):
            return _with_unevolved_pooled(living, nodes), _merged(dead, nodes)
        return _merged(living, nodes), _merged(dead, nodes)

    return each_population(of_one, parameters, ingredients)


def at_ages(
    z: Float[ArrayLike, " age"], parameters: Parameters, problem: Problem
) -> tuple[Family, ...]:
    """The families at ``z`` sd from the mean age, on a leading axis. Ages stop at the grid's."""
    grid = problem.models.log_age
    ages = jnp.clip(parameters["log_age"] + parameters[SPREAD] * z, grid[0], grid[-1])
    return jax.vmap(lambda age: _labelled(parameters | {"log_age": age}, problem))(ages)


def _labelled(parameters: Parameters, problem: Problem) -> tuple[Family, ...]:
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

    return tuple(map(label, families(parameters, problem)))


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


def _with_unevolved_pooled(by_age: Family, nodes: AgeNodes) -> Family:
    """Most stars are light, and at one mass they change so little that one cohort serves them."""
    masses, middle = by_age.traits.mass[:, 0], len(nodes.centres) // 2
    cut = _UNEVOLVED * masses[-1, -1]
    below = jnp.clip((cut - masses[:, :-1]) / jnp.maximum(jnp.diff(masses), 1e-6), 0, 1)[:, None]
    light_step = jnp.maximum(by_age.mass_step * below, SMALLEST_MASS_STEP)[middle]
    heavy_step = jnp.maximum(by_age.mass_step * (1 - below), SMALLEST_MASS_STEP)

    light = jax.vmap(_at_masses, (0, None))(by_age, jnp.minimum(masses[middle], cut))
    at_cut = jax.tree.map(lambda x: x[:, :, -1:], light)
    kept = masses[:, None] > cut
    heavy = jax.tree.map(
        lambda own, lightest: jnp.where(
            kept.reshape(kept.shape + (1,) * (own.ndim - 3)), own, lightest
        ),
        by_age._replace(mass_step=None),  # type: ignore[arg-type]
        at_cut,
    )

    def sum_by(weights: Float[np.ndarray, " age"]) -> Family:
        # About the middle cohort, so that what all share stays exact.
        return jax.tree.map(lambda x: ((x - x[middle]).T * weights).T.sum(axis=0), light)

    slopes = nodes.weights * nodes.centres / (nodes.weights @ nodes.centres**2)
    pooled = jax.tree.map(lambda x, shift: x[middle] + shift, light, sum_by(nodes.weights))
    pooled = pooled._replace(
        mass_step=light_step, drift=sum_by(slopes)._replace(mass_step=light_step)
    )
    cohorts = _merged(heavy._replace(mass_step=heavy_step), nodes)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), cohorts, pooled)


def _at_masses(family: Family, mass: Float[Array, " n"]) -> Family:
    """The arrays that belong to nodes, interpolated."""
    cell, t, _ = locate(family.traits.mass[0], mass)

    def between(x: Float[Array, "track node *rest"]) -> Array:
        share = jnp.clip(t, 0, 1).reshape(-1, *(1,) * (x.ndim - 2))
        return x[:, cell] + share * (x[:, cell + 1] - x[:, cell])

    return jax.tree.map(between, family._replace(mass_step=None))  # type: ignore[arg-type]
