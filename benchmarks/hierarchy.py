"""The hierarchical model on simulated clusters: python -m benchmarks.hierarchy STUDY...

The studies are recovery, wide_spreads, agreement, incompleteness, populations and modes.
"""

import sys
from unittest.mock import patch

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

import cmdjax
from cmdjax.samplers.run import find_start, sample_posterior
from cmdjax.samplers.tempering import TemperingChains

CLUSTER = {"log_age": 9.1, "feh": -0.1, "modulus_v": 10.5, "av": 0.2, "stars": 300}
CLUSTER |= {"limits": ("V", -np.inf, 19.0)}
REALISTIC = {"binary_fraction": 0.3, "field_fraction": 0.05, "av_scatter": 0.02, "stars": 500}
SHOWN = ("log_age", "log_age_spread", "feh", "modulus", "a_v", "unseen_stars", "total_mass")


def simulate(**changes):
    return cmdjax.simulate(**CLUSTER | changes)


def fit(table, **options):
    return cmdjax.fit(table, progress=False, **options)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def show(label, result, **truth):
    seconds, nodes = result.summary["seconds"]["total"], result.summary.get("age_nodes")
    print(f"{label}: converged: {result.converged}, {nodes} age nodes, {seconds:.0f} s")
    for name, true in truth.items():
        mean, median, sd = (result.parameters[name][key] for key in ("mean", "q50", "sd"))
        off = f"{(mean - true) / sd:+.1f} sd off", f"{abs(mean) / sd:.0f} sd from 0"
        row(name, true, f"{median:.4f} ± {sd:.4f}", *off)


def recovery():
    for seed, spread in enumerate((0.0, 0.05, 0.15)):
        truth = {"log_age": CLUSTER["log_age"], "log_age_spread": spread}
        show(
            "ideal",
            fit(simulate(age_spread=spread, seed=seed), ideal=True, age_spread=True),
            **truth,
        )
        table = simulate(age_spread=spread, seed=seed, **REALISTIC)
        show("default", fit(table, age_spread=True), **truth)
    table = simulate(
        correlation={"B,V": 0.6, "V,I": -0.3}, stars=2000, max_snr=50, bands=tuple("UBVRI")
    )
    result = fit(table, ideal=True, correlation="fit")
    show("ideal", result, correlation_B_V=0.6, correlation_V_I=-0.3, correlation_B_I=0.0)


def wide_spreads(count=24, seeds=(100, 200, 300)):
    """Whether the widths are honest at spreads far above the coverage table's."""
    ages, spreads = np.linspace(8.4, 9.6, count), np.resize([0.05, 0.1, 0.15], count)
    changes = {"stars": 200, "max_snr": 50, "log_age": ages, "age_spread": spreads}
    for seed in seeds:
        tables = cmdjax.simulate_batch(**CLUSTER | changes, seed=seed)
        batch = cmdjax.fit_batch(tables, ideal=True, age_spread=True, ess=300, progress=False)
        print(batch)
        for name, true in (("log_age", ages), ("log_age_spread", spreads)):
            z = (batch.table[name] - true) / batch.table[f"{name}_sd"]
            row(name, f"{z.mean():+.2f} ± {stats.sem(z):.2f} sd", f"scatter {z.std():.2f}")


def agreement():
    """The fast path against the Gibbs sampler, with incompleteness."""
    model = {
        "pareto": (2.5, 0.8),
        "completeness": {"B": (15.6, 0.4), "V": (15.2, 0.4), "I": (14.3, 0.4)},
    }
    table = simulate(stars=100, age_spread=0.05, max_snr=30, **model)
    fast, slow = (
        fit(table, ideal=True, age_spread=True, sampler=sampler, **model)
        for sampler in ("nuts", "metropolis")
    )
    print(f"{table.meta['truth']['unseen_stars']} unseen stars")
    row("Parameter", "Fast", "Gibbs", "Difference, sd", "Ratio of widths")
    for name in SHOWN:
        a, b = fast.parameters[name], slow.parameters[name]
        both = (f"{x['mean']:.4f} ± {x['sd']:.4f}" for x in (a, b))
        row(name, *both, f"{(a['mean'] - b['mean']) / b['sd']:+.2f}", f"{a['sd'] / b['sd']:.2f}")
    for name in ("mass", "log_age"):
        shift = np.abs(fast.stars[name] - slow.stars[name]) / slow.stars[f"{name}_sd"]
        ratio = fast.stars[f"{name}_sd"] / slow.stars[f"{name}_sd"]
        row(f"each star's {name}", f"{shift.max():.2f}", f"{ratio.min():.2f} to {ratio.max():.2f}")
    for result in (fast, slow):
        print(f"converged: {result.converged}, {result.summary['seconds']}")


