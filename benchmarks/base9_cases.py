"""The three clusters that BASE-9 simulated: agreement and masses.

python -m benchmarks.base9_cases [paper100] [paper400] [open1000]
"""

import json
import sys

import numpy as np
import pandas as pd

import cmdjax
from benchmarks.clusters import SHARED

PRIORS = {"models": "paper", "feh": (0, 0.3), "modulus_v": (12.5, 0.2), "av": (0.3, 0.1)}
OPTIONS = {
    "paper100": {"ideal": True},
    "paper400": {"ideal": True},
    "open1000": {"model_error": False, "bands": {"Ks": "K"}},
}
TRUTH = {"log_age": 9.0, "feh": 0.0, "modulus_v": 12.5, "a_v": 0.3}


def case(name):
    """The catalogue, and the options of its fit."""
    return SHARED / "base9" / name / f"{name}.phot", PRIORS | OPTIONS[name]


def fit_case(name):
    catalog, options = case(name)
    return cmdjax.fit(catalog, progress=False, **options)


def true_stars(name):
    return pd.read_csv(SHARED / "base9" / name / "truth_stars.csv")


def mass_coverage(fit, masses):
    """The share of true masses inside the central 68% and 95% intervals."""
    draws = fit.groups["posterior"]["mass"].values
    # The truth is rounded to 0.001 Msun, as much as many stars' sd, so round the draws alike.
    rounded = np.rint(1000 * draws) - np.rint(1000 * masses)
    ties = np.random.default_rng(0).uniform(size=len(masses)) * (rounded == 0).mean(axis=(0, 1))
    rank = (rounded < 0).mean(axis=(0, 1)) + ties
    return [np.mean(np.abs(rank - 0.5) < level / 2) for level in (0.68, 0.95)]


def paper_case(name):
    fit = fit_case(name)
    print(f"\n{name}: converged {fit.converged}", *fit.warnings)
    print("| Parameter | cmdjax | BASE-9 | Difference, BASE-9's sd | Ratio of sd |")
    print("|---|---|---|---|---|")
    for key, theirs in json.loads((SHARED / "base9" / name / "posterior.json").read_text()).items():
        ours = fit.parameters[key]
        gap = (ours["mean"] - theirs["mean"]) / theirs["sd"]
        print(
            f"| {key} | {ours['mean']:.4f} ± {ours['sd']:.4f} | {theirs['mean']} ± {theirs['sd']} "
            f"| {gap:+.2f} | {ours['sd'] / theirs['sd']:.2f} |"
        )
    coverage = mass_coverage(fit, true_stars(name)["mass1"].values)
    print("True masses in the 68% and 95% intervals: {:.0%}, {:.0%}".format(*coverage))


def open_case(name):
    fit, truth = fit_case(name), true_stars(name)
    print(f"\n{name}\n{fit}")
    for key, value in TRUTH.items():
        ours = fit.parameters[key]
        print(f"{key}: {(ours['mean'] - value) / ours['sd']:+.2f} sd from the truth")
    member, binary = fit.stars["p_member"] > 0.5, (truth["massRatio"] > 0) & ~truth["field"]
    print(f"Binaries kept as members: {member[binary].sum()} of {binary.sum()}")
    print(
        f"Field stars taken for members: {member[truth['field']].sum()} of {truth['field'].sum()}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or OPTIONS:
        (open_case if name == "open1000" else paper_case)(name)
