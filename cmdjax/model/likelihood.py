"""The likelihood of the stars, with each one's mass, companion and membership summed out."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.model import segment
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.mixture import each_population
from cmdjax.model.noise import StarNoise, shrink_along, shrunk, star_noise
from cmdjax.model.normaliser import log_bin_weights
from cmdjax.model.population import LOG_NOTHING, Population
from cmdjax.model.priors import Parameters
from cmdjax.model.rows import Segments
from cmdjax.model.stars import Stars
from cmdjax.parallel import side_by_side, unfused

_SOFT_BOUND = 0.2
_MISLABELLED = -1e12
# One chunk is far too little work for a step of an accelerator.
_CHUNKS_AT_ONCE = 64


class Chunk(NamedTuple):
    """Rows of (star, segment) pairs. A row has one star, and a star one or more adjacent rows.

    ``owner`` is the first row of each row's star. ``counts`` is 1 there, and 0 on other rows
    and on padding.
    """

    stars: Stars
    segments: Int[ArrayLike, "slot row"]
    owner: Int[ArrayLike, " row"]
    counts: Float[ArrayLike, " row"]


class PairList(NamedTuple):
    """The pairs that matter, as chunks stacked on a leading axis. Only the first ``used`` are
    visited, so that lists of very different lengths share one compiled program."""

    chunks: Chunk
    used: Int[ArrayLike, ""]

    def chunk(self, index: Int[ArrayLike, ""]) -> Chunk:
        return jax.tree.map(lambda stacked: stacked[index], self.chunks)

    def joined(self, group: Int[ArrayLike, ""], size: int) -> Chunk:
        """A group of ``size`` chunks, end to end. Any past the last one used count for nothing."""
        if size == 1:
            return self.chunk(group)
        indices = group * size + jnp.arange(size)[:, None]
        # Blank chunks would give NaN, so those that are used stand in for them.
        each = self.chunk(indices[:, 0] % self.used)
        each = each._replace(
            owner=each.owner + jnp.shape(each.owner)[1] * (indices % size),
            counts=each.counts * (indices < self.used),
        )
        return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1), each)


class Lag(NamedTuple):
    """At a position t, a star's age is normal about ``mean + slope t``, in sd of its cohort."""

    mean: Float[Array, "pair star"]
    slope: Float[Array, "pair star"]
    sd: Float[Array, "pair star"]


class Explanations(NamedTuple):
    """Each star's log density, jointly with lying on each segment or in the field."""

    on_segment: Float[Array, "pair star"]
    in_field: Float[Array, " star"]
    position: segment.Position
    lag: Lag | None


def explain(
    population: Population,
    rows: Float[Array, "pair #star column"],
    stars: Stars,
    ingredients: Ingredients,
    t: Float[Array, "pair star"] | None = None,
) -> Explanations:
    """Weigh stars against rows of ``population.segments``: whole, or at the positions ``t``."""
    parameters, segments = population.parameters, unfused(Segments.unpacked(rows, ingredients))
    noise = unfused(_noise(population, segments, stars, ingredients))
    offset, direction = noise.whiten(noise.values - segments.start), noise.whiten(segments.change)
    log_density, slope, lag = segments.log_density, segments.slope, None
    if segments.drift is not None:
        drift = noise.whiten(segments.drift)
        shrink, stretch = shrink_along(drift)
        pull = drift / stretch**2
        lag = Lag((pull * offset).sum(axis=0), -(pull * direction).sum(axis=0), 1 / stretch)
        offset, direction = shrunk(offset, shrink), shrunk(direction, shrink)
        log_density -= jnp.log(stretch)

    as_member, in_field = noise.log_factor, jnp.full(offset.shape[-1], LOG_NOTHING, offset.dtype)
    if segments.log_missed is not None and segments.missed_slope is not None:
        missed = jnp.asarray(stars.missed)[:, None]
        log_density += (missed * segments.log_missed).sum(axis=0)
        slope += (missed * segments.missed_slope).sum(axis=0)
        as_member += jnp.asarray(stars.log_detected)
    if stars.faintest is not None:
        beyond = (
            segments.start + jnp.minimum(segments.change, 0) - jnp.asarray(stars.faintest)[:, None]
        )
        log_density -= 0.5 * jnp.square(jnp.maximum(beyond, 0) / _SOFT_BOUND).sum(axis=0)
    if segments.kind is not None:
        log_density += jnp.where(segments.kind == jnp.asarray(stars.kind), 0.0, _MISLABELLED)
    if ingredients.model_error:
        as_member += log_bin_weights(parameters)[stars.magnitude_bin]
    if ingredients.field:
        doubt = 1 - jnp.asarray(stars.membership)
        outliers = parameters["field_fraction"]
        as_member += jnp.log(jnp.maximum(stars.membership, 1e-30)) + jnp.log1p(-outliers)
        in_field = jnp.log(doubt + stars.membership * outliers) + stars.log_field
    geometry = offset, direction, slope
    fit = segment.log_integral(*geometry) if t is None else segment.log_integrand(*geometry, t)
    return Explanations(fit + log_density + as_member, in_field, segment.position(*geometry), lag)


