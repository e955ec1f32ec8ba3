"""The model as NumPyro programs: with the masses integrated out, and with one latent for each."""

import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpyro.distributions.transforms import CorrCholeskyTransform

from cmdjax.model.cohorts import all_families
from cmdjax.model.latent import Assignment, place_centred
from cmdjax.model.likelihood import PairList, all_pairs, listed_pairs
from cmdjax.model.mixture import log_order, shares
from cmdjax.model.names import (
    AGE_DIFFERENCE,
    SPREAD,
    WD_AGE,
    WD_AGE_DIFFERENCE,
    cluster_names,
    of_population,
)
from cmdjax.model.population import populate
from cmdjax.model.priors import Parameters, nuisance_priors
from cmdjax.model.problem import Problem
from cmdjax.model.ruler import smooth_ruler
from cmdjax.model.stars import Stars
from cmdjax.model.tracks import families
from cmdjax.stellar.interpolation import small_product

_AGE_SITES = ("log_age", SPREAD)


def cluster_model(problem: Problem, stars: Stars | PairList) -> None:
    """The posterior of a cluster's parameters, with every star's mass integrated out.

    Given `Stars`, it sums over every segment for each. Given a `PairList`, it visits only the
    pairs listed, which is far faster and holds only near the parameters that the list covers.
    """
    parameters = sample_parameters(problem)
    population = populate(all_families(parameters, problem), parameters, problem)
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
    with numpyro.plate("star", np.size(assignment.track)):
        z = numpyro.sample("mass_z", dist.Normal().mask(False))
        mass, log_density = _place(z, parameters, problem, stars, assignment)
        numpyro.deterministic("mass", mass)
        numpyro.factor("stars", log_density)


# NumPyro's samplers first run a model outside `jit`, which would compile a thousand operations.
@jax.jit
def _place(
    z: Float[Array, " star"],
    parameters: Parameters,
    problem: Problem,
    stars: Stars,
    assignment: Assignment,
) -> tuple[Float[Array, " star"], Float[Array, " star"]]:
    tracks = families(parameters, problem)
    population, ruler = populate(tracks, parameters, problem), smooth_ruler(tracks)
    placed = place_centred(z, assignment, population, ruler, stars, problem.ingredients)
    return placed.mass, placed.log_density


def sample_parameters(problem: Problem) -> Parameters:
    """The priors. Each nuisance parameter NAME is a function of a site NAME_z of unit scale."""
    parameters = {
        name: numpyro.deterministic(name, prior.centre)
        if prior.fixed
        else numpyro.sample(name, prior.distribution())
        for name, prior in problem.priors.items()
    }
    derived = other_moduli(parameters, problem) | _nuisances(problem)
    for index in range(1, problem.ingredients.populations):
        # Far better known than either age, because the models' own error cancels.
        older = parameters[of_population("log_age", index)] - parameters["log_age"]
        derived[of_population(AGE_DIFFERENCE, index)] = older
    if WD_AGE in parameters:
        derived[WD_AGE_DIFFERENCE] = parameters[WD_AGE] - parameters["log_age"]
    parameters |= {name: numpyro.deterministic(name, x) for name, x in derived.items()}

    def flat(names: Iterable[str]) -> Any:
        return sum(problem.priors[n].distribution().log_prob(parameters[n]) for n in names)

    if problem.age_prior is not None:
        conjugate = problem.age_prior.log_density(*(parameters[n] for n in _AGE_SITES))
        numpyro.factor("age_prior", conjugate - flat(_AGE_SITES))
    if problem.ifmr_prior is not None:
        names = cluster_names(problem.models.ifmr_basis)
        joint = problem.ifmr_prior.log_density(jnp.stack([parameters[n] for n in names]))
        numpyro.factor("ifmr_prior", joint - flat(names))
    if problem.order is not None:
        numpyro.factor("order", log_order(parameters, problem.order, problem.ingredients))
    return parameters


def other_moduli(parameters: Parameters, problem: Problem) -> Parameters:
    """Of the true and the apparent modulus, whichever has no prior of its own."""
    derived = {}
    for index in range(problem.ingredients.populations):
        true, apparent, a_v = (of_population(n, index) for n in ("modulus", "modulus_v", "a_v"))
        if true in parameters:
            derived[apparent] = parameters[true] + parameters[a_v]
        elif apparent in parameters:
            derived[true] = parameters[apparent] - parameters[a_v]
    return derived


def _nuisances(problem: Problem) -> Parameters:
    z = {
        name: numpyro.sample(f"{name}_z", _site_prior(name, shape, problem))
        for name, shape in nuisance_shapes(problem).items()
    }
    priors = nuisance_priors(problem.ingredients)
    derived: Parameters = {name: nuisance.value(z[name]) for name, nuisance in priors.items()}
    if "offset" in z:
        mean, along_knots, across_bands = problem.offset_prior
        derived["offset"] = mean + small_product(
            small_product(along_knots, z["offset"]), across_bands
        )
    if "parallax_zero_point" in z:
        mean, sd = jnp.asarray(problem.parallax_zero_point)
        derived["parallax_zero_point"] = mean + sd * z["parallax_zero_point"]
    if "share" in z:
        derived |= shares(z["share"])
    if "correlation" in z:
        root = CorrCholeskyTransform()(z["correlation"])
        derived["correlation"] = small_product(root, root.T)
    elif problem.correlation is not None:
        derived["correlation"] = jnp.asarray(problem.correlation)
    return derived


def _site_prior(name: str, shape: tuple[int, ...], problem: Problem) -> dist.Distribution:
    if name == "correlation":
        uniform = dist.LKJCholesky(np.shape(problem.projection)[0], concentration=1.0)
        return dist.TransformedDistribution(uniform, CorrCholeskyTransform().inv)
    return dist.Normal().expand(shape).to_event()


def nuisance_shapes(problem: Problem) -> dict[str, tuple[int, ...]]:
    """The shape of each nuisance parameter's site."""
    ingredients = problem.ingredients
    shapes = {name: np.shape(x.median) for name, x in nuisance_priors(ingredients).items()}
    if ingredients.model_error:
        knots, bands = np.shape(problem.offset_prior.mean)
        shapes["offset"] = (knots, bands - 1)
    if ingredients.parallaxes:
        shapes["parallax_zero_point"] = ()
    if ingredients.populations > 1:
        shapes["share"] = (ingredients.populations - 1,)
    if ingredients.fitted_correlation:
        shapes["correlation"] = (math.comb(np.shape(problem.projection)[0], 2),)
    return shapes
