"""Reading MIST's isochrones and giving them magnitudes."""

from dataclasses import replace
from typing import IO

import h5py
import numpy as np
from jaxtyping import Float

from cmdjax.grids.curve import Curve, with_lighter_stars
from cmdjax.grids.eep import TRACK_MASSES
from cmdjax.grids.sources.mist import FIRST_PULSE, landmarks
from cmdjax.grids.tables import IsochroneGrid
from model_grids.corrections import Corrections
from model_grids.infrared import InfraredTransformation
from model_grids.layout import compile_isochrones

YOUNGEST, POOREST = 6.6, -2.5
SOLAR_BOLOMETRIC_MAGNITUDE = 4.74
_COLUMNS = ("eep", "initial_mass", "log_Teff", "log_L", "log_g")

Rows = Float[np.ndarray, "row 5"]


def compile_mist(
    file: IO[bytes], corrections: Corrections, infrared: InfraredTransformation
) -> IsochroneGrid:
    with h5py.File(file) as source:
        columns = [list(source.attrs["columns"]).index(name) for name in _COLUMNS]
        all_feh, all_ages = source["feh_values"][:], source["age_values"][:].round(2)
        values = source["values"][:][:, columns].astype(float)
        blocks = np.split(values, source["lengths"][:].cumsum()[:-1])

    sources, lightest = [], []
    poorer: dict[int, Rows] = {}
    for feh_index in np.flatnonzero(all_feh >= POOREST):
        for age_index in np.flatnonzero(all_ages >= YOUNGEST).tolist():
            rows = blocks[feh_index * len(all_ages) + age_index]
            rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, 0] <= FIRST_PULSE)]
            lightest.append(max(rows[0, 1], TRACK_MASSES[0]))
            if rows[0, 1] > 1.001 * TRACK_MASSES[0] and age_index in poorer:
                rows = with_lighter_stars(rows, poorer[age_index], mass_column=1)
            poorer[age_index] = rows
            curve = _curve(rows, all_feh[feh_index], corrections, infrared)
            sources.append((curve, landmarks(curve, rows[:, 0])))
    grid = compile_isochrones(all_feh[all_feh >= POOREST], all_ages[all_ages >= YOUNGEST], sources)
    return replace(grid, tabulated_from=np.reshape(lightest, grid.mass.shape[:2]))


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
