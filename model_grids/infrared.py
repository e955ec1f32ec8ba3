"""Bessell-Brett JHK from 2MASS, for the sources that list only the latter."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from cmdjax.bands import NEAREST_2MASS
from model_grids.corrections import BANDS

Magnitudes = Mapping[str, Float[np.ndarray, "..."]]


class InfraredTransformation:
    """Each band's offset from 2MASS as a straight line in J - Ks, fitted to stars with both."""

    def __init__(self, stars: Magnitudes) -> None:
        colour = stars["J_2M"] - stars["Ks_2M"]
        self.lines = {
            band: np.polyfit(colour, stars[band] - stars[nearest], 1)
            for band, nearest in NEAREST_2MASS.items()
        }

    def all_bands(self, stars: Magnitudes) -> Float[np.ndarray, "... band"]:
        """The magnitudes with J, H and K added, in the order of ``BANDS``."""
        colour = stars["J_2M"] - stars["Ks_2M"]
        added = {
            band: stars[nearest] + np.polyval(self.lines[band], colour)
            for band, nearest in NEAREST_2MASS.items()
        }
        return np.stack([{**stars, **added}[band] for band in BANDS], axis=-1)
