"""Any cooling joined to any atmosphere, by BASE-9's recipe.

The cooling gives the temperature; the atmosphere gives the magnitudes, and with them the radius.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from cmdjax.bands import NEAREST_2MASS, is_band, nearest_band, wavelength
from cmdjax.errors import InputError
from cmdjax.grids.tables import Atmosphere, Cooling, ModelTables, WhiteDwarfGrid

MASS = np.linspace(0.4, 1.4, 51)
LOG_COOLING_AGE = np.linspace(5.0, 10.26, 264)
LOG_TEFF = np.linspace(3.1, 5.5, 481)
_STAND_INS = NEAREST_2MASS | {two_mass: band for band, two_mass in NEAREST_2MASS.items()}
# Of the Montreal atmospheres, DA then DB. Their cooling sequences go further.
_MONTREAL_TEFF = np.array([[1500, 150_000], [3250, 150_000]])


def lacking(atmosphere: Atmosphere, bands: Sequence[str]) -> list[str]:
    """The bands in which white dwarfs have no magnitudes."""
    return [band for band in bands if not {band, _STAND_INS.get(band)} & set(atmosphere.bands)]


def white_dwarf_grids(tables: ModelTables, bands: tuple[str, ...]) -> list[WhiteDwarfGrid]:
    """One for each carbon fraction. A band that is `lacking` holds the nearest one."""
    cooling, atmosphere = tables.cooling, tables.atmosphere

    def column(band: str) -> int:
        choices = band, _STAND_INS.get(band), nearest_band(wavelength(band), atmosphere.bands)
        return atmosphere.bands.index(next(x for x in choices if x in atmosphere.bands))  # type: ignore[arg-type]

    def magnitudes(log_teff: Float[np.ndarray, "2 mass cooling"]) -> np.ndarray:
        columns = list(map(column, bands))
        if tables.joined:
            return tables.joined.magnitudes[..., columns]
        stars = np.arange(2)[:, None, None], cooling.mass[:, None], log_teff
        return look_up(atmosphere, atmosphere.magnitudes[..., columns], *stars)

    return [
        WhiteDwarfGrid(cooling.mass, cooling.log_cooling_age, bands, x, magnitudes(x))
        for x in cooling.log_teff
    ]


def look_up(
    atmosphere: Atmosphere,
    table: Float[np.ndarray, "2 mass teff column"],
    helium: np.ndarray,
    mass: Float[np.ndarray, "*#n"],
    log_teff: Float[np.ndarray, "*#n"],
) -> Float[np.ndarray, "*n column"]:
    """One of an atmosphere's tables, interpolated linearly. ``helium`` is 0 or 1."""
    (row, across), (column, along) = (
        cell(atmosphere.mass, mass),
        cell(atmosphere.log_teff, log_teff),
    )
    lighter, heavier = (
        table[helium, row + up, column] * (1 - along[..., None])
        + table[helium, row + up, column + 1] * along[..., None]
        for up in (0, 1)
    )
    return lighter + across[..., None] * (heavier - lighter)


def cell(nodes: Float[np.ndarray, " node"], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cell that holds ``x``, and the position in it: outside 0 to 1 beyond the ends."""
    below = np.clip(np.searchsorted(nodes, x) - 1, 0, len(nodes) - 2)
    return below, (x - nodes[below]) / np.diff(nodes)[below]


def cooling_of(joined: WhiteDwarfGrid) -> Cooling:
    oldest = np.full(len(joined.mass), joined.log_cooling_age[-1])
    return Cooling(
        joined.mass, joined.log_cooling_age, joined.log_teff[None], joined.mass[[0, -1]], oldest
    )


def atmosphere_of(joined: WhiteDwarfGrid) -> Atmosphere:
    """The Montreal magnitudes, against temperature and no longer against age."""
    magnitudes = np.empty((2, len(joined.mass), len(LOG_TEFF), len(joined.bands)))
    for track in np.ndindex(2, len(joined.mass)):
        falling = np.minimum.accumulate(joined.log_teff[track])
        for band, values in enumerate(joined.magnitudes[track].T):
            magnitudes[track][:, band] = np.interp(-LOG_TEFF, -falling, values)
    ranges = joined.mass[[0, -1]], np.log10(_MONTREAL_TEFF)
    return Atmosphere(joined.mass, LOG_TEFF, joined.bands, magnitudes, *ranges)


def cooling_from_function(log_teff: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Cooling:
    values = log_teff(*np.meshgrid(MASS, LOG_COOLING_AGE, indexing="ij"))
    table = np.broadcast_to(values, (1, 2, len(MASS), len(LOG_COOLING_AGE)))
    return Cooling(MASS, LOG_COOLING_AGE, table, MASS[[0, -1]], MASS * 0 + LOG_COOLING_AGE[-1])


def atmosphere_from_function(light: Callable[..., Mapping[str, np.ndarray]]) -> Atmosphere:
    helium, mass, log_teff = np.meshgrid([False, True], MASS, LOG_TEFF, indexing="ij")
    by_band = dict(light(mass, log_teff, helium))
    if not by_band or not all(map(is_band, by_band)):
        raise InputError(f"wd_atmosphere must give magnitudes by band; got {list(by_band)}.")
    table = np.stack([np.broadcast_to(x, mass.shape) for x in by_band.values()], axis=-1)
    ranges = MASS[[0, -1]], np.tile(LOG_TEFF[[0, -1]], (2, 1))
    return Atmosphere(MASS, LOG_TEFF, tuple(by_band), table, *ranges)
