"""The likelihood of each star at one mass on one track, with nothing integrated out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from cmdjax.errors import InputError
from cmdjax.model import segment
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.likelihood import all_pairs, explain
from cmdjax.model.population import Population, populate
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.ruler import Ruler, Spans
from cmdjax.model.stars import Stars
from cmdjax.model.tracks import families

# The track, and the place, of a star that is no member.
FIELD = -1
_SLOTS = 6
_TIERS = 6
_SPARE_ROWS = 20
_SHORT_OF_ONE = 0.999


class Assignment(NamedTuple):
    """Each star's track, or `FIELD`, and rows of the segments of that track that lie near it."""

    track: Int[ArrayLike, " star"]
    star: Int[ArrayLike, " row"]
    nearby: Int[ArrayLike, "slot row"]


class Placed(NamedTuple):
    """``place`` is a star's segment plus its position on it. The density is per unit of latent."""

    log_density: Float[Array, " star"]
    place: Float[Array, " star"]
    mass: Float[Array, " star"]
    inside: Bool[Array, " star"]


def place(
    z: Float[Array, " star"],
    track: Int[ArrayLike, " star"],
    frame: tuple[Float[Array, " star"], Float[Array, " star"]],
    population: Population,
    ruler: Ruler,
    stars: Stars,
    ingredients: Ingredients,
) -> Placed:
    """Put each star at ``centre + width * z`` on the ruler, where ``frame`` is (centre, width)."""
    centre, width = frame
    at = ruler.locate(jnp.maximum(track, 0), centre + width * z)
    row = population.segments[at.segment]
    on_track, in_field = explain(population, row[None], stars, ingredients, at.t[None])[:2]
    member = jnp.asarray(track) != FIELD
    # A field star has no mass here, so its latent is left a unit normal. Padding has only that.
    idle = jnp.where(jnp.any(stars.seen, axis=0), in_field, 0.0) + jax.scipy.stats.norm.logpdf(z)
    return Placed(
        jnp.where(member, on_track[0] + at.log_rate + jnp.log(width), idle),
        jnp.where(member, at.segment + _SHORT_OF_ONE * at.t, FIELD),
        jnp.where(member, at.mass, jnp.nan),
        at.inside | ~member,
    )


def best_frame(
    assignment: Assignment,
    population: Population,
    ruler: Ruler,
    stars: Stars,
    ingredients: Ingredients,
) -> tuple[Float[Array, " star"], Float[Array, " star"]]:
    """The mean and sd of each star's coordinate over its nearby segments.

    Any frame leaves the posterior as it is. This one makes the latents nearly independent of the
    cluster's parameters, even where masses depend on them far from linearly.
    """
    track, star, nearby = map(jnp.asarray, assignment)
    rows = jax.tree.map(lambda column: jnp.asarray(column)[..., star], stars)
    on_segment, _, position, _ = explain(population, population.segments[nearby], rows, ingredients)
    peak = jax.ops.segment_max(jax.lax.stop_gradient(on_segment).max(axis=0), star, len(track))
    weight = jnp.exp(on_segment - peak[star])

    def total(x: Float[ArrayLike, "#slot #row"]) -> Float[Array, " star"]:
        return jax.ops.segment_sum((weight * x).sum(axis=0), star, len(track))

    t, t_variance, _ = segment.moments(position)
    mean, rate, length = ruler.measure(
        jnp.maximum(track, 0)[star], nearby, jnp.clip(t, 1e-4, 1 - 1e-4)
    )
    centre = total(mean) / total(1.0)
    within = jnp.minimum((t_variance + 1e-8) * rate**2, length**2 / 12)
    return centre, jnp.sqrt(total(within + (mean - centre[star]) ** 2) / total(1.0))


def place_centred(
    z: Float[Array, " star"],
    assignment: Assignment,
    population: Population,
    ruler: Ruler,
    stars: Stars,
    ingredients: Ingredients,
) -> Placed:
    """`place`, in the `best_frame`."""
    setting = population, ruler, stars, ingredients
    return place(z, assignment.track, best_frame(assignment, *setting), *setting)


class Nearest(NamedTuple):
    """Each star's best segments on every track, in rows of falling ``need``, and each track's
    share of its likelihood."""

    segments: Int[np.ndarray, "star tier track slot"]
    need: Float[np.ndarray, "star tier"]
    shares: Float[np.ndarray, "star track"]

    @classmethod
    def of(cls, log_shares: Float[np.ndarray, "star segment"], spans: Spans) -> Nearest:
        starts, shares = np.asarray(spans.first_segment), np.exp(log_shares, dtype=float)
        ranked = [np.argsort(-x)[:, : _TIERS * _SLOTS] for x in np.split(log_shares, starts[1:], 1)]
        best = np.stack(ranked, axis=1) + starts[:, None]
        tiers = best.reshape(*best.shape[:2], _TIERS, _SLOTS).swapaxes(1, 2)
        need = shares[np.arange(len(shares))[:, None, None, None], tiers].sum(axis=(2, 3))
        return cls(tiers, need, np.add.reduceat(shares, starts, axis=1))

    def rows(self) -> tuple[Int[np.ndarray, " row"], Int[np.ndarray, "row track slot"]]:
        """Each star's first row, then the most needed of the others, with the star of each."""
        count = len(self.need)
        extra = np.argsort(-self.need[:, 1:], axis=None, kind="stable")[: _SPARE_ROWS + count // 8]
        star, tier = np.divmod(extra, _TIERS - 1)
        nearby = np.concatenate([self.segments[:, 0], self.segments[star, tier + 1]])
        return np.concatenate([np.arange(count), star]), nearby


def assign_tracks(problem: Problem, stars: Stars, parameters: Parameters) -> Assignment:
    """Each star's likeliest track at these parameters, such as a fit's means."""
    if not problem.ingredients.one_isochrone:
        raise InputError("Latent masses need one isochrone: no age spread, and one population.")
    nearest = Nearest.of(*jax.device_get(_weigh(problem, stars, parameters)))
    best, (star, nearby) = nearest.shares.argmax(axis=1), nearest.rows()
    track = np.where(nearest.shares.sum(axis=1) > 0.5, best, FIELD)
    return Assignment(track, star, nearby[np.arange(len(star)), best[star]].T)


@jax.jit
def _weigh(problem: Problem, stars: Stars, parameters: Parameters) -> tuple[Array, Spans]:
    tracks = families(parameters, problem)
    population = populate(tracks, parameters, problem)
    return all_pairs(population, stars, problem.ingredients)[1].T, Spans.of(tracks)
