"""Whether an age spread has enough cohorts: twice as many must not change the posterior."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from cmdjax.samplers.density import Space
from cmdjax.samplers.pairs import PairFinder
from cmdjax.samplers.predictions import POINTS

# No posterior mean can move by more sd than this.
COHORT_ERROR_LIMIT = 0.3
MOST_AGE_NODES = 33


def with_more_cohorts(space: Space) -> Space:
    ingredients = space.problem.ingredients
    finer = replace(ingredients, age_nodes=2 * ingredients.age_nodes - 1)
    return space._replace(problem=replace(space.problem, ingredients=finer))


def cohort_error(
    points: Float[np.ndarray, "n dim"], space: Space, finder: PairFinder, rng: np.random.Generator
) -> float:
    """The sd, over some of these points, of what more cohorts add to the log likelihood."""
    some = rng.permutation(points)[:POINTS]
    coarse, fine = (finder.log_likelihoods(some, x) for x in (space, with_more_cohorts(space)))
    return float((fine - coarse).sum(axis=1).std())
