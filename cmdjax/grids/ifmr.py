"""Initial-final mass relations: the published ones, and the forms that can be fitted."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from cmdjax.grids.tables import Relation

_LIGHTEST, _HEAVIEST = 0.5, 12.0
CHANDRASEKHAR = 1.4
# In Msun. A fitted relation's intercept is at the pivot; a broken one bends at the break.
PIVOT, BREAK = 3.0, 4.0
# The mean and sd of each coefficient's prior, wide enough for all the published relations.
COEFFICIENTS = {
    "ifmr_intercept": (0.72, 0.1),
    "ifmr_slope": (0.11, 0.05),
    "ifmr_slope_above": (0.09, 0.05),
    "ifmr_curvature": (0.0, 0.01),
}
_FINE = np.linspace(_LIGHTEST, _HEAVIEST, 47)


def through(initial: Sequence[float], final: Sequence[float], *known: float) -> Relation:
    """Straight lines between knots. ``known`` is the range that the data cover."""
    return Relation(np.array([initial, final], float), (known[0], known[1]))


def from_lines(lines: Sequence[tuple[float, float]], *known: float) -> Relation:
    """Knots where published (intercept, slope) lines cross: rounded, they miss at their breaks."""
    crossings = [(b[0] - a[0]) / (a[1] - b[1]) for a, b in pairwise(lines)]
    masses = [_LIGHTEST, *crossings, min((CHANDRASEKHAR - lines[-1][0]) / lines[-1][1], _HEAVIEST)]
    final = [a + b * m for m, (a, b) in zip(masses, [*lines, lines[-1]], strict=True)]
    return through(masses, final, *known)


def from_function(final_mass: Callable[[np.ndarray], np.ndarray]) -> Relation:
    initial = np.linspace(_LIGHTEST, _HEAVIEST, 231)
    return Relation(np.stack(np.broadcast_arrays(initial, final_mass(initial))))


def _fitted(**terms: np.ndarray) -> Relation:
    columns = {"ifmr_intercept": np.ones_like(_FINE)} | {f"ifmr_{n}": x for n, x in terms.items()}
    final = np.minimum(sum(COEFFICIENTS[n][0] * x for n, x in columns.items()), CHANDRASEKHAR)
    return Relation(np.stack([_FINE, final]), basis=tuple(columns.items()))


_CUMMINGS, _SALARIS = "Cummings et al. 2018, ApJ 866, 21", "Salaris et al. 2009, ApJ 692, 1013"
# Each with its reference.
RELATIONS: dict[str, tuple[Relation, str]] = {
    "cummings-parsec": (
        from_lines([(0.476, 0.0873), (0.210, 0.181), (0.565, 0.0835)], 0.87, 8.2),
        _CUMMINGS,
    ),
    "cummings-mist": (
        from_lines([(0.489, 0.080), (0.184, 0.187), (0.471, 0.107)], 0.83, 7.2),
        _CUMMINGS,
    ),
    # With BASE-9's extension above 7 Msun.
    "weidemann": (
        through(
            (1, 2, 2.5, 3, 4, 5, 6, 7, 8, 9),
            (0.55, 0.60, 0.63, 0.68, 0.80, 0.88, 0.95, 1.02, 1.2, 1.4),
            *(1, 7),
        ),
        "Weidemann 2000, A&A 363, 647",
    ),
    "williams": (
        from_lines([(0.339, 0.129)], 1, 7.5),
        "Williams, Bolte & Koester 2009, ApJ 693, 355",
    ),
    "salaris-linear": (from_lines([(0.466, 0.084)], 1.7, np.inf), _SALARIS),
    "salaris-broken": (from_lines([(0.331, 0.134), (0.679, 0.047)], 1.7, np.inf), _SALARIS),
    "el-badry": (
        through((0.95, 2.75, 3.54, 5.21, 8.0), (0.50, 0.67, 0.81, 0.91, 1.37), 0.95, 8),
        "El-Badry, Rix & Weisz 2018, ApJL 860, L17",
    ),
    "linear": (_fitted(slope=_FINE - PIVOT), ""),
    "broken": (
        _fitted(slope=np.minimum(_FINE, BREAK) - PIVOT, slope_above=np.maximum(_FINE - BREAK, 0)),
        "",
    ),
    "quadratic": (_fitted(slope=_FINE - PIVOT, curvature=(_FINE - PIVOT) ** 2), ""),
}
