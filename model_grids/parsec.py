"""Reading PARSEC's isochrones, and giving them the bands that they lack."""

from typing import IO

import numpy as np
from astropy.io import fits
from jaxtyping import Float

from cmdjax.grids.curve import Curve
from cmdjax.grids.sources.parsec import HELIUM_BURNING, RED_GIANT, before_pulses, landmarks
from cmdjax.grids.tables import IsochroneGrid
from model_grids.corrections import BANDS, Corrections
from model_grids.layout import compile_isochrones

YOUNGEST = 6.6
_COLUMNS = {
    **{band: f"JOHNSON_{band}MAG" for band in "UBVRIJHK"},
    **{"G": "GAIAEDR3_GMAG", "G_BP": "GAIAEDR3_GBPMAG", "G_RP": "GAIAEDR3_GRPMAG"},
    **{f"{band}_2M": f"TMASS_{band.upper()}MAG" for band in ("J", "H", "Ks")},
    **{f"{band}_sdss": f"SDSS_{band.upper()}MAG" for band in "ugriz"},
}
_NEAREST_NATIVE = {
    **{f"{band}_DR2": band for band in ("G", "G_BP", "G_RP")},
    **{f"{band}_ps": f"{band}_sdss" for band in "griz"},
    "y_ps": "z_sdss",
}


def read_rows(file: IO[bytes]) -> np.ndarray:
    """The source table as a structured array."""
    return np.array(fits.getdata(file))


def native_magnitudes(rows: np.ndarray) -> dict[str, Float[np.ndarray, " row"]]:
    return {band: rows[column].astype(float) for band, column in _COLUMNS.items()}


def main_sequence_rows(rows: np.ndarray) -> np.ndarray:
    return rows[rows["LABEL"] == 1]


def compile_parsec(rows: np.ndarray, corrections: Corrections) -> IsochroneGrid:
    metallicities = np.unique(rows["MH"])
    ages = np.unique(rows["LOGAGE"][rows["LOGAGE"] > YOUNGEST - 0.01])
    sources = []
    for feh in metallicities:
        younger = rows[:0]
        for age in ages:
            isochrone = rows[(rows["MH"] == feh) & (rows["LOGAGE"] == age)]
            isochrone = isochrone[before_pulses(isochrone["LABEL"])]
            if age > 10 and isochrone["LABEL"].max() == RED_GIANT:
                isochrone = _with_helium_burning(isochrone, younger)
            curve = _curve(isochrone, float(feh), corrections)
            sources.append((curve, landmarks(curve, isochrone["LABEL"])))
            younger = isochrone
    return compile_isochrones(
        metallicities.astype(float).round(5), ages.astype(float).round(2), sources
    )


def _with_helium_burning(rows: np.ndarray, younger: np.ndarray) -> np.ndarray:
    """The oldest metal-rich isochrones stop at the giant tip: continue with the last age's rows."""
    first = int(np.argmax(younger["LABEL"] >= HELIUM_BURNING))
    borrowed = younger[first:].copy()
    borrowed["MINI"] *= rows["MINI"][-1] / younger["MINI"][first - 1]
    return np.concatenate([rows, borrowed])


def _curve(rows: np.ndarray, feh: float, corrections: Corrections) -> Curve:
    mass, log_teff, log_luminosity, log_g = (
        rows[column].astype(float) for column in ("MINI", "LOGTE", "LOGL", "LOGG")
    )
    magnitudes = native_magnitudes(rows)
    correction = corrections.at(feh, log_teff, log_g)
    for band, native in _NEAREST_NATIVE.items():
        magnitudes[band] = magnitudes[native] + correction[native] - correction[band]
    stacked = np.stack([magnitudes[band] for band in BANDS], axis=-1)
    return Curve(np.maximum.accumulate(mass), log_teff, log_luminosity, stacked)
