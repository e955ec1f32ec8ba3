"""The stars that a catalogue lacks: how many there are, and what they weigh."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cmdjax.model.cohorts import all_families
from cmdjax.model.mixture import each_population
from cmdjax.model.normaliser import catalogued_count, whole_count
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.rows import Segments, segment_traits, white_dwarf_segments
from cmdjax.model.tracks import Family, Kind, Traits

_UNCOUNTED = -60.0


class Unseen(NamedTuple):
    """The chance that a member is catalogued, and the others' mean and mean square mass."""

    chance_seen: Float[Array, "*population"]
    mass: Float[Array, "*population"]
    squared_mass: Float[Array, "*population"]


def present_mass(traits: Traits) -> Any:
    """Of a star with its companion, or of a white dwarf. Living stars have lost none."""
    where = traits.kind.__array_namespace__().where
    return where(traits.kind >= Kind.DA, traits.wd_mass, traits.mass * (1 + traits.mass_ratio))


def unseen(parameters: Parameters, problem: Problem) -> Unseen:
    """Over the whole mass function, from the lightest star of the models' grid.

    Unseen white dwarfs have the IMF's count: a catalogue that has none says nothing of theirs.
    """
    lightest = problem.models.isochrones[:, 0, :, 0, 0, 0].max()

    def of_one(own: Parameters, tracks: tuple[Family, Family]) -> Unseen:
        segments = Segments.of(tracks)
        middle = Traits(*segment_traits(tracks)[:2].mean(axis=0).T)
        by_imf = jnp.where(middle.kind >= Kind.DA, -jnp.log(own["wd_abundance"]), 0.0)
        by_imf += jnp.where(middle.mass < lightest, _UNCOUNTED, 0.0)

        def sums(log_weight: Float[Array, " segment"]) -> tuple[Array, Array]:
            weighed = segments._replace(log_density=segments.log_density + log_weight)
            seen = catalogued_count(weighed, white_dwarf_segments(tracks), own, problem)
            whole = whole_count(weighed, own, problem)
            return seen, jnp.maximum(whole - seen, 1e-6 * whole)

        moments = by_imf + jnp.arange(3.0)[:, None] * jnp.log(present_mass(middle))
        (seen, *_), (_, missed, mass, square) = jax.vmap(sums)(jnp.pad(moments, ((1, 0), (0, 0))))
        return Unseen(seen / (seen + missed), mass / missed, square / missed)

    tracks = all_families(parameters, problem)
    return each_population(of_one, parameters, problem.ingredients, tracks)
