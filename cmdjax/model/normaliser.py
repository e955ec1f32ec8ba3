"""How many of a population's stars the catalogue would hold."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cmdjax.model.noise import directions_of, excess_variance
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.model.rows import Segments
from cmdjax.model.selection import WIDEST, selected_count

# In the log of a bin's weight. Without a bound, a bin that the model leaves empty could grow
# until the far tails of its stars' errors explained them.
_LARGEST_STEP = 2.5


def catalogued_count(
    segments: Segments, dwarfs: slice, parameters: Parameters, problem: Problem
) -> Float[Array, ""]:
    """The stars that are detected, and pass the limits. ``dwarfs`` are the white dwarfs' rows."""
    selection, ingredients, count = problem.selection, problem.ingredients, jnp.zeros(())
    if problem.completeness is not None:
        seen, missed = problem.completeness.listed(segments, selection.measurement)
        # No limit can cut a star that was missed in the limits' own band.
        count, segments = whole_count(missed, parameters, problem), seen
    limits = jnp.asarray(selection.limits)
    count += _count(segments, limits, parameters, problem).sum()
    strays = jax.tree.map(lambda x: x[dwarfs], segments)
    for end, wanted in ((0, ingredients.labelled), (-1, ingredients.labelled or ingredients.field)):
        if wanted:
            beyond = jnp.sort(
                jnp.array([limits[end], jnp.asarray(selection.white_dwarf_limits)[end]])
            )
            blur, weights = _bins(parameters, problem)
            count += weights[end] * selected_count(
                *_along(strays, problem), beyond, blur[end, None]
            )
    return count


def whole_count(segments: Segments, parameters: Parameters, problem: Problem) -> Float[Array, ""]:
    """Every star, whatever the limits. The end bins' weights hold beyond them."""
    return _count(segments, jnp.array(WIDEST), parameters, problem).sum()


def log_bin_weights(parameters: Parameters) -> Float[Array, " bin"]:
    """What the cluster and the catalogue have kept at each brightness, against the IMF."""
    steps = _LARGEST_STEP * jnp.tanh(parameters["mass_function_steps"] / _LARGEST_STEP)
    return jnp.cumulative_sum(steps, include_initial=True)


def _count(
    segments: Segments, limits: Float[Array, " 2"], parameters: Parameters, problem: Problem
) -> Float[Array, " bin"]:
    blur, weights = _bins(parameters, problem)
    if problem.ingredients.model_error:
        # Scatter and weight follow the observed magnitude, so each bin is counted with its own.
        inner = jnp.asarray(problem.selection.edges)[1:-1]
        limits = jnp.stack([jnp.append(limits[0], inner), jnp.append(inner, limits[1])])
        blur = blur[None]
    smear = None if segments.drift is None else problem.selection.limited(segments.drift)
    return weights * selected_count(*_along(segments, problem), limits, blur, smear)


def _bins(parameters: Parameters, problem: Problem) -> tuple[Array, Array]:
    """The errors and weights of the bins of magnitude, or else the errors at the two limits."""
    selection = problem.selection
    if not problem.ingredients.model_error:
        return jnp.asarray(selection.errors), jnp.ones(1)
    reddening = directions_of(parameters, problem).reddening[selection.measurement]
    excess = excess_variance(parameters, reddening, problem.ingredients)
    return jnp.sqrt(jnp.square(selection.bin_errors) + excess), jnp.exp(log_bin_weights(parameters))


def _along(segments: Segments, problem: Problem) -> tuple[Array, Array, Array, Array]:
    limited = problem.selection.limited
    return limited(segments.start), limited(segments.change), segments.log_density, segments.slope
