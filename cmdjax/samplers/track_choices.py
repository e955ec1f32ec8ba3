"""Each star's discrete state: its track, or the field. Metropolis moves change it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.model.latent import FIELD, Assignment, Nearest
from cmdjax.model.ruler import Spans
from cmdjax.model.stars import Stars
from cmdjax.samplers.density import Space, lay_out
from cmdjax.samplers.pairs import PairFinder
from cmdjax.samplers.predictions import in_groups, predict
from cmdjax.stage import Stage

# Spread over the states that seem impossible, so that every one can be reached.
_STRAY_ODDS = 0.005
_CAPACITIES = np.outer(2 ** np.arange(13), [56, 84]).ravel()


class TrackChoices(NamedTuple):
    """How often each state is proposed, the field last, and each track's segments near the star."""

    odds: Float[ArrayLike, "star track+1"]
    star: Int[ArrayLike, " row"]
    nearby: Int[ArrayLike, "row track slot"]

    def likeliest(self) -> Int[np.ndarray, " star"]:
        best = np.argmax(np.asarray(self.odds), axis=1)
        return np.where(best < np.shape(self.nearby)[1], best, FIELD)

    def assignment(self, track: Int[Array, " star"]) -> Assignment:
        return Assignment(
            track, self.star, of_track(self.nearby, jnp.maximum(track, 0)[self.star]).T
        )

    def propose(
        self, track: Int[Array, " star"], key: Array
    ) -> tuple[Int[Array, " star"], Float[Array, " star"]]:
        """New tracks, and the gain in log density above which each is to be accepted."""
        choice, chance = jax.random.uniform(key, (2, len(track)), minval=1e-7)
        passed = (jnp.cumsum(self.odds, axis=1)[:, :-1] < choice[:, None]).sum(axis=1)
        proposed = jnp.where(passed < np.shape(self.nearby)[1], passed, FIELD).astype(track.dtype)
        odds = of_track(self.odds, proposed) / of_track(self.odds, track)
        return proposed, jnp.log(chance * odds)


def list_choices(
    points: Float[np.ndarray, "n dim"], space: Space, finder: PairFinder
) -> tuple[Stars, TrackChoices]:
    """The stars, and choices that suit the posterior around these points.

    Both are padded to one of a few sizes, with stars that show nothing and stay in the field.
    """
    spans = Spans.of(jax.eval_shape(_lay_out, points[0], space)[1])
    rows = np.arange(_CAPACITIES[np.searchsorted(_CAPACITIES, finder.count)])
    real, source = rows < finder.count, np.minimum(rows, finder.count - 1)

    def nearest(some: Float[np.ndarray, "some dim"]) -> Nearest:
        predictions = [predict(group, space) for group in in_groups(some)]
        blocks = finder.by_block(lambda shares: Nearest.of(shares, spans), predictions, space)
        found = jax.tree.map(lambda *parts: np.concatenate(parts)[finder.rank[source]], *blocks)
        return found._replace(need=found.need * real[:, None])

    # The segments must serve all the points, but the odds are best at typical ones.
    shares = np.mean([nearest(point[None]).shares for point in points[:4]], axis=0)
    odds = np.column_stack([shares, np.maximum(1 - shares.sum(axis=1), 0)]) ** 0.8
    odds += _STRAY_ODDS / odds.shape[1]
    odds[:, -1] *= space.problem.ingredients.field
    odds[~real] = np.eye(odds.shape[1])[-1]
    odds /= odds.sum(axis=1, keepdims=True)
    stars = finder.stars.take(source)
    stars = stars._replace(seen=stars.seen * real)
    return jax.device_put((stars, TrackChoices(odds, *nearest(points).rows())))


_lay_out = Stage(lay_out).alone


def of_track(table: ArrayLike, track: Int[Array, " star"]) -> Array:
    """Each star's entry in a table by star and track. `FIELD` reads the last."""
    return jnp.asarray(table)[jnp.arange(len(track)), track]
