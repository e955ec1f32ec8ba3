"""How well a grid interpolates: each inner node, as its neighbours predict it.

Leaving a node out doubles the gap, so the error between the real nodes is smaller.
"""

import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator

from cmdjax.grids.build import diagram_bands
from cmdjax.grids.detail import distance_to_chord
from cmdjax.grids.storage import built_in
from cmdjax.grids.tables import IsochroneGrid, Phase

Tracks = Float[np.ndarray, "feh age eep 3"]

# In mag, on average: far less than the offsets that are learnt for cool dwarfs.
_SAME_DWARFS = 0.015


def diagram(grid: IsochroneGrid) -> Tracks:
    """(colour, magnitude, mass)."""
    bands = diagram_bands(grid.bands)
    brightness, blue, red = (grid.magnitudes[..., grid.bands.index(band)] for band in bands)
    return np.stack([blue - red, brightness, grid.mass], axis=-1)


def leave_one_out(tracks: Tracks, nodes: Float[np.ndarray, " node"], axis: int) -> Tracks:
    """The two end nodes are NaN."""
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


def built_in_twin(grid: IsochroneGrid) -> str:
    """The built-in set, if any, whose dwarfs have this grid's magnitudes at its middle node."""
    node = len(grid.feh) // 2, len(grid.log_age) // 2
    mass = grid.mass[node][(grid.mass[node] < 0.7) & (grid.mass[node] > 0.15)]
    for name in ("parsec", "mist"):
        other = built_in(IsochroneGrid, name)
        if not (shared := [band for band in grid.bands if band in other.bands]) or not len(mass):
            break
        table = np.stack(
            [other.mass, *(other.magnitudes[..., other.bands.index(b)] for b in shared)], -1
        )
        at_feh = PchipInterpolator(other.feh, table)(grid.feh[node[0]])
        theirs, *light = PchipInterpolator(other.log_age, at_feh)(grid.log_age[node[1]]).T
        gaps = [
            np.interp(mass, theirs, x)
            - np.interp(mass, grid.mass[node], grid.magnitudes[node][:, grid.bands.index(band)])
            for band, x in zip(shared, light, strict=True)
        ]
        if np.abs(gaps).mean(axis=1).max() < _SAME_DWARFS:
            return name
    return ""


def leave_one_out_report(grid: IsochroneGrid) -> list[str]:
    tracks, dwarf = diagram(grid), grid.phase == Phase.MAIN_SEQUENCE
    has_stars = np.diff(grid.mass, prepend=0) > 0
    lines = []
    for axis, (name, nodes) in enumerate({"[Fe/H]": grid.feh, "log age": grid.log_age}.items()):
        if len(nodes) < 3:
            advice = f"fits will fix it at {nodes[0]:g}" if len(nodes) == 1 else "it is unchecked"
            lines.append(
                f"With {len(nodes)} {'value' + 's' * (len(nodes) - 1)} of {name}, {advice}."
            )
            continue
        error = distance_from(tracks, leave_one_out(tracks, nodes, axis))
        dwarfs, giants = (
            "{:.3f} / {:.3f}".format(*np.nanpercentile(error[has_stars & where], [50, 95]))
            for where in (dwarf, ~dwarf)
        )
        lines.append(
            f"Error with one {name} left out, in mag (median / 95%): {dwarfs} on the main "
            f"sequence, {giants} past it."
        )
    return lines
