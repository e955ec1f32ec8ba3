"""White dwarf ages and fitted physics, on simulations and on the Hyades.

python -m benchmarks.physics DIR [STUDY...]
"""

import sys
from pathlib import Path

import numpy as np

import cmdjax
from benchmarks.clusters import SHARED
from cmdjax.grids.ifmr import COEFFICIENTS

CLUSTER = {"stars": 400, "log_age": 9.0, "feh": -0.05, "modulus_v": 9.5, "av": 0.2, "max_snr": 100}
REAL = {"binary_fraction": 0.3, "field_fraction": 0.05, "db_fraction": 0.1}
# What is simulated, and how it is fitted.
MODELS = {"ideal": ({}, {"ideal": True}), "defaults": (REAL, {})}
RICH = CLUSTER | {"wd_abundance": 3.0}
RELATIONS = {
    "linear": (0.66, 0.13),
    "broken": (0.75, 0.15, 0.05),
    "quadratic": (0.69, 0.13, -0.008),
}


def row(case, fit, truths, prior_sds=None):
    for name, truth in truths.items():
        mean, sd = (fit.parameters[name][x] for x in ("mean", "sd"))
        narrower = f"{prior_sds[name] / sd:.1f}" if prior_sds else ""
        seconds = fit.summary.get("seconds", {}).get("total", np.nan)
        print(
            f"| {case} | {name} | {truth:.3f} | {mean:.4f} ± {sd:.4f} | "
            f"{(mean - truth) / sd:+.1f} | {narrower} | {fit.converged} | {seconds:.0f} |"
        )


def both_ways(case, out, simulated, fitted, truths, prior_sds=None):
    for label, (real, switches) in MODELS.items():
        table = cmdjax.simulate(**simulated | real)
        fit = cmdjax.fit(table, progress=False, **fitted, **switches)
        fit.save(out / f"{case}-{label}", overwrite=True)
        row(f"{case}, {label} ({table['true_wd'].sum()} WDs)", fit, truths, prior_sds)


def two_ages(out):
    for factor in (1.0, 1.2, 1 / 1.2):
        gap = np.log10(factor)
        simulated = CLUSTER | {"wd_log_age": CLUSTER["log_age"] + gap}
        both_ways(
            f"x{factor:.2f}", out, simulated, {"wd_age": True}, {"wd_log_age_difference": gap}
        )


def relation(out):
    for form, values in RELATIONS.items():
        names = [name for name, _ in cmdjax.grids.load_tables(ifmr=form).ifmr.basis]
        simulated = RICH | {"ifmr": form, "ifmr_coefficients": values}
        sds = {name: COEFFICIENTS[name][1] for name in names}
        both_ways(form, out, simulated, {"ifmr": form}, dict(zip(names, values, strict=True)), sds)


def scalars(out):
    montgomery = {"wd_cooling": "montgomery", "log_age": 9.6}
    for option, name, truth, prior, also in (
        ("wd_upper_mass", "wd_upper_mass", 6.0, (7.5, 1.5), {"log_age": 8.6, "wd_abundance": 10.0}),
        ("imf_slope", "imf_slope", 1.8, (2.35, 1.0), {}),
        ("carbon", "carbon_fraction", 0.7, (0.5, 0.25), montgomery),
    ):
        fitted = {option: prior, "wd_cooling": also.get("wd_cooling")}
        both_ways(name, out, RICH | also | {option: truth}, fitted, {name: truth}, {name: prior[1]})


def pooled(out):
    truths = dict(zip(COEFFICIENTS, RELATIONS["linear"], strict=False))
    own = {"log_age": [8.4, 8.8, 9.2, 9.5], "stars": 200, "wd_abundance": 1.5}
    tables = cmdjax.simulate_batch(
        **CLUSTER | own, ifmr="linear", ifmr_coefficients=RELATIONS["linear"]
    )
    result = cmdjax.pool_ifmr(tables, out / "pooled", ideal=True, progress=False, overwrite=True)
    sds = {name: COEFFICIENTS[name][1] for name in truths}
    for (name, fit), table in zip(result.alone.items(), tables, strict=True):
        row(f"cluster {name} alone ({table['true_wd'].sum()} WDs)", fit, truths, sds)
    row(f"pooled, {result.summary['rounds']} rounds", result, truths, sds)


def hyades(out):
    catalog = SHARED / "clusters/hyades/Melotte_25_data_stars.csv"
    for cooling in ("montreal", "wood"):
        fit = cmdjax.fit(catalog, wd_age=True, wd_cooling=cooling, progress=False)
        fit.save(out / f"hyades-{cooling}", overwrite=True)
        draws = fit.groups["posterior"]
        as_read = draws["wd_log_age"] + draws["log_age_error"]
        ages = {"turn-off": draws["log_age"], "WD": draws["wd_log_age"], "WD as read": as_read}
        for name, x in ages.items():
            low, middle, high = np.quantile(10 ** (x - 6), [0.16, 0.5, 0.84])
            print(f"{cooling}, {name}: {middle:.0f} +{high - middle:.0f} -{middle - low:.0f} Myr")
        gap = fit.parameters["wd_log_age_difference"]
        print(f"difference {gap['mean']:.3f} ± {gap['sd']:.3f}; {fit.converged}", *fit.warnings)
        print(fit.stars[fit.stars["p_wd"] > 0.5]["id", "mass", "wd_mass", "wd_log_age_q50"])


STUDIES = {x.__name__: x for x in (two_ages, relation, scalars, pooled, hyades)}

if __name__ == "__main__":
    print("| Case | Parameter | Truth | Fit | z | Prior sd over fit's | Converged | s |")
    for study in sys.argv[2:] or STUDIES:
        STUDIES[study](Path(sys.argv[1]))
