"""Initial-final mass relations, as continuous lines through (initial, final) knots in Msun."""

from collections.abc import Sequence
from itertools import pairwise

Knots = tuple[tuple[float, float], ...]

# Stars born heavier than this leave neutron stars or black holes.
HEAVIEST_PRECURSOR = 8.0


def _joined(lines: Sequence[tuple[float, float]], lightest: float, heaviest: float) -> Knots:
    """Knots where published (intercept, slope) lines cross: rounded, they miss at their breaks."""
    crossings = [(b[0] - a[0]) / (a[1] - b[1]) for a, b in pairwise(lines)]
    masses = [lightest, *crossings, heaviest]
    return tuple((m, a + b * m) for m, (a, b) in zip(masses, [*lines, lines[-1]], strict=True))


RELATIONS: dict[str, Knots] = {
    # Weidemann 2000, with BASE-9's extension above 7 Msun
    "weidemann": (
        *((1, 0.55), (2, 0.60), (2.5, 0.63), (3, 0.68), (4, 0.80)),
        *((5, 0.88), (6, 0.95), (7, 1.02), (8, 1.2), (9, 1.4)),
    ),
    # Cummings et al. 2018
    "cummings-parsec": _joined([(0.476, 0.0873), (0.210, 0.181), (0.565, 0.0835)], 0.5, 9.0),
    "cummings-mist": _joined([(0.489, 0.080), (0.184, 0.187), (0.471, 0.107)], 0.5, 9.0),
}
