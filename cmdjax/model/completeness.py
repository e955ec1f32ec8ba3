"""The chance that a star is detected in each band, and that it is then in the catalogue."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from cmdjax.catalog import Catalog
from cmdjax.catalog.curves import Curves
from cmdjax.catalog.detections import Detections
from cmdjax.errors import InputError
from cmdjax.stellar.interpolation import Axis

if TYPE_CHECKING:
    from cmdjax.model.rows import Segments

_NODES = 512
# Beyond the catalogue's brightest and faintest magnitudes.
_BRIGHTER, _FAINTER = 1.0, 6.0
_LEAST_SEEN = 1e-7
# Any star may lack a band for another reason.
_LEAST_MISSED = 1e-3
_IMPOSSIBLE, _MOST_IMPOSSIBLE = 1e-3, 0.01
_TYPICAL_MODEL_SCATTER = 0.06
_POSITIONS, _WEIGHTS = (np.array(np.polynomial.legendre.leggauss(4)) + np.array([[1], [0]])) / 2


class Completeness(NamedTuple):
    """``chance`` is that of a detection, by true magnitude, and is 1 where there is no curve.

    A star is listed if it is seen in each ``required`` measurement, and in ``fewest`` in all.
    """

    axis: Axis
    chance: Float[ArrayLike, "node measurement"]
    required: Bool[ArrayLike, " measurement"]
    fewest: Int[ArrayLike, ""]

    def missed(self, segments: "Segments") -> tuple[Float[Array, "segment measurement"], ...]:
        """The log of the chance of no detection at each segment's start, and its slope."""
        return _as_exponential(1 - self._along(segments) + _LEAST_MISSED)

    def listed(self, segments: "Segments", limited: Int[ArrayLike, ""]) -> tuple["Segments", ...]:
        """The listed stars that are seen in the ``limited`` measurement, and those that are not."""
        seen = jnp.moveaxis(self._along(segments), -1, 0)
        others = (jnp.arange(len(seen)) != limited)[:, None, None]

        def thinned(chance: Float[Array, "position segment"]) -> "Segments":
            level, slope = _as_exponential(chance + _LEAST_SEEN**2)
            return segments._replace(
                log_density=segments.log_density + level, slope=segments.slope + slope
            )

        return (
            thinned(self.chance_listed(seen, (1 - seen) * others)),
            thinned(self.chance_listed(seen * others, 1 - seen)),
        )

    def chance_listed(self, seen: Any, missed: Any) -> Any:
        """From the chances of each outcome, by measurement; on the host or in a stage."""
        rule: Any = self
        by_count: list = [1.0]
        for index, chance in enumerate(seen):
            miss = missed[index] * ~rule.required[index]
            pairs = zip([*by_count, 0.0], [0.0, *by_count], strict=True)
            by_count = [as_many * miss + fewer * chance for as_many, fewer in pairs]
        return sum(chance * (count >= rule.fewest) for count, chance in enumerate(by_count))

    def _along(self, segments: "Segments") -> Float[Array, "position segment measurement"]:
        table = jnp.asarray(self.chance)
        magnitude = segments.start + _POSITIONS[:, None, None] * segments.change
        cell, t = self.axis.locate(magnitude, len(table))
        index = jax.lax.stop_gradient(cell) * table.shape[1] + jnp.arange(table.shape[1])
        low, high = (table.ravel()[index + step] for step in (0, table.shape[1]))
        return low + jnp.clip(t, 0, 1) * (high - low)


def _as_exponential(values: Float[Array, "position *n"]) -> tuple[Float[Array, "*n"], ...]:
    """The log at t = 0 and the slope of an exponential with the same mean and centre."""
    weights = np.stack([_WEIGHTS, 12 * _WEIGHTS * (_POSITIONS - 0.5)])
    mean, moment = jnp.tensordot(weights, values, 1, precision="highest")
    slope = moment / mean
    return jnp.log(mean / (1 + slope**2 / 24)) - slope / 2, slope


def describe_completeness(
    catalog: Catalog, curves: Curves, detections: Detections, model_error: bool
) -> Completeness:
    """The curves by true magnitude."""
    has_curve = detections.has_curve
    seen = np.isfinite(catalog.values)
    values = catalog.values[:, has_curve]
    nodes = np.linspace(np.nanmin(values) - _BRIGHTER, np.nanmax(values) + _FAINTER, _NODES)
    z, weights = np.polynomial.hermite_e.hermegauss(21)

    chance = np.ones((_NODES, len(has_curve)))
    for band, curve in curves.items():
        column = catalog.measurements.index(band)
        observed, errors = (x[seen[:, column], column] for x in (catalog.values, catalog.errors))
        _require_possible(band, curve.at(observed))
        blur = _error_law(observed, errors, nodes) * (not curve.of_true_magnitude)
        blur = np.hypot(blur, _TYPICAL_MODEL_SCATTER * model_error)
        chance[:, column] = curve.at(nodes[:, None] + blur[:, None] * z) @ weights / weights.sum()
    fewest = np.asarray(detections.fewest + np.sum(~has_curve))
    axis = Axis(nodes[0], nodes[1] - nodes[0])
    return Completeness(axis, np.clip(chance, _LEAST_SEEN, 1), detections.required, fewest)


def log_detection(
    seen: Bool[np.ndarray, "star n"],
    missed: Bool[np.ndarray, "star n"],
    chance: Float[np.ndarray, "star n"],
    completeness: Completeness,
) -> tuple[Float[np.ndarray, " star"], Float[np.ndarray, " star"]]:
    """The log chance of each star's detections; and, for a listed field star, that of being seen
    and missed in just these bands."""
    chance = np.maximum(chance, _IMPOSSIBLE)
    detected = np.where(seen, chance, 1.0).prod(axis=1)
    lost = np.where(missed, 1 - chance + _LEAST_MISSED, 1.0).prod(axis=1)
    listed = completeness.chance_listed(chance.T, 1 - chance.T)
    return np.log(detected), np.log(detected * lost / listed)


def _error_law(
    magnitudes: Float[np.ndarray, " star"], errors: Float[np.ndarray, " star"], at: np.ndarray
) -> np.ndarray:
    """The error as a function of magnitude: a running median of the catalogue's."""
    groups = np.array_split(np.argsort(magnitudes), max(int(len(errors) ** 0.5), 1))
    nodes, medians = ([np.median(x[group]) for group in groups] for x in (magnitudes, errors))
    return np.interp(at, nodes, medians)


def _require_possible(band: str, chance: Float[np.ndarray, " star"]) -> None:
    count = np.sum(chance < _IMPOSSIBLE)
    if count > 2 + _MOST_IMPOSSIBLE * len(chance):
        raise InputError(
            f"{count} stars are measured in {band} where --completeness gives a chance under "
            f"{_IMPOSSIBLE:.1%}. Check its magnitudes, or leave those stars out with --limits."
        )
