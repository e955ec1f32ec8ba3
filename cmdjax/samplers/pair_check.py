"""Comparing the likelihood that was sampled with the full sum over every segment."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from cmdjax.samplers.chains import Chains, History
from cmdjax.samplers.star_draws import draw_stars

# The most extreme draws stand for almost none of the posterior, and only have to reveal a cliff.
_EXTREME_WEIGHT = 0.3


class PairCheck(NamedTuple):
    """Each star's mean log likelihood, what the pair list left out of their sum at random draws,
    and the most that this departs from its usual value."""

    log_likelihood: Float[np.ndarray, " star"]
    shortfall: Float[np.ndarray, " point"]
    error: float


def check_pairs(chains: Chains, history: History) -> PairCheck:
    typical, extreme = chains.landmarks(np.concatenate(history.point))
    points, count = np.concatenate([typical, extreme]), len(typical)
    listed = full = chains.finder.log_likelihoods(points, chains.space)
    if chains.listing:
        listed = draw_stars(points, chains.space, chains.listing, chains.rng)[1]
    shortfall = (full - listed).sum(axis=1)
    departure = np.abs(shortfall - np.median(shortfall))
    departure[count:] *= _EXTREME_WEIGHT
    return PairCheck(full[:count].mean(axis=0), shortfall[:count], float(departure.max()))
