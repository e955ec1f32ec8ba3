"""The evidence from a chain's draws, by bridge sampling (Meng and Wong 1996)."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import brentq
from scipy.special import log_expit, logsumexp, softmax

from cmdjax.parallel import thread_map
from cmdjax.samplers.diagnostics import ess_bulk

# The chains' own metric counts as this many draws for each dimension.
_MEMORY = 10
_MOST_PROPOSALS = 2000
# A finite stand-in for a density of zero.
_NO_OVERLAP = 1000.0


def bridged_evidence(
    log_density: Callable[[np.ndarray], np.ndarray],
    points: Float[np.ndarray, "chain draw dim"],
    values: Float[np.ndarray, "chain draw"],
    mode: Int[np.ndarray, "chain draw"],
    axes: Float[np.ndarray, "dim dim"],
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The log of a density's integral, and its standard error, from draws and their ``values``.

    The first half of each chain shapes a normal for each mode, and the second is bridged to those.
    """
    from scipy.stats import multivariate_normal

    half, memory = points.shape[1] // 2, _MEMORY * len(axes)
    early, labels = points[:, :half].reshape(-1, len(axes)), mode[:, :half].ravel()
    normals, shares = [], []
    for label in np.unique(labels):
        own = early[labels == label]
        offsets = own - own.mean(axis=0)
        scatter = (offsets.T @ offsets + memory * axes @ axes.T) / (len(own) + memory)
        normals.append(multivariate_normal(own.mean(axis=0), scatter, allow_singular=True))
        shares.append(len(own) / len(early))

    def log_proposal(x: np.ndarray) -> np.ndarray:
        return logsumexp([n.logpdf(x) + np.log(s) for n, s in zip(normals, shares, strict=True)], 0)

    counts = rng.multinomial(min(len(early), _MOST_PROPOSALS), shares)
    proposals = np.vstack(
        [n.rvs(k, rng).reshape(k, len(axes)) for n, k in zip(normals, counts, strict=True)]
    )
    proposed = np.array(thread_map(log_density, proposals)) - log_proposal(proposals)
    drawn = values[:, half:] - log_proposal(points[:, half:])

    proposed = np.fmax(proposed, drawn.min() - _NO_OVERLAP)

    def overlaps(log_evidence: float) -> tuple[np.ndarray, np.ndarray]:
        return log_expit(proposed - log_evidence), log_expit(log_evidence - drawn)

    def imbalance(log_evidence: float) -> float:
        of_proposals, of_draws = (logsumexp(x, b=1 / x.size) for x in overlaps(log_evidence))
        return of_proposals - of_draws

    both = np.append(proposed, drawn)
    root = brentq(imbalance, both.min() - 1, both.max() + 1)
    sizes = len(proposed), np.fmin(ess_bulk(drawn), drawn.size)
    variances = [
        np.var(x.size * softmax(x)) / n for x, n in zip(overlaps(root), sizes, strict=True)
    ]
    return float(root), float(np.sqrt(sum(variances)))