def incompleteness():
    """The uncorrected fit is told that no star is lost."""
    curves = {"B": (17.6, 0.5), "V": (16.6, 0.5), "I": (15.5, 0.5)}
    whole = simulate(stars=5000, limits=("V", 16.0, 19.0))
    lost = np.prod(
        [expit((whole[band] - half) / width) for band, (half, width) in curves.items()], 0
    )
    print(f"Of the stars with V from 16 to 19, {lost.mean():.0%} are lost in every band.")
    for model, count, more in (("ideal", 40, {}), ("default", 12, REALISTIC)):
        shared = CLUSTER | more | {"max_snr": 50, "completeness": curves}
        tables = cmdjax.simulate_batch(**shared, seed=list(range(count)))
        for label, assumed in (("corrected", curves), ("uncorrected", {"V": (99.0, 1.0)})):
            batch = cmdjax.fit_batch(
                tables, ideal=not more, completeness=assumed, ess=400, progress=False
            )
            print(f"{model}, {label}: {batch}")
            good = batch.table["status"] == "converged"
            for name in ("total_mass", "unseen_stars", "log_age", "modulus_v"):
                true = np.array([table.meta["truth"][name] for table in tables])[good]
                found, sd = batch.table[name][good], batch.table[f"{name}_sd"][good]
                ratio, z = found / true - 1, (found - true) / sd
                bias = f"{ratio.mean():+.2%} ± {stats.sem(ratio):.2%}"
                row(
                    name, bias, f"{z.mean():+.2f} ± {stats.sem(z):.2f} sd", f"scatter {z.std():.2f}"
                )


def populations():
    second = [{"share": 0.4, "log_age": CLUSTER["log_age"] + 0.2}]
    for label, simulated, options in (("ideal", {}, {"ideal": True}), ("default", REALISTIC, {})):
        for further in (second, []):
            table = simulate(populations=further, **simulated)
            result = fit(table, populations=2, **options)
            print(f"{label}, {1 + len(further)} simulated:\n{result}")


def modes(weight=0.3, apart=1.0):
    """Two like clusters at different distances. A fit of one can take either as the field.

    Each mode's integral comes from importance sampling under a prior that holds it alone. The
    prior of the real fit is then placed to give the further one this ``weight``.
    """
    second = [{"share": 0.44, "modulus_v": CLUSTER["modulus_v"] + apart}]
    table = simulate(stars=100, max_snr=50, limits=("V", -np.inf, 17.5), populations=second)
    shared = {"binaries": False, "model_error": False, "feh": (-0.1, 0), "av": (0.2, 0)}
    centres = CLUSTER["modulus_v"] + np.array([0, apart])
    alone = [
        fit(table, modulus_v=(x, 0.1), sampler="independence", ess=5000, **shared) for x in centres
    ]

    def far_weight(mean):
        logs = []
        for centre, result in zip(centres, alone, strict=True):
            x = result.groups["posterior"]["modulus_v"].values
            ratio = stats.norm.logpdf(x, mean, 0.3) - stats.norm.logpdf(x, centre, 0.1)
            logs.append(result.summary["evidence"]["log"] + logsumexp(ratio, b=1 / x.size))
        return expit(logs[1] - logs[0])

    prior = brentq(lambda mean: far_weight(mean) - weight, 0, 25), 0.3
    print(f"The prior on modulus_v is {prior[0]:.2f} ± {prior[1]}")
    options = cmdjax.FitOptions(modulus_v=prior, sampler="tempering", **shared)

    def run(label):
        rng = np.random.default_rng(0)
        start = find_start(cmdjax.prepare(table, options), options, rng, lambda *_: None)
        draws = sample_posterior(
            start._replace(modes=start.modes[:1]), options, rng, lambda *_: None
        )
        further = draws.parameters["modulus_v"] > centres.mean()
        found = f"{further.mean():.3f} against {weight}", f"{np.diff(further).sum()} crossings"
        row(
            label,
            *found,
            f"mixed: {draws.mixed}",
            f"{draws.seconds:.0f} s",
        )

    run("one mode hidden from the search")
    with patch.object(TemperingChains, "_adopt_modes", lambda *_: False):
        run("and swaps alone, with no jumps")


if __name__ == "__main__":
    studies = recovery, wide_spreads, agreement, incompleteness, populations, modes
    for name in sys.argv[1:]:
        {study.__name__: study for study in studies}[name]()
