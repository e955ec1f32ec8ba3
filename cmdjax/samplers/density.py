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
from cmdjax.samplers import scatter
from cmdjax.stage import Stage

_BATCH = 512


class Space(NamedTuple):
    """A problem, with coordinates: its free cluster parameters, then its unit normal sites.

    A cluster parameter equals its coordinate, except within about ``softness`` of a bound. The
    usual logistic map would bend the posterior's long straight ridges. The scatters' coordinates
    are those of `scatter`.
    """

    problem: Problem
    softness: Float[ArrayLike, " free"]


def free_parameters(problem: Problem) -> list[str]:
    """The cluster parameters that are sampled, in the order of their coordinates."""
    priors = problem.priors
    return [name for name in cluster_names(priors) if not priors[name].fixed]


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
    log_jacobian = jnp.zeros(())
    if problem.ingredients.model_error:
        band, grey = (f"{name}_z" for name in scatter.SITES)
        sites[band], sites[grey], log_jacobian = scatter.unit_normals(sites[band], sites[grey])

    # The stars pin down where the models are read, far more tightly than the true values. So
    # that is the coordinate, and only the true value beside it bends at the bounds.
    read_at = dict(zip(free, point, strict=False))
    for name in free:
        if name in sites:
            continue
        error, prior = f"{name}_error_z", problem.priors[name]
        # Populations share the models' error, so their true values bend as one.
        group = [x for x in free if plain_name(x) == name] if error in sites else [name]
        gaps = jnp.array([read_at[x] - read_at[name] for x in group])
        z = read_at[name] - SCALE_ERRORS[name] * sites[error] if error in sites else read_at[name]
        softness = jnp.asarray(space.softness)[free.index(name)]
        bent, log_slope = _bend(z, prior.low - gaps.min(), prior.high - gaps.max(), softness)
        sites |= dict(zip(group, jnp.clip(bent + gaps, prior.low, prior.high), strict=True))
        if error in sites:
            sites[error] = (read_at[name] - bent) / SCALE_ERRORS[name]
        log_jacobian += log_slope
    return sites, log_jacobian


def _bend(z: Array, low: Array, high: Array, softness: Array) -> tuple[Array, Array]:
    """``z`` kept between bounds, and the log of that map's slope."""
    above, below = (z - low) / softness, (high - z) / softness
    bent = z + softness * (jax.nn.softplus(-above) - jax.nn.softplus(-below))
    log_slope = jax.nn.log_sigmoid(above) + jax.nn.log_sigmoid(below)
    return bent, log_slope + jnp.log(-jnp.expm1((low - high) / softness))


def with_values(point: Float[Array, " dim"], changed: Parameters, space: Space) -> Array:
    """The point at which some free cluster parameters have new values, and no other site does.

    The problem has one population.
    """
    free, slices = free_parameters(space.problem), nuisance_slices(space.problem)
    sites = sites_at(point, space)[0]
    for name, value in changed.items():
        index, prior = free.index(name), space.problem.priors[name]
        softness = jnp.asarray(space.softness)[index]
        gaps = jnp.log(-jnp.expm1(jnp.array([prior.low - value, value - prior.high]) / softness))
        read_at = unbent = value + softness * (gaps[0] - gaps[1])
        if (error := f"{name}_error") in slices:
            read_at = value + SCALE_ERRORS[name] * sites[f"{error}_z"]
            point = point.at[slices[error]].set((read_at - unbent) / SCALE_ERRORS[name])
        point = point.at[index].set(read_at)
    return point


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
