"""Joining the Montreal cooling sequences (Bedard et al. 2020) to the Montreal atmospheres."""

from zipfile import ZipFile

import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator

from cmdjax.grids.smooth import pchip_with_tails
from cmdjax.grids.tables import WhiteDwarfGrid
from cmdjax.grids.white_dwarfs import LOG_COOLING_AGE
from model_grids.corrections import BANDS
from model_grids.infrared import InfraredTransformation

MASSES = np.linspace(0.44, 1.3, 44)
_SEQUENCE_MASSES = range(40, 131, 5)
# The atmosphere tables' magnitudes, from their sixth column on. None marks an unused band.
_COLUMNS = (
    *("U", "B", "V", "R", "I", "J_2M", "H_2M", "Ks_2M"),
    *[None] * 12,
    *(f"{band}_sdss" for band in "ugriz"),
    *(f"{band}_ps" for band in "grizy"),
    *("G_DR2", "G_BP_DR2", "G_RP_DR2", "G", "G_BP", "G_RP"),
)
# In dex of Teff, beyond a sequence's last model.
_FURTHEST_COOLING = 0.1
# In erg/s and magnitudes. They reproduce the atmosphere tables' bolometric magnitudes.
_SOLAR_LUMINOSITY, _SOLAR_BOLOMETRIC_MAGNITUDE = 3.828e33, 4.75


def compile_montreal(wheel: ZipFile, infrared: InfraredTransformation) -> WhiteDwarfGrid:
    """DA stars have thick hydrogen layers, and DB stars thin ones."""
    temperatures, magnitudes = [], []
    for layer, atmosphere in (("thick", "DA"), ("thin", "DB")):
        sequences = [_cooling_sequence(wheel, mass, layer) for mass in _SEQUENCE_MASSES]
        cooling = PchipInterpolator(np.divide(_SEQUENCE_MASSES, 100), sequences)(MASSES)
        log_teff, log_g, bolometric = np.moveaxis(cooling, -1, 0)
        values = bolometric[..., None] - _corrections(wheel, atmosphere, log_teff, log_g)
        named = {band: values[..., index] for index, band in enumerate(_COLUMNS) if band}
        temperatures.append(log_teff)
        magnitudes.append(infrared.all_bands(named))
    return WhiteDwarfGrid(
        MASSES, LOG_COOLING_AGE, BANDS, np.array(temperatures), np.array(magnitudes)
    )


def _cooling_sequence(wheel: ZipFile, mass: int, layer: str) -> Float[np.ndarray, "cooling 3"]:
    """log Teff, log g and bolometric magnitude at each cooling age. ``mass`` is in 0.01 Msun."""
    text = wheel.read(f"WDPhotTools/wd_cooling/bedard20/seq_{mass:03d}_{layer}.txt").decode()
    # Each model takes three lines. The first is at age zero, which has no logarithm.
    teff, log_g, age, luminosity = np.loadtxt(text.splitlines()[8::3], usecols=(1, 2, 4, 5)).T
    bolometric = _SOLAR_BOLOMETRIC_MAGNITUDE - 2.5 * np.log10(luminosity / _SOLAR_LUMINOSITY)
    values = np.column_stack([np.log10(teff), log_g, bolometric])
    # Heavy stars end in a plunge, so the tail is measured in temperature rather than in age.
    last_slope = np.log(teff[-2] / teff[-1]) / np.log(age[-1] / age[-2])
    reach = _FURTHEST_COOLING / max(last_slope, 1)
    return pchip_with_tails(np.log10(age), values, LOG_COOLING_AGE, reach)


def _corrections(
    wheel: ZipFile,
    atmosphere: str,
    log_teff: Float[np.ndarray, "mass cooling"],
    log_g: Float[np.ndarray, "mass cooling"],
) -> Float[np.ndarray, "mass cooling column"]:
    text = wheel.read(f"WDPhotTools/wd_photometry/Table_{atmosphere}_13012021.txt").decode()
    rows = np.loadtxt(text.splitlines()[2:])
    gravities = np.unique(rows[:, 1])
    table = np.stack([rows[rows[:, 1] == gravity] for gravity in gravities], axis=1)
    corrections = table[..., 3:4] - table[..., 5 : 5 + len(_COLUMNS)]
    by_gravity = pchip_with_tails(np.log10(table[:, 0, 0]), corrections, log_teff.ravel(), 0.05)
    stars = [
        pchip_with_tails(gravities, star, gravity[None], reach=0.3)
        for star, gravity in zip(by_gravity, log_g.reshape(-1), strict=True)
    ]
    return np.reshape(stars, (*log_teff.shape, -1))
