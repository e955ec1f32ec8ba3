"""Extinction in any band: by temperature where that is tabulated, and else constant."""

from collections.abc import Callable

import numpy as np

from cmdjax.bands import wavelength
from cmdjax.grids.references import MIST
from cmdjax.grids.tables import ExtinctionTable

# A_band / A_V as in BASE-9, which took them from the Padova CMD 3.6 service.
_RATIOS = {
    **{"U": 1.55814, "B": 1.32616, "V": 1.00096, "R": 0.80815, "I": 0.59893},
    **{"J": 0.28688, "H": 0.18103, "K": 0.11265},
    **{"G": 0.83627, "G_BP": 1.08337, "G_RP": 0.63439},
    **{"J_2M": 0.28665, "H_2M": 0.18082, "Ks_2M": 0.11675},
    **{"u_sdss": 1.57465, "g_sdss": 1.22651, "r_sdss": 0.86639, "i_sdss": 0.68311},
    **{"z_sdss": 0.48245, "g_ps": 1.17994, "r_ps": 0.86190, "i_ps": 0.67648, "z_ps": 0.51296},
    **{"y_ps": 0.42905, "w_ps": 0.83639},
    **{"F435W": 1.33879, "F475W": 1.21179, "F555W": 1.03065, "F606W": 0.90328},
    **{"F625W": 0.84550, "F775W": 0.65239, "F814W": 0.59696},
    **{"WFC218W": 3.08782, "WFC225W": 2.62940, "WFC275W": 2.02499, "WFC336W": 1.67536},
    **{"WFC390W": 1.44380, "WFC555W": 1.04089, "WFC606W": 0.90941, "WFC814W": 0.59845},
    **{"WFC105W": 0.36866, "WFC110W": 0.31708, "WFC140W": 0.23585, "WFC160W": 0.20177},
    **{"W1": 0.05688, "W2": 0.03427, "W3": 0.00707, "W4": 0.00274},
}
# The numbers of these wide filters are no guide to their wavelengths.
_OFF_THE_CURVE = ("WFC555W", "WFC606W", "WFC814W", "WFC110W", "WFC160W")


def constant_ratio(band: str, _log_teff: np.ndarray | None = None) -> float:
    """BASE-9's value, or else that of the curve through its values."""
    if band in _RATIOS:
        return _RATIOS[band]
    curve = sorted((wavelength(b), k) for b, k in _RATIOS.items() if b not in _OFF_THE_CURVE)
    return float(np.exp(np.interp(np.log(wavelength(band)), *np.log(curve).T)))


# Each with its reference. The tabulated law needs no function.
LAWS = {"by-temperature": (None, MIST), "constant": (constant_ratio, "")}


def extinction_in(
    bands: tuple[str, ...],
    tabulated: ExtinctionTable,
    law: Callable[[str, np.ndarray], np.ndarray | float] | None = None,
) -> ExtinctionTable:
    """``law`` gives a band's ratio to A_V at each log Teff, in place of the table."""
    ratio, saturation = np.zeros((2, len(tabulated.log_teff), len(bands)))
    for index, band in enumerate(bands):
        if law:
            ratio[:, index] = law(band, tabulated.log_teff)
        elif band in tabulated.bands:
            ratio[:, index] = tabulated.ratio[:, tabulated.bands.index(band)]
            saturation[:, index] = tabulated.saturation[:, tabulated.bands.index(band)]
        else:
            ratio[:, index] = constant_ratio(band)
    return ExtinctionTable(tabulated.log_teff, bands, ratio, saturation)
