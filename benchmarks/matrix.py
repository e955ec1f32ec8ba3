"""The time that a user waits, for each feature, size and interface.

    python -m benchmarks.matrix [--features NAME...] [--stars N...] [--doors NAME...]

Each cell fits a new simulated catalogue. The shell draws plots, and Python and batches do not.
"""

import os
import sys
import tempfile
import time
from argparse import ArgumentParser
from itertools import count

import numpy as np

import cmdjax
from benchmarks.whole_command import run, run_fit

GAIA = {"bands": ("G_BP", "G", "G_RP"), "snr_magnitude": 21.0, "limits": ("G", -np.inf, 19)}
GAIA |= {"binary_fraction": 0.3, "field_fraction": 0.05, "parallax_error": 0.05, "depth_pc": 3.0}
# What is simulated, and the options of the fit.
FEATURES = {
    "ideal": ({}, {"ideal": True}),
    "defaults": (GAIA, {}),
    "wd-age": (GAIA | {"limits": None}, {"wd_age": True}),
    "age-spread": (GAIA | {"age_spread": 0.05}, {"age_spread": True}),
}
DOORS = ("cold", "warm", "python", "batch")
IN_A_BATCH = 4
seeds = count(100)


def catalog(feature, stars, folder):
    rng = np.random.default_rng(seed := next(seeds))
    cluster = {"log_age": rng.uniform(8.6, 9.4), "feh": rng.uniform(-0.3, 0.15)}
    cluster |= {"modulus_v": rng.uniform(8, 10), "av": rng.uniform(0.1, 0.6)}
    table = cmdjax.simulate(stars=stars, seed=seed, **cluster, **FEATURES[feature][0])
    table.write(path := f"{folder}/{seed}.ecsv")
    return path


def cell(door, feature, stars, scratch):
    options = FEATURES[feature][1]
    flags = [f"--{name.replace('_', '-')}" for name in options]
    if door == "python":
        path = catalog(feature, stars, scratch)
        started = time.perf_counter()
        fit = cmdjax.fit(path, progress=False, **options)
        seconds = time.perf_counter() - started - fit.summary["seconds"]["compile"]
        return f"{seconds:.1f} s" + " (not converged)" * (not fit.converged)
    if door == "batch":
        paths = [catalog(feature, stars, scratch) for _ in range(IN_A_BATCH)]
        command = [sys.executable, "-m", "cmdjax", "batch", *paths, "-o", f"{scratch}/all", *flags]
        seconds, usage, status = run(command, env=os.environ | {"CMDJAX_CACHE": scratch})
    else:
        seconds, usage, status = run_fit(catalog(feature, stars, scratch), " ".join(flags), scratch)
    failure = f" (exit status {status})" if status else ""
    return f"{seconds:.1f} s, {usage.ru_maxrss / 1e6:.1f} GB{failure}"


def main(features, stars, doors):
    cmdjax.keep_compiled_code()
    print(f"| Feature | Stars | {' | '.join(doors)} |")
    for feature in features:
        for size in stars:
            with tempfile.TemporaryDirectory() as scratch:
                cells = [cell(door, feature, size, scratch) for door in doors]
            print(f"| {feature} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--stars", nargs="+", type=int, default=[50, 1000, 20_000])
    parser.add_argument("--doors", nargs="+", choices=DOORS, default=DOORS)
    main(**vars(parser.parse_args()))
