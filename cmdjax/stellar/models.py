"""A set of stellar models, cut to some bands and ready for JAX."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from cmdjax.errors import InputError
from cmdjax.grids import ModelTables, load_tables
from cmdjax.stellar.ifmr import RELATIONS
from cmdjax.stellar.interpolation import Axis, with_slopes

_EXTINCTION_NODES = 128


class Cluster(NamedTuple):
    """log10 of the age in years, [Fe/H], the true distance modulus (m-M)_0, and A_V."""

    log_age: Float[ArrayLike, ""]
    feh: Float[ArrayLike, ""]
    modulus: Float[ArrayLike, ""] = 0.0
    a_v: Float[ArrayLike, ""] = 0.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Models:
    """Interpolation tables, as a pytree. Axes of length 2 hold a value and its slope.

    The isochrones' channels are the step in mass from the last point, log Teff, then the bands.
    The white dwarfs' are log Teff, then the bands.
    The extinction's are the ratios to A_V, then their saturations.
    """

    feh: Float[Array, " feh"]
    log_age: Float[Array, " age"]
    isochrones: Float[Array, "feh 2 age 2 channel eep"]
    log_last_mass: Float[Array, "feh 2 age 2"]
    ifmr: Float[Array, "2 knot"]
    white_dwarfs: Float[Array, "mass cooling 2 channel"]
    white_dwarf_mass: Axis
    white_dwarf_cooling: Axis
    extinction: Float[Array, "teff channel"]
    extinction_log_teff: Axis
    bands: tuple[str, ...] = field(metadata={"static": True})


def load_models(name: str = "parsec", bands: Sequence[str] | None = None) -> Models:
    """Load a set of models, with magnitudes in ``bands`` (default: all that it has)."""
    bands = tuple(bands or load_tables(name).isochrones.bands)
    return _load(name, bands, jax.dtypes.canonicalize_dtype(float))


def require_bands(tables: ModelTables, bands: Sequence[str]) -> None:
    """Refuse bands that the models lack."""
    if missing := [band for band in bands if band not in tables.isochrones.bands]:
        raise InputError(
            f"The {tables.name} models have no band {', '.join(missing)}. They have "
            f"{', '.join(tables.isochrones.bands)}. Choose other models with --models, or use "
            "--band COLUMN=BAND to rename a column or --band COLUMN=none to ignore it."
        )


@lru_cache(maxsize=4)
def _load(name: str, bands: tuple[str, ...], dtype: np.dtype) -> Models:
    tables = load_tables(name)
    require_bands(tables, bands)
    grid, dwarfs, dust = tables.isochrones, tables.white_dwarfs, tables.extinction

    channels = [np.diff(grid.mass, prepend=0.0), grid.log_teff]
    channels += [grid.magnitudes[..., grid.bands.index(band)] for band in bands]
    # One pass finds the slopes of both tables.
    channels.append(np.broadcast_to(np.log10(grid.mass[..., -1:]), grid.mass.shape))
    with jax.ensure_compile_time_eval():
        sloped = np.asarray(with_slopes(grid.feh, grid.log_age, np.stack(channels, 2, dtype=dtype)))

    dwarf_channels = [dwarfs.log_teff]
    dwarf_channels += [dwarfs.magnitudes[..., dwarfs.bands.index(band)] for band in bands]

    log_teff = np.linspace(dust.log_teff[0], dust.log_teff[-1], _EXTINCTION_NODES)
    extinction = [
        np.interp(log_teff, dust.log_teff, table[:, dust.bands.index(band)])
        for table in (dust.ratio, dust.saturation)
        for band in bands
    ]
    arrays = {
        "feh": grid.feh,
        "log_age": grid.log_age,
        "isochrones": sloped[..., :-1, :],
        "log_last_mass": sloped[..., -1, 0],
        "ifmr": np.transpose(RELATIONS[tables.ifmr]),
        "white_dwarfs": np.stack(dwarf_channels, axis=-1).transpose(1, 2, 0, 3),
        "white_dwarf_mass": _axis(dwarfs.mass),
        "white_dwarf_cooling": _axis(dwarfs.log_cooling_age),
        "extinction": np.transpose(extinction),
        "extinction_log_teff": _axis(log_teff),
    }
    with jax.ensure_compile_time_eval():
        on_device = jax.device_put(jax.tree.map(lambda x: np.asarray(x, dtype), arrays))
    return Models(**on_device, bands=bands)


def _axis(nodes: Float[np.ndarray, " node"]) -> Axis:
    return Axis(nodes[0], (nodes[-1] - nodes[0]) / (len(nodes) - 1))
