"""Temperatures and luminosities, for isochrones that list only magnitudes.

They place the landmarks, and choose the extinction and the colour offset. None needs precision.
"""

import numpy as np
from jaxtyping import Float

from cmdjax.bands import BUILT_IN, nearest_band, wavelength
from cmdjax.grids.smooth import pchip_with_tails
from cmdjax.grids.tables import IsochroneGrid, Phase

# The second radiation constant, in nm K.
_HC_OVER_K = 1.4388e7
_VEGA_BANDS = tuple("UBVRIJHK")


def estimate(
    magnitudes: dict[str, Float[np.ndarray, " row"]], feh: float, guide: IsochroneGrid
) -> tuple[Float[np.ndarray, " row"], Float[np.ndarray, " row"]]:
    """log Teff from the ``guide``'s dwarfs of the same colour, and log L from a black body.

    The luminosity's zero point is arbitrary.
    """
    red = nearest_band(BUILT_IN["K"], list(magnitudes))
    blue = nearest_band(BUILT_IN["V"], [band for band in magnitudes if band != red])
    blue, red = sorted((blue, red), key=wavelength)
    node = np.abs(guide.feh - feh).argmin(), np.abs(guide.log_age - 7.6).argmin()
    dwarfs = np.flatnonzero(guide.phase == Phase.MAIN_SEQUENCE)
    dwarfs = dwarfs[: guide.log_teff[node][dwarfs].argmax() + 1]

    def light(band: str) -> Float[np.ndarray, " dwarf"]:
        stars = guide.magnitudes[node][dwarfs]
        if band in guide.bands:
            return stars[:, guide.bands.index(band)]
        nodes = [-1 / BUILT_IN[x] for x in _VEGA_BANDS]
        known = stars[:, [guide.bands.index(x) for x in _VEGA_BANDS]]
        return np.array([np.interp(-1 / wavelength(band), nodes, star) for star in known])

    # A smooth curve, because any kink or plateau in it could pass for a hook.
    colour, coolness = light(blue) - light(red), 10 ** -guide.log_teff[node][dwarfs]
    even = np.linspace(colour.min(), colour.max(), 12)
    nodes = np.interp(even, np.sort(colour), np.sort(coolness)) + 1e-7 * np.arange(len(even))
    reach = 0.02 * np.ptp(even)
    inverse = pchip_with_tails(even, nodes, magnitudes[blue] - magnitudes[red], reach)
    teff = 1 / np.maximum(inverse, 1 / 60_000)
    log_area = np.log10(np.expm1(_HC_OVER_K / (wavelength(red) * teff))) - 0.4 * magnitudes[red]
    return np.log10(teff), log_area + 4 * np.log10(teff)
