"""From the isochrones that a source lists to a grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace
from itertools import product

import numpy as np
from jaxtyping import Float

from cmdjax.bands import EXAMPLES, is_band, nearest_band, wavelength
from cmdjax.errors import InputError
from cmdjax.grids import temperatures
from cmdjax.grids.curve import Curve, with_lighter_stars
from cmdjax.grids.eep import TRACK_MASSES, assemble, resample, usual_layout
from cmdjax.grids.landmarks import MASSIVE, Landmarks
from cmdjax.grids.sources.text import Isochrone
from cmdjax.grids.storage import built_in
from cmdjax.grids.tables import IsochroneGrid

Node = tuple[float, float]

# log10 of the mass that is reaching the main sequence, fitted to the built-in PARSEC grid.
# The terms are 1, [Fe/H], its square, and log age - 7.
_TURN_ON = np.array([0.198, 0.183, 0.046, -0.374])
# In log Teff: an isochrone that ends closer than this to its hottest star has no giants.
_LEAST_COOLING = 0.04
_FEWEST_ROWS = 20


def tabulate_isochrones(
    function: Callable[[float, float], Mapping[str, np.ndarray]],
    log_age: Sequence[float],
    feh: Sequence[float],
) -> IsochroneGrid:
    """Your own isochrones, to pass as ``models``.

    Args:
        function: Takes a log age and an [Fe/H]. Returns columns by rising initial ``mass``, up to
            the giant branch or beyond: each band's absolute magnitudes, and if they are known,
            ``log_teff`` and ``log_luminosity``.
        log_age: The ages at which to call it.
        feh: The metallicities.
    """
    listed = []
    for metals, age in product(feh, log_age):
        table = function(age, metals)
        names = list(table.keys())
        columns = {name: np.asarray(table[name], float) for name in names}
        own = [columns.pop(name, None) for name in ("mass", "log_teff", "log_luminosity")]
        if own[0] is None or not all(map(is_band, columns)):
            raise InputError(
                f"Isochrones need the column mass, and bands ({EXAMPLES}); got {names}."
            )
        listed.append(Isochrone(metals, age, own[0], columns, own[1], own[2]))
    return build_grid(listed)[0]


def build_grid(isochrones: Sequence[Isochrone]) -> tuple[IsochroneGrid, list[str]]:
    """The grid, and notes of what it leaves out. Magnitudes must be named by band."""
    listed, bands = _by_node(isochrones)
    curves = {node: _curve(isochrone, bands) for node, isochrone in listed.items()}
    feh, log_age, notes = _usable_nodes(curves)
    nodes = list(product(feh.tolist(), log_age.tolist()))
    landmarks = {node: listed[node].find_landmarks(curves[node]) for node in nodes}
    if np.mean([x.end > x.giant_tip for x in landmarks.values()]) < 0.5:
        notes.append("The isochrones end at the giant tip, so they have no red clump.")
        landmarks = {node: _ending_at_the_tip(x) for node, x in landmarks.items()}

    first = np.array([curves[node].mass[0] for node in nodes])
    lightest = max(np.quantile(first, 0.75, method="higher"), TRACK_MASSES[0])
    layout, whole = usual_layout(lightest), np.array(nodes)[first <= lightest]
    resampled = []
    for node in nodes:
        curve, marks = curves[node], astuple(landmarks[node])
        nearest = whole[(np.abs(whole - node) @ [10, 1]).argmin()]
        longer = _continued(curve, curves[*nearest]) if curve.mass[0] > lightest else curve
        in_order = np.maximum.accumulate(marks) + longer.last - curve.last
        turn_on = 10 ** (_TURN_ON @ [1, max(node[0], -2.5), max(node[0], -2.5) ** 2, node[1] - 7])
        turn_on = min(turn_on, 0.8 * curve.mass_at(marks[0]))
        resampled.append(resample(longer, Landmarks(*in_order), layout, turn_on))
    grid = assemble(feh, log_age, bands, resampled, layout, diagram_bands(bands))
    return replace(grid, tabulated_from=np.maximum(first, lightest).reshape(len(feh), -1)), notes


def diagram_bands(bands: tuple[str, ...]) -> tuple[str, str, str]:
    """A magnitude, and the two bands of a colour, in which to judge a grid."""
    if {"G", "G_BP", "G_RP"} <= set(bands):
        return "G", "G_BP", "G_RP"
    blue = nearest_band(wavelength("B"), bands)
    red = nearest_band(wavelength("I"), [band for band in bands if band != blue])
    return nearest_band(wavelength("V"), bands), blue, red


def _by_node(isochrones: Sequence[Isochrone]) -> tuple[dict[Node, Isochrone], tuple[str, ...]]:
    """Listings of the same stars in different bands become one."""
    listed: dict[Node, Isochrone] = {}
    for isochrone in isochrones:
        node = round(float(isochrone.feh), 5), round(float(isochrone.log_age), 4)
        known = listed.setdefault(node, isochrone)
        if known.mass.shape != isochrone.mass.shape or not np.allclose(known.mass, isochrone.mass):
            raise InputError(f"There are two different isochrones of {_describe(node)}.")
        listed[node] = known._replace(magnitudes=isochrone.magnitudes | known.magnitudes)
    shared = set.intersection(*(set(x.magnitudes) for x in listed.values()))
    if len(shared) < 2:
        raise InputError(f"The isochrones need two bands in common; they have {sorted(shared)}.")
    return listed, tuple(sorted(shared, key=lambda band: (wavelength(band), band)))


def _curve(isochrone: Isochrone, bands: tuple[str, ...]) -> Curve:
    light = {band: isochrone.magnitudes[band] for band in bands}
    log_teff, log_luminosity = isochrone.log_teff, isochrone.log_luminosity
    if log_teff is None or log_luminosity is None:
        guide = built_in(IsochroneGrid, "parsec")
        guess, log_luminosity = temperatures.estimate(light, isochrone.feh, guide)
        log_teff = guess if log_teff is None else log_teff
    rows = np.column_stack([isochrone.mass, log_teff, log_luminosity, *light.values()])
    if len(rows) < _FEWEST_ROWS or not np.isfinite(rows).all() or not 0 < rows[0, 0] < rows[-1, 0]:
        raise InputError(
            f"The isochrone of {_describe(isochrone[:2])} needs {_FEWEST_ROWS} rows of finite "
            "numbers, by rising mass."
        )
    return _curve_of(rows)


def _curve_of(rows: Float[np.ndarray, "row column"]) -> Curve:
    return Curve(np.maximum.accumulate(rows[:, 0]), rows[:, 1], rows[:, 2], rows[:, 3:])


def _continued(curve: Curve, other: Curve) -> Curve:
    rows, more = (np.column_stack(list(vars(x).values())) for x in (curve, other))
    return _curve_of(with_lighter_stars(rows, more, mass_column=0))


def _usable_nodes(curves: dict[Node, Curve]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Every metallicity, and the ages at which each has an isochrone that reaches its giants."""
    feh, ages = (np.unique(axis) for axis in zip(*curves, strict=True))

    def is_usable(node: Node) -> bool:
        if (curve := curves.get(node)) is None:
            return False
        cooling = np.maximum.accumulate(curve.log_teff) - curve.log_teff
        return curve.mass[-1] > MASSIVE or cooling.max() > _LEAST_COOLING

    usable = np.array([all(is_usable((metals, age)) for metals in feh) for age in ages])
    lacking = (
        f"log age {', '.join(f'{age:g}' for age in ages[~usable])}, where a metallicity's "
        "isochrone is missing or stops before the giant branch"
    )
    if not usable.any():
        raise InputError(f"No age is complete: there is only {lacking}.")
    return feh, ages[usable], [] if usable.all() else [f"Left out: {lacking}."]


def _ending_at_the_tip(landmarks: Landmarks) -> Landmarks:
    tip = landmarks.giant_tip
    return replace(landmarks, helium_start=tip, helium_end=tip, end=tip)


def _describe(node: Sequence[float]) -> str:
    return f"[Fe/H] {node[0]:g} and log age {node[1]:g}"
