"""The 960 simulated clusters of von Hippel et al. (2006), section 4, and the paper's figures.

    python -m benchmarks.paper_study DIR [--repeats N] [--av X...] [--clusters N] [--jobs N]

It runs on a GPU if JAX finds one, and names the device beside its time. A second run into the
same DIR resumes, so time it in an empty one.
"""

import itertools
import resource
import time
from argparse import ArgumentParser
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import cmdjax
from benchmarks import paper_figures

LOG_AGES = (8.3, 8.7, 9.0, 9.3, 9.5)
FEHS = (-1.0, -0.15, 0.0, 0.15)
SIZES = (50, 100, 200, 400)
A_V_AND_PRIOR_SD = {0.0: 0.0, 0.1: 0.1, 0.3: 0.1, 1.0: 0.3}
MODULUS_V = 12.5
SIMULATED = {"models": "paper", "modulus_v": MODULUS_V, "turn_off": False}
FITTED = {"models": "paper", "ideal": True, "log_age": (8.0, 9.7), "modulus_v": (MODULUS_V, 0.2)}
PAPERS_BIAS = {0.0: 0.04, 0.1: 0.56, 0.3: 0.26, 1.0: 0.12}


def design(repeats):
    """More repeats leave the earlier clusters as they were."""
    cells = itertools.product(range(repeats), LOG_AGES, FEHS, SIZES, A_V_AND_PRIOR_SD)
    truth = pd.DataFrame(cells, columns=["repeat", "log_age", "feh", "stars", "av"])
    return truth.assign(seed=truth.index).set_axis([f"c{n:04}" for n in truth.index])


def simulate(truth):
    columns = {name: truth[name].values for name in ("log_age", "feh", "stars", "av", "seed")}
    return dict(zip(truth.index, cmdjax.simulate_batch(**SIMULATED, **columns), strict=True))


def fit(tables, directory, **where):
    """With the paper's priors, which are centred on the truth."""
    truth = pd.DataFrame([table.meta["truth"] for table in tables.values()])
    priors = pd.DataFrame({"cluster": list(tables), "feh": truth["feh"], "av": truth["a_v"]})
    priors = priors.assign(feh_sd=0.3, av_sd=priors["av"].map(A_V_AND_PRIOR_SD))
    return cmdjax.fit_batch(tables, directory, priors=priors, **FITTED, **where)


def single_clusters(directory, **where):
    """Those of figures 1, 2 and 10, then the first with each of its white dwarfs alone."""
    truth = pd.DataFrame(
        {"log_age": [9.0, 9.5, 9.0, 9.0], "av": [0.0, 0.0, 0.3, 1.0]}, paper_figures.SINGLES
    )
    truth = truth.assign(feh=0.0, stars=100)
    # The paper's first cluster has nine white dwarfs.
    tries = (simulate(truth.assign(seed=4 * n + np.arange(4))) for n in itertools.count(10_000))
    tables = next(x for x in tries if x[paper_figures.SINGLES[0]]["true_wd"].sum() == 9)
    first = tables[paper_figures.SINGLES[0]]
    for star in paper_figures.shown_white_dwarfs(first):
        tables[f"alone{star}"] = first[~first["true_wd"] | (np.arange(len(first)) == star)]
    return tables, fit(tables, directory, **where)


def report(results):
    counts = results["status"].value_counts().to_dict()
    print(f"{counts}; {(results['sampler'] == 'nuts').sum()} went on with NUTS")
    dated = results[results["white_dwarfs"] > 0]
    print("\n| A_V | Clusters with a white dwarf | Bias in age, sd | Paper | Scatter |")
    print("|---" * 5 + "|")
    for a_v, z in dated.groupby("true_av")["deviation"]:
        bias = f"{z.mean():+.2f} ± {z.sem():.2f}"
        print(f"| {a_v:g} | {len(z)} | {bias} | {PAPERS_BIAS[a_v]:+.2f} | {z.std():.2f} |")

    print("\n| sd of | Median | 90th percentile | Median for 50, 100, 200, 400 stars |")
    print("|---" * 4 + "|")
    for name in ("feh", "modulus_v", "a_v"):
        free = results[results[f"{name}_sd"] > 0]
        sd = free[f"{name}_sd"]
        by_size = ", ".join(f"{x:.3f}" for x in sd.groupby(free["true_stars"]).median())
        print(f"| {name} | {sd.median():.3f} | {sd.quantile(0.9):.3f} | {by_size} |")
    for count in (1, 3, 10):
        sd = dated.loc[dated["white_dwarfs"] == count, "log_age_sd"]
        label = f"log age, {count} white dwarfs ({len(sd)} clusters)"
        print(f"| {label} | {sd.median():.3f} | {sd.quantile(0.9):.3f} | |")


def main(directory, repeats, av, clusters, **where):
    started, truth = time.perf_counter(), design(repeats)
    truth = truth[truth["av"].isin(av)]
    if clusters:
        truth = truth.sample(clusters, random_state=0)
    tables = simulate(truth)
    batch = fit(tables, directory / "clusters", **where)
    results = batch.table.to_pandas(index="cluster").join(truth.add_prefix("true_"))
    results["white_dwarfs"] = [table["true_wd"].sum() for table in tables.values()]
    results["deviation"] = (results["log_age"] - results["true_log_age"]) / results["log_age_sd"]
    results.to_csv(directory / "study.csv")
    singles = single_clusters(directory / "singles", **where)
    paper_figures.draw_all(results, *singles, directory)

    report(results)
    devices = jax.local_devices()
    print(
        f"\n{len(results)} clusters ({batch.reused} reused) and the figures on {len(devices)} x "
        f"{devices[0].device_kind}: {time.perf_counter() - started:.0f} s, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB of host memory"
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--av", type=float, nargs="+", default=list(A_V_AND_PRIOR_SD))
    parser.add_argument("--clusters", type=int, help="fit only so many, chosen at random")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--scheduler")
    main(**vars(parser.parse_args()))
