"""Simulation-based calibration (Talts et al. 2018): is the truth's rank among the draws uniform?

    python -m benchmarks.calibration DIR [CLUSTERS [SAMPLER...]]

Each cluster is drawn from the prior and searched once. `nuts` and `independence` then fit all
of them, and the others the first fifth. So does a control, whose normaliser stops 1.5 mag short
of the true cut. Ranks are stored in DIR as they come, and a second run resumes.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import cmdjax
from cmdjax.batch.workers import start_workers
from cmdjax.grids import load_tables
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.priors import nuisance_priors
from cmdjax.model.problem import on_device
from cmdjax.ranges import parameter_ranges
from cmdjax.results.assemble import assemble
from cmdjax.samplers.chains import Start
from cmdjax.samplers.modes import find_modes
from cmdjax.samplers.run import find_start, sample_posterior

PRIORS = {"log_age": (8.5, 9.7), "feh": (-0.2, 0.15), "modulus_v": (12.5, 0.2), "av": (0.3, 0.1)}
# Errors of 0.02 mag throughout. The cut takes the lightest stars and the oldest white dwarfs.
SURVEY = {"stars": 50, "snr_magnitude": 50, "max_snr": 50, "limits": ("V", -99, 25)}
WRONG_FAINT_LIMIT = 23.5
PARAMETERS = ("log_age", "feh", "modulus_v", "a_v", "wd_abundance")
RANKED = (*PARAMETERS, "mass", "blue_star_mass")
SAMPLERS = {"nuts": 1, "independence": 1, "joint-nuts": 0.2, "metropolis": 0.2, "control": 0.2}
ESS = 200
# Draws are thinned to this many, so that they are nearly independent.
KEPT = 100


def draw_cluster(index, **changed):
    rng = np.random.default_rng([2018, index])
    ranges = parameter_ranges(load_tables("parsec"))

    def normal(prior, name):
        mean, sd = PRIORS[prior]
        ends = (np.array(ranges[name]) - mean) / sd
        return float(stats.truncnorm.rvs(*ends, mean, sd, random_state=rng))

    abundance = nuisance_priors(Ingredients())["wd_abundance"]
    return cmdjax.simulate(
        **SURVEY | changed,
        log_age=rng.uniform(*PRIORS["log_age"]),
        feh=normal("feh", "feh"),
        modulus_v=normal("modulus_v", "modulus_v"),
        av=normal("av", "a_v"),
        wd_abundance=float(abundance.value(rng.normal())),
        seed=index,
    )


def rank_cluster(index, samplers):
    """A row for each sampler, whether or not it converged."""
    table, rng = draw_cluster(index), np.random.default_rng(index)
    options = cmdjax.FitOptions(**PRIORS, ideal=True, ess=ESS)
    prepared = cmdjax.prepare(table, options)
    found = find_start(prepared, options, rng, lambda *_: None)
    for sampler in samplers:
        start = with_wrong_normaliser(found, rng) if sampler == "control" else found
        chosen = replace(options, sampler=sampler.replace("control", "independence"))
        draws = sample_posterior(start, chosen, rng, lambda *_: None)
        fit = assemble(prepared, draws, vars(chosen), rng)
        yield {
            "cluster": index,
            "sampler": sampler,
            "converged": fit.converged,
            "fell_back": draws.chains.name != chosen.sampler,
            "warnings": fit.warnings,
            **ranks(table, fit.groups["posterior"], rng),
        }


def with_wrong_limit(problem):
    limits = np.array([problem.selection.limits[0], WRONG_FAINT_LIMIT])
    return replace(problem, selection=problem.selection._replace(limits=limits))


def with_wrong_normaliser(start, rng):
    wrong, free = on_device(with_wrong_limit(start.space.problem)), len(start.space.softness)
    candidates = start.modes[0].centre[None, :free]
    return Start(*find_modes(candidates, wrong, start.finder, rng), start.finder)


def ranks(table, posterior, rng):
    """From 0 to 1, and continuous: the truth's place among the kept draws, jittered."""
    posterior = posterior.thin(draw=posterior["log_age"].size // KEPT)
    kept = {name: posterior[name].values for name in PARAMETERS}
    truth, masses = dict(table.meta["truth"]), posterior["mass"].values
    # Both stars are chosen by the data alone: any star, and the bluest for its brightness.
    bluest = np.argmax(table["V"] - 4 * (table["B"] - table["I"]))
    for name, star in (("mass", 0), ("blue_star_mass", bluest)):
        kept[name], truth[name] = masses[..., star], table["true_mass"][star]
    return {
        name: float(((x < truth[name]).sum() + rng.uniform()) / (x.size + 1))
        for name, x in kept.items()
    }


def uniformity(ranks):
    """The widest simultaneous band that the ranks' ECDF leaves, as a chance (Sailynoja et al.
    2022). Under 0.01, it is outside the 99% band."""
    count, edges = len(ranks), np.linspace(0, 1, 21)
    law, possible = stats.binom(count, edges[1:-1]), np.arange(count + 1)[:, None]
    tails = np.minimum(law.cdf(possible), law.sf(possible - 1))

    def least_tail(counts):
        below = np.cumsum(counts, axis=-1)[..., :-1]
        return tails[below, np.arange(below.shape[-1])].min(axis=-1)

    chance = least_tail(np.random.default_rng(0).multinomial(count, np.diff(edges), 4000))
    return np.mean(chance <= least_tail(np.histogram(ranks, edges)[0]))


def report(table):
    print("| Sampler | Clusters | Not converged | Went on with NUTS |", " | ".join(RANKED), "|")
    print("|---" * (4 + len(RANKED)) + "|")
    for sampler, rows in table.groupby("sampler", sort=False):
        chances = (uniformity(rows[name]) for name in RANKED)
        cells = (f"**{p:.3f}**" if p < 0.01 else f"{p:.2f}" for p in chances)
        counts = len(rows), (~rows["converged"]).sum(), rows["fell_back"].sum()
        print("|", " | ".join(map(str, (sampler, *counts, *cells))), "|")


def main(directory, clusters=500, *chosen):
    path, clusters = Path(directory) / "ranks.jsonl", int(clusters)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    done = {json.loads(line)["cluster"] for line in path.read_text().splitlines()}

    def lines(index):
        samplers = chosen or [name for name, share in SAMPLERS.items() if index < share * clusters]
        return [json.dumps(row) + "\n" for row in rank_cluster(index, samplers)]

    with start_workers() as workers:
        for _, future in workers.map(lines, sorted(set(range(clusters)) - done)):
            with path.open("a") as file:
                file.writelines(future.result())
    report(pd.read_json(path, lines=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
