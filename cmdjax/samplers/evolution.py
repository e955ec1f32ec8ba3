"""Differential evolution of one island of the search, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.model.cohorts import all_families
from cmdjax.model.likelihood import all_pairs
from cmdjax.model.names import cluster_names
from cmdjax.model.population import populate
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.program import other_moduli
from cmdjax.model.selection import MAGNITUDE_BINS
from cmdjax.model.stars import Stars
from cmdjax.parallel import device_map
from cmdjax.samplers.density import free_parameters
from cmdjax.samplers.seeds import Seed, key_of
from cmdjax.stage import Stage

MEMBERS = 16
MOST_GROUPS = 4
GENERATIONS = 14


class Island(NamedTuple):
    """Points, the best first, inside bounds. A point is the cluster, then the log scatter."""

    points: Float[np.ndarray, "member gene"]
    scores: Float[np.ndarray, " member"]
    bounds: Float[np.ndarray, "2 gene"]


class Newcomers(NamedTuple):
    """Of each of the first ``groups``, the best ``admitted`` points compete for a place."""

    points: Float[ArrayLike, "group member gene"]
    groups: Int[ArrayLike, ""]
    admitted: Int[ArrayLike, ""]


class Landscape(NamedTuple):
    problem: Problem
    stars: Stars
    nuisances: Parameters


@Stage
def evolve(
    seed: Seed, island: Island, newcomers: Newcomers, generations: Int[Array, ""], on: Landscape
) -> Island:
    """Take in the newcomers, then breed. One loop does both, so the score is compiled once."""
    luck = jax.random.uniform(key_of(seed), (GENERATIONS, 4, MEMBERS))

    def step(index: Int[Array, ""], now: tuple[Array, Array]) -> tuple[Array, Array]:
        points, scores = now
        arriving = index < newcomers.groups
        mutants = _mutate(points, island.bounds, luck[index - newcomers.groups])
        trials = jnp.where(arriving, jnp.asarray(newcomers.points)[index], mutants)
        found = device_map(lambda point: _score(point, on), trials)
        found = jnp.where(jnp.isnan(found), -jnp.inf, found)

        # A newcomer may displace any member, and a mutant only its parent.
        admitted = (found > found[:, None]).sum(axis=1) < newcomers.admitted
        wins = found > scores
        standing = jnp.where(
            jnp.concatenate([arriving | ~wins, jnp.where(arriving, admitted, wins)]),
            jnp.concatenate([scores, found]),
            -jnp.inf,
        )
        scores, order = jax.lax.top_k(standing, MEMBERS)
        return jnp.concatenate([points, trials])[order], scores

    evolved = jax.lax.fori_loop(0, newcomers.groups + generations, step, island[:2])
    return Island(evolved[0], evolved[1], island.bounds)


def _score(point: Float[Array, " gene"], on: Landscape) -> Float[Array, ""]:
    problem = on.problem
    parameters = on.nuisances | dict(zip(cluster_names(problem.priors), point[:-1], strict=True))
    parameters |= other_moduli(parameters, problem)
    scatter = jnp.exp(point[-1])
    parameters["band_scatter"] = scatter * np.linspace(1.0, 2.0, MAGNITUDE_BINS)
    parameters["grey_scatter"] = jnp.sqrt(scatter) * np.linspace(0.5, 1.0, MAGNITUDE_BINS)
    parameters["a_v_scatter"] = 2 * scatter
    population = populate(all_families(parameters, problem), parameters, problem)
    log_prior = sum(
        problem.priors[name].distribution().log_prob(parameters[name])
        for name in free_parameters(problem)
    )
    return all_pairs(population, on.stars, problem.ingredients)[0].sum() + log_prior


def _mutate(
    points: Float[Array, "member gene"],
    bounds: Float[np.ndarray, "2 gene"],
    luck: Float[Array, "4 member"],
) -> Float[Array, "member gene"]:
    """Step towards one of the island's best, and along the difference between two members."""
    among = np.array([[MEMBERS // 4], [MEMBERS], [MEMBERS]])
    leader, first, second = points[(luck[:3] * among).astype(int)]
    trials = points + (0.4 + 0.6 * luck[3, :, None]) * (leader - points + first - second)
    inside = jnp.clip(trials, *bounds)
    return jnp.where(trials == inside, trials, (points + inside) / 2)
