"""The features of an isochrone's shape that anchor its equivalent evolutionary points."""

from dataclasses import dataclass

import numpy as np

from cmdjax.grids.curve import Curve

# Rises in log Teff below this are rounding in the tables.
_SMALLEST_HOOK = 0.001
# In dex of luminosity above the turn-off. The giants' bump, which also turns blue, is higher.
_HIGHEST_HOOK = 0.9
_GIANT_LOG_TEFF = 3.55
# In dex of luminosity. The tables list no stars in the helium flash, so one step falls this far.
_FLASH_DROP = 0.5
# The share of helium-burning stars still on their way down from the tip, moved to the branch.
_SETTLING_SHARE = 0.03
# A smaller retreat down the giant branch is its bump, not the start of helium burning.
_SMALLEST_RETREAT = 0.25
# In Msun. No heavier star leaves a white dwarf, and few become red giants.
MASSIVE = 12.0


@dataclass(frozen=True)
class Landmarks:
    """Positions on a curve, in order. The hook runs from its red corner to its blue one."""

    hook_red: float
    hook_blue: float
    giant_base: float
    giant_tip: float
    helium_start: float
    helium_end: float
    end: float


def find_hook(curve: Curve, before: int) -> tuple[float, float]:
    """The corners of the contraction at core hydrogen exhaustion, among the rows up to ``before``.

    Stars with radiative cores have no hook. Theirs is the stretch just past the turn-off into
    which the hooks of younger isochrones shrink.
    """
    first = int(curve.position_of(0.7 * curve.mass[before]))
    log_teff = curve.log_teff[first : before + 1]
    log_luminosity = curve.log_luminosity[first : before + 1]
    cooled = np.maximum.accumulate(log_teff) > log_teff
    if not cooled.any():
        return before, before
    turn_off = int(np.argmax(cooled)) - 1
    faint = log_luminosity < log_luminosity[turn_off] + _HIGHEST_HOOK
    # Blue loops turn back too, but only after the star has crossed to the giants.
    warm = log_teff > (log_teff[turn_off] + _GIANT_LOG_TEFF) / 2
    near = np.logical_and.accumulate(faint & (warm | ~cooled))
    candidates = log_teff[turn_off : near.sum()]
    rise = candidates - np.minimum.accumulate(candidates)
    if rise.max() > _SMALLEST_HOOK:
        blue = int(rise.argmax())
        return first + turn_off + int(candidates[:blue].argmin()), first + turn_off + blue

    bluest = np.exp((log_teff - log_teff.max()) / 0.002) * np.gradient(log_luminosity) * near
    level = np.average(log_luminosity, weights=np.abs(bluest))
    rows = np.arange(first, before + 1)
    red, blue = np.interp([level, level + 0.12], np.maximum.accumulate(log_luminosity), rows)
    return float(red), float(blue)


def find_giant_tip(curve: Curve, after: float, before: int) -> int:
    """The row from which the curve retreats furthest to the faint and blue."""
    first = int(np.ceil(after))
    height = _height(curve)[first : before + 1]
    lowest = int(np.argmax(np.maximum.accumulate(height) - height))
    return first + int(height[: lowest + 1].argmax())


def landmarks_by_shape(curve: Curve) -> Landmarks:
    """For a source that labels no phases. It may stop at the giant tip, or reach white dwarfs."""
    height, end = _height(curve), curve.last
    if curve.mass[end] < MASSIVE and height[end] < height.max() - 3:
        end = int(height.argmax())
    hook = find_hook(curve, end)
    tip = find_giant_tip(curve, hook[1], end)
    if height[tip] - height[tip : end + 1].min() < _SMALLEST_RETREAT:
        return complete_landmarks(curve, hook, end, end, end)
    return complete_landmarks(curve, hook, tip, curve.part_way(tip, end, 0.92), end)


def _height(curve: Curve) -> np.ndarray:
    """How far up the giant branch each row is."""
    return curve.log_luminosity - 5 * curve.log_teff


def complete_landmarks(
    curve: Curve, hook: tuple[float, float], giant_tip: float, helium_end: float, end: float
) -> Landmarks:
    """Add the base of the giant branch and the start of quiet helium burning."""
    helium_start = min(_find_helium_start(curve, giant_tip, end), helium_end)
    giant_base = _find_giant_base(curve, hook[1], giant_tip)
    return Landmarks(*hook, giant_base, giant_tip, helium_start, helium_end, end)


def _find_giant_base(curve: Curve, hook_blue: float, giant_tip: float) -> float:
    """The knee between the two, as a soft minimum so that it does not hop from row to row."""
    positions = curve.divide(hook_blue, giant_tip, 400)
    path = curve.at(positions)
    slope = np.ptp(path.log_luminosity) / max(np.ptp(path.log_teff), 0.01)
    height = path.log_luminosity + 0.6 * slope * path.log_teff
    weights = np.exp((height.min() - height) / 0.01)
    steps = np.arange(len(positions))
    return float(np.interp(np.average(steps, weights=weights), steps, positions))


def _find_helium_start(curve: Curve, giant_tip: float, end: float) -> float:
    tip = int(giant_tip)
    drops = -np.diff(curve.log_luminosity[tip : min(tip + 4, int(end)) + 1])
    # Where the two share a mass, a table may list the tip and the branch alternately.
    flashes = np.flatnonzero(drops > _FLASH_DROP)
    if flashes.size:
        return curve.part_way(tip + int(flashes[-1]) + 1, end, _SETTLING_SHARE / 3)
    return curve.part_way(giant_tip, end, _SETTLING_SHARE)
