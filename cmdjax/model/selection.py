"""Which stars could have entered the catalogue, and the share of the population that they are."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.catalog import Catalog, Limits
from cmdjax.errors import InputError
from cmdjax.model.ingredients import Ingredients

MASS_FUNCTION_KNOTS = 6
# Open limits are moved in to here, where no star lies and float32 is still precise.
_WIDEST = (-30.0, 60.0)
# A few stars this much fainter than all others do not show how deep the catalogue goes.
_STRAY_GAP = 1.0
_STRAY_SHARE = 0.01
# Stands in for the fitted scatter at a limit, which could otherwise grow just to lower the count.
_MODEL_BLUR = 0.1


class Selection(NamedTuple):
    """Bright and faint limits on one measured magnitude, and its typical scatter at each.

    ``knots`` are the magnitudes at which the mass function may depart from the IMF.
    """

    measurement: Int[ArrayLike, ""]
    limits: Float[ArrayLike, " 2"]
    blur: Float[ArrayLike, " 2"]
    knots: Float[ArrayLike, " knot"]


def limited_measurement(catalog: Catalog, limits: Limits) -> int:
    """The column that ``limits`` apply to."""
    if limits.band not in catalog.bands or limits.band not in catalog.measurements:
        raise InputError(
            f"--limits names {limits.band}, which is not one of the catalogue's magnitudes. "
            f"It has {', '.join(catalog.measurements)}."
        )
    return catalog.measurements.index(limits.band)


def describe_selection(catalog: Catalog, ingredients: Ingredients) -> Selection:
    """The catalogue's stated limits, or else its own range in its most complete band."""
    if catalog.limits:
        column = limited_measurement(catalog, catalog.limits)
    else:
        is_magnitude = catalog.projection.sum(axis=1) == 1
        # Among equally complete bands, the most precise.
        errors = np.median(np.nan_to_num(catalog.errors, nan=np.inf), axis=0)
        column = np.lexsort((-errors, np.isfinite(catalog.values).sum(axis=0) * is_magnitude))[-1]
    order = np.argsort(catalog.values[:, column])[: np.isfinite(catalog.values[:, column]).sum()]
    values, errors = catalog.values[order, column], catalog.errors[order, column]

    faintest = values[-1]
    if ingredients.field:
        tail = values[-2 - int(_STRAY_SHARE * len(values)) :]
        faintest = np.append(tail[:-1][np.diff(tail) > _STRAY_GAP], faintest)[0]
    limits = np.clip(catalog.limits[1:] if catalog.limits else (values[0], faintest), *_WIDEST)

    nearest = max(3, len(values) // 50)
    # Knots crowd towards the faint end, where most stars and most losses are.
    depth = np.linspace(1, 0, MASS_FUNCTION_KNOTS) ** 1.5
    span = max(faintest - np.quantile(values, 0.02), 1.0)
    edge_errors = np.array([np.median(errors[:nearest]), np.median(errors[-nearest:])])
    blur = np.hypot(edge_errors, _MODEL_BLUR * ingredients.model_error)
    return Selection(np.asarray(column), limits, blur, faintest - depth * span)


def selected_count(
    start: Float[Array, " segment"],
    change: Float[Array, " segment"],
    log_density: Float[Array, " segment"],
    slope: Float[Array, " segment"],
    selection: Selection,
) -> Float[Array, ""]:
    """How many stars are observed between the limits.

    Along a segment the magnitude is start + t change, and the density exp(log_density + slope t).
    """
    blur = jnp.asarray(selection.blur)[:, None]
    middle = (jnp.asarray(selection.limits)[:, None] - start - change / 2) / blur
    # The floor lies far inside the blur, and keeps the ratio stable for a flat segment.
    reach = jnp.sqrt((change / blur) ** 2 + 0.01) / 2
    middle = jnp.clip(middle, -reach - 8, reach + 8)
    brighter = 0.5 + (_mean_distance(middle + reach) - _mean_distance(middle - reach)) / (4 * reach)
    # To first order in the slope, which moves stars to one end of a segment that a limit cuts.
    brighter -= jnp.sign(change) * slope / 2 * brighter * (1 - brighter) * reach / (reach + 1)
    stars = jnp.exp(log_density + slope / 2) * (1 + slope**2 / 24)
    return (stars * jnp.maximum(brighter[1] - brighter[0], 1e-12)).sum()


def _mean_distance(z: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """The mean of |z + e| for a unit normal e. Its derivative is 2 Phi(z) - 1."""
    return z * erf(z / np.sqrt(2)) + np.sqrt(2 / np.pi) * jnp.exp(-0.5 * z * z)
