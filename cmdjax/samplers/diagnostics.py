"""Rank-normalised effective sample size and R-hat (Vehtari et al. 2021), without loading ArviZ."""

import numpy as np
from jaxtyping import Float
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri


def ess_bulk(draws: Float[np.ndarray, "chain draw"]) -> float:
    """The bulk effective sample size. NaN for a parameter that never moves."""
    if np.ptp(draws) == 0:
        return np.nan
    size = float(effective_sample_size(_normal_scores(draws)))
    most = draws.size * np.log10(draws.size)
    return size if 0 < size < most else most


def r_hat(draws: Float[np.ndarray, "chain draw"]) -> float:
    """The worse of the split R-hats for location and for scale."""
    if np.ptp(draws) == 0:
        return np.nan
    folded = np.abs(draws - np.median(draws))
    return float(np.max([gelman_rubin(_normal_scores(x)) for x in (draws, folded)]))


def _normal_scores(draws: Float[np.ndarray, "chain draw"]) -> Float[np.ndarray, "2*chain half"]:
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    _, index, ties = np.unique(split, return_inverse=True, return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    return ndtri((ranks - 3 / 8) / (split.size + 1 / 4))[index]
