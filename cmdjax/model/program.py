"""The model as NumPyro programs: with the masses integrated out, and with one latent for each."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from cmdjax.model.latent import Assignment, place_centred
from cmdjax.model.likelihood import PairList, all_pairs, listed_pairs
from cmdjax.model.population import populate
from cmdjax.model.priors import Parameters, nuisance_priors
from cmdjax.model.problem import Problem
from cmdjax.model.ruler import smooth_ruler
from cmdjax.model.stars import Stars
from cmdjax.model.tracks import families
from cmdjax.stellar.interpolation import small_product


def cluster_model(problem: Problem, stars: Stars | PairList) -> None:
    """The posterior of a cluster's parameters, with every star's mass integrated out.

    Given `Stars`, it sums over every segment for each. Given a `PairList`, it visits only the
    pairs listed, which is far faster and holds only near the parameters that the list covers.
    """
    parameters = sample_parameters(problem)
    population = populate(families(parameters, problem), parameters, problem)
    if isinstance(stars, PairList):
        numpyro.factor("stars", listed_pairs(population, stars, problem.ingredients))
    else:
        numpyro.factor("stars", all_pairs(population, stars, problem.ingredients)[0])


def joint_model(problem: Problem, stars: Stars, assignment: Assignment) -> None:
    """The posterior of a cluster's parameters and of every star's mass, given each star's track.

    A star's latent is its distance along the track from where it fits best, in units of that
    fit's width. Both follow the cluster's parameters, so the latents are nearly unit normals.
    """
    parameters = sample_parameters(problem)
    tracks = families(parameters, problem)
    population = populate(tracks, parameters, problem)
    with numpyro.plate("star", np.size(assignment.track)):
        z = numpyro.sample("mass_z", dist.Normal().mask(False))
        placed = place_centred(
            z, assignment, population, smooth_ruler(tracks), stars, problem.ingredients
        )
        numpyro.deterministic("mass", placed.mass)
        numpyro.factor("stars", placed.log_density)


def sample_parameters(problem: Problem) -> Parameters:
    """The priors. Each nuisance parameter NAME is a function of a unit normal site NAME_z."""
    parameters = {
        name: numpyro.deterministic(name, prior.centre)
        if prior.shape == "fixed"
        else numpyro.sample(name, prior.distribution())
        for name, prior in problem.priors.items()
    }
    derived = {}
    if "modulus" in parameters:
        derived["modulus_v"] = parameters["modulus"] + parameters["a_v"]
    else:
        derived["modulus"] = parameters["modulus_v"] - parameters["a_v"]

    z = {
        name: numpyro.sample(f"{name}_z", dist.Normal().expand(shape).to_event())
        for name, shape in nuisance_shapes(problem).items()
    }
    for name, nuisance in nuisance_priors(problem.ingredients).items():
        derived[name] = nuisance.value(z[name])
    if "offset" in z:
        mean, along_knots, across_bands = problem.offset_prior
        derived["offset"] = mean + small_product(
            small_product(along_knots, z["offset"]), across_bands
        )
    if "parallax_zero_point" in z:
        mean, sd = jnp.asarray(problem.parallax_zero_point)
        derived["parallax_zero_point"] = mean + sd * z["parallax_zero_point"]
    return parameters | {name: numpyro.deterministic(name, x) for name, x in derived.items()}


def nuisance_shapes(problem: Problem) -> dict[str, tuple[int, ...]]:
    """The shape of each nuisance parameter's unit normal site."""
    priors = nuisance_priors(problem.ingredients)
    shapes = {name: np.shape(nuisance.median) for name, nuisance in priors.items()}
    if problem.ingredients.model_error:
        knots, bands = np.shape(problem.offset_prior.mean)
        shapes["offset"] = (knots, bands - 1)
    if problem.ingredients.parallaxes:
        shapes["parallax_zero_point"] = ()
    return shapes
