"""Whether an age spread has enough cohorts: more of them must not change the posterior."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from cmdjax.model.cohorts import USUAL_AGE_NODES, pool_limit
from cmdjax.model.names import AGE_DIFFERENCE, SPREAD, cluster_names, plain_name
from cmdjax.model.problem import Problem, on_device
from cmdjax.samplers.density import Space, free_parameters, parameters_at
from cmdjax.samplers.pairs import PairFinder
from cmdjax.samplers.predictions import POINTS

# In sd of a cluster parameter.
COHORT_ERROR_LIMIT = 0.25
# Past these scatters in the log likelihood, the two estimates of its effect are unsafe.
_MOST_SCATTER, _MOST_SCATTER_FOR_STEPS = 1.0, 3.0
_BASES = 4
MOST_AGE_NODES = 33
_POOL_SHRINKS = 0.8


def with_pool(problem: Problem, guess: Float[np.ndarray, " some"]) -> Problem:
    """With the limit for pooling that suits a guess at the free cluster parameters."""
    if not problem.ingredients.age_spread:
        return problem
    values = {name: float(prior.centre) for name, prior in problem.priors.items()}
    values |= dict(zip(free_parameters(problem), guess, strict=False))
    ages = [x for name, x in values.items() if plain_name(name) == "log_age"]
    return replace(problem, pooled_below=pool_limit(ages, values[SPREAD], problem.models))


def can_take_more_cohorts(space: Space) -> bool:
    return 1 < space.problem.ingredients.age_nodes < MOST_AGE_NODES


def with_more_cohorts(space: Space) -> Space:
    problem, count = space.problem, space.problem.ingredients.age_nodes
    finer = replace(problem.ingredients, age_nodes=max(2 * count - 1, USUAL_AGE_NODES))
    pooled_below = float(problem.pooled_below) * (_POOL_SHRINKS if count >= USUAL_AGE_NODES else 1)
    return space._replace(
        problem=on_device(replace(problem, ingredients=finer, pooled_below=pooled_below))
    )


def cohort_error(
    points: Float[np.ndarray, "n dim"], space: Space, finder: PairFinder, rng: np.random.Generator
) -> float:
    """How far more cohorts would move the mean or the sd of any cluster parameter."""
    finer = with_more_cohorts(space)

    def gain_at(some: Float[np.ndarray, "*some dim"]) -> Float[np.ndarray, "*some"]:
        coarse, fine = (finder.log_likelihoods(some, x) for x in (space, finer))
        return (fine - coarse).sum(axis=1).reshape(some.shape[:-1])

    points = rng.permutation(points)
    z, gain = _standard_scores(points, space), gain_at(points[:POINTS])
    changes = (gain - gain.mean()) @ np.hstack([z, z * z / 2])[:POINTS] / len(gain)
    # The largest of several estimates from so few points runs high by about one standard error.
    largest = np.abs(changes).max() - gain.std() / len(gain) ** 0.5
    error = float(max(largest, COHORT_ERROR_LIMIT * gain.std() / _MOST_SCATTER))
    if error <= COHORT_ERROR_LIMIT or gain.std() > _MOST_SCATTER_FOR_STEPS:
        return error

    # Many stars pin down the nuisance parameters, whose share in the gain swamps that estimate.
    # Steps along each cluster parameter's own ridge leave that share out (Stein's lemma).
    ridges = z.T @ (points - points.mean(axis=0)) / len(points)
    ahead, behind = (gain_at(points[:_BASES, None] + steps) for steps in (ridges, -ridges))
    changes = np.hstack([ahead - behind, ahead + behind - 2 * gain[:_BASES, None]]) / 2
    return float(np.abs(changes.mean(axis=0)).max())


def _standard_scores(points: Float[np.ndarray, "n dim"], space: Space) -> Float[np.ndarray, "n k"]:
    """Of the cluster parameters that are reported, and are not fixed."""
    values = parameters_at(points, space)
    names = [*cluster_names(values), *(name for name in values if name.startswith(AGE_DIFFERENCE))]
    cluster = np.transpose([values[name] for name in names if np.ptp(values[name]) > 0])
    return (cluster - cluster.mean(axis=0)) / cluster.std(axis=0)
