"""Which stars could have entered the catalogue, and the share of the population that they are."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.bands import wavelength
from cmdjax.catalog import Catalog, Limits
from cmdjax.catalog.catalog import StarStage
from cmdjax.errors import InputError
from cmdjax.model.ingredients import Ingredients
from cmdjax.parallel import unfused

FEWEST_STARS = 5
MAGNITUDE_BINS = 8
_VISUAL_NM = 585
# Open limits are moved in to here, where no star lies and float32 is still precise.
WIDEST = (-30.0, 60.0)
# A few stars this much fainter than all others do not show how deep the catalogue goes.
_STRAY_GAP = 1.0
_STRAY_SHARE = 0.01


class Selection(NamedTuple):
    """Bright and faint limits on one measured magnitude, and the typical error at each.

    ``edges`` divide that range into bins, and ``bin_errors`` is the rms error in each. With model
    error, each bin has its own scatter, and its own departure from the IMF's count. Stars past
    the limits may be white dwarfs, so those are counted out to ``white_dwarf_limits``.
    """

    measurement: Int[ArrayLike, ""]
    limits: Float[ArrayLike, " 2"]
    errors: Float[ArrayLike, " 2"]
    edges: Float[ArrayLike, " bin+1"]
    bin_errors: Float[ArrayLike, " bin"]
    white_dwarf_limits: Float[ArrayLike, " 2"]

    @property
    def column(self) -> int:
        """``measurement``, on the host."""
        return int(np.asarray(self.measurement))

    def limited(self, values: Float[Array, "*n measurement"]) -> Float[Array, "*n"]:
        """The measurement that the limits apply to. XLA would fuse a slice into slow loops."""
        chosen = jax.nn.one_hot(self.measurement, values.shape[-1], dtype=values.dtype)
        return jnp.dot(values, chosen, precision="highest")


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
        # Among equally complete bands, the nearest to the visual, in which most cuts are made.
        colour = np.abs(
            catalog.projection @ [wavelength(band) for band in catalog.bands] - _VISUAL_NM
        )
        column = np.lexsort((-colour, np.isfinite(catalog.values).sum(axis=0) * is_magnitude))[-1]
    order = np.argsort(catalog.values[:, column])[: np.isfinite(catalog.values[:, column]).sum()]
    values, errors = catalog.values[order, column], catalog.errors[order, column]

    ends = values[:1].tolist() + values[-1:].tolist()
    if catalog.limits:
        inside = (values >= catalog.limits.bright) & (values <= catalog.limits.faint)
        values, errors = values[inside], errors[inside]
    elif catalog.stages is not None:
        # White dwarfs are often sought far deeper than the main sequence was kept.
        living = catalog.stages[order] == StarStage.LIVING
        if living.sum() >= FEWEST_STARS:
            values, errors = values[living], errors[living]
    if len(values) < FEWEST_STARS or values[0] == values[-1]:
        raise InputError(
            f"A fit needs {FEWEST_STARS} stars of different brightness in "
            f"{catalog.measurements[column]}; found {len(np.unique(values))}."
        )

    faintest = values[-1]
    if ingredients.field:
        tail = values[-2 - int(_STRAY_SHARE * len(values)) :]
        tail = tail[tail > values[0]]
        faintest = np.append(tail[:-1][np.diff(tail) > _STRAY_GAP], faintest)[0]
    limits = np.clip(catalog.limits[1:] if catalog.limits else (values[0], faintest), *WIDEST)

    nearest = max(3, len(values) // 50)
    end_errors = np.array([np.median(errors[:nearest]), np.median(errors[-nearest:])])
    # Bins narrow towards the faint end, where most stars and most losses are.
    depth = np.linspace(1, 0, MAGNITUDE_BINS + 1)[1:-1] ** 1.3
    span = max(faintest - np.quantile(values, 0.02), 0.0)
    inner = np.clip(faintest - depth * span, *limits)
    squares = np.split(errors**2, np.searchsorted(values, inner, side="right"))
    bin_errors = np.sqrt([x.mean() if len(x) else np.median(errors) ** 2 for x in squares])
    return Selection(
        np.asarray(column),
        limits,
        end_errors,
        np.insert(limits, 1, inner),
        bin_errors,
        np.array([min(limits[0], ends[0]), max(limits[1], ends[1])]),
    )


def selected_count(
    start: Float[Array, " segment"],
    change: Float[Array, " segment"],
    log_density: Float[Array, " segment"],
    slope: Float[Array, " segment"],
    limits: Float[ArrayLike, "2 *range"],
    blur: Float[ArrayLike, "#2 *range"],
    smear: Float[Array, " segment"] | None = None,
) -> Float[Array, "*range"]:
    """How many stars are observed between bright and faint limits, given the error at each.

    Along a segment the magnitude is start + t change, and the density exp(log_density + slope t).
    ``smear`` is an error of each segment's own.
    """
    centre, stars = unfused((start + change / 2, jnp.exp(log_density + slope / 2)))

    def brighter_than(limit: Array, error: Array) -> Float[Array, "*range segment"]:
        sharpness = 1 / error if smear is None else jax.lax.rsqrt(error**2 + smear**2)
        return _share_brighter(*unfused(((limit - centre) * sharpness, change * sharpness)), slope)

    ends, errors = jnp.asarray(limits)[..., None], jnp.asarray(blur)[..., None]
    between = brighter_than(ends[1], errors[-1]) - brighter_than(ends[0], errors[0])
    return (stars * (1 + slope**2 / 24) * jnp.maximum(between, 1e-12)).sum(axis=-1)


def _share_brighter(middle: Array, change: Array, slope: Array) -> Array:
    """Of a segment whose middle is so many sd inside a limit, and which is so many sd long."""
    # The floor lies far inside the blur, and keeps the ratio stable for a flat segment.
    reach = jnp.sqrt(change**2 + 0.01) / 2
    # Further out nothing changes, except that float32 loses the difference below.
    middle = jax.lax.stop_gradient(jnp.clip(middle, -reach - 8, reach + 8)) + (
        middle - jax.lax.stop_gradient(middle)
    )
    brighter = 0.5 + (_mean_distance(middle + reach) - _mean_distance(middle - reach)) * (
        0.25 / reach
    )
    # To first order in the slope, which moves stars to one end of a segment that a limit cuts.
    return brighter - jnp.sign(change) * slope / 2 * reach / (reach + 1) * (
        brighter * (1 - brighter)
    )


@jax.custom_jvp
def _mean_distance(z: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """The mean of |z + e| for a unit normal e."""
    return z * erf(z / np.sqrt(2)) + np.sqrt(2 / np.pi) * jnp.exp(-0.5 * z * z)


_mean_distance.defjvps(lambda tangent, _, z: tangent * erf(z / np.sqrt(2)))
