"""Choosing the (star, segment) pairs that matter over a region of the posterior."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cmdjax.model.likelihood import Chunk, PairList, all_pairs
from cmdjax.model.population import LOG_NOTHING, Population
from cmdjax.model.problem import Problem
from cmdjax.model.stars import Stars
from cmdjax.parallel import Result, thread_map
from cmdjax.samplers.density import Space, predict
from cmdjax.stage import stage

# A chunk stays in cache at this size. Not a power of two, so that its rows do not evict each other.
ROWS = 112
SLOTS = 8
_CAPACITIES = 128 * 4 ** np.arange(8)
# Over all stars, the likelihood that a list may leave out; the field cushions what it does.
_LEFT_OUT = 0.15
_LEFT_OUT_WITHOUT_FIELD = 1e-6


class Listing(NamedTuple):
    """A pair list, and each star's first row in it, counted over all chunks."""

    pairs: PairList
    first_rows: Int[np.ndarray, " star"]


@stage
def _weigh_block(
    population: Population,
    stars: Stars,
    largest_share: Float[Array, "segment row"],
    problem: Problem,
) -> tuple[Float[Array, " row"], Float[Array, "segment row"]]:
    total, share = all_pairs(population, stars, problem.ingredients)
    return total, jnp.maximum(largest_share, share)


class PairFinder:
    """Weighs every star against every segment, in blocks."""

    def __init__(self, stars: Stars) -> None:
        self.stars = stars
        self.count = np.size(stars.brightness)
        padded = np.minimum(np.arange(self.count + -self.count % ROWS), self.count - 1)
        self._blocks = jax.device_put([stars.take(block) for block in padded.reshape(-1, ROWS)])

    def cover(
        self, points: Iterable[np.ndarray], space: Space, thoroughness: float = 1.0
    ) -> Listing:
        """List each pair that matters at any of the points."""
        left_out = _LEFT_OUT if space.problem.ingredients.field else _LEFT_OUT_WITHOUT_FIELD
        threshold = np.log(left_out / thoroughness / self.count)

        def choose(shares: Float[np.ndarray, "row segment"]) -> list[np.ndarray]:

            rows = np.clip(-(-(shares > threshold).sum(axis=1) // SLOTS), 1, ROWS)
            ranked = np.argsort(-shares, axis=1)
            # Spare slots take the next best segments, then the empty one.
            ranked = np.pad(ranked, ((0, 0), (0, SLOTS)), constant_values=shares.shape[1])
            return [
                best[: n * SLOTS].reshape(n, SLOTS).copy()
                for best, n in zip(ranked, rows, strict=True)
            ]

        populations = [predict(point, space)[0] for point in points]
        chosen = [rows for block in self.by_block(choose, populations, space) for rows in block]
        return _pack(chosen[: self.count], self.stars, len(populations[0].segments) - 1)

    def by_block(
        self, digest: Callable[[np.ndarray], Result], populations: list[Population], space: Space
    ) -> list[Result]:
        """Digest each block's (star, segment) log shares, the largest over the populations.

        The last block is padded with repeats of the last star.
        """
        return thread_map(
            lambda block: digest(_weigh(populations, block, space)[1].T), self._blocks
        )

    def log_likelihoods(
        self, points: Iterable[np.ndarray], space: Space
    ) -> Float[np.ndarray, "point star"]:
        """Each star's log likelihood over all pairs."""
        populations = [predict(point, space)[0] for point in points]
        blocks = thread_map(lambda block: _weigh(populations, block, space)[0], self._blocks)
        return np.concatenate(blocks, axis=1, dtype=float)[:, : self.count]


def _weigh(
    populations: list[Population], block: Stars, space: Space
) -> tuple[Float[np.ndarray, "point row"], Float[np.ndarray, "segment row"]]:
    segments = populations[0].segments
    shares = jax.device_put(np.full((len(segments) - 1, ROWS), LOG_NOTHING, segments.dtype))
    totals = []
    for population in populations:
        total, shares = _weigh_block(population, block, shares, space.problem)
        totals.append(total)
    return np.array(totals), np.asarray(shares)


def _pack(chosen: list[Int[np.ndarray, "row slot"]], stars: Stars, empty: int) -> Listing:
    """Lay the stars' rows end to end, with no star split between chunks."""
    first_rows, end = np.zeros(len(chosen), int), 0
    for star, rows in enumerate(chosen):
        if end % ROWS + len(rows) > ROWS:
            end += -end % ROWS
        first_rows[star], end = end, end + len(rows)

    used = -(-end // ROWS)
    total = _CAPACITIES[np.searchsorted(_CAPACITIES, used)] * ROWS
    lengths = np.array([len(rows) for rows in chosen])
    star_of = np.repeat(np.arange(len(chosen)), lengths)
    filled = first_rows[star_of] + np.arange(len(star_of)) - (np.cumsum(lengths) - lengths)[star_of]

    row_star, owner, counts = np.zeros(total, int), np.arange(total), np.zeros(total)
    segments = np.full((total, SLOTS), empty)
    row_star[filled], owner[filled], counts[first_rows] = star_of, first_rows[star_of], 1.0
    segments[filled] = np.concatenate(chosen)
    chunks = Chunk(
        stars.take(row_star.reshape(-1, ROWS)),
        segments.reshape(-1, ROWS, SLOTS).transpose(0, 2, 1),
        owner.reshape(-1, ROWS) % ROWS,
        counts.reshape(-1, ROWS),
    )
    return Listing(jax.device_put(PairList(chunks, np.asarray(used))), first_rows)
