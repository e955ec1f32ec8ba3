"""What a fit saves of its white dwarfs: their draws, and the age that each gives by itself."""

from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float

from cmdjax.grids.white_dwarfs import look_up
from cmdjax.model.names import WD_AGE
from cmdjax.model.tracks import Kind, Traits
from cmdjax.preparation import Prepared
from cmdjax.samplers.draws import Draws
from cmdjax.samplers.white_dwarf_ages import single_ages

_AGE_BINS = 256


def white_dwarf_group(
    prepared: Prepared,
    draws: Draws,
    traits: Traits,
    likely: Bool[np.ndarray, " star"],
    rng: np.random.Generator,
) -> tuple[xr.Dataset, dict[str, Float[np.ndarray, " star"]]]:
    """The group ``white_dwarfs``, and any further columns for the table of stars."""
    kind, mass, log_teff, cooling = (
        np.asarray(x)[..., likely]
        for x in (traits.kind, traits.wd_mass, traits.log_teff, traits.log_cooling_age)
    )
    drawn = {"final_mass": mass, "log_teff": log_teff, "log_cooling_age": cooling}
    if (atmosphere := prepared.tables.atmosphere).log_g is not None:
        helium = (kind == Kind.DB).astype(int)
        drawn["log_g"] = look_up(atmosphere, atmosphere.log_g, helium, mass, log_teff)[..., 0]
    variables: dict[str, Any] = {
        name: (("chain", "draw", "white_dwarf"), np.where(kind >= Kind.DA, x, np.nan).astype("f4"))
        for name, x in drawn.items()
    }
    group = xr.Dataset(variables, {"white_dwarf": np.flatnonzero(prepared.fitted)[likely]})
    if WD_AGE not in prepared.problem.priors:
        return group, {}

    columns = {f"{WD_AGE}_{name}": np.full(len(likely), np.nan) for name in ("q16", "q50", "q84")}
    if likely.any():
        points, space = np.concatenate(draws.history.point), draws.chains.space
        ages, chance = single_ages(points, space, prepared.stars, np.flatnonzero(likely), rng)
        for column, quantile in zip(columns.values(), (0.16, 0.5, 0.84), strict=True):
            column[likely] = ages[(chance.cumsum(axis=0) < quantile).sum(axis=0)]
        density = chance.reshape(_AGE_BINS, -1, likely.sum()).mean(axis=1) / (ages[1] - ages[0])
        group["age_density"] = ("log_age", "white_dwarf"), density
        group.coords["log_age"] = ages.reshape(_AGE_BINS, -1).mean(axis=1)
    return group, columns
