"""Bergeron's white dwarf atmospheres, as in BASE-9's repository."""

from itertools import groupby

import numpy as np

from cmdjax.grids.download import fetch
from cmdjax.grids.smooth import pchip_with_tails
from cmdjax.grids.tables import Atmosphere
from cmdjax.grids.white_dwarfs import LOG_TEFF

_SDSS = " ".join(f"{band}_sdss" for band in "ugriz")
# The columns after Teff and log g, by position because the headers repeat names.
COLUMNS = {
    "bergeron": f"- - U B V R I J H K {_SDSS} - "
    "F435W F475W F555W F606W F625W F658N F775W F814W F850LP",
    "bergeron_2020": "- - U B V R I J_2M H_2M Ks_2M UK_Y UK_J UK_H UK_K W1 W2 W3 W4 "
    f"IRAC3p6 IRAC4p5 IRAC5p8 IRAC8p0 {_SDSS} g_ps r_ps i_ps z_ps y_ps "
    "G_DR2 G_BP_DR2 G_RP_DR2 G G_BP G_RP",
    "bergeron_2026_hst": "- F435W F555W F606W F814W",
}


def bergeron(folder: str) -> Atmosphere:
    """Each mass has a file, with the hydrogen rows and then the helium rows."""
    bands = {band: 2 + n for n, band in enumerate(COLUMNS[folder].split()) if band != "-"}
    masses, tables, ranges = [], [], []
    for path in fetch(f"{folder}/Table_Mass_*"):
        blocks = groupby(path.read_text().splitlines(), lambda x: "grid" in x or "Teff" in x)
        kinds = [np.loadtxt(list(rows)) for is_title, rows in blocks if not is_title]
        masses.append(float(path.name.removeprefix("Table_Mass_")))
        ranges.append([np.log10(rows[[0, -1], 0]) for rows in kinds])
        tables.append(
            [
                pchip_with_tails(np.log10(rows[:, 0]), rows[:, [1, *bands.values()]], LOG_TEFF, 0.3)
                for rows in kinds
            ]
        )
    mass, table = np.array(masses), np.swapaxes(tables, 0, 1)
    known: tuple[np.ndarray, np.ndarray] = mass[[0, -1]], np.median(ranges, axis=0)
    return Atmosphere(mass, LOG_TEFF, tuple(bands), table[..., 1:], *known, log_g=table[..., :1])
