"""Each star's discrete state: its track, or the field. Metropolis moves change it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from cmdjax.model.latent import FIELD, Assignment, Nearest
from cmdjax.model.population import Population, populate
from cmdjax.model.ruler import Spans
from cmdjax.model.tracks import Family, families
from cmdjax.samplers.density import Space, parameters_of, predict
from cmdjax.samplers.pairs import PairFinder

# Spread over the states that seem impossible, so that every one can be reached.
_STRAY_ODDS = 0.005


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
) -> TrackChoices:
    """Choices that suit the posterior around these points."""
    spans = Spans.of(_family_shapes(points[0], space))
    populations = [predict(point, space)[0] for point in points]

    def nearest(some: list[Population]) -> Nearest:
        blocks = finder.by_block(lambda shares: Nearest.of(shares, spans), some, space)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: finder.count], *blocks)

    # The segments must serve all the points, but the odds are best at typical ones.
    shares = np.mean([nearest([population]).shares for population in populations[:4]], axis=0)
    odds = np.column_stack([shares, np.maximum(1 - shares.sum(axis=1), 0)]) ** 0.8
    odds += _STRAY_ODDS / odds.shape[1]
    odds[:, -1] *= space.problem.ingredients.field
    odds /= odds.sum(axis=1, keepdims=True)
    return jax.device_put(TrackChoices(odds, *nearest(populations).rows()))


def lay_out(point: Float[Array, " dim"], space: Space) -> tuple[Population, tuple[Family, Family]]:
    parameters = parameters_of(point, space)
    tracks = families(parameters, space.problem)
    return populate(tracks, parameters, space.problem), tracks


_family_shapes = jax.jit(lambda point, space: lay_out(point, space)[1]).eval_shape


def of_track(table: ArrayLike, track: Int[Array, " star"]) -> Array:
    """Each star's entry in a table by star and track. `FIELD` reads the last."""
    return jnp.asarray(table)[jnp.arange(len(track)), track]


def where(accepted: Bool[Array, "*n"], new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(accepted, a, b), new, old)
