"""Fit simulated clusters, with no priors, and compare with the truth.

python -m benchmarks.recovery ideal     # the models are right
python -m benchmarks.recovery crossed   # simulated with mist, fitted with parsec
"""

import sys

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import cmdjax

NAMES = ("log_age", "feh", "modulus", "a_v")


def draw_cluster(rng):
    return {
        "stars": int(np.exp(rng.uniform(np.log(50), np.log(400)))),
        "log_age": rng.uniform(8.3, 9.6),
        "feh": rng.uniform(-0.5, 0.15),
        "av": rng.uniform(0.05, 1.0),
        "seed": int(rng.integers(2**31)),
    }


def compare(table, **options):
    fit = cmdjax.fit(table, progress=False, **options)
    truth, draws = table.meta["truth"], fit.groups["posterior"]
    row = {"stars": len(table), "wd": table["true_wd"].sum(), "converged": fit.converged}
    for name in NAMES:
        row[f"z_{name}"] = (fit.parameters[name]["mean"] - truth[name]) / fit.parameters[name]["sd"]
        row[f"covered_{name}"] = 0.025 < np.mean(draws[name].values < truth[name]) < 0.975
    ranks = (draws["mass"] < xr.DataArray(table["true_mass"], dims="star")).mean(("chain", "draw"))
    inside = np.abs(ranks.values[table["true_member"]] - 0.5)
    row |= {"masses": len(inside), "in_68": np.sum(inside < 0.34), "in_95": np.sum(inside < 0.475)}
    z = " ".join(f"{row[f'z_{name}']:+6.1f}" for name in NAMES)
    seconds = fit.summary["seconds"]["total"]
    print(
        f"{len(table):4} stars, log age {truth['log_age']:.2f}: z {z}, {seconds:.0f} s",
        *fit.warnings,
        flush=True,
    )
    return row


def summarise(rows):
    table = pd.DataFrame(rows)
    print(f"\n{table['converged'].sum()} of {len(table)} converged")
    shares = table[["in_68", "in_95"]].sum() / table["masses"].sum()
    print("True masses in the 68% and 95% intervals: {:.1%}, {:.1%}\n".format(*shares))
    print("| Parameter | Mean z | sd of z | KS p against a unit normal | In the 95% interval |")
    print("|---|---|---|---|---|")
    for name in NAMES:
        z = table[f"z_{name}"]
        p_value, covered = stats.kstest(z, "norm").pvalue, table[f"covered_{name}"].sum()
        print(
            f"| {name} | {z.mean():+.2f} | {z.std():.2f} | {p_value:.2f} | {covered} of {len(z)} |"
        )


def ideal(count=40):
    """BVI with the paper's errors. Every other cluster has no turn-off."""
    rng = np.random.default_rng(2006)
    tables = (
        cmdjax.simulate(**draw_cluster(rng), modulus_v=rng.uniform(10, 13), turn_off=index % 2 == 0)
        for index in range(count)
    )
    summarise([compare(table, ideal=True) for table in tables])


def crossed(count=20):
    """Gaia's bands to G = 19 with binaries, field stars and parallaxes, as a member list has."""
    rng = np.random.default_rng(2018)
    survey = {"bands": ("G_BP", "G", "G_RP"), "snr_magnitude": 21, "limits": ("G", -np.inf, 19)}
    survey |= {
        "binary_fraction": 0.3,
        "field_fraction": 0.05,
        "parallax_error": 0.08,
        "depth_pc": 3,
    }
    tables = [
        cmdjax.simulate(**draw_cluster(rng), **survey, modulus_v=rng.uniform(8, 12), models="mist")
        for _ in range(count)
    ]
    summarise([compare(table, ess=200) for table in tables])
    print("\nThe first quarter, with --no-model-error")
    summarise([compare(table, model_error=False, ess=100) for table in tables[: count // 4]])


if __name__ == "__main__":
    {"ideal": ideal, "crossed": crossed}[sys.argv[1]]()
