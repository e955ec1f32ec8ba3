"""The likelihood of the stars, with each one's mass, companion and membership summed out."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.model import segment
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.noise import star_noise
from cmdjax.model.population import LOG_NOTHING, Population, log_bin_weights
from cmdjax.model.stars import Stars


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


class Explanations(NamedTuple):
    """Each star's log density, jointly with lying on each segment or in the field."""

    on_segment: Float[Array, "pair star"]
    in_field: Float[Array, " star"]
    position: segment.Position


def explain(
    population: Population,
    segments: Float[Array, "pair #star column"],
    stars: Stars,
    ingredients: Ingredients,
    t: Float[Array, "pair star"] | None = None,
) -> Explanations:
    """Weigh stars against rows of ``population.segments``: whole, or at the positions ``t``."""
    parameters = population.parameters
    noise = star_noise(stars, parameters, population.directions, ingredients)
    columns = jnp.moveaxis(segments, -1, 0)
    start, change = jnp.split(columns[:-2], 2)
    log_density, slope = columns[-2:]
    geometry = noise.whiten(noise.values[:, None] - start), noise.whiten(change), slope

    as_member, in_field = noise.log_factor, jnp.full_like(noise.log_factor, LOG_NOTHING)
    if ingredients.model_error:
        as_member += log_bin_weights(parameters)[stars.magnitude_bin]
    if ingredients.field:
        doubt = 1 - jnp.asarray(stars.membership)
        outliers = parameters["field_fraction"]
        as_member += jnp.log(jnp.maximum(stars.membership, 1e-30)) + jnp.log1p(-outliers)
        in_field = jnp.log(doubt + stars.membership * outliers) + stars.log_field
    fit = segment.log_integral(*geometry) if t is None else segment.log_integrand(*geometry, t)
    return Explanations(fit + log_density + as_member, in_field, segment.position(*geometry))


def all_pairs(
    population: Population, stars: Stars, ingredients: Ingredients
) -> tuple[Float[Array, " star"], Float[Array, "segment star"]]:
    """Each star's log likelihood over every segment, and the log of each segment's share in it."""
    on_segment, in_field, _ = explain(
        population, population.segments[:-1, None], stars, ingredients
    )
    total = jnp.logaddexp(jax.nn.logsumexp(on_segment, axis=0), in_field)
    return total, on_segment - total


def explain_chunk(population: Population, chunk: Chunk, ingredients: Ingredients) -> Explanations:
    listed = population.segments.at[chunk.segments].get(mode="promise_in_bounds")
    return explain(population, listed, chunk.stars, ingredients)


def star_totals(explanations: Explanations, chunk: Chunk) -> Float[Array, " row"]:
    """On each row, the log likelihood of its star."""
    on_segment, in_field, _ = explanations
    owner, rows = jnp.asarray(chunk.owner), len(in_field)
    peak = jax.lax.stop_gradient(jnp.maximum(on_segment.max(axis=0), in_field))
    peak = jax.ops.segment_max(peak, owner, rows)[owner]
    listed = jax.ops.segment_sum(jnp.exp(on_segment - peak).sum(axis=0), owner, rows)[owner]
    return peak + jnp.log(listed + jnp.exp(in_field - peak))


def _chunk_sum(population: Population, chunk: Chunk, ingredients: Ingredients) -> Float[Array, ""]:
    return (star_totals(explain_chunk(population, chunk, ingredients), chunk) * chunk.counts).sum()


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def listed_pairs(
    population: Population, pairs: PairList, ingredients: Ingredients
) -> Float[Array, ""]:
    """The catalogue's log likelihood over a pair list, with reverse-mode first derivatives."""

    def add(index: Int[Array, ""], total: Float[Array, ""]) -> Float[Array, ""]:
        return total + _chunk_sum(population, pairs.chunk(index), ingredients)

    return jax.lax.fori_loop(0, pairs.used, add, jnp.zeros(()))


def _with_gradient(
    population: Population, pairs: PairList, ingredients: Ingredients
) -> tuple[Float[Array, ""], Population]:
    # Each chunk is differentiated while it is still in the cache, and nothing is kept of it.
    def add(index: Int[Array, ""], total: tuple) -> tuple:
        term = jax.value_and_grad(_chunk_sum)(population, pairs.chunk(index), ingredients)
        return jax.tree.map(jnp.add, total, term)

    zero = jnp.zeros(()), jax.tree.map(jnp.zeros_like, population)
    return jax.lax.fori_loop(0, pairs.used, add, zero)


def _scale_gradient(
    _: Ingredients, gradient: Population, cotangent: Float[Array, ""]
) -> tuple[Population, None]:
    return jax.tree.map(lambda x: cotangent * x, gradient), None


listed_pairs.defvjp(_with_gradient, _scale_gradient)
