"""What one set of parameters predicts, reduced to what each star's likelihood needs."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.model.mixture import each_population
from cmdjax.model.noise import Directions, directions_of
from cmdjax.model.normaliser import catalogued_count
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.rows import Segments, segment_ends, white_dwarf_segments
from cmdjax.model.tracks import LIVING, Family

# Stands in for the log of zero, and keeps differences and gradients finite.
LOG_NOTHING = -1e30


class Population(NamedTuple):
    """Every segment of every track, and a last one that is empty, for padding.

    The rows are packed `Segments`, whose densities are normalised over the selection.
    """

    segments: Float[Array, "segment column"]
    directions: Directions
    parameters: Parameters


def populate(families: tuple[Family, ...], parameters: Parameters, problem: Problem) -> Population:
    """Cut the tracks into segments, and normalise them over what the catalogue could hold."""

    def normalised(own: Parameters, tracks: tuple[Family, ...]) -> Float[Array, "segment column"]:
        segments, count = cut_and_count(tracks, own, problem)
        log_density = segments.log_density - jnp.log(count / own.get("share", 1.0))
        return segments._replace(log_density=log_density).packed()

    rows = each_population(normalised, parameters, problem.ingredients, families)
    empty = np.zeros(rows.shape[-1])
    empty[-2] = LOG_NOTHING
    rows = jnp.vstack([rows.reshape(-1, len(empty)), empty])
    return Population(rows, directions_of(parameters, problem), parameters)


def cut_and_count(
    families: tuple[Family, ...], parameters: Parameters, problem: Problem
) -> tuple[Segments, Float[Array, ""]]:
    """One population's segments, and how many of its stars the catalogue would hold."""
    segments = Segments.of(families)
    count = catalogued_count(segments, white_dwarf_segments(families), parameters, problem)
    if problem.completeness is not None:
        log_missed, missed_slope = problem.completeness.missed(segments)
        segments = segments._replace(log_missed=log_missed, missed_slope=missed_slope)
    if problem.ingredients.own_distances:
        number = jnp.full_like(segments.slope, parameters["population"])
        segments = segments._replace(population=number)
    if problem.ingredients.labelled:
        kinds = [jnp.broadcast_to(f.traits.kind, f.log_density.shape) for f in families]
        segments = segments._replace(kind=jnp.maximum(segment_ends(kinds)[0], float(LIVING)))
    return segments, count
