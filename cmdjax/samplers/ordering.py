"""Numbering the populations by the parameter that tells them apart best, so that none swap."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from cmdjax.model.names import of_population, plain_name
from cmdjax.model.problem import Problem
from cmdjax.model.program import other_moduli
from cmdjax.samplers.density import free_parameters
from cmdjax.stellar.models import Cluster

# Differences that count as equally clear. Age is preferred.
_CLEAR = np.array(Cluster(log_age=0.03, feh=0.1, modulus=0.1, a_v=0.1))
# The log odds against the wrong order, at the best candidate's gap, and the most per unit of gap.
_LOG_ODDS, _STEEPEST = 12.0, 300.0


def in_order(
    candidates: Float[np.ndarray, "candidate free"], problem: Problem
) -> tuple[Float[np.ndarray, "candidate free"], Problem]:
    """The candidates with their populations sorted, and the problem that keeps them so."""
    count, free = problem.ingredients.populations, free_parameters(problem)
    if count == 1:
        return candidates, problem
    values = {name: np.full(len(candidates), x.centre) for name, x in problem.priors.items()}
    values |= dict(zip(free, candidates.T, strict=True))
    values |= other_moduli(values, problem)

    def by_population(name: str) -> Float[np.ndarray, "population candidate"]:
        return np.array([values.get(of_population(name, n), values[name]) for n in range(count)])

    keys = np.array([by_population(name) for name in Cluster._fields])
    gaps = np.diff(np.sort(keys[..., 0]), axis=1).min(axis=1)
    # If no gap is clear, the first parameter that the populations do not share.
    key = np.argmax(np.maximum(gaps / _CLEAR, 1) * (np.ptp(keys[..., 0], axis=1) > 0))
    order, columns = np.argsort(keys[key], axis=0), dict(values)
    for name in {plain_name(name) for name in free if name != plain_name(name)}:
        ranked = np.take_along_axis(by_population(name), order, axis=0)
        columns |= {of_population(name, n): x for n, x in enumerate(ranked)}
    weights = np.eye(len(keys))[key] * _LOG_ODDS / max(gaps[key], _LOG_ODDS / _STEEPEST)
    return np.transpose([columns[name] for name in free]), replace(problem, order=weights)
