"""What importance weights say about their proposal, and about the evidence."""

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax


def efficiency(log_weights: Float[np.ndarray, " n"]) -> float:
    """The importance sample's effective size, over its size."""
    return 1 / (len(log_weights) * (softmax(log_weights) ** 2).sum())


def acceptance(log_weights: Float[np.ndarray, " n"]) -> float:
    """That of a chain on these weights: the mean of the lesser of two, over their mean."""
    count = len(log_weights)
    return np.sort(softmax(log_weights)) @ np.arange(2 * count - 1, 0, -2) / count


def pareto_k(log_weights: Float[np.ndarray, " n"]) -> float:
    """The shape of the largest weights' tail (Vehtari et al. 2024). Past 0.7, averages fail."""
    from scipy.stats import genpareto

    tail = np.sort(softmax(log_weights))[-int(3 * len(log_weights) ** 0.5) - 1 :]
    excess = tail[1:] - tail[0]
    return genpareto.fit(excess / excess.mean(), 0.1, floc=0)[0] if excess[1] > 0 else np.inf


def log_mean_weight(log_weights: Float[np.ndarray, " n"]) -> tuple[float, float]:
    """With its standard error."""
    count = len(log_weights)
    error = np.sqrt((1 / efficiency(log_weights) - 1) / count)
    return float(logsumexp(log_weights) - np.log(count)), float(error)
