"""Leave-one-node-out error of the isochrone grids, and the error of their coarser polylines.

Usage: python benchmarks/interpolation.py [NAME...]

Each inner age or metallicity is dropped in turn and predicted from the rest, by PCHIP at fixed EEP.
That doubles the gap, so the error between the real nodes is smaller.
"""

import sys
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float

from cmdjax.grids import Detail, IsochroneGrid, Phase, load_tables
from cmdjax.grids.accuracy import Tracks, diagram, distance_from, leave_one_out

YOUNG = 7.5
# The turn-off is the main sequence within this many magnitudes of its brightest point.
TURN_OFF_DEPTH = 1.5


def regions(grid: IsochroneGrid) -> dict[str, Bool[np.ndarray, "feh age eep"]]:
    brightness = diagram(grid)[..., 1]
    dwarf = grid.phase == Phase.MAIN_SEQUENCE
    near_top = brightness < brightness[..., dwarf].min(axis=-1, keepdims=True) + TURN_OFF_DEPTH
    old = np.broadcast_to((grid.log_age >= YOUNG)[:, None], brightness.shape)
    return {
        "main sequence": old & dwarf & ~near_top,
        "turn-off and hook": old & dwarf & near_top,
        **{p.name.lower().replace("_", " "): old & (grid.phase == p) for p in list(Phase)[1:]},
        f"main sequence, log age < {YOUNG}": ~old & dwarf & ~near_top,
    }


def error_at_fixed_mass(tracks: Tracks, predicted: Tracks) -> Float[np.ndarray, "feh age eep"]:
    error = np.empty(tracks.shape[:3])
    for node in np.ndindex(*tracks.shape[:2]):
        (_, brightness, mass), (_, guess, guess_mass) = tracks[node].T, predicted[node].T
        error[node] = np.abs(np.interp(mass, guess_mass, guess) - brightness)
    return error


def report(name: str) -> Iterator[str]:
    """A Markdown table of median / 95th percentile errors, in magnitudes."""
    grid = load_tables(name).isochrones
    tracks = diagram(grid)
    by_age, by_feh = leave_one_out(tracks, grid.log_age, 1), leave_one_out(tracks, grid.feh, 0)
    errors = [distance_from(tracks, by_age), distance_from(tracks, by_feh)]
    for level in (Detail.COARSE, Detail.SEARCH):
        errors.append(distance_from(tracks, tracks[:, :, grid.detail <= level]))

    def cell(error: np.ndarray, where: np.ndarray) -> str:
        return "{:.3f} / {:.3f}".format(*np.nanpercentile(error[where], [50, 95]))

    yield f"| `{name}` | Age left out | [Fe/H] left out | Coarse chords | Search chords |"
    yield "|---|---|---|---|---|"
    has_stars = np.diff(grid.mass, prepend=0).max(axis=(0, 1)) > 0
    masks = {region: where & has_stars for region, where in regions(grid).items()}
    for region, where in masks.items():
        if where.any():
            yield f"| {region} | " + " | ".join(cell(error, where) for error in errors) + " |"
    # Past the turn-off a tiny change of mass moves a star far along the same curve.
    cells = (cell(error_at_fixed_mass(tracks, p), masks["main sequence"]) for p in (by_age, by_feh))
    yield "| main sequence, at fixed mass | " + " | ".join(cells) + " | | |"


if __name__ == "__main__":
    for name in sys.argv[1:] or ("parsec", "mist", "paper", "yale", "dartmouth"):
        print(*report(name), sep="\n", end="\n\n")
