"""Resampling isochrones onto shared equivalent evolutionary points (EEPs)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from cmdjax.errors import InputError
from cmdjax.grids.curve import Curve
from cmdjax.grids.detail import choose_detail
from cmdjax.grids.landmarks import MASSIVE, Landmarks
from cmdjax.grids.tables import IsochroneGrid, Phase

# From one landmark to the next: the phase, the number of steps, and the weight of mass in them.
_EVOLVED_STRETCHES = {
    "hook_blue": (Phase.MAIN_SEQUENCE, 10, 0.3),
    "giant_base": (Phase.SUBGIANT, 30, 0.15),
    "giant_tip": (Phase.RED_GIANT, 34, 0.3),
    "helium_start": (Phase.HELIUM_BURNING, 1, 0.0),
    "helium_end": (Phase.HELIUM_BURNING, 32, 0.5),
    "end": (Phase.ASYMPTOTIC_GIANT, 14, 0.2),
}
# Fixed masses stay below this share of the mass at the hook.
_HIGHEST_FIXED_SHARE = 0.88
TRACK_MASSES = (0.1, 0.12, 0.14, 0.16, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5)


@dataclass(frozen=True)
class MainSequenceLayout:
    """The points up to the hook: fixed masses, steps to the turn-on, and steps from there."""

    fixed_masses: Float[np.ndarray, " fixed"]
    lower_steps: int
    upper_steps: int

    def phases(self) -> Int[np.ndarray, " eep"]:
        below_hook = len(self.fixed_masses) + self.lower_steps + self.upper_steps
        phases, steps, _ = zip(*_EVOLVED_STRETCHES.values(), strict=True)
        return np.repeat([Phase.MAIN_SEQUENCE, *phases], [below_hook, *steps])


def subdivide(masses: Sequence[float], largest_ratio: float) -> Float[np.ndarray, " mass"]:
    """These masses, with enough between them that no step exceeds ``largest_ratio``."""
    steps = np.ceil(np.diff(np.log(masses)) / np.log(largest_ratio)).astype(int)
    pieces = map(np.geomspace, masses[:-1], masses[1:], steps + 1, strict=True)
    return np.concatenate([masses[:1], *(piece[1:] for piece in pieces)])


def usual_layout(lightest: float) -> MainSequenceLayout:
    masses = [lightest, *(mass for mass in TRACK_MASSES if mass > 1.01 * lightest)]
    return MainSequenceLayout(subdivide(masses, 1.07), lower_steps=30, upper_steps=72)


def resample(
    curve: Curve, landmarks: Landmarks, layout: MainSequenceLayout, turn_on_mass: float = 0.0
) -> Curve:
    """The curve at its EEPs. ``turn_on_mass`` is where stars are reaching the main sequence."""
    fixed_masses = _fit_below(layout.fixed_masses, curve.mass_at(landmarks.hook_red))
    pieces = [curve.position_of(fixed_masses)]
    if layout.lower_steps:
        middle = _middle_mass(fixed_masses[-1], curve.mass_at(landmarks.hook_red), turn_on_mass)
        stop = float(curve.position_of(middle))
        pieces.append(curve.divide(pieces[-1][-1], stop, layout.lower_steps))
    pieces.append(curve.divide(pieces[-1][-1], landmarks.hook_red, layout.upper_steps, 0.2))
    for name, (_, steps, mass_weight) in _EVOLVED_STRETCHES.items():
        pieces.append(curve.divide(pieces[-1][-1], getattr(landmarks, name), steps, mass_weight))
    points = curve.at(np.concatenate(pieces))

    mass = np.maximum.accumulate(points.mass)
    mass[: len(fixed_masses)] = fixed_masses
    after_jump = np.argmax(layout.phases() == Phase.HELIUM_BURNING)
    mass[after_jump] = mass[after_jump - 1]
    return replace(points, mass=mass)


def assemble(
    feh: Float[np.ndarray, " feh"],
    log_age: Float[np.ndarray, " age"],
    bands: tuple[str, ...],
    curves: Sequence[Curve],
    layout: MainSequenceLayout,
    diagram: tuple[str, str, str],
) -> IsochroneGrid:
    """Stack resampled curves, ages running fastest.

    ``diagram`` names the magnitude, then the colour's two bands, in which chords are judged.
    """
    shape = (len(feh), len(log_age), -1)
    mass = np.reshape([curve.mass for curve in curves], shape)
    log_teff = np.reshape([curve.log_teff for curve in curves], shape)
    magnitudes = np.reshape([curve.magnitudes for curve in curves], (*shape, len(bands)))
    last = mass[..., -1]
    if len(rising := np.argwhere((np.diff(last, axis=1) >= 0) & (last[:, :-1] < MASSIVE))):
        row, column = rising[0]
        raise InputError(
            f"The isochrone of [Fe/H] {feh[row]:g} and log age {log_age[column]:g} ends at no "
            "higher a mass than the next older one, so it gives no lifetime for white dwarfs."
        )

    # Most clusters that get fitted are older than 20 Myr and not very poor in metals.
    typical = np.ix_(feh >= min(-0.8, feh[-1]), log_age >= min(7.301, log_age[-1]))
    brightness, blue, red = (magnitudes[typical][..., bands.index(band)] for band in diagram)
    points = np.stack([blue - red, brightness], axis=-1).reshape(-1, mass.shape[-1], 2)
    phase = layout.phases()
    detail = choose_detail(points, mass[typical].reshape(len(points), -1), phase)
    return IsochroneGrid(feh, log_age, bands, mass, log_teff, magnitudes, phase, detail)


def _fit_below(
    masses: Float[np.ndarray, " fixed"], hook_mass: float
) -> Float[np.ndarray, " fixed"]:
    top = _HIGHEST_FIXED_SHARE * hook_mass
    if masses[-1] <= top:
        return masses
    # Only the points nearest the turn-off move, so the rest stay on the table's own rows.
    places_below_top = np.arange(len(masses))[::-1]
    return np.minimum(masses, top * 0.985**places_below_top)


def _middle_mass(last_fixed: float, hook_mass: float, turn_on_mass: float) -> float:
    """The turn-on while it shows as a bump, passing smoothly into a point below the turn-off."""
    settled = last_fixed + 0.45 * -np.expm1(-(hook_mass - last_fixed) / 0.9)
    return (settled**16 + turn_on_mass**16) ** (1 / 16)
