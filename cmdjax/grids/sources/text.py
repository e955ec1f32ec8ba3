"""What the readers of isochrone files share."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from cmdjax.errors import InputError
from cmdjax.grids.curve import Curve
from cmdjax.grids.landmarks import Landmarks, landmarks_by_shape

Columns = dict[str, Float[np.ndarray, " row"]]


class Isochrone(NamedTuple):
    """One isochrone as a file lists it. Where that has no temperatures, they are estimated."""

    feh: float
    log_age: float
    mass: Float[np.ndarray, " row"]
    magnitudes: Columns
    log_teff: Float[np.ndarray, " row"] | None = None
    log_luminosity: Float[np.ndarray, " row"] | None = None
    find_landmarks: Callable[[Curve], Landmarks] = landmarks_by_shape


def named_columns(
    names: Sequence[str], lines: Iterable[str], needed: Sequence[str] = ()
) -> Columns:
    """The rows of numbers among these lines, by the names in their header."""
    if missing := [name for name in needed if name not in names]:
        raise InputError(f"its header has no column {', '.join(missing)}")
    rows = [cells for line in lines if (cells := line.partition("#")[0].split())]
    if not rows or len(rows[-1]) < len(names):
        raise cut_short("a row is incomplete" if rows else "an isochrone has no rows")
    if odd := next((row for row in rows if len(row) != len(names)), None):
        raise InputError(f"a row has {len(odd)} values for {len(names)} columns: {' '.join(odd)}")
    try:
        return dict(zip(names, np.array(rows, dtype=float).T, strict=True))
    except ValueError as error:
        raise InputError(f"a row is not numbers ({error})") from error


def header_number(pattern: str, text: str, what: str) -> float:
    """The number that follows ``pattern``."""
    if not (match := re.search(pattern + r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", text)):
        raise InputError(f"its header does not give {what}")
    return float(match[1])


def cut_short(sign: str) -> InputError:
    return InputError(f"it is truncated: {sign}. Download it again")
