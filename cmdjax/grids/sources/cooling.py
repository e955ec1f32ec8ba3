"""The cooling tracks in BASE-9's repository."""

import re

import numpy as np
from jaxtyping import Float

from cmdjax.grids.download import fetch
from cmdjax.grids.smooth import pchip_with_tails
from cmdjax.grids.tables import Cooling
from cmdjax.grids.white_dwarfs import LOG_COOLING_AGE, LOG_TEFF, MASS, cell

# By mass: rows of age in years and log Teff.
Tracks = dict[float, Float[np.ndarray, "row 2"]]


def wood() -> Cooling:
    return _tabulated([_by_mass(np.loadtxt(fetch("xb.comb")[0], skiprows=1, usecols=(1, 6, 10)))])


def montgomery(name: str) -> Cooling:
    rows = np.loadtxt(fetch(f"montgomery/{name}")[0], usecols=(1, 6, -2, -1))
    return _tabulated([_by_mass(rows[rows[:, 3] == carbon]) for carbon in np.unique(rows[:, 3])])


def althaus() -> Cooling:
    tracks = {}
    for path in fetch("althaus/*"):
        log_myr, log_teff = np.loadtxt(path, skiprows=2, usecols=(5, 1), unpack=True)
        # Only the name has the mass: T045 is 0.45, and T10 is 1.0.
        mass = float(re.sub(r"T(\d)(\d+)_.*", r"\1.\2", path.name))
        tracks[mass] = np.column_stack([10 ** (6 + log_myr), log_teff])
    return _tabulated([tracks])


def renedo() -> Cooling:
    tables = [np.loadtxt(path, usecols=(4, 1, 5)) for path in fetch("renedo/*")]
    return _tabulated([{rows[-1, 2]: rows[:, :2] * [1e6, 1] for rows in tables}])


def _by_mass(rows: Float[np.ndarray, "row column"]) -> Tracks:
    return {mass: rows[rows[:, 2] == mass, :2] for mass in np.unique(rows[:, 2])}


def _tabulated(by_carbon: list[Tracks]) -> Cooling:
    """Smooth in log age, and linear in mass. DA and DB stars share the tracks."""
    log_teff, oldest = [], []
    for tracks in by_carbon:
        masses = np.array(sorted(tracks))
        smooth = np.array([_smoothed(tracks[mass]) for mass in masses])
        below, share = cell(masses, MASS)
        log_teff.append(smooth[below] + share[:, None] * (smooth[below + 1] - smooth[below]))
        ends = np.log10([tracks[mass][-1, 0] for mass in masses])
        oldest.append(np.minimum(ends[below], ends[below + 1]))
    table = np.repeat(np.clip(log_teff, *LOG_TEFF[[0, -1]])[:, None], 2, axis=1)
    return Cooling(MASS, LOG_COOLING_AGE, table, masses[[0, -1]], np.min(oldest, axis=0))


def _smoothed(track: Float[np.ndarray, "row 2"]) -> Float[np.ndarray, " cooling"]:
    ages, rows = np.unique(np.maximum.accumulate(track[:, 0]), return_index=True)
    born = ages > 0
    return pchip_with_tails(np.log10(ages[born]), track[rows[born], 1], LOG_COOLING_AGE, reach=0.3)
