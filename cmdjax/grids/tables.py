"""Model tables as plain arrays, on the regular grids that the interpolants need."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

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


@dataclass(frozen=True, eq=False)
class IsochroneGrid:
    """Isochrones on shared EEPs. Between two EEPs, magnitudes are linear in initial mass.

    ``mass`` is float64 and never falls along an isochrone. It stands still across a jump, such
    as the one from the giant tip to the horizontal branch, so that no star lies there.
    ``detail`` is the lowest level of detail that uses each point. Stars lighter than
    ``tabulated_from`` are not the source's own, but continued from a neighbouring isochrone.
    An import is ``like`` a built-in set if it has the same dwarfs, and so the same faults.
    """

    feh: Float[np.ndarray, " feh"]
    log_age: Float[np.ndarray, " age"]
    bands: tuple[str, ...]
    mass: Float[np.ndarray, "feh age eep"]
    log_teff: Float[np.ndarray, "feh age eep"]
    magnitudes: Float[np.ndarray, "feh age eep band"]
    phase: Int[np.ndarray, " eep"]
    detail: Int[np.ndarray, " eep"]
    tabulated_from: Float[np.ndarray, "feh age"] | None = None
    reference: str = ""
    name: str = ""
    like: str = ""


@dataclass(frozen=True, eq=False)
class WhiteDwarfGrid:
    """Cooling tracks joined to atmospheres, DA then DB, on evenly spaced axes.

    The axes are fine enough to interpolate linearly. Every cell is finite.
    """

    mass: Float[np.ndarray, " mass"]
    log_cooling_age: Float[np.ndarray, " cooling"]
    bands: tuple[str, ...]
    log_teff: Float[np.ndarray, "2 mass cooling"]
    magnitudes: Float[np.ndarray, "2 mass cooling band"]


@dataclass(frozen=True, eq=False)
class Cooling:
    """White dwarfs' temperatures, DA then DB, at one carbon fraction or evenly from 0 to 1.

    The source's tracks span ``mass_range``, and end at the ``oldest`` log cooling ages.
    """

    mass: Float[np.ndarray, " mass"]
    log_cooling_age: Float[np.ndarray, " cooling"]
    log_teff: Float[np.ndarray, "carbon 2 mass cooling"]
    mass_range: Float[np.ndarray, " 2"]
    oldest: Float[np.ndarray, " mass"]


@dataclass(frozen=True, eq=False)
class Atmosphere:
    """White dwarfs' absolute magnitudes, DA then DB. The source spans the two ranges."""

    mass: Float[np.ndarray, " mass"]
    log_teff: Float[np.ndarray, " teff"]
    bands: tuple[str, ...]
    magnitudes: Float[np.ndarray, "2 mass teff band"]
    mass_range: Float[np.ndarray, " 2"]
    log_teff_range: Float[np.ndarray, "2 2"]
    log_g: Float[np.ndarray, "2 mass teff 1"] | None = None


class Relation(NamedTuple):
    """Straight lines through (initial, final) masses in Msun, based on data over ``mass_range``.

    One that can be fitted has final masses that are the sum of its ``basis``, each term times the
    coefficient of that name.
    """

    knots: Float[np.ndarray, "2 knot"]
    mass_range: tuple[float, float] = (0.0, np.inf)
    basis: tuple[tuple[str, Float[np.ndarray, " knot"]], ...] = ()


@dataclass(frozen=True, eq=False)
class ExtinctionTable:
    """A band's extinction is ``ratio * A_V / (1 + saturation * A_V)`` at each temperature."""

    log_teff: Float[np.ndarray, " teff"]
    bands: tuple[str, ...]
    ratio: Float[np.ndarray, "teff band"]
    saturation: Float[np.ndarray, "teff band"]


@dataclass(frozen=True, eq=False)
class ModelTables:
    """One choice of every part. ``imf`` is the log of dN/dm at `cmdjax.grids.imf.LOG_MASS`.

    ``joined`` holds a cooling and an atmosphere that were computed together. Two choices are
    equal if their ``hashes`` are.
    """

    name: str
    isochrones: IsochroneGrid
    cooling: Cooling
    atmosphere: Atmosphere
    joined: WhiteDwarfGrid | None
    extinction: ExtinctionTable
    ifmr: Relation
    imf: Float[np.ndarray, " log_mass"]
    parts: dict[str, str]
    references: dict[str, str]
    hashes: dict[str, str]

    @property
    def calibration(self) -> str:
        """The set whose colour offsets apply."""
        return self.isochrones.like or self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelTables) and self.hashes == other.hashes

    def __hash__(self) -> int:
        return hash(tuple(self.hashes.values()))
