"""The density of field stars and outliers: a broad, heavy-tailed blur of the data themselves."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import gammaln, logsumexp, stdtr

from cmdjax.catalog import Catalog, Parallaxes
from cmdjax.model.selection import Selection

_DEGREES_OF_FREEDOM = 4.0
_MOST_KERNELS = 256
_BLOCK = 2048
# Kernel width over the data's spread: too wide to trace the cluster's own sequence.
_BLUR = 0.7
_NARROWEST_KERNEL = 0.03
_PARALLAX_BLUR = 3.0


def log_field_density(
    catalog: Catalog, selection: Selection, sample: Catalog | None = None
) -> Float[np.ndarray, " star"]:
    """Each star's density if it is not a member, over the measurements that it has.

    The kernels sit on the stars of a field ``sample``, or else on the catalogue's own.
    """
    column = selection.column
    source = sample or catalog
    filled = _fill_gaps(source.values, column)
    ranks = np.linspace(0, len(filled) - 1, min(len(filled), _MOST_KERNELS)).round().astype(int)
    centres = filled[ranks]

    size = filled.shape[1]
    blur = len(centres) ** (-1 / (size + 4)) if sample else _BLUR
    kernel = blur**2 * _robust_scatter(filled) + _NARROWEST_KERNEL**2 * np.eye(size)
    ends = (np.asarray(selection.limits)[:, None] - centres[:, column]) / kernel[
        column, column
    ] ** 0.5
    selected = np.diff(stdtr(_DEGREES_OF_FREEDOM, ends), axis=0).sum()

    blocks = [slice(start, start + _BLOCK) for start in range(0, len(catalog), _BLOCK)]
    density = [
        _log_kernel_sum(catalog.values[b], catalog.errors[b], centres, kernel) for b in blocks
    ]
    photometry = np.concatenate(density) - np.log(selected)
    if catalog.parallaxes is None:
        return photometry
    return photometry + _log_parallax_density(
        catalog.parallaxes, source.parallaxes or catalog.parallaxes
    )


def _fill_gaps(values: Float[np.ndarray, "star n"], column: int) -> Float[np.ndarray, "kept n"]:
    """Stars that have ``column``, sorted by it, with other gaps filled from their neighbours."""
    filled = values[np.isfinite(values[:, column])]
    filled = filled[np.lexsort((*filled.T, filled[:, column]))]
    for other in filled.T:
        seen = np.isfinite(other)
        known = (filled[seen, column], other[seen]) if seen.any() else ([0.0], [0.0])
        other[~seen] = np.interp(filled[~seen, column], *known)
    return filled


def _robust_scatter(points: Float[np.ndarray, "star n"]) -> Float[np.ndarray, "n n"]:
    """The scale matrix of a Student-t fit, on which no single point has much pull."""
    size = points.shape[1]
    centre, scatter = np.median(points, axis=0), np.eye(size)
    for _ in range(30):
        offsets = points - centre
        distance = (offsets @ np.linalg.inv(scatter) * offsets).sum(axis=1)
        weights = (_DEGREES_OF_FREEDOM + size) / (_DEGREES_OF_FREEDOM + distance)
        centre = np.average(points, axis=0, weights=weights)
        scatter = (weights * offsets.T) @ offsets / weights.sum() + 1e-6 * np.eye(size)
    return scatter


def _log_kernel_sum(
    values: Float[np.ndarray, "star n"],
    errors: Float[np.ndarray, "star n"],
    centres: Float[np.ndarray, "kernel n"],
    kernel: Float[np.ndarray, "n n"],
) -> Float[np.ndarray, " star"]:
    seen = np.isfinite(values)
    scale = kernel * seen[:, None] * seen[..., None]
    scale = scale + np.where(seen, errors**2, 1.0)[..., None] * np.eye(len(kernel))
    offsets = np.nan_to_num(values[:, None] - centres)
    distance = (offsets @ np.linalg.inv(scale) * offsets).sum(axis=-1)
    density = log_student_t(distance, seen.sum(axis=1, keepdims=True), _DEGREES_OF_FREEDOM)
    return logsumexp(density, axis=1) - 0.5 * np.linalg.slogdet(scale).logabsdet


def _log_parallax_density(parallaxes: Parallaxes, source: Parallaxes) -> Float[np.ndarray, " star"]:
    centre = np.nanmedian(source.values)
    spread = 1.48 * np.nanmedian(np.abs(source.values - centre))
    width = np.hypot(_PARALLAX_BLUR * spread, parallaxes.errors)
    distance = ((parallaxes.values - centre) / width) ** 2
    return np.nan_to_num(log_student_t(distance, 1, _DEGREES_OF_FREEDOM) - np.log(width))


def log_student_t(distance: Any, size: int | np.ndarray, dof: float) -> Any:
    """A unit Student-t's log density in ``size`` dimensions, at a squared distance."""
    constant = gammaln((dof + size) / 2) - gammaln(dof / 2) - size / 2 * np.log(dof * np.pi)
    return constant - (dof + size) / 2 * distance.__array_namespace__().log1p(distance / dof)
