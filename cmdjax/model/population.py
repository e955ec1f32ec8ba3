"""What one set of parameters predicts, reduced to what each star's likelihood needs."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.model.noise import REFERENCE_MASS, Directions

from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.selection import selected_count
from cmdjax.model.tracks import Family
from cmdjax.stellar.photometry import extinction_ratio

# Stands in for the log of zero, and keeps differences and gradients finite.
LOG_NOTHING = -1e30
_TYPICAL_LOG_TEFF = np.log10(5800)


class Population(NamedTuple):
    """Every segment of every track, and a last one that is empty, for padding.

    A segment's row holds its start, its change, the log density at its start and the change in
    that. Densities are per unit of position on the segment, and normalised over the selection.
    """

    segments: Float[Array, "segment column"]
    directions: Directions
    parameters: Parameters


def populate(
    families: tuple[Family, Family], parameters: Parameters, problem: Problem
) -> Population:
    """Cut the tracks into segments, and normalise them over what the catalogue could hold."""
    selection, living = problem.selection, families[0]
    start, end = segment_ends([family.values for family in families])
    first, last = segment_ends([family.log_density for family in families])
    steps = [jnp.tile(family.mass_step, len(family.values)) for family in families]
    change, log_density, slope = end - start, first + jnp.log(jnp.concatenate(steps)), last - first

    projection = jnp.asarray(problem.projection)
    reddening = extinction_ratio(_TYPICAL_LOG_TEFF, parameters["a_v"], problem.models)
    directions = Directions(
        grey=projection.sum(axis=1),
        reddening=(projection * reddening).sum(axis=1),
        reference_brightness=jnp.interp(
            REFERENCE_MASS, living.traits.mass, living.values[0, :, selection.measurement]
        ),
    )
    column = selection.measurement
    count = selected_count(start[:, column], change[:, column], log_density, slope, selection)

    rows = jnp.column_stack([start, change, log_density - jnp.log(count), slope])
    empty = np.zeros(rows.shape[1])
    empty[-2] = LOG_NOTHING
    return Population(jnp.vstack([rows, empty]), directions, parameters)


def segment_ends(
    at_nodes: list[Float[Array, "track node *rest"]],
) -> tuple[Float[Array, "segment *rest"], ...]:
    """Each family's values at the start and at the end of every segment."""
    return tuple(
        jnp.concatenate([x[:, end].reshape(-1, *x.shape[2:]) for x in at_nodes])
        for end in (slice(None, -1), slice(1, None))
    )
