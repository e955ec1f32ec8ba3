"""Model tables as plain arrays, on the regular grids that the interpolants need."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from jaxtyping import Float, Int


class Phase(IntEnum):
    """The stretch of an isochrone that an equivalent evolutionary point (EEP) lies on."""

    MAIN_SEQUENCE = 0
    SUBGIANT = 1
    RED_GIANT = 2
    HELIUM_BURNING = 3
    ASYMPTOTIC_GIANT = 4


class Detail(IntEnum):
    """How closely a polyline follows its isochrone. Each level holds the points of the last."""

    SEARCH = 0
    COARSE = 1
    FULL = 2


@dataclass(frozen=True)
class IsochroneGrid:
    """Isochrones on shared EEPs. Between two EEPs, magnitudes are linear in initial mass.

    ``mass`` is float64 and never falls along an isochrone. It stands still across a jump, such
    as the one from the giant tip to the horizontal branch, so that no star lies there.
    ``detail`` is the lowest level of detail that uses each point. Ages are evenly spaced.
    """

    feh: Float[np.ndarray, " feh"]
    log_age: Float[np.ndarray, " age"]
    bands: tuple[str, ...]
    mass: Float[np.ndarray, "feh age eep"]
    log_teff: Float[np.ndarray, "feh age eep"]
    magnitudes: Float[np.ndarray, "feh age eep band"]
    phase: Int[np.ndarray, " eep"]
    detail: Int[np.ndarray, " eep"]


@dataclass(frozen=True)
class WhiteDwarfGrid:
    """Cooling tracks joined to atmospheres, DA then DB, on evenly spaced axes.

    The axes are fine enough to interpolate linearly. Every cell is finite.
    """

    mass: Float[np.ndarray, " mass"]
    log_cooling_age: Float[np.ndarray, " cooling"]
    bands: tuple[str, ...]
    log_teff: Float[np.ndarray, "2 mass cooling"]
    magnitudes: Float[np.ndarray, "2 mass cooling band"]


@dataclass(frozen=True)
class ExtinctionTable:
    """A band's extinction is ``ratio * A_V / (1 + saturation * A_V)`` at each temperature."""

    log_teff: Float[np.ndarray, " teff"]
    bands: tuple[str, ...]
    ratio: Float[np.ndarray, "teff band"]
    saturation: Float[np.ndarray, "teff band"]


@dataclass(frozen=True)
class ModelTables:
    """One named set of models. ``ifmr`` names its initial-final mass relation."""

    name: str
    isochrones: IsochroneGrid
    white_dwarfs: WhiteDwarfGrid
    extinction: ExtinctionTable
    ifmr: str
    hashes: dict[str, str]
