"""Completeness as users have it: a logistic curve, a table, or artificial stars."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from cmdjax.bands import BUILT_IN, is_band, wavelength
from cmdjax.catalog.formats import load_table
from cmdjax.catalog.table import RawTable
from cmdjax.errors import InputError

_MOST_ROWS = 5_000_000
_FEWEST_ARTIFICIAL, _STARS_PER_BIN, _MOST_BINS = 200, 50, 60
# Photometry packages write 99.999 or the like for a star that they lost.
_LOST_BEYOND = 50.0
_FADES_OVER = 1.0
# Other letters mean another band in the other case.
_SPELLINGS = {"B": "[Bb]", "V": "[Vv]", "G_BP": "(?i:(G_?)?BP)", "G_RP": "(?i:(G_?)?RP)"}
# Of the artificial stars lost in any band: if so many are lost in all, the bands fail together.
_LOST_TOGETHER = 0.9


class Curve(NamedTuple):
    """The chance of a detection at rising magnitudes: measured ones, or else true ones.

    A ``joint`` curve is one view of losses that strike all bands at once.
    """

    magnitudes: Float[np.ndarray, " node"]
    chance: Float[np.ndarray, " node"]
    of_true_magnitude: bool = False
    from_table: bool = False
    joint: bool = False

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
        curves = _from_artificial_stars(table) or _from_shares(table)
    except InputError as error:
        raise InputError(f"Cannot use the table for --completeness: {error}") from error
    if not curves:
        raise InputError(
            "The table for --completeness needs columns such as mag, B and V (shares seen); V and "
            f"completeness; or V_in and V_out (artificial stars). It has {', '.join(table.names)}."
        )
    return curves


def curves_for(curves: Curves, magnitudes: Sequence[str]) -> Curves:
    """Those that apply to a catalogue with these magnitudes. A table may cover more."""
    present = {band: curve for band, curve in curves.items() if band in magnitudes}
    absent = [band for band in curves if band not in present]
    if absent and not (present and curves[absent[0]].from_table):
        raise InputError(
            f"--completeness names {', '.join(absent)}, but the catalogue's magnitudes are "
            f"{', '.join(magnitudes)}."
        )
    visual = min(present, key=lambda band: abs(wavelength(band) - wavelength("V")))
    return {visual: present[visual]} if present[visual].joint else present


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


def _columns(table: RawTable, ending: str) -> dict[str, str]:
    """For each band that has one, the column with its name and this ending."""
    named = filter(is_band, (re.sub(f"(?i)(_?mag)?{ending}$", "", name) for name in table.names))
    patterns = {
        band: f"({_SPELLINGS.get(band, band)})(?i:(_?mag)?{ending})" for band in (*BUILT_IN, *named)
    }
    return {b: name for b, x in patterns.items() for name in table.names if re.fullmatch(x, name)}


def _from_shares(table: RawTable) -> Curves:
    bands, general = _columns(table, ""), {name.lower(): name for name in table.names}
    if magnitude := general.get("mag") or general.get("magnitude"):
        return {band: _share_curve(table, magnitude, name) for band, name in bands.items()}
    if own := _columns(table, "[_ ]completeness"):
        return {b: _share_curve(table, bands[b], name) for b, name in own.items() if b in bands}
    if shares := general.get("completeness"):
        return {
            b: _share_curve(table, name, shares)._replace(joint=True) for b, name in bands.items()
        }
    return {}


def _share_curve(table: RawTable, magnitude: str, shares: str) -> Curve:
    rows = np.column_stack([table.numbers(magnitude), table.numbers(shares)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    nodes, chance = rows[np.argsort(rows[:, 0])].T
    if len(nodes) < 2 or not np.diff(nodes).all():
        raise InputError(f"column {shares!r} needs two or more rows, each at its own {magnitude}")
    if chance.min() < 0 or chance.max() > 100:
        raise InputError(f"column {shares!r} must hold shares from 0 to 1, or percentages")
    # A measured share can pass 1 a little, when stars scatter into its bin.
    large = chance[chance > 2]
    if len(large) and ((large >= 99) & (large < 100)).all() and chance[chance <= 2].any():
        raise InputError(
            f"column {shares!r} has {large[0]:g} among shares under 1; leave unknown ones blank"
        )
    return Curve(nodes, np.minimum(chance / (100 if len(large) else 1), 1), from_table=True)


def _from_artificial_stars(table: RawTable) -> Curves:
    put_in, found = (_columns(table, f"[_ ]?{end}(put)?") for end in ("in", "out"))
    if not (bands := [band for band in put_in if band in found]):
        return {}
    outputs = np.array([table.numbers(found[band]) for band in bands])
    lost = ~((outputs > -9) & (outputs < _LOST_BEYOND) & (outputs != 0))
    if not lost.any():
        raise InputError("every artificial star was recovered; list the lost ones too")
    joint = bool(lost.all(axis=0).sum() >= _LOST_TOGETHER * lost.any(axis=0).sum())
    return {
        band: Curve(*_share_found(table, put_in[band], ~own), True, True, joint)
        for band, own in zip(bands, lost, strict=True)
    }


def _share_found(table: RawTable, name: str, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    put_in = table.numbers(name)
    order = np.argsort(put_in)[: np.isfinite(put_in).sum()]
    if len(order) < _FEWEST_ARTIFICIAL:
        raise InputError(f"column {name!r} has {len(order)} stars; {_FEWEST_ARTIFICIAL} are needed")
    bins = np.array_split(order, min(len(order) // _STARS_PER_BIN, _MOST_BINS))
    nodes, chance = (np.array([x[rows].mean() for rows in bins]) for x in (put_in, found))
    # Tests are often run at a few set magnitudes, and several bins then share one.
    nodes, same = np.unique(nodes.round(3), return_inverse=True)
    return nodes, np.bincount(same, chance) / np.bincount(same)
