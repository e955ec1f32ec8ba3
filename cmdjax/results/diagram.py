"""A catalogue's colour-magnitude diagram, which several plots start from."""

import numpy as np
import xarray as xr
from jaxtyping import Float
from matplotlib.axes import Axes

from cmdjax.bands import is_band, wavelength

Groups = dict[str, xr.Dataset]

MODEL, SINGLE, _BINARY, DWARF, _FIELD = "#d1352b", "#20455e", "#4fa3d1", "#8a4fbf", "#a8a8a8"
_UNUSED = "#e3c9a0"
_INFRARED_NM = 1000


class Diagram:
    """Turns measurements into (colour, magnitude)."""

    def __init__(self, observed: xr.Dataset) -> None:
        names = [str(name) for name in observed["measurement"].values]
        self.magnitude = observed.attrs["limited"]
        self._vertical = names.index(self.magnitude)
        counts = np.isfinite(observed["value"].values).sum(axis=0)
        common = [names[i] for i in np.flatnonzero(counts >= 0.8 * np.sort(counts)[-2])]

        if colours := [name for name in common if not is_band(name)]:
            self._terms = colours[:1]
        else:
            gaia = [name for name in common if name.startswith(("G_BP", "G_RP"))]
            optical = [name for name in common if wavelength(name) < _INFRARED_NM]
            bands = next(choice for choice in (gaia, optical, common) if len(choice) > 1)
            self._terms = [
                min(bands, key=wavelength),
                max(bands, key=wavelength),
            ]
        self.colour = " - ".join(self._terms)
        self._columns = [names.index(name) for name in self._terms]
        self.used = self(observed["value"].where(observed["used"]).values)

    def __call__(self, values: Float[np.ndarray, "*n measurement"]) -> Float[np.ndarray, "*n 2"]:
        colour = np.subtract.reduce(values[..., self._columns], axis=-1)
        return np.stack([colour, values[..., self._vertical]], axis=-1)


def scatter_stars(ax: Axes, x: np.ndarray, y: np.ndarray, stars: xr.Dataset) -> None:
    member, binary, dwarf = (stars[name].values for name in ("p_member", "p_binary", "p_wd"))
    likeliest = np.where(
        member > 0.5, 1 + np.argmax([member - binary - dwarf, binary, dwarf], axis=0), 0
    )
    size = np.clip(90 / len(x) ** 0.5, 1.0, 4.5)
    styles = (
        ("field", _FIELD, "x"),
        ("single", SINGLE, "o"),
        ("binary", _BINARY, "o"),
        ("white dwarf", DWARF, "D"),
    )
    for index, (label, colour, marker) in enumerate(styles):
        chosen = (likeliest == index) & np.isfinite(member + x + y)
        if chosen.any():
            width = 0.8 * (marker == "x")
            ax.plot(
                x[chosen],
                y[chosen],
                marker,
                color=colour,
                ms=size + width,
                mew=width,
                label=label,
                zorder=1,
            )


def draw_catalogue(groups: Groups, ax: Axes) -> Diagram:
    """Stars by their likeliest kind, with the axes fixed around them."""
    project = Diagram(groups["observed_data"])
    stars = project.used
    scatter_stars(ax, stars[:, 0], stars[:, 1], groups["stars"])
    unused = project(groups["observed_data"]["value"].values)[np.isnan(stars).any(axis=1)]
    if np.isfinite(unused).all(axis=1).any():
        ax.plot(*unused.T, ".", color=_UNUSED, ms=3, mew=0, label="colour not fitted", zorder=0)
    ax.margins(0.06, 0.04)
    ax.set(
        xlim=ax.get_xlim(),
        ylim=ax.get_ylim()[::-1],
        xlabel=project.colour,
        ylabel=project.magnitude,
    )
    return project


def track_lines(tracks: xr.Dataset, project: Diagram) -> Float[np.ndarray, "segment 2 2"]:
    lines = project(tracks["fitted"].values)
    lines[~tracks["populated"].values] = np.nan
    return lines
