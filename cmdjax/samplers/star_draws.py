"""Each star's kind and mass: drawn exactly given the cluster, or read from a chain's places."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from cmdjax.model import segment
from cmdjax.model.latent import FIELD
from cmdjax.model.likelihood import Chunk, PairList, explain_chunk, star_totals
from cmdjax.model.population import Population
from cmdjax.model.problem import Problem
from cmdjax.model.tracks import Kind, Traits
from cmdjax.parallel import thread_map
from cmdjax.samplers.density import Space, predict
from cmdjax.samplers.pairs import Listing
from cmdjax.stage import stage

_IN_FIELD = np.array([Kind.FIELD, *[np.nan] * (len(Traits._fields) - 1)], np.float32)


def draw_stars(
    points: Float[np.ndarray, "*n dim"], space: Space, listing: Listing, rng: np.random.Generator
) -> tuple[Traits, Float[np.ndarray, "*n star"]]:
    """One draw of every star at each point, and each star's log likelihood over the list."""
    flat = points.reshape(-1, points.shape[-1])
    seeds = rng.integers(2**32, size=(len(flat), 2), dtype=np.uint32)

    def draw(index: int) -> Float[np.ndarray, "star column"]:
        rows = _draw_rows(seeds[index], *predict(flat[index], space), listing.pairs, space.problem)
        return np.asarray(rows).reshape(-1, rows.shape[-1])[listing.first_rows]

    batches = np.array_split(np.arange(len(flat)), min(len(flat), 32))
    draws = np.concatenate(thread_map(lambda batch: np.array([draw(i) for i in batch]), batches))
    *traits, log_likelihood = np.moveaxis(draws.reshape(points.shape[:-1] + draws.shape[1:]), -1, 0)
    return Traits(*traits), log_likelihood


def describe_places(
    points: Float[np.ndarray, "*n dim"], places: Float[np.ndarray, "*n star"], space: Space
) -> Traits:
    """The stars that a sampler with latent masses has placed."""

    def describe(index: tuple[int, ...]) -> Float[np.ndarray, "star trait"]:
        t, segments = np.modf(places[index][:, None])
        start, end = np.asarray(predict(points[index], space)[1])[:, segments[:, 0].astype(int)]
        return np.where(segments == FIELD, _IN_FIELD, start + t * (end - start))

    traits = np.reshape(thread_map(describe, np.ndindex(places.shape[:-1])), (*places.shape, -1))
    return Traits(*np.moveaxis(traits, -1, 0))


@stage
def _draw_rows(
    seed: UInt32[Array, " 2"],
    population: Population,
    ends: Float[Array, "2 segment trait"],
    pairs: PairList,
    problem: Problem,
) -> Float[Array, "chunk row column"]:
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")

    def fill(index: Int[Array, ""], rows: Array) -> Array:
        drawn = _draw_chunk(
            jax.random.fold_in(key, index), population, ends, pairs.chunk(index), problem
        )
        return rows.at[index].set(drawn)

    blank = jnp.zeros((*np.shape(pairs.chunks.owner), len(Traits._fields) + 1))
    return jax.lax.fori_loop(0, pairs.used, fill, blank)


def _draw_chunk(
    key: Array,
    population: Population,
    ends: Float[Array, "2 segment trait"],
    chunk: Chunk,
    problem: Problem,
) -> Float[Array, "row column"]:
    explanations = explain_chunk(population, chunk, problem.ingredients)
    total = star_totals(explanations, chunk)
    owner = jnp.asarray(chunk.owner)
    rows = jnp.arange(len(owner))
    for_field, for_row, for_slot, for_position = jax.random.uniform(
        key, (4, len(rows)), minval=1e-7
    )

    # A row wins its star's race of exponential clocks; a slot is then drawn within that row.
    running = jnp.cumsum(jnp.exp(explanations.on_segment - total), axis=0)
    speed = running[-1] / -jnp.log(for_row)
    fastest = speed == jax.ops.segment_max(speed, owner, len(rows))[owner]
    row = jax.ops.segment_max(rows * fastest, owner, len(rows))[owner]
    slot = (running[:-1] < for_slot * running[-1]).sum(axis=0)[row]

    t = segment.quantile(jax.tree.map(lambda x: x[slot, row], explanations.position), for_position)
    start, end = ends[:, jnp.asarray(chunk.segments)[slot, row]]
    in_field = for_field < jnp.exp(explanations.in_field - total)
    return jnp.column_stack(
        [jnp.where(in_field[:, None], _IN_FIELD, start + t[:, None] * (end - start)), total]
    )
