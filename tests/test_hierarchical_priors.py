"""The hyperprior, the prior on correlations, and the factor that orders populations."""

from itertools import permutations

import jax
import numpy as np
import pytest
import reference
from jax.flatten_util import ravel_pytree
from scipy import stats
from scipy.special import softmax

import cmdjax
from cmdjax.model.cohorts import age_nodes
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.mixture import log_order
from cmdjax.model.names import of_population
from cmdjax.model.priors import SCALE_ERRORS, AgePrior, Prior, Shape
from cmdjax.samplers import density
from cmdjax.samplers.ordering import in_order

PRIOR = AgePrior(9.2, 0.5, 6.0, 0.05)


def problem_with(**options):
    catalog = reference.observe(reference.OLD, reference.OLD_CUTS)
    return cmdjax.prepare(catalog, cmdjax.FitOptions(**options)).problem


def conjugate_log_density(mean, sd):
    variance = stats.invgamma(PRIOR.nu / 2, scale=PRIOR.nu * PRIOR.sigma**2 / 2)
    given = stats.norm(PRIOR.mu, sd / PRIOR.kappa**0.5)
    return variance.logpdf(sd**2) + np.log(2 * sd) + given.logpdf(mean)


@pytest.mark.parametrize("count", [9, 17, 33])
def test_age_nodes_add_up_to_a_unit_normal(count):
    centres, weights, width = age_nodes(count)
    z = np.linspace(-2, 2, 201)
    total = weights @ stats.norm.pdf(z, centres[:, None], width)
    np.testing.assert_allclose(total, stats.norm.pdf(z), rtol=0.02)


def test_the_program_has_the_conjugate_prior():
    fixed = {"feh": (0, 0), "av": (0, 0), "modulus": (10, 0)}
    problem = problem_with(ideal=True, age_spread=True, age_prior=PRIOR, **fixed)
    points = np.array([[9.2, 0.05, 0], [9.05, 0.12, 0], [9.3, 0.03, 0]])
    found = jax.jit(jax.vmap(density.log_prior, (0, None)))(
        points, density.Space(problem, np.full(2, 1e-3))
    )
    expected = conjugate_log_density(*points.T[:2]) + stats.norm.logpdf(0)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_conjugate_draws_against_quadrature():
    ages = np.random.default_rng(0).normal(9.0, 0.1, 12)
    mean, sd = np.meshgrid(np.linspace(8.8, 9.3, 300), np.linspace(0.02, 0.3, 300))
    likelihood = stats.norm.logpdf(ages[:, None, None], mean, sd).sum(axis=0)
    probability = softmax(conjugate_log_density(mean, sd) + likelihood)
    posterior = PRIOR.given(len(ages), ages.mean(), len(ages) * ages.var())
    draws = jax.vmap(posterior.draw)(jax.random.split(jax.random.key(0), 20_000))
    for drawn, grid in zip(draws, (mean, sd), strict=True):
        centre = np.average(grid, weights=probability)
        width = np.average((grid - centre) ** 2, weights=probability) ** 0.5
        assert (np.mean(drawn), np.std(drawn)) == pytest.approx((centre, width), abs=0.03 * width)


def test_setting_values_leaves_every_other_site_alone():
    problem = problem_with(age_spread=True, log_age=(9.0, 9.3))
    space = density.Space(problem, np.full(5, 0.05))
    point = np.random.default_rng(0).normal(size=density.dimension(problem))
    point[:5] = 9.1, 0.0, 10.0, 0.3, 0.1
    changed = {"log_age": 9.29, "log_age_spread": 0.004}
    sites = jax.jit(lambda x: density.sites_at(x, space)[0])
    after = sites(jax.jit(density.with_values)(point, changed, space))
    for name, expected in (sites(point) | changed).items():
        np.testing.assert_allclose(after[name], expected, atol=2e-4, err_msg=name)


