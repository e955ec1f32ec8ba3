"""Leave-one-node-out error of the isochrone grids, and the error of their coarser polylines.

Usage: python benchmarks/interpolation.py [NAME...]

Each inner age or metallicity is dropped in turn and predicted from the rest, by PCHIP at fixed EEP.
That doubles the gap, so the error between the real nodes is smaller.
"""

import sys
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float
from scipy.interpolate import PchipInterpolator

from cmdjax.grids import Detail, IsochroneGrid, Phase, list_sets, load_tables
from cmdjax.grids.detail import distance_to_chord

YOUNG = 7.5
# The turn-off is the main sequence within this many magnitudes of its brightest point.
TURN_OFF_DEPTH = 1.5

Tracks = Float[np.ndarray, "feh age eep 3"]


def diagram(grid: IsochroneGrid) -> Tracks:
    """(colour, magnitude, mass): BP - RP and G where the grid has them, else B - I and V."""
    bands = ("G", "G_BP", "G_RP") if "G" in grid.bands else ("V", "B", "I")
    brightness, blue, red = (grid.magnitudes[..., grid.bands.index(band)] for band in bands)
    return np.stack([blue - red, brightness, grid.mass], axis=-1)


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


def leave_one_out(tracks: Tracks, nodes: Float[np.ndarray, " node"], axis: int) -> Tracks:
    """Each inner node as its neighbours predict it. The two end nodes are NaN."""
    predicted = np.full_like(tracks, np.nan)
    for node in range(1, len(nodes) - 1):
        near = [other for other in range(node - 2, node + 3) if 0 <= other < len(nodes)]
        near.remove(node)
        curve = PchipInterpolator(nodes[near], tracks.take(near, axis), axis=axis)
        np.moveaxis(predicted, axis, 0)[node] = curve(nodes[node])
    return predicted


def distance_from(tracks: Tracks, polylines: np.ndarray) -> Float[np.ndarray, "feh age eep"]:
    """How far each point lies from its polyline in the colour-magnitude plane."""
    distance = np.empty(tracks.shape[:3])
    for node in np.ndindex(*tracks.shape[:2]):
        points, line = tracks[node][:, None, :2], polylines[node][:, :2]
        distance[node] = distance_to_chord(points, line[:-1], line[1:]).min(axis=1)
    return distance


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
    masks = regions(grid)
    for region, where in masks.items():
        if where.any():
            yield f"| {region} | " + " | ".join(cell(error, where) for error in errors) + " |"
    # Past the turn-off a tiny change of mass moves a star far along the same curve.
    cells = (cell(error_at_fixed_mass(tracks, p), masks["main sequence"]) for p in (by_age, by_feh))
    yield "| main sequence, at fixed mass | " + " | ".join(cells) + " | | |"


if __name__ == "__main__":
    for name in sys.argv[1:] or [models.name for models in list_sets()]:
        print(*report(name), sep="\n", end="\n\n")
