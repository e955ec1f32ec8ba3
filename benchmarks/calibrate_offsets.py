"""Fit each built-in grid's mean offset to the anchor clusters, into model_grids/offsets.json.

Each anchor is fitted in Gaia's bands with an offset about zero, held near its published
parameters. Dividing that posterior by its prior leaves a Gaussian likelihood for the offset.
The anchors' likelihoods are then combined, each allowed the deviation that a fit allows.

    python -m benchmarks.calibrate_offsets [parsec] [mist]
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import cmdjax
from benchmarks import clusters
from cmdjax.model.offset import CALIBRATED_SD, offset_prior
from cmdjax.samplers.density import nuisance_slices
from cmdjax.samplers.modes import find_modes
from cmdjax.samplers.pairs import PairFinder

ANCHORS = {
    ("G_BP", "G", "G_RP"): ("hyades", "coma_ber", "blanco1", "m67"),
    ("G_BP_DR2", "G_DR2", "G_RP_DR2"): ("hyades/dr2", "coma_ber/dr2", "blanco1/dr2"),
}
HELD_TO = {"log_age": 0.02, "feh": 0.015, "modulus": 0.05, "a_v": 0.015}
OUTPUT = Path(__file__).parents[1] / "model_grids" / "offsets.json"


def offset_likelihood(name, models, bands):
    """The precision matrix, and its product with the best value, of the unit normal offsets."""
    catalog = cmdjax.read_catalog(clusters.catalog(name))
    others = dict.fromkeys(("ps1gmag", "ps1rmag", "ps1imag", "ps1zmag"), "none")
    if catalog.bands != bands:
        catalog = cmdjax.read_catalog(clusters.catalog(name), bands=others)
    held = {key: (value, HELD_TO[key]) for key, value in clusters.published(name).items()}
    prepared = cmdjax.prepare(catalog, cmdjax.FitOptions(models=models))
    priors = {
        key: replace(prior, shape="normal", centre=held[key][0], width=held[key][1])
        for key, prior in prepared.problem.priors.items()
    }
    ingredients = replace(prepared.problem.ingredients, scale_errors=False)
    problem = replace(
        prepared.problem,
        priors=priors,
        ingredients=ingredients,
        offset_prior=offset_prior(bands, {}),
    )

    start = np.array([[centre for centre, _ in held.values()]])
    rng = np.random.default_rng(0)
    mode = find_modes(start, problem, PairFinder(prepared.stars), rng)[0][0]
    print(models, name, mode.centre[:4].round(3), "published", start[0], flush=True)

    part = nuisance_slices(problem)["offset"]
    precision = np.linalg.inv(mode.axes[part] @ mode.axes[part].T)
    stiffness, axes = np.linalg.eigh(precision)
    return axes * np.maximum(stiffness - 1, 0) @ axes.T, precision @ mode.centre[part]


def calibrate(models, bands, anchors):
    prior = offset_prior(bands, {})
    identity = np.eye(len(prior.mean) * (len(bands) - 1))
    precision, pull = identity.copy(), 0.0
    for name in anchors:
        own_precision, own_pull = offset_likelihood(name, models, bands)
        shrink = np.linalg.inv(identity + CALIBRATED_SD**2 * own_precision)
        precision, pull = precision + shrink @ own_precision, pull + shrink @ own_pull
    z = np.linalg.solve(precision, pull).reshape(len(prior.mean), -1)
    return dict(
        zip(bands, (prior.along_knots @ z @ prior.across_bands).T.round(4).tolist(), strict=True)
    )


def main(sets):
    stored = json.loads(OUTPUT.read_text())
    for models in sets:
        stored[models] = {
            "anchors": [name for names in ANCHORS.values() for name in names],
            "offsets": {},
        }
        for bands, anchors in ANCHORS.items():
            stored[models]["offsets"] |= calibrate(models, bands, anchors)
    OUTPUT.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:] or ["parsec", "mist"])
