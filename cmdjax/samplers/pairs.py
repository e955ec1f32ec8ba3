"""Choosing the (star, segment) pairs that matter over a region of the posterior."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.model.likelihood import Chunk, PairList
from cmdjax.model.stars import Stars
from cmdjax.parallel import thread_map
from cmdjax.samplers.density import Space
from cmdjax.samplers.predictions import Predictions, in_groups, predict
from cmdjax.samplers.weighing import weigh_block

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


class PairFinder:
    """Weighs every star against every segment, in blocks of like brightness.

    ``rank`` is each star's row, counted over all blocks. Lists have ``room`` for so many chunks.
    """

    def __init__(self, stars: Stars, room: int = 0) -> None:
        self.stars, self.room = stars, room
        self.count = np.size(stars.brightness)
        self._order = np.argsort(stars.brightness, kind="stable")
        self.rank = np.argsort(self._order)
        self._rows = np.arange(self.count + -self.count % ROWS).reshape(-1, ROWS)
        self._blocks = jax.device_put([self._padded(rows) for rows in self._rows])

    def sample(self, count: int, rng: np.random.Generator) -> PairFinder:
        """Of random stars. Its lists are padded like these, to share their compiled programs."""
        return PairFinder(self.stars.take(rng.choice(self.count, count, False)), len(self._blocks))

    def in_blocks(self) -> tuple[Stars, Float[Array, "block row"]]:
        """The stars with a leading axis of blocks, and 1 for each row that is not padding."""
        return jax.device_put((self._padded(self._rows), 1.0 * (self._rows < self.count)))

    def _padded(self, rows: Int[np.ndarray, "*block row"]) -> Stars:
        return self.stars.take(self._order[np.minimum(rows, self.count - 1)])

    def cover(
        self, points: Float[ArrayLike, "point dim"], space: Space, thoroughness: float = 1.0
    ) -> Listing:
        """List each pair that matters at any of the points."""
        ingredients = space.problem.ingredients
        # Cohorts cut what a star leaves out into more pieces, each of them smaller.
        cushioned = _LEFT_OUT / ingredients.age_nodes**0.75
        left_out = cushioned if ingredients.field else _LEFT_OUT_WITHOUT_FIELD
        threshold = np.log(left_out / thoroughness / self.count)

        def choose(shares: Float[np.ndarray, "row segment"]) -> list[np.ndarray]:
            rows = np.clip(-(-(shares > threshold).sum(axis=1) // SLOTS), 1, ROWS)
            most = min(rows.max() * SLOTS, shares.shape[1])
            ranked = np.argpartition(-shares, most - 1, axis=1)[:, :most]
            order = np.argsort(-np.take_along_axis(shares, ranked, axis=1), axis=1)
            ranked = np.take_along_axis(ranked, order, axis=1)
            # Spare slots take the next best segments, then the empty one.
            ranked = np.pad(ranked, ((0, 0), (0, SLOTS)), constant_values=shares.shape[1])
            return [
                best[: n * SLOTS].reshape(n, SLOTS).copy()
                for best, n in zip(ranked, rows, strict=True)
            ]

        predictions = [predict(group, space) for group in in_groups(points)]
        chosen = [rows for block in self.by_block(choose, predictions, space) for rows in block]
        empty = predictions[0].ends.shape[2]
        return _pack([chosen[row] for row in self.rank], self.stars, empty, self.room)

    def by_block[Result](
        self, digest: Callable[[np.ndarray], Result], predictions: list[Predictions], space: Space
    ) -> list[Result]:
        """Digest each block's (star, segment) log shares, the largest over the predictions.

        The last block is padded with repeats of the last star.
        """
        return thread_map(
            lambda block: digest(_weigh(predictions, block, space)[1].T), self._blocks
        )

    def log_likelihoods(
        self, points: Float[ArrayLike, "point dim"], space: Space
    ) -> Float[np.ndarray, "point star"]:
        """Each star's log likelihood over all pairs."""
        predictions = [predict(group, space) for group in in_groups(points)]
        blocks = thread_map(lambda block: _weigh(predictions, block, space)[0], self._blocks)
        return np.concatenate(blocks, axis=1, dtype=float)[:, self.rank]


def _weigh(
    predictions: list[Predictions], block: Stars, space: Space
) -> tuple[Float[np.ndarray, "point row"], Float[np.ndarray, "segment row"]]:
    totals, shares = [], []
    for predicted in predictions:
        setting = space.problem.selection.measurement, space.problem.ingredients
        total, share = jax.device_get(weigh_block(predicted, block, *setting))
        totals.append(total[: int(np.asarray(predicted.filled))])
        shares.append(share)
    return np.concatenate(totals), reduce(np.maximum, shares)


def _pack(
    chosen: list[Int[np.ndarray, "row slot"]], stars: Stars, empty: int, room: int
) -> Listing:
    """Lay the stars' rows end to end, with no star split between chunks."""
    first_rows, end = np.zeros(len(chosen), int), 0
    for star, rows in enumerate(chosen):
        if end % ROWS + len(rows) > ROWS:
            end += -end % ROWS
        first_rows[star], end = end, end + len(rows)

    used = np.int32(-(-end // ROWS))
    total = used * ROWS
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
    capacity = _CAPACITIES[np.searchsorted(_CAPACITIES, max(int(used), room))]

    def padded(part: np.ndarray) -> np.ndarray:
        whole = np.zeros((capacity, *part.shape[1:]), jax.dtypes.canonicalize_dtype(part.dtype))
        whole[:used] = part
        return whole

    return Listing(PairList(jax.device_put(jax.tree.map(padded, chunks)), used), first_rows)
