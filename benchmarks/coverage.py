"""The coverage table of Baines (2008): 100 data sets of 100 stars, each with an age of its own.

    python -m benchmarks.coverage DIR [--sets N] [--seed N]

The slides leave some things open. They are read here as follows:

- The hyperparameters are drawn from the prior that is fitted: mu_0 9.2 and sigma_0 0.01, with
  kappa_0 0.01 (their first figure has mean ages of 9.2 +- 0.1) and nu_0 10.
- [Fe/H], distance, extinction and R = I are known. Every star is seen.
- Errors rise with magnitude, from 0.03 to 0.12 at the lightest star in B.
- A level's coverage is the share of true values below that quantile of their posterior.
"""

import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import cmdjax

LEVELS = np.array([0.5, 1, 2.5, 5, 25, 50, 75, 95, 97.5, 99, 99.5]) / 100
MU, KAPPA, NU, SIGMA = HYPERPRIOR = 9.2, 0.01, 10.0, 0.01
PARETO = 2.5, 0.8
SIMULATED = {"stars": 100, "feh": 0.0, "modulus_v": 10.0, "av": 0.0, "pareto": PARETO}
SIMULATED |= {"max_snr": 36.2, "snr": 9.05, "snr_magnitude": 17.4, "limits": ("V", -np.inf, np.inf)}
FITTED = {"ideal": True, "feh": (0, 0), "modulus_v": (10, 0), "av": (0, 0), "pareto": PARETO}
FITTED |= {"age_spread": True, "age_prior": HYPERPRIOR}
REPLICATES = 20_000


def ranks(table, fit):
    """The share of each posterior that lies below the truth."""
    draws, truth = fit.groups["posterior"], table.meta["truth"]
    pairs = {
        "masses": ("mass", np.asarray(table["true_mass"])),
        "star ages": ("star_log_age", np.asarray(table["true_log_age"])),
        "mean age": ("log_age", truth["log_age"]),
        "spread": ("log_age_spread", truth["age_spread"]),
    }
    return {
        label: np.atleast_1d((draws[name].values < true).mean(axis=(0, 1)))
        for label, (name, true) in pairs.items()
    }


def band(below, rng):
    """Limits on the coverage that all 11 levels keep to with 99% probability, if it is right.

    One value from each data set gives binomial counts. The stars of a data set share their
    hyperparameters, so their band comes from resampling whole data sets.
    """
    sets, each = below.shape[:2]
    if each == 1:
        counts = (rng.random((REPLICATES, sets, 1)) < LEVELS).sum(axis=1)
        binomial = stats.binom(sets, LEVELS)
        tail = np.quantile(
            np.minimum(binomial.cdf(counts), binomial.sf(counts - 1)).min(axis=1), 0.01
        )
        return binomial.ppf(tail) / sets, binomial.isf(tail) / sets
    by_set = below.mean(axis=1)
    errors = by_set[rng.integers(sets, size=(REPLICATES, sets))].mean(axis=1) - by_set.mean(axis=0)
    reach = errors.std(axis=0) * np.quantile(np.abs(errors / errors.std(axis=0)).max(axis=1), 0.99)
    return LEVELS - reach, LEVELS + reach


def report(found, path, rng):
    print("| Level, % | " + " | ".join(f"{100 * x:g}" for x in LEVELS) + " | Outside the band |")
    print("|---" * (len(LEVELS) + 2) + "|")
    figure = Figure((9, 6), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True).ravel()
    for ax, (label, rank) in zip(axes, found.items(), strict=True):
        below = rank[..., None] < LEVELS
        covered, (low, high) = below.mean(axis=(0, 1)), band(below, rng)
        outside = np.sum((covered < low) | (covered > high))
        print(f"| {label} | " + " | ".join(f"{100 * x:.1f}" for x in covered) + f" | {outside} |")
        ax.fill_between(100 * LEVELS, 100 * (low - LEVELS), 100 * (high - LEVELS), color="0.88")
        ax.plot(100 * LEVELS, 100 * (covered - LEVELS), "o-", color="#20455e", ms=4)
        ax.axhline(0, color="black", lw=0.5)
        ax.set_title(label)
    figure.supxlabel("nominal coverage, %; grey is the simultaneous 99% band")
    figure.supylabel("actual less nominal, %")
    figure.savefig(path, dpi=90)


def main(directory, sets, seed):
    started, rng = time.perf_counter(), np.random.default_rng(seed)
    spread = SIGMA * np.sqrt(NU / rng.chisquare(NU, sets))
    age = rng.normal(MU, spread / KAPPA**0.5)
    tables = cmdjax.simulate_batch(**SIMULATED, log_age=age, age_spread=spread, seed=seed * sets)
    batch = cmdjax.fit_batch(tables, directory / "fits", **FITTED)
    each = [ranks(table, batch[str(number)]) for number, table in enumerate(tables, 1)]
    report(
        {name: np.stack([x[name] for x in each]) for name in each[0]},
        directory / "coverage.png",
        rng,
    )
    errors = np.array([[table[f"e_{band}"] for band in "BVI"] for table in tables])
    print(f"\n{batch} Errors {errors.min():.3f} to {errors.max():.3f}.")
    print(f"{time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
