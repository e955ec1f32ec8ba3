"""The isochrones of Girardi et al. (2000), in UBVRIJHK and the bands of ACS."""

import re

import numpy as np

from cmdjax.grids.curve import Curve
from cmdjax.grids.download import fetch
from cmdjax.grids.eep import MainSequenceLayout, assemble, resample, subdivide
from cmdjax.grids.landmarks import complete_landmarks, find_giant_tip, find_hook
from cmdjax.grids.tables import IsochroneGrid

_ACS = "F435W F475W F550M F555W F606W F625W F658N F660N F775W F814W F850LP F892N"
BANDS = (*"UBVRIJHK", *_ACS.split())
SOLAR_Z = 0.019
_ROW_MASSES = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.8, 0.9, 1.0)
_LAYOUT = MainSequenceLayout(subdivide(_ROW_MASSES, 1.06), lower_steps=0, upper_steps=60)


def girardi() -> IsochroneGrid:
    """Each metallicity has two files, which list the same stars."""
    metals, curves = [], []
    for standard, acs in zip(fetch("gIsoStan/*"), fetch("gIsoACS/*"), strict=True):
        metals.append(float(re.sub(r".*_z(\d+).*", r"0.\1", standard.name)))
        table = np.hstack([np.loadtxt(standard)[:, :-1], np.loadtxt(acs)[:, 7:-1]])
        ages = np.unique(table[:, 0])
        for rows in (table[table[:, 0] == age] for age in ages):
            mass = np.maximum.accumulate(rows[:, 1])
            curves.append(_resampled(Curve(mass, rows[:, 4], rows[:, 3], rows[:, 7:])))
    feh = np.log10(np.array(metals) / SOLAR_Z)
    return assemble(feh, ages, BANDS, curves, _LAYOUT, ("V", "B", "I"))


def _resampled(curve: Curve) -> Curve:
    # The thermally pulsing phase is synthetic, and listed in much finer steps of luminosity.
    coarse = np.diff(curve.log_luminosity) > 0.04
    end = int(np.flatnonzero(coarse[:-1] & coarse[1:])[-1]) + 2
    hook = find_hook(curve, end)
    tip = find_giant_tip(curve, hook[1], end)
    landmarks = complete_landmarks(curve, hook, tip, curve.part_way(tip, end, 0.92), end)
    points = resample(curve, landmarks, _LAYOUT)
    # BASE-9 takes precursors' lifetimes from the last row.
    points.mass[-1] = curve.mass[-1]
    return points