def test_populations_near_a_bound_are_read_at_their_coordinates():
    problem = problem_with(populations=2, own_distances=True)
    space = density.Space(problem, np.full(8, 0.05))
    point = np.random.default_rng(0).normal(size=density.dimension(problem))
    point[:8] = 8.5, 0.0, 9.0, 0.4, 9.2, 0.28, 10.0, -0.03

    def flat(x):
        sites, log_jacobian = density.sites_at(x, space)
        return ravel_pytree(sites)[0], (sites, log_jacobian)

    jacobian, (sites, log_jacobian) = jax.jit(jax.jacfwd(flat, has_aux=True))(point)
    assert 0 < sites["a_v_2"] < 0.1
    read_at = [
        sites[name] + SCALE_ERRORS["a_v"] * sites["a_v_error_z"] for name in ("a_v", "a_v_2")
    ]
    assert read_at == pytest.approx([0.4, -0.03], abs=1e-5)
    assert np.linalg.slogdet(jacobian).logabsdet == pytest.approx(float(log_jacobian), abs=1e-3)


def test_correlations_are_uniform_over_positive_definite_matrices():
    fixed = {"log_age": (9, 9), "feh": (0, 0), "av": (0, 0), "modulus": (10, 0)}
    space = density.Space(problem_with(ideal=True, correlation="fit", **fixed), np.zeros(0))

    def log_density_of_matrix(z):
        def pairs(z):
            matrix = density.parameters_of(jax.numpy.append(0.0, z), space)["correlation"]
            return matrix[np.triu_indices(3, 1)]

        stretch = jax.numpy.linalg.slogdet(jax.jacfwd(pairs)(z))[1]
        return density.log_prior(jax.numpy.append(0.0, z), space) - stretch

    found = jax.jit(jax.vmap(log_density_of_matrix))(np.random.default_rng(0).normal(size=(20, 3)))
    volume = np.pi**2 / 2
    np.testing.assert_allclose(found, stats.norm.logpdf(0) - np.log(volume), atol=2e-3)


@pytest.mark.parametrize("ages", [(9.0, 9.004), (9.0, 9.2), (8.99, 9.0, 9.02)])
def test_the_ordering_factor_averages_to_one_and_peaks_in_order(ages):
    def factor(order):
        parameters = {"feh": 0.0, "modulus": 10.0, "a_v": 0.0}
        for index, age in enumerate(order):
            parameters |= {of_population("log_age", index): age, f"share_{index + 1}": 0.5}
        return np.exp(log_order(parameters, [100.0, 0, 0, 0], Ingredients(populations=len(ages))))

    factors = [factor(order) for order in permutations(ages)]
    assert np.mean(factors) == pytest.approx(1, abs=1e-4)
    assert np.argmax(factors) == 0


def test_coeval_populations_are_ordered_by_what_differs():
    problem = problem_with(ideal=True, populations=2, own_distances=True, modulus_v=(11, 1))
    candidates = np.array([[9.0, 0.0, 12.0, 0.3, 9.01, 0.02, 11.0, 0.1]])
    ordered, problem = in_order(candidates, problem)
    np.testing.assert_array_equal(ordered, np.roll(candidates, 4))
    assert np.flatnonzero(problem.order).tolist() == [cmdjax.Cluster._fields.index("modulus")]


@pytest.mark.parametrize(
    ("shape", "whole"),
    [
        (Shape.UNIFORM, stats.uniform(-1, 2)),
        (Shape.NORMAL, stats.norm(0.1, 0.3)),
        (Shape.STUDENT_T, stats.t(4, 0.1, 0.3)),
    ],
)
def test_each_shape_of_prior_against_scipy(shape, whole):
    prior, x = Prior(shape, -0.5, 0.4, 0.1, 0.3).distribution(), np.linspace(-0.45, 0.35, 5)
    low, high = whole.cdf([-0.5, 0.4])
    np.testing.assert_allclose(prior.log_prob(x), whole.logpdf(x) - np.log(high - low), atol=1e-4)
    draws = np.asarray(prior.sample(jax.random.key(0), (2000,)))
    assert stats.kstest((whole.cdf(draws) - low) / (high - low), "uniform").pvalue > 0.001
