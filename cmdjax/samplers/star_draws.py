"""Each star's kind and mass: drawn exactly given the cluster, or read from a chain's places."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.model import segment
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.latent import FIELD
from cmdjax.model.likelihood import Chunk, PairList, explain_chunk, star_totals
from cmdjax.model.population import Population
from cmdjax.model.tracks import Kind, Traits
from cmdjax.parallel import device_map, thread_map
from cmdjax.samplers.density import Space
from cmdjax.samplers.pairs import Listing
from cmdjax.samplers.predictions import POINTS, Predictions, in_groups, predict, traits_along
from cmdjax.samplers.seeds import Seed, key_of, new_seed
from cmdjax.stage import Stage

_CHUNKS = 4


def field_traits(like: Float[ArrayLike, "*n trait"]) -> Float[np.ndarray, " trait"]:
    return np.array([Kind.FIELD, *[np.nan] * (np.shape(like)[-1] - 1)], np.float32)


def draw_stars(
    points: Float[np.ndarray, "*n dim"], space: Space, listing: Listing, rng: np.random.Generator
) -> tuple[Traits, Float[np.ndarray, "*n star"]]:
    """One draw of every star at each point, and each star's log likelihood over the list."""
    pairs, ingredients = listing.pairs, space.problem.ingredients
    firsts = np.arange(0, int(np.asarray(pairs.used)), _CHUNKS)

    def draw(task: tuple[np.ndarray, Seed]) -> Float[np.ndarray, "column point star"]:
        group, seed = task
        predicted = predict(group, space)
        parts = [_draw_rows(seed, predicted, pairs, first, ingredients) for first in firsts]
        return np.concatenate(parts, axis=2)[:, : len(group), listing.first_rows]

    draws = thread_map(draw, [(group, new_seed(rng)) for group in in_groups(points)])
    *traits, log_likelihood = (
        x.reshape(*points.shape[:-1], -1) for x in np.concatenate(draws, axis=1)
    )
    return Traits(*traits), log_likelihood


def describe_places(
    points: Float[np.ndarray, "*n dim"], places: Float[np.ndarray, "*n star"], space: Space
) -> Traits:
    """The stars that a sampler with latent masses has placed."""

    def describe(task: tuple[np.ndarray, np.ndarray]) -> Float[np.ndarray, "point star trait"]:
        group, (t, segments) = task[0], np.modf(task[1])
        ends = np.asarray(predict(group, space).ends).swapaxes(0, 1)
        traits = traits_along(ends[:, np.arange(len(group))[:, None], segments.astype(int)], t)
        return np.where(segments[..., None] == FIELD, field_traits(traits), traits)

    traits = thread_map(describe, zip(in_groups(points), in_groups(places), strict=True))
    return Traits(*np.moveaxis(np.concatenate(traits).reshape(*places.shape, -1), -1, 0))


@Stage
def _draw_rows(
    seed: Seed,
    predicted: Predictions,
    pairs: PairList,
    first: Int[Array, ""],
    ingredients: Ingredients,
) -> Float[Array, "column point row"]:
    """The rows of a few chunks from the ``first``, at every point."""

    def in_chunk(index: Int[Array, ""]) -> Float[Array, "point column row"]:
        chunk, key = pairs.chunk(index), jax.random.fold_in(key_of(seed), index)
        shape = POINTS, 4 + ingredients.age_spread, np.size(chunk.owner)
        luck = jax.random.uniform(key, shape, minval=1e-7)
        return device_map(
            lambda at: _draw_chunk(at[0], at[1], at[2], chunk, ingredients),
            (luck, predicted.populations, predicted.ends),
            predicted.filled,
        )

    count = jnp.minimum(pairs.used - first, _CHUNKS)
    drawn = device_map(in_chunk, first + jnp.arange(_CHUNKS), count)
    return drawn.transpose(2, 1, 0, 3).reshape(drawn.shape[2], POINTS, -1)


def _draw_chunk(
    luck: Float[Array, "use row"],
    population: Population,
    ends: Float[Array, "end segment trait"],
    chunk: Chunk,
    ingredients: Ingredients,
) -> Float[Array, "column row"]:
    explanations = explain_chunk(population, chunk, ingredients)
    total = star_totals(explanations, chunk)
    owner = jnp.asarray(chunk.owner)
    rows = jnp.arange(len(owner))
    for_field, for_row, for_slot, for_position = luck[:4]

    # A row wins its star's race of exponential clocks; a slot is then drawn within that row.
    running = jnp.cumsum(jnp.exp(explanations.on_segment - total), axis=0)
    speed = running[-1] / -jnp.log(for_row)
    fastest = speed == jax.ops.segment_max(speed, owner, len(rows))[owner]
    row = jax.ops.segment_max(rows * fastest, owner, len(rows))[owner]
    slot = (running[:-1] < for_slot * running[-1]).sum(axis=0)[row]

    position, lag = jax.tree.map(lambda x: x[slot, row], (explanations.position, explanations.lag))
    t, ends = (
        segment.quantile(position, for_position),
        ends[:, jnp.asarray(chunk.segments)[slot, row]],
    )
    traits = traits_along(ends, t)
    if lag is not None:
        older = lag.mean + lag.slope * t + lag.sd * jax.scipy.special.ndtri(luck[4])
        traits += older[:, None] * ends[2]
    in_field = for_field < jnp.exp(explanations.in_field - total)
    return jnp.vstack([jnp.where(in_field[:, None], field_traits(traits), traits).T, total])
