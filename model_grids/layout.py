"""The EEPs that the built-in isochrones share, and their anchor on the pre-main sequence."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from jaxtyping import Float

from cmdjax.grids.curve import Curve
from cmdjax.grids.eep import TRACK_MASSES, assemble, resample, usual_layout
from cmdjax.grids.landmarks import Landmarks
from cmdjax.grids.tables import IsochroneGrid
from model_grids.corrections import BANDS

# Later the stars that reach the main sequence are too light to make a bump there.
_OLDEST_BUMP = 7.4


def compile_isochrones(
    feh: Float[np.ndarray, " feh"],
    log_age: Float[np.ndarray, " age"],
    sources: Sequence[tuple[Curve, Landmarks]],
) -> IsochroneGrid:
    """The grid for source isochrones listed with ages running fastest."""
    layout = usual_layout(TRACK_MASSES[0])
    turn_on = _turn_on_masses(np.array(list(product(feh, log_age))), [c for c, _ in sources])
    curves = [
        resample(curve, landmarks, layout, mass)
        for (curve, landmarks), mass in zip(sources, turn_on, strict=True)
    ]
    return assemble(feh, log_age, BANDS, curves, layout, ("G", "G_BP", "G_RP"))


def _turn_on_masses(
    nodes: Float[np.ndarray, "node 2"], curves: Sequence[Curve]
) -> Float[np.ndarray, " node"]:
    """The mass at the top of the bump, smoothed over ([Fe/H], log age) and extended to all ages."""
    feh, age = nodes[:, 0], nodes[:, 1] - 7
    terms = np.column_stack([np.ones_like(age), feh, feh**2, age, age * feh])
    young = np.flatnonzero(nodes[:, 1] <= _OLDEST_BUMP).tolist()
    measured = [_log_bump_mass(curves[index]) for index in young]
    return 10 ** (terms @ np.linalg.lstsq(terms[young], measured)[0])


def _log_bump_mass(curve: Curve) -> float:
    """Where luminosity stands highest above the mass-luminosity relation on either side."""
    log_mass = np.linspace(np.log10(0.8), np.log10(5.0), 400)
    below, middle, above = (
        np.interp(log_mass + shift, np.log10(curve.mass), curve.log_luminosity)
        for shift in (-0.06, 0.0, 0.06)
    )
    return float(log_mass[np.argmax(2 * middle - below - above)])
