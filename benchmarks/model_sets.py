"""Every family of isochrones: recovery, speed, choosing between them, and real clusters.

python -m benchmarks.model_sets DIR [STUDY...]

It imports the sample files as models whose names start with "sample-".
"""

import json
import sys
from pathlib import Path

import numpy as np

import cmdjax
from benchmarks.clusters import SHARED
from cmdjax.grids.sets import imported_names

SAMPLES = {
    "sample-cmd37": "isochrones/parsec/cmd37_gaia_edr3",
    "sample-cmd36": "isochrones/parsec/cmd36_gaia_edr3",
    "sample-mist": "isochrones/mist",
    "sample-basti": "isochrones/basti",
    "sample-model": "base9/girardi",
}
GAIA = ("G_BP", "G", "G_RP")
# The models, log age, [Fe/H] and bands. Each value is off the nodes, unless there is only one.
CASES = [
    ("parsec", 9.07, -0.13, "BVI"),
    ("mist", 9.07, -0.13, "BVI"),
    ("paper", 9.07, -0.13, "BVI"),
    ("girardi", 10.07, -1.5, ("F435W", "F606W", "F814W")),
    ("yale", 9.11, -0.13, "BVI"),
    ("yale", 10.06, -1.2, "BVI"),
    ("dartmouth", 8.72, -0.13, "BVI"),
    ("dartmouth", 10.09, -1.7, "BVI"),
    ("sample-cmd37", 8.87, -0.07, GAIA),
    ("sample-cmd36", 9.07, 0.03, GAIA),
    ("sample-basti", 8.492, -0.08, GAIA),
    ("sample-mist", 10.0792, -1.35, ("g_ps", "r_ps", "i_ps")),
    ("sample-model", 9.07, -0.13, "BVI"),
]
PLACE = {"modulus_v": 11.0, "av": 0.25}
TIMED = [
    {"models": x}
    for x in ("paper", "parsec", "mist", "girardi", "yale", "dartmouth", "sample-model")
]
TIMED += [{"models": "paper", "wd_cooling": x} for x in ("renedo", "montgomery-2018")]
NAMES = ("log_age", "feh", "modulus", "a_v")


def values(fit):
    cells = ("{mean:.3f} ± {sd:.3f}".format(**fit.parameters[name]) for name in NAMES)
    return " | ".join([*cells, str(fit.converged)])


def recovery(_):
    for models, log_age, feh, bands in CASES:
        table = cmdjax.simulate(
            models=models, stars=400, log_age=log_age, feh=feh, bands=tuple(bands), **PLACE
        )
        fit = cmdjax.fit(table, models=models, ideal=True, progress=False)
        truth, found = table.meta["truth"], fit.parameters
        z = [
            f"{(found[n]['mean'] - truth[n]) / found[n]['sd']:+.1f}"
            if found[n]["r_hat"]
            else "fixed"
            for n in NAMES
        ]
        print(f"| {models} | {log_age} | {feh} | {' | '.join(z)} | {fit.converged} |")


def speed(_, sets=TIMED):
    """One catalogue, the default model, and compiled code. Each figure is the median of 3 seeds."""
    real = {"binary_fraction": 0.3, "field_fraction": 0.05, "limits": ("V", -np.inf, 24.5)}
    table = cmdjax.simulate(models="paper", stars=250, log_age=9.07, feh=-0.13, **PLACE | real)
    seconds = []
    for parts in sets:
        fits = [cmdjax.fit(table, seed=seed, progress=False, **parts) for seed in range(3)]
        times = [fit.summary["seconds"] for fit in fits]
        seconds.append(np.median([x["total"] - x["compile"] for x in times]))
        label, sound = ", ".join(parts.values()), sum(fit.converged for fit in fits)
        print(f"| {label} | {seconds[-1]:.1f} | {seconds[-1] / seconds[0]:.2f} | {sound} of 3 |")


def choice(out):
    sets, rng = ["parsec", "mist", "yale"], np.random.default_rng(0)
    for seed in range(10):
        truth = {"log_age": rng.uniform(8.7, 9.6), "feh": rng.uniform(-0.3, 0.1)}
        models = sets[seed % len(sets)]
        table = cmdjax.simulate(models=models, stars=150, seed=seed, max_snr=50, **truth | PLACE)
        switches = {"model_error": False, "binaries": False, "ess": 400, "progress": False}
        result = cmdjax.compare(
            table, out / f"choice-{seed}", models=sets, overwrite=True, **switches
        )
        evidence, loo = (
            np.ma.filled(result.table[x], np.nan) for x in ("log_evidence", "elpd_difference")
        )
        behind = evidence - np.nanmax(evidence)
        print(f"| {models} | {result.best} | {behind.round(1)} | {loo.round(1)} |")


def imported_parsec(out):
    for name in ("coma_ber/Melotte_111_data_stars.csv", "blanco1/Blanco_1_data_stars.csv"):
        result = cmdjax.compare(
            SHARED / "clusters" / name,
            out / Path(name).stem,
            models=["parsec", "sample-cmd37"],
            overwrite=True,
            progress=False,
        )
        for models, fit in result.fits.items():
            print(f"| {Path(name).parent} | {models} | {values(fit)} |")


def base9(_):
    for case in ("paper100", "paper400", "open1000"):
        folder = SHARED / "base9" / case
        run = cmdjax.read_base9(folder / "base9.yaml", ideal=case != "open1000")
        fit = cmdjax.fit(run.catalog, progress=False, **run.options)
        print(f"| {case} | {values(fit)} | {fit.summary['seconds']['total']:.0f} s |")
        if (folder / "posterior.json").exists():
            for name, theirs in json.loads((folder / "posterior.json").read_text()).items():
                z = (fit.parameters[name]["mean"] - theirs["mean"]) / theirs["sd"]
                print(f"    {name} differs by {z:+.2f} of BASE-9's sd")


def ngc188(out):
    catalog = SHARED / "clusters/ngc188/NGC_188.phot"
    optical = ("G", "G_BPft", "G_RP", *(f"{band}_ps" for band in "grizy"))
    infrared = dict.fromkeys(optical, "none")
    for models, bands in (("parsec", {}), ("dartmouth", infrared)):
        fit = cmdjax.fit(catalog, models=models, bands=bands, progress=False)
        fit.save(out / f"ngc188-{models}", overwrite=True)
        print(f"| {models} | {fit.summary['n_stars']} | {values(fit)} |", *fit.warnings)


STUDIES = {x.__name__: x for x in (recovery, speed, choice, imported_parsec, base9, ngc188)}

if __name__ == "__main__":
    for name in SAMPLES.keys() - imported_names():
        cmdjax.import_isochrones(name, SHARED / SAMPLES[name])
    for study in sys.argv[2:] or STUDIES:
        STUDIES[study](Path(sys.argv[1]))
