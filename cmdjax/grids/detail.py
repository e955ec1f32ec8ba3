"""Choosing the subsets of EEPs whose chords follow the isochrones best."""

import numpy as np
from jaxtyping import Float, Int

from cmdjax.grids.tables import Detail, Phase

COARSE_POINTS = 88
SEARCH_POINTS = 36

# In magnitudes. Along a longer chord, mass is far from linear in magnitude.
_LONGEST_CHORD = {Detail.COARSE: 0.55, Detail.SEARCH: 1.3}
# A chord this much too long costs as much as one that strays from the curve by one unit.
_LENGTH_TOLERANCE = 7.0
# By Phase. The subgiants fix the age, while the models of giants are too poor to follow closely.
_PHASE_WEIGHTS = (1.0, 3.0, 0.3, 0.3, 0.1)
_MOST_SKIPPED = 32
_MOST_ISOCHRONES = 120


def choose_detail(
    points: Float[np.ndarray, "isochrone eep 2"],
    mass: Float[np.ndarray, "isochrone eep"],
    phase: Int[np.ndarray, " eep"],
) -> Int[np.ndarray, " eep"]:
    """The lowest level of detail that uses each EEP, given (colour, magnitude) points."""
    sample = np.unique(np.linspace(0, len(points) - 1, _MOST_ISOCHRONES).astype(int))
    points, mass = points[sample], mass[sample]
    # The square root keeps some weight on giants, which are few.
    weight = np.sqrt(np.gradient(np.log(mass), axis=1)) * np.take(_PHASE_WEIGHTS, phase)
    straying = _straying_costs(points, weight)
    after_jump = int(np.argmax(phase == Phase.HELIUM_BURNING))
    for kept in (after_jump - 1, after_jump):
        straying[:kept, kept + 1 :] = np.inf

    lengths = np.abs(points[:, :, None, 1] - points[:, None, :, 1])
    detail = np.full(len(phase), Detail.FULL.value)
    chosen = np.arange(len(phase))
    for level, count in ((Detail.COARSE, COARSE_POINTS), (Detail.SEARCH, SEARCH_POINTS)):
        excess = np.maximum(lengths - _LONGEST_CHORD[level], 0) / _LENGTH_TOLERANCE
        length_costs = np.einsum("nij,nj->ij", excess**2, weight * (phase == Phase.MAIN_SEQUENCE))
        chosen = chosen[_cheapest_path((straying + length_costs)[np.ix_(chosen, chosen)], count)]
        detail[chosen] = level
    return detail


def distance_to_chord(
    point: Float[np.ndarray, "*#shape axis"],
    start: Float[np.ndarray, "*#shape axis"],
    stop: Float[np.ndarray, "*#shape axis"],
) -> Float[np.ndarray, "*shape"]:
    """The distance from a point to the nearest point of a straight segment."""
    chord, offset = stop - start, point - start
    along = np.vecdot(offset, chord) / np.maximum(np.vecdot(chord, chord), 1e-18)
    miss = offset - np.clip(along, 0, 1)[..., None] * chord
    return np.sqrt(np.vecdot(miss, miss))


def _straying_costs(
    points: Float[np.ndarray, "isochrone eep 2"], weight: Float[np.ndarray, "isochrone eep"]
) -> Float[np.ndarray, "eep eep"]:
    """For each chord, the weighted squared distances of the points that it skips."""
    count = points.shape[1]
    costs = np.full((count, count), np.inf)
    for span in range(1, _MOST_SKIPPED + 2):
        first = np.arange(count - span)
        start, stop = points[:, :-span], points[:, span:]
        costs[first, first + span] = 0
        for step in range(1, span):
            skipped = slice(step, step - span)
            distance = distance_to_chord(points[:, skipped], start, stop)
            costs[first, first + span] += (weight[:, skipped] * distance**2).sum(axis=0)
    return costs


def _cheapest_path(costs: Float[np.ndarray, "node node"], count: int) -> Int[np.ndarray, " count"]:
    """The ``count`` nodes, first and last among them, with the least total cost of chords."""
    total = np.r_[0.0, np.full(len(costs) - 1, np.inf)]
    previous = []
    for _ in range(count - 1):
        options = total[:, None] + costs
        previous.append(options.argmin(axis=0))
        total = options.min(axis=0)
    path = [len(costs) - 1]
    for choice in reversed(previous):
        path.append(choice[path[-1]])
    return np.array(path[::-1])
