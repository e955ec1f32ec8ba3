"""Reading MIST's isochrones and giving them magnitudes."""

from typing import IO

import h5py
import numpy as np
from jaxtyping import Float

from cmdjax.grids.curve import Curve
from cmdjax.grids.landmarks import Landmarks, complete_landmarks, find_hook
from cmdjax.grids.tables import IsochroneGrid
from model_grids.corrections import Corrections
from model_grids.infrared import InfraredTransformation
from model_grids.layout import TRACK_MASSES, compile_isochrones

YOUNGEST, POOREST = 6.6, -2.5
SOLAR_BOLOMETRIC_MAGNITUDE = 4.74
_COLUMNS = ("eep", "initial_mass", "log_Teff", "log_L", "log_g")
# MIST's own numbers for these points.
_HYDROGEN_END, _GIANT_TIP, _HELIUM_END, _FIRST_PULSE = 454, 605, 707, 808

Rows = Float[np.ndarray, "row 5"]


def compile_mist(
    file: IO[bytes], corrections: Corrections, infrared: InfraredTransformation
) -> IsochroneGrid:
    with h5py.File(file) as source:
        columns = [list(source.attrs["columns"]).index(name) for name in _COLUMNS]
        all_feh, all_ages = source["feh_values"][:], source["age_values"][:].round(2)
        values = source["values"][:][:, columns].astype(float)
        blocks = np.split(values, source["lengths"][:].cumsum()[:-1])

    sources = []
    poorer: dict[int, Rows] = {}
    for feh_index in np.flatnonzero(all_feh >= POOREST):
        for age_index in np.flatnonzero(all_ages >= YOUNGEST).tolist():
            rows = blocks[feh_index * len(all_ages) + age_index]
            rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, 0] <= _FIRST_PULSE)]
            if rows[0, 1] > 1.001 * TRACK_MASSES[0] and age_index in poorer:
                rows = _with_lighter_stars(rows, poorer[age_index])
            poorer[age_index] = rows
            curve = _curve(rows, all_feh[feh_index], corrections, infrared)
            sources.append((curve, _landmarks(curve, rows[:, 0])))
    return compile_isochrones(all_feh[all_feh >= POOREST], all_ages[all_ages >= YOUNGEST], sources)


def _with_lighter_stars(rows: Rows, poorer: Rows) -> Rows:
    """Continue an isochrone that lacks light stars with the next metallicity's, shifted to join."""
    lightest = rows[0, 1]
    at_join = np.array([np.interp(lightest, poorer[:, 1], column) for column in poorer.T])
    return np.concatenate([poorer[poorer[:, 1] < lightest] + rows[0] - at_join, rows])


def _curve(
    rows: Rows, feh: float, corrections: Corrections, infrared: InfraredTransformation
) -> Curve:
    _, mass, log_teff, log_luminosity, log_g = rows.T
    bolometric = SOLAR_BOLOMETRIC_MAGNITUDE - 2.5 * log_luminosity
    magnitudes = {
        band: bolometric - correction
        for band, correction in corrections.at(feh, log_teff, log_g).items()
    }
    return Curve(
        np.maximum.accumulate(mass), log_teff, log_luminosity, infrared.all_bands(magnitudes)
    )


def _landmarks(curve: Curve, eep: Float[np.ndarray, " row"]) -> Landmarks:
    past_hook, tip, helium_end = np.searchsorted(eep, [_HYDROGEN_END + 20, _GIANT_TIP, _HELIUM_END])
    return complete_landmarks(curve, find_hook(curve, past_hook), tip, helium_end, curve.last)
