"""MIST's bolometric corrections, and the extinction that follows from them."""

from collections.abc import Sequence
from typing import IO

import h5py
import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator, RegularGridInterpolator
from scipy.ndimage import gaussian_filter1d

from cmdjax.bands import BUILT_IN, NEAREST_2MASS
from cmdjax.grids.tables import ExtinctionTable

BANDS = tuple(BUILT_IN)
_COLUMNS = {
    **{band: f"Bessell_{band}" for band in "UBVRI"},
    **{f"{band}_2M": f"2MASS_{band}" for band in ("J", "H", "Ks")},
    **{"G": "Gaia_G_EDR3", "G_BP": "Gaia_BP_EDR3", "G_RP": "Gaia_RP_EDR3"},
    **{"G_DR2": "Gaia_G_DR2Rev", "G_BP_DR2": "Gaia_BP_DR2Rev", "G_RP_DR2": "Gaia_RP_DR2Rev"},
    **{f"{band}_sdss": f"SDSS_{band}" for band in "ugriz"},
    **{f"{band}_ps": f"PS_{band}" for band in "grizy"},
}
_DWARF_LOG_G = 4.5


class Corrections:
    """Bolometric corrections against [Fe/H], log Teff, log g and A_V."""

    def __init__(self, file: IO[bytes]) -> None:
        columns: dict[str, np.ndarray] = {}
        with h5py.File(file) as tables:
            for system in ("UBVRIplus", "SDSSugriz", "PanSTARRS"):
                rows = tables[system]["data"][:]
                teff, log_g, _, a_v = rows[0, :, :4].T
                rows = rows[:, np.lexsort((a_v, log_g, teff)), 5:]
                names = tables[system]["band_names"].asstr()[:]
                columns |= dict(zip(names, np.moveaxis(rows, -1, 0), strict=True))
            self.feh = tables["UBVRIplus/feh_values"][:].astype(float)
        self.log_teff = np.log10(np.unique(teff).astype(float))
        self.log_g, self.a_v = np.unique(log_g).astype(float), np.unique(a_v).astype(float)
        shape = (len(self.feh), len(self.log_teff), len(self.log_g), len(self.a_v), -1)
        self.values = np.stack([columns[name] for name in _COLUMNS.values()], -1).reshape(shape)

        # Straight lines between the table's temperatures would kink the M dwarfs' sequence.
        nodes = np.arange(len(self.log_teff))
        fine = np.interp(np.linspace(0, nodes[-1], 8 * nodes[-1] + 1), nodes, self.log_teff)
        unreddened = PchipInterpolator(self.log_teff, self.values[:, :, :, 0], axis=1)(fine)
        self._unreddened = RegularGridInterpolator((self.feh, fine, self.log_g), unreddened)

    def at(
        self, feh: float, log_teff: Float[np.ndarray, " star"], log_g: Float[np.ndarray, " star"]
    ) -> dict[str, Float[np.ndarray, " star"]]:
        """Each band's correction with no extinction, held constant beyond the table."""
        axes: Sequence[np.ndarray] = self._unreddened.grid
        stars = np.column_stack(np.broadcast_arrays(feh, log_teff, log_g))
        inside = np.clip(stars, [axis[0] for axis in axes], [axis[-1] for axis in axes])
        return dict(zip(_COLUMNS, self._unreddened(inside).T, strict=True))


def compile_extinction(corrections: Corrections) -> ExtinctionTable:
    """Fit each band's law for solar dwarfs, in which A_V / A_band is a straight line in A_V."""
    dwarfs = corrections.values[corrections.feh == 0][0][:, corrections.log_g == _DWARF_LOG_G][:, 0]
    a_v = corrections.a_v[1:]
    extinction = np.moveaxis(dwarfs[:, :1] - dwarfs[:, 1:], 1, 0).astype(float)
    inverse = (a_v[:, None, None] / extinction).reshape(len(a_v), -1)
    slope, intercept = np.polyfit(a_v, inverse, 1, w=np.sqrt(a_v))

    log_teff = np.linspace(3.4, 5.2, 91)
    order = [list(_COLUMNS).index(NEAREST_2MASS.get(band, band)) for band in BANDS]

    def smoothed(values: Float[np.ndarray, " fit"]) -> Float[np.ndarray, "teff band"]:
        table = values.reshape(extinction.shape[1:])[:, order]
        even = PchipInterpolator(corrections.log_teff, table)(log_teff)
        return gaussian_filter1d(even, 0.8, axis=0, mode="nearest")

    return ExtinctionTable(log_teff, BANDS, smoothed(1 / intercept), smoothed(slope / intercept))
