"""Does the likelihood describe the calibration's simulations? No sampler takes part.

    python -m benchmarks.scores [CLUSTERS]

At the truth, each star's score (the gradient of its log likelihood) must average zero. Large
clusters measure that mean, and it is turned into the bias of a cluster of the calibration's size.
"""

import sys

import numpy as np

import cmdjax
from benchmarks.calibration import PARAMETERS, PRIORS, SURVEY, draw_cluster, with_wrong_limit
from cmdjax.model.priors import nuisance_priors
from cmdjax.samplers.density import Space
from cmdjax.samplers.pairs import PairFinder

STARS = 4000
FIRST_CLUSTER = 10_000
# The last coordinate is the white dwarfs' abundance, in sd of its prior.
STEPS = np.array([0.0005, 0.001, 0.001, 0.001, 0.01])
PRIOR_SD = np.array(
    [np.ptp(PRIORS["log_age"]) / 12**0.5, *(PRIORS[x][1] for x in ("feh", "modulus_v", "av")), 1]
)


def bias(table, problem, stars):
    """In sd of the posterior, to first order."""
    *cluster, abundance = (table.meta["truth"][name] for name in PARAMETERS)
    median, higher = np.log(
        nuisance_priors(problem.ingredients)["wd_abundance"].value(np.arange(2))
    )
    truth = np.array([*cluster, (np.log(abundance) - median) / (higher - median)])
    points = truth + np.vstack([np.diag(STEPS), -np.diag(STEPS)])
    space = Space(problem, softness=np.full(len(cluster), 1e-5))
    ahead, behind = np.split(PairFinder(stars).log_likelihoods(points, space), 2)
    scores = (ahead - behind) / (2 * STEPS[:, None])
    covariance = np.linalg.inv(SURVEY["stars"] * np.cov(scores) + np.diag(PRIOR_SD**-2))
    return covariance @ (SURVEY["stars"] * scores.mean(axis=1)) / np.sqrt(np.diag(covariance))


def main(clusters=100):
    found = {"right": [], "wrong": []}
    for index in range(FIRST_CLUSTER, FIRST_CLUSTER + int(clusters)):
        table = draw_cluster(index, stars=STARS)
        problem, stars, *_ = cmdjax.prepare(table, cmdjax.FitOptions(**PRIORS, ideal=True))
        found["right"].append(bias(table, problem, stars))
        found["wrong"].append(bias(table, with_wrong_limit(problem), stars))
    print("| Normaliser |", " | ".join(PARAMETERS), "|")
    for name, biases in found.items():
        errors = np.std(biases, axis=0) / len(biases) ** 0.5
        cells = (f"{x:+.3f} ± {e:.3f}" for x, e in zip(np.mean(biases, 0), errors, strict=True))
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
