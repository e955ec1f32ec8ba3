"""One isochrone as its source tabulates it. A position on it is a fractional row number."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

# A step in log Teff shows in a colour-magnitude diagram far more than the same step in log L.
TEMPERATURE_WEIGHT = 8.0


@dataclass(frozen=True)
class Curve:
    """Rows by rising initial mass, joined by straight lines."""

    mass: Float[np.ndarray, " row"]
    log_teff: Float[np.ndarray, " row"]
    log_luminosity: Float[np.ndarray, " row"]
    magnitudes: Float[np.ndarray, "row band"]

    @property
    def last(self) -> int:
        return len(self.mass) - 1

    def at(self, positions: Float[np.ndarray, " point"]) -> Self:
        """The curve through the points at these positions."""
        row = np.minimum(positions.astype(int), self.last - 1)
        share = positions - row

        def blend(column: np.ndarray) -> np.ndarray:
            return column[row] + ((column[row + 1] - column[row]).T * share).T

        return type(self)(*map(blend, vars(self).values()))

    def position_of(self, mass: Float[np.ndarray, "*shape"] | float) -> Float[np.ndarray, "*shape"]:
        return np.asarray(np.interp(mass, self.mass, np.arange(len(self.mass))))

    def mass_at(self, position: float) -> float:
        return float(np.interp(position, np.arange(len(self.mass)), self.mass))

    def part_way(self, start: float, stop: float, share: float) -> float:
        """The position that has ``share`` of the mass range from ``start`` to ``stop`` below it."""
        mass = (1 - share) * self.mass_at(start) + share * self.mass_at(stop)
        return float(np.clip(self.position_of(mass), start, stop))

    def divide(
        self, start: float, stop: float, steps: int, mass_weight: float = 0.0
    ) -> Float[np.ndarray, " steps"]:
        """Positions after ``start`` up to ``stop``, even in a blend of arc length and mass.

        Mass draws the points to where the stars are, such as the red clump.
        """
        rows = np.r_[start, np.arange(np.floor(start) + 1, stop), stop]
        piece = self.at(rows)
        arc = np.hypot(TEMPERATURE_WEIGHT * np.diff(piece.log_teff), np.diff(piece.log_luminosity))
        gained = np.diff(piece.mass)
        length = (1 - mass_weight) * _shares(arc) + mass_weight * _shares(gained)
        return np.interp(np.linspace(0, 1, steps + 1)[1:], np.r_[0, length.cumsum()], rows)


def _shares(steps: Float[np.ndarray, " step"]) -> Float[np.ndarray, " step"]:
    padded = steps + 1e-12
    return padded / padded.sum()


def with_lighter_stars(
    rows: Float[np.ndarray, "row column"], other: Float[np.ndarray, "more column"], mass_column: int
) -> Float[np.ndarray, "all column"]:
    """Continue an isochrone that lacks light stars with another's, shifted to join."""
    lightest, masses = rows[0, mass_column], other[:, mass_column]
    at_join = np.array([np.interp(lightest, masses, column) for column in other.T])
    return np.concatenate([other[masses < lightest] + rows[0] - at_join, rows])
