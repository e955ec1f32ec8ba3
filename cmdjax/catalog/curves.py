"""Completeness as users have it: a logistic curve, a table, or artificial stars."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from cmdjax.bands import WAVELENGTHS
from cmdjax.catalog.formats import load_table
from cmdjax.catalog.table import RawTable
from cmdjax.errors import InputError

_MOST_ROWS = 5_000_000
_FEWEST_ARTIFICIAL, _STARS_PER_BIN, _MOST_BINS = 200, 50, 60
# Photometry packages write 99.999 or the like for a star that they lost.
_LOST_BEYOND = 50.0
_FADES_OVER = 1.0


class Curve(NamedTuple):
    """The chance of a detection at rising magnitudes: measured ones, or else true ones."""

    magnitudes: Float[np.ndarray, " node"]
    chance: Float[np.ndarray, " node"]
    of_true_magnitude: bool = False

    def at(self, magnitude: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
        """Level before the first node, and fading to nothing after the last."""
        nodes = np.append(self.magnitudes, self.magnitudes[-1] + _FADES_OVER)
        return np.interp(magnitude, nodes, np.append(self.chance, 0.0))


Curves = dict[str, Curve]


def read_curves(source: Any) -> Curves:
    """From a path or a table; or from bands, each with its 50% magnitude and width."""
    if isinstance(source, Mapping):
        if not source:
            raise InputError("--completeness needs at least one band.")
        return {band: _logistic(band, numbers) for band, numbers in source.items()}
    try:
        table = load_table(source, _MOST_ROWS)
        curves = {band: curve for band in WAVELENGTHS if (curve := _from_table(table, band))}
    except InputError as error:
        raise InputError(f"Cannot use the table for --completeness: {error}") from error
    if not curves:
        raise InputError(
            "The table for --completeness needs columns such as mag, B and V (shares seen); V and "
            f"completeness; or V_in and V_out (artificial stars). It has {', '.join(table.names)}."
        )
    return curves


def _logistic(band: str, numbers: Any) -> Curve:
    if isinstance(numbers, Curve):
        return numbers
    try:
        half, width = map(float, numbers)
    except TypeError, ValueError:
        half = width = np.nan
    if not (np.isfinite(half) and 0 < width < np.inf):
        raise InputError(
            f"--completeness needs the magnitude at which half are seen and a width above 0, as "
            f"in {band}=21.5,0.3; got {numbers!r}."
        )
    z = np.linspace(-16, 16, 321)
    return Curve(half + width * z, expit(-z))


def _from_table(table: RawTable, band: str) -> Curve | None:
    def column(pattern: str) -> str | None:
        return next((name for name in table.names if re.fullmatch(pattern, name)), None)

    own = re.escape(band) + "(?i:_?mag)?"
    put_in, found = (column(f"{own}[_ ]?(?i:{end}(put)?)") for end in ("in", "out"))
    if put_in and found:
        return _from_artificial_stars(table.numbers(put_in), table.numbers(found), put_in)
    if not (named := column(own)):
        return None
    if magnitude := column("(?i:mag(nitude)?)"):
        return _from_shares(table, magnitude, named)
    shares = column(f"{own}[_ ](?i:completeness)") or column("(?i:completeness)")
    return _from_shares(table, named, shares) if shares else None


def _from_shares(table: RawTable, magnitude: str, shares: str) -> Curve:
    rows = np.column_stack([table.numbers(magnitude), table.numbers(shares)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    nodes, chance = rows[np.argsort(rows[:, 0])].T
    if len(nodes) < 2 or not np.diff(nodes).all():
        raise InputError(f"column {shares!r} needs two or more rows, each at its own {magnitude}")
    if chance.min() < 0 or chance.max() > 100:
        raise InputError(f"column {shares!r} must hold shares from 0 to 1, or percentages")
    # A measured share can pass 1 a little, when stars scatter into its bin.
    return Curve(nodes, np.minimum(chance / (100 if chance.max() > 2 else 1), 1))


def _from_artificial_stars(put_in: np.ndarray, found: np.ndarray, name: str) -> Curve:
    order = np.argsort(put_in)[: np.isfinite(put_in).sum()]
    if len(order) < _FEWEST_ARTIFICIAL:
        raise InputError(f"column {name!r} has {len(order)} stars; {_FEWEST_ARTIFICIAL} are needed")
    recovered = (found > -9) & (found < _LOST_BEYOND) & (found != 0)
    if recovered[order].all():
        raise InputError(f"every star of column {name!r} was recovered; list the lost ones too")
    bins = np.array_split(order, min(len(order) // _STARS_PER_BIN, _MOST_BINS))
    nodes, chance = (np.array([x[rows].mean() for rows in bins]) for x in (put_in, recovered))
    # Tests are often run at a few set magnitudes, and several bins then share one.
    nodes, same = np.unique(nodes.round(3), return_inverse=True)
    return Curve(nodes, np.bincount(same, chance) / np.bincount(same), True)
