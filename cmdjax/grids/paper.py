"""Compiling the models of von Hippel et al. (2006): Girardi, Wood and Bergeron."""

from itertools import groupby
from pathlib import Path

import numpy as np
from jaxtyping import Float

from cmdjax.grids.curve import Curve
from cmdjax.grids.download import fetch
from cmdjax.grids.eep import MainSequenceLayout, assemble, resample, subdivide
from cmdjax.grids.landmarks import complete_landmarks, find_giant_tip, find_hook
from cmdjax.grids.paper_files import BERGERON, GIRARDI, WOOD
from cmdjax.grids.smooth import LOG_COOLING_AGE, pchip_with_tails
from cmdjax.grids.tables import ExtinctionTable, IsochroneGrid, WhiteDwarfGrid

BANDS = ("U", "B", "V", "R", "I", "J", "H", "K")
SOLAR_Z = 0.019
# A_band / A_V as in BASE-9, which took them from the Padova CMD 3.6 service.
_EXTINCTION_RATIOS = (1.55814, 1.32616, 1.00096, 0.80815, 0.59893, 0.28688, 0.18103, 0.11265)
_ROW_MASSES = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.8, 0.9, 1.0)
_LAYOUT = MainSequenceLayout(subdivide(_ROW_MASSES, 1.06), lower_steps=0, upper_steps=60)
_WHITE_DWARF_MASSES = np.linspace(0.44, 1.24, 41)


def compile_paper() -> tuple[IsochroneGrid, WhiteDwarfGrid, ExtinctionTable]:
    """Fetch the sources and turn them into tables."""
    ratio = np.tile(_EXTINCTION_RATIOS, (2, 1))
    extinction = ExtinctionTable(np.array([3.0, 5.5]), BANDS, ratio, np.zeros_like(ratio))
    return _compile_isochrones(), _compile_white_dwarfs(), extinction


def read_girardi(path: Path) -> dict[float, Curve]:
    """One metallicity's isochrones, by log age."""
    table = np.loadtxt(path)
    blocks = {float(age): table[table[:, 0] == age] for age in np.unique(table[:, 0])}
    return {
        age: Curve(np.maximum.accumulate(rows[:, 1]), rows[:, 4], rows[:, 3], rows[:, 7:15])
        for age, rows in blocks.items()
    }


def _compile_isochrones() -> IsochroneGrid:
    sources = [read_girardi(fetch(*file)) for file in GIRARDI.values()]
    curves = [_resample_girardi(curve) for source in sources for curve in source.values()]
    feh = np.log10(np.array(list(GIRARDI)) / SOLAR_Z)
    return assemble(feh, np.array(list(sources[0])), BANDS, curves, _LAYOUT, ("V", "B", "I"))


def _resample_girardi(curve: Curve) -> Curve:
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


def _compile_white_dwarfs() -> WhiteDwarfGrid:
    """BASE-9's recipe: Teff from Wood, magnitudes (so radii) from Bergeron, each linear in mass."""
    wood = np.loadtxt(fetch(*WOOD), skiprows=1)
    track_masses = np.unique(wood[:, 10])
    tracks = [wood[wood[:, 10] == mass] for mass in track_masses]
    cooling = [
        pchip_with_tails(np.log10(track[:, 1]), track[:, 6], LOG_COOLING_AGE, reach=0.3)
        for track in tracks
    ]
    log_teff = _linear_weights(track_masses) @ np.array(cooling)

    magnitudes = np.zeros((2, *log_teff.shape, len(BANDS)))
    weights = _linear_weights(np.array(list(BERGERON)))
    for weight, file in zip(weights.T, BERGERON.values(), strict=True):
        for kind, rows in enumerate(_read_bergeron(fetch(*file))):
            values = pchip_with_tails(np.log10(rows[:, 0]), rows[:, 4:], log_teff.ravel(), 0.3)
            magnitudes[kind] += weight[:, None, None] * values.reshape(magnitudes.shape[1:])
    return WhiteDwarfGrid(
        _WHITE_DWARF_MASSES, LOG_COOLING_AGE, BANDS, np.stack([log_teff, log_teff]), magnitudes
    )


def _linear_weights(nodes: Float[np.ndarray, " node"]) -> Float[np.ndarray, "mass node"]:
    """Weights that interpolate, or extrapolate, linearly from these masses to the grid's."""
    below = np.clip(np.searchsorted(nodes, _WHITE_DWARF_MASSES) - 1, 0, len(nodes) - 2)
    share = ((_WHITE_DWARF_MASSES - nodes[below]) / np.diff(nodes)[below])[:, None]
    identity = np.eye(len(nodes))
    return (1 - share) * identity[below] + share * identity[below + 1]


def _read_bergeron(path: Path) -> list[Float[np.ndarray, "teff 12"]]:
    """The hydrogen rows, then the helium rows: Teff, log g, Mbol, BC and the eight magnitudes."""
    lines = path.read_text().splitlines()
    blocks = groupby(lines, key=lambda line: "grid" in line or "Teff" in line)
    return [np.loadtxt(list(rows), usecols=range(12)) for is_title, rows in blocks if not is_title]
