"""The fitted model's tracks, as they are saved for the plots."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from cmdjax.model.cohorts import age_nodes
from cmdjax.model.tracks import Kind, Traits
from cmdjax.samplers.draws import Draws
from cmdjax.samplers.predictions import predict_one

_EMPTY_SEGMENT = 25.0
# Beside the mean age, the cohorts nearest to this many sd are kept.
_SHOWN_SD = 2.0


def drawn_tracks(draws: Draws) -> xr.Dataset:
    """The model's segments at the centre of the main mode, with and without the offset."""
    main = draws.mode == np.bincount(draws.mode.ravel()).argmax()
    centre, fitted = draws.history.point[main].mean(axis=0), draws.chains.space
    problem, ingredients = fitted.problem, fitted.problem.ingredients
    no_offset = jax.device_put(jax.tree.map(np.zeros_like, problem.offset_prior))
    spaces = {
        "fitted": fitted,
        "without_offset": fitted._replace(problem=replace(problem, offset_prior=no_offset)),
    }

    variables: dict[str, Any] = {}
    for name, space in spaces.items():
        population, ends = predict_one(centre, space)
        start, change = np.split(
            population.segments[:-1, : 2 * np.shape(problem.projection)[0]], 2, axis=1
        )
        variables[name] = (
            ("segment", "end", "measurement"),
            np.stack([start, start + change], axis=1),
        )
    traits = Traits(*ends[:2].T)
    variables |= {
        name: (("segment", "end"), getattr(traits, name)) for name in ("mass", "log_teff")
    }
    labels = ["kind", "mass_ratio"] + ["population"] * (ingredients.populations > 1)
    variables |= {name: ("segment", getattr(traits, name)[:, 0]) for name in labels}
    # No star lies on a jump, such as the one from the giant tip to the horizontal branch.
    log_density = population.segments[:-1, -2]
    variables["populated"] = ("segment", log_density > log_density.max() - _EMPTY_SEGMENT)
    if not ingredients.age_spread:
        return xr.Dataset(variables)

    centres, dead = age_nodes(ingredients.age_nodes).centres, traits.kind[:, 0] >= Kind.DA
    cohorts = np.append(centres, [0.0] * ingredients.model_error), centres
    counts = np.array([np.sum(~dead), np.sum(dead)]) // ingredients.populations
    each = [np.repeat(x, count // len(x)) for x, count in zip(cohorts, counts, strict=True)]
    z = np.tile(np.concatenate(each), ingredients.populations)
    shown = np.isin(np.abs(z), [0, centres[np.abs(centres - _SHOWN_SD).argmin()]])
    return xr.Dataset(variables | {"age_sd": ("segment", z)}).isel(segment=shown)
