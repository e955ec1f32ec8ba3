"""What one set of parameters predicts, reduced to what each star's likelihood needs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.model.noise import Directions, excess_variance
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.selection import selected_count
from cmdjax.model.tracks import Family
from cmdjax.stellar.photometry import extinction_ratio

# Stands in for the log of zero, and keeps differences and gradients finite.
LOG_NOTHING = -1e30
_TYPICAL_LOG_TEFF = np.log10(5800)
# In the log of a bin's weight. Without a bound, a bin that the model leaves empty could grow
# until the far tails of its stars' errors explained them.
_LARGEST_STEP = 2.5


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
    selection = problem.selection
    start, end = segment_ends([family.values for family in families])
    first, last = segment_ends([family.log_density for family in families])
    steps = [jnp.tile(family.mass_step, len(family.values)) for family in families]
    change, log_density, slope = end - start, first + jnp.log(jnp.concatenate(steps)), last - first

    projection = jnp.asarray(problem.projection)
    ratio = extinction_ratio(_TYPICAL_LOG_TEFF, parameters["a_v"], problem.models)
    reddening, column = (projection * ratio).sum(axis=1), selection.measurement
    directions = Directions(projection.sum(axis=1), reddening)

    along = selection.limited(start), selection.limited(change), log_density, slope
    if problem.ingredients.model_error:
        # Scatter and weight follow the observed magnitude, so each bin is counted with its own.
        edges = jnp.asarray(selection.edges)
        excess = excess_variance(parameters, reddening[column], problem.ingredients)
        blur = jnp.sqrt(jnp.square(selection.bin_errors) + excess)
        counts = selected_count(*along, jnp.stack([edges[:-1], edges[1:]]), blur[None])
        weights = jnp.exp(log_bin_weights(parameters))
    else:
        blur, weights = jnp.asarray(selection.errors), jnp.ones(1)
        counts = selected_count(*along, selection.limits, blur)
    count = (weights * counts).sum()
    if problem.ingredients.field:
        dwarfs = jax.tree.map(lambda x: x[-len(steps[1]) :], along)
        beyond = jnp.array([jnp.asarray(selection.limits)[1], selection.white_dwarf_limit])
        count += weights[-1] * selected_count(*dwarfs, beyond, blur[-1:])  # type: ignore[call-arg]

    rows = jnp.column_stack([start, change, log_density - jnp.log(count), slope])
    empty = np.zeros(rows.shape[1])
    empty[-2] = LOG_NOTHING
    return Population(jnp.vstack([rows, empty]), directions, parameters)


def log_bin_weights(parameters: Parameters) -> Float[Array, " bin"]:
    """What the cluster and the catalogue have kept at each brightness, against the IMF."""
    steps = _LARGEST_STEP * jnp.tanh(parameters["mass_function_steps"] / _LARGEST_STEP)
    return jnp.cumulative_sum(steps, include_initial=True)


def segment_ends(
    at_nodes: list[Float[Array, "track node *rest"]],
) -> tuple[Float[Array, "segment *rest"], ...]:
    """Each family's values at the start and at the end of every segment."""
    return tuple(
        jnp.concatenate([x[:, end].reshape(-1, *x.shape[2:]) for x in at_nodes])
        for end in (slice(None, -1), slice(1, None))
    )
