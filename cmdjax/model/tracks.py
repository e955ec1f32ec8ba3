"""A cluster as weighted polylines through the space of its measurements."""

from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.model.low_mass import smoothed_and_extended, smoothed_steps
from cmdjax.model.names import WD_AGE
from cmdjax.model.offset import offset_along
from cmdjax.model.priors import Parameters
from cmdjax.model.problem import Problem
from cmdjax.stellar.imf import log_imf
from cmdjax.stellar.isochrone import Track, isochrone
from cmdjax.stellar.models import Cluster
from cmdjax.stellar.photometry import combined_light, observe
from cmdjax.stellar.physics import with_physics
from cmdjax.stellar.white_dwarf import white_dwarfs

# The Pareto law ends at the heaviest star alive.
_NO_WHITE_DWARFS = 1e-20


class Kind(IntEnum):
    """What a star is."""

    FIELD = 0
    SINGLE = 1
    BINARY = 2
    DA = 3
    DB = 4


# A catalogue's label for a star that is no white dwarf, whether it has a companion or not.
LIVING = Kind.BINARY


class Traits(NamedTuple):
    """What can be said of a star at a point on a track. NaN where it does not apply."""

    kind: Float[Array, "*n"]
    mass: Float[Array, "*n"]
    mass_ratio: Float[Array, "*n"]
    log_teff: Float[Array, "*n"]
    wd_mass: Float[Array, "*n"]
    log_cooling_age: Float[Array, "*n"]
    # Only where the stars do not all share one isochrone.
    log_age: Float[Array, "*n"] | None = None
    population: Float[Array, "*n"] | None = None


class Family(NamedTuple):
    """Tracks with equally many nodes. Density is per unit of initial mass.

    With an age spread, ``drift`` is the change of each array over one sd of a cohort's ages.
    """

    values: Float[Array, "track node measurement"]
    log_density: Float[Array, "track node"]
    mass_step: Float[Array, "*track node-1"]
    traits: Traits
    drift: Family | None = None


def cluster_of(parameters: Parameters) -> Cluster:
    """Where the models are read: the true values, off by the error in the models' own scales."""
    return Cluster(*(parameters[n] + parameters.get(f"{n}_error", 0.0) for n in Cluster._fields))


def families(
    parameters: Parameters, problem: Problem, masses: tuple[Array, Array] | None = None
) -> tuple[Family, Family]:
    """Living stars (single, then each mass ratio) and white dwarfs (DA, then DB).

    ``masses`` limits the living primaries to a range.
    """
    problem = replace(problem, models=with_physics(problem.models, parameters))
    cluster, models, resolution = cluster_of(parameters), problem.models, problem.resolution
    living = isochrone(cluster, models)
    if np.size(resolution.eeps) < len(living.mass):
        living = living.through(jnp.asarray(resolution.eeps))
    if problem.ingredients.model_error:
        giant = jnp.asarray(resolution.giant_share)
        offset = offset_along(living.log_teff, giant, parameters["offset"])
        living = smoothed_and_extended(living._replace(magnitudes=living.magnitudes + offset))
    return (
        _living_family(observe(living, cluster, models), masses, parameters, problem),
        _white_dwarf_family(living.mass[-1], parameters, problem),
    )


def _living_family(whole: Track, masses: Any, parameters: Parameters, problem: Problem) -> Family:
    if (pareto := problem.pareto) is not None:
        lightest, heaviest = masses or (0.0, np.inf)
        masses = jnp.maximum(lightest, pareto.lightest), heaviest
    elif problem.ingredients.model_error:
        brightness = problem.selection.limited(measure(whole.magnitudes, problem))
        whole = whole._replace(mass_step=smoothed_steps(whole, brightness))
    single = whole if masses is None else whole.within(*masses)
    values = measure(single.magnitudes[None], problem)
    ratios, shares = jnp.zeros(1), jnp.ones(1)
    if problem.ingredients.binaries:
        edges = jnp.asarray(problem.resolution.mass_ratio_edges)
        centres = (edges[1:] + edges[:-1]) / 2
        binaries = combined_light(single.magnitudes, whole.at(centres[:, None] * single.mass))
        fraction = parameters["binary_fraction"]
        in_bin = jnp.diff(edges[1:] ** parameters["mass_ratio_power"], prepend=0.0)
        values = jnp.concatenate([values, measure(binaries, problem)])
        ratios = jnp.concatenate([ratios, centres])
        shares = jnp.concatenate([shares - fraction, fraction * in_bin])

    log_density = (
        log_imf(single.mass, problem.models)
        if pareto is None
        else pareto.log_density(single.mass, whole.mass[-1])
    )
    kind = jnp.where(ratios > 0, float(Kind.BINARY), float(Kind.SINGLE))
    absent = jnp.array(jnp.nan)
    traits = Traits(kind[:, None], single.mass, ratios[:, None], single.log_teff, absent, absent)
    return Family(values, log_density + jnp.log(shares)[:, None], single.mass_step, traits)


def _white_dwarf_family(
    last_mass: Float[Array, ""] | None, parameters: Parameters, problem: Problem
) -> Family:
    if WD_AGE in parameters:
        parameters, last_mass = parameters | {"log_age": parameters[WD_AGE]}, None
    cluster, models = cluster_of(parameters), problem.models
    dwarfs = white_dwarfs(cluster, models, last_mass, problem.resolution.white_dwarf_nodes)
    tracks, shares = [dwarfs.da], jnp.ones(1)
    if problem.ingredients.helium_atmospheres:
        tracks.append(dwarfs.db)
        shares = jnp.stack([1 - parameters["db_fraction"], parameters["db_fraction"]])

    values = measure(jnp.stack([observe(t, cluster, models).magnitudes for t in tracks]), problem)
    log_density = log_imf(dwarfs.da.mass, models)
    traits = Traits(
        kind=jnp.array([[Kind.DA], [Kind.DB]], dtype=float)[: len(tracks)],
        mass=dwarfs.da.mass,
        mass_ratio=jnp.zeros(()),
        log_teff=jnp.stack([track.log_teff for track in tracks]),
        wd_mass=dwarfs.final_mass,
        log_cooling_age=dwarfs.log_cooling_age,
    )
    abundance = parameters["wd_abundance"] if problem.pareto is None else _NO_WHITE_DWARFS
    log_shares = jnp.log(shares * abundance)[:, None]
    return Family(values, log_density + log_shares, dwarfs.da.mass_step, traits)


def measure(light: Float[Array, "*n band"], problem: Problem) -> Float[Array, "*n measurement"]:
    return jnp.dot(light, jnp.transpose(problem.projection), precision="highest")