def _noise(
    population: Population, segments: Segments, stars: Stars, ingredients: Ingredients
) -> StarNoise:
    def given(parameters: Parameters) -> StarNoise:
        return star_noise(stars, parameters, population.directions, ingredients)

    if not (ingredients.own_distances and ingredients.parallaxes):
        return given(population.parameters)

    def of_each_pair(by_population: Array) -> Array:
        chosen = by_population[0]
        for number, other in enumerate(by_population[1:], 2):
            chosen = jnp.where(segments.population == number, other, chosen)
        return chosen

    return jax.tree.map(of_each_pair, each_population(given, population.parameters, ingredients))


def all_pairs(
    population: Population, stars: Stars, ingredients: Ingredients
) -> tuple[Float[Array, " star"], Float[Array, "segment star"]]:
    """Each star's log likelihood over every segment, and the log of each segment's share in it."""
    rows = population.segments[:-1, None]
    on_segment, in_field = explain(population, rows, stars, ingredients)[:2]
    total = jnp.logaddexp(jax.nn.logsumexp(on_segment, axis=0), in_field)
    return total, on_segment - total


def explain_chunk(population: Population, chunk: Chunk, ingredients: Ingredients) -> Explanations:
    listed = _listed(population, chunk)
    return explain(listed, listed.segments, chunk.stars, ingredients)


def _listed(population: Population, chunk: Chunk) -> Population:
    """With only the chunk's segments, by slot and row."""
    rows = population.segments.at[chunk.segments].get(mode="promise_in_bounds")
    return population._replace(segments=rows)


def star_totals(explanations: Explanations, chunk: Chunk) -> Float[Array, " row"]:
    """On each row, the log likelihood of its star."""
    on_segment, in_field = unfused(explanations[:2])
    owner, rows = jnp.asarray(chunk.owner), len(in_field)
    peak = jax.lax.stop_gradient(jnp.maximum(on_segment.max(axis=0), in_field))
    peak = jax.ops.segment_max(peak, owner, rows)[owner]
    listed = jax.ops.segment_sum(jnp.exp(on_segment - peak).sum(axis=0), owner, rows)[owner]
    return peak + jnp.log(listed + jnp.exp(in_field - peak))


def _chunk_sum(listed: Population, chunk: Chunk, ingredients: Ingredients) -> Float[Array, ""]:
    explanations = explain(listed, listed.segments, chunk.stars, ingredients)
    return (star_totals(explanations, chunk) * chunk.counts).sum()


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def listed_pairs(
    population: Population, pairs: PairList, ingredients: Ingredients
) -> Float[Array, ""]:
    """The catalogue's log likelihood over a pair list, with reverse-mode first derivatives."""

    def add(index: Int[Array, ""], total: Float[Array, ""]) -> Float[Array, ""]:
        chunk = pairs.chunk(index)
        return total + _chunk_sum(_listed(population, chunk), chunk, ingredients)

    return jax.lax.fori_loop(0, pairs.used, add, jnp.zeros(()))


def _with_gradient(
    population: Population, pairs: PairList, ingredients: Ingredients
) -> tuple[Float[Array, ""], Population]:
    size = _CHUNKS_AT_ONCE if side_by_side() else 1

    # Each chunk is differentiated while it is still in the cache, and nothing is kept of it.
    def add(group: Int[Array, ""], total: tuple) -> tuple:
        (value, gradient), chunk = total, pairs.joined(group, size)
        term, slopes = jax.value_and_grad(_chunk_sum)(
            _listed(population, chunk), chunk, ingredients
        )
        rows = gradient.segments.at[chunk.segments].add(slopes.segments, mode="promise_in_bounds")
        return value + term, Population(rows, *jax.tree.map(jnp.add, gradient[1:], slopes[1:]))

    zero = jnp.zeros(()), jax.tree.map(jnp.zeros_like, population)
    return jax.lax.fori_loop(0, -(-jnp.asarray(pairs.used) // size), add, zero)


def _scale_gradient(
    _: Ingredients, gradient: Population, cotangent: Float[Array, ""]
) -> tuple[Population, None]:
    return jax.tree.map(lambda x: cotangent * x, gradient), None


listed_pairs.defvjp(_with_gradient, _scale_gradient)
