"""The three clusters that BASE-9 simulated: agreement, masses, speed and memory.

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
# Recorded, not measured in this run: the mean of two BASE-9 chains on one AMD EPYC core.
BASE9_ESS_PER_CPU_SECOND = {"paper100": 1.31, "paper400": 0.26}


def fit_case(name, **options):
    return cmdjax.fit(
        SHARED / "base9" / name / f"{name}.phot",
        progress=False,
        **PRIORS,
        **OPTIONS[name],
        **options,
    )


def true_stars(name):
    return pd.read_csv(SHARED / "base9" / name / "truth_stars.csv")


def ess_per_cpu_second(fit):
    least = min(fit.parameters[name]["ess_bulk"] for name in (*TRUTH, "modulus"))
    return least / fit.summary["seconds"]["sampling_cpu"]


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
    rates = np.sort([ess_per_cpu_second(fit_case(name, ess=4000, seed=seed)) for seed in range(5)])
    ratio = np.median(rates) / BASE9_ESS_PER_CPU_SECOND[name]
    print(f"ESS per CPU second, five seeds: {rates.round()}")
    print(f"Their median is {ratio:.0f} times BASE-9's recorded rate")


def open_case(name):
    fit, truth = fit_case(name), true_stars(name)
    print(
        f"\n{name}\n{fit}",
        fit.summary["seconds"],
        f"{ess_per_cpu_second(fit):.0f} ESS per CPU second",
    )
    for key, value in TRUTH.items():
        ours = fit.parameters[key]
        print(f"{key}: {(ours['mean'] - value) / ours['sd']:+.2f} sd from the truth")
    member, binary = fit.stars["p_member"] > 0.5, (truth["massRatio"] > 0) & ~truth["field"]
    print(f"Binaries kept as members: {member[binary].sum()} of {binary.sum()}")
    print(
        f"Field stars taken for members: {member[truth['field']].sum()} of {truth['field'].sum()}"
    )


if __name__ == "__main__":
    for case in sys.argv[1:] or OPTIONS:
        (open_case if case == "open1000" else paper_case)(case)
