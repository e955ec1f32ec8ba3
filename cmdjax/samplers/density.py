"""The NumPyro program as a density over one unconstrained vector, and its compiled stages."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from numpyro.handlers import substitute
from numpyro.infer.util import log_density as program_log_density

from cmdjax.model.cohorts import all_families
from cmdjax.model.likelihood import PairList
from cmdjax.model.names import cluster_names, plain_name
from cmdjax.model.population import Population, populate
from cmdjax.model.priors import SCALE_ERRORS, Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.program import cluster_model, nuisance_shapes, sample_parameters
from cmdjax.model.tracks import Family
from cmdjax.stage import Stage

_BATCH = 512


class Space(NamedTuple):
    """A problem, with coordinates: its free cluster parameters, then its unit normal sites.

    A cluster parameter equals its coordinate, except within about ``softness`` of a bound. The
    usual logistic map would bend the posterior's long straight ridges.
    """

    problem: Problem
    softness: Float[ArrayLike, " free"]


def free_parameters(problem: Problem) -> list[str]:
    """The cluster parameters that are sampled, in the order of their coordinates."""
    priors = problem.priors
    return [name for name in cluster_names(priors) if priors[name].shape != "fixed"]


def nuisance_slices(problem: Problem) -> dict[str, slice]:
    """Where each nuisance parameter's unit normals lie among the coordinates."""
    slices, start = {}, len(free_parameters(problem))
    for name, shape in nuisance_shapes(problem).items():
        slices[name] = slice(start, start := start + math.prod(shape))
    return slices


def dimension(problem: Problem) -> int:
    return max(part.stop for part in nuisance_slices(problem).values())


def sites_at(point: Float[Array, " dim"], space: Space) -> tuple[Parameters, Float[Array, ""]]:
    """The program's sample sites, and the log Jacobian of the map to them."""
    problem, free = space.problem, free_parameters(space.problem)
    shapes = nuisance_shapes(problem)
    sites = {
        f"{name}_z": point[part].reshape(shapes[name])
        for name, part in nuisance_slices(problem).items()
    }

    # The stars pin down where the models are read, far more tightly than the true values. So
    # that is the coordinate, and only the true value beside it bends at the bounds.
    read_at = z = point[: len(free)]
    if problem.ingredients.scale_errors:
        z -= _scale_errors(sites, free)
    low, high = _bounds(problem)
    above, below = (z - low) / space.softness, (high - z) / space.softness
    bent = z + space.softness * (jax.nn.softplus(-above) - jax.nn.softplus(-below))
    log_jacobian = jax.nn.log_sigmoid(above) + jax.nn.log_sigmoid(below)
    log_jacobian += jnp.log(-jnp.expm1((low - high) / space.softness))
    for name, value, error in zip(free, jnp.clip(bent, low, high), read_at - bent, strict=True):
        sites[name] = value
        if f"{name}_error_z" in sites:
            sites[f"{name}_error_z"] = error / SCALE_ERRORS[name]
    return sites, log_jacobian.sum()


def with_values(point: Float[Array, " dim"], changed: Parameters, space: Space) -> Array:
    """The point at which some free cluster parameters have new values, and no other site does."""
    free, slices = free_parameters(space.problem), nuisance_slices(space.problem)
    sites, (low, high) = sites_at(point, space)[0], _bounds(space.problem)
    for name, value in changed.items():
        index = free.index(name)
        softness = jnp.asarray(space.softness)[index]
        gaps = jnp.log(-jnp.expm1(jnp.array([low[index] - value, value - high[index]]) / softness))
        read_at = unbent = value + softness * (gaps[0] - gaps[1])
        if (error := f"{name}_error") in slices:
            read_at = value + SCALE_ERRORS[name] * sites[f"{error}_z"]
            point = point.at[slices[error]].set((read_at - unbent) / SCALE_ERRORS[name])
        point = point.at[index].set(read_at)
    return point


def _bounds(problem: Problem) -> tuple[Float[Array, " free"], Float[Array, " free"]]:
    priors = [problem.priors[name] for name in free_parameters(problem)]
    return jnp.array([x.low for x in priors]), jnp.array([x.high for x in priors])


def _scale_errors(sites: Parameters, free: list[str]) -> Float[Array, " free"]:
    """All populations are read from the same models, so they share these."""
    errors = {name: sd * sites[f"{name}_error_z"] for name, sd in SCALE_ERRORS.items()}
    return jnp.array([errors.get(plain_name(name), 0.0) for name in free])


def parameters_of(point: Float[Array, " dim"], space: Space) -> Parameters:
    return substitute(sample_parameters, sites_at(point, space)[0])(space.problem)


def log_density(
    program: Callable[..., Any],
    point: Float[Array, " dim"],
    space: Space,
    *data: Any,
    **latents: Array,
) -> Float[Array, ""]:
    """A NumPyro program's density at a point, and at any sites that the point leaves out."""
    sites, log_jacobian = sites_at(point, space)
    return (
        program_log_density(program, (space.problem, *data), {}, sites | latents)[0] + log_jacobian
    )


def log_prior(point: Float[Array, " dim"], space: Space) -> Float[Array, ""]:
    return log_density(sample_parameters, point, space)


def log_posterior(point: Float[Array, " dim"], space: Space, pairs: PairList) -> Float[Array, ""]:
    """With the masses integrated out. Its own integral is the evidence."""
    return log_density(cluster_model, point, space, pairs)


def lay_out(point: Float[Array, " dim"], space: Space) -> tuple[Population, tuple[Family, Family]]:
    parameters = parameters_of(point, space)
    tracks = all_families(parameters, space.problem)
    return populate(tracks, parameters, space.problem), tracks


value_and_gradient = Stage(jax.value_and_grad(log_posterior))
_parameter_batch = Stage(jax.vmap(parameters_of, (0, None)))


def parameters_at(points: Float[np.ndarray, "*n dim"], space: Space) -> dict[str, np.ndarray]:
    """Every named parameter at each of any number of points."""
    flat = points.reshape(-1, points.shape[-1])
    padded = np.pad(flat, ((0, -len(flat) % _BATCH), (0, 0)), mode="edge")
    batches = [
        _parameter_batch(batch, space) for batch in padded.reshape(-1, _BATCH, flat.shape[1])
    ]
    joined = jax.tree.map(lambda *parts: np.concatenate(parts, dtype=float)[: len(flat)], *batches)
    return {name: x.reshape(points.shape[:-1] + x.shape[1:]) for name, x in joined.items()}
