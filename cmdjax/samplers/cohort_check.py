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
# Past this scatter in the log likelihood, a first-order estimate of its effect is unsafe.
_MOST_SCATTER = 1.0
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
    some = rng.permutation(points)[:POINTS]
    coarse, fine = (finder.log_likelihoods(some, x) for x in (space, with_more_cohorts(space)))
    gain, values = (fine - coarse).sum(axis=1), parameters_at(some, space)
    names = [*cluster_names(values), *(name for name in values if name.startswith(AGE_DIFFERENCE))]
    cluster = np.transpose([values[name] for name in names])
    z = (cluster - cluster.mean(axis=0)) / (cluster.std(axis=0) + 1e-12)
    changes = (gain - gain.mean()) @ np.hstack([z, z * z / 2]) / len(gain)
    # The largest of several estimates from so few points runs high by about one standard error.
    largest = np.abs(changes).max() - gain.std() / len(gain) ** 0.5
    return float(max(largest, COHORT_ERROR_LIMIT * gain.std() / _MOST_SCATTER))
