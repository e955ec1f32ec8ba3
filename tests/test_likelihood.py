"""Each star's likelihood against brute force, and the pair list against all pairs."""

from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import NO_CUTS, OLD, OLD_CUTS, SHARES, STARS, YOUNG, YOUNG_CUTS, assert_below
from scipy import stats
from scipy.special import logsumexp

from cmdjax import Cluster, FitOptions, load_models, prepare, simulate
from cmdjax.catalog import Parallaxes
from cmdjax.model import likelihood, noise
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.likelihood import all_pairs, listed_pairs
from cmdjax.model.population import populate
from cmdjax.model.priors import nuisance_priors
from cmdjax.model.stars import Stars
from cmdjax.model.tracks import Kind, families
from cmdjax.samplers import density
from cmdjax.samplers.nuts_block import value_and_gradient
from cmdjax.samplers.pairs import PairFinder
from cmdjax.samplers.predictions import predict_one

precisions = pytest.mark.parametrize("x64", [False, True], ids=["float32", "float64"])


@jax.jit
def log_likelihoods(parameters, problem, stars):
    population = populate(families(parameters, problem), parameters, problem)
    return all_pairs(population, stars, problem.ingredients)[0]


def closed_form(catalog, cluster, x64, **options):
    with jax.enable_x64(x64):
        problem, stars, *_ = prepare(catalog, FitOptions(**options))
        found = log_likelihoods(cluster._asdict() | SHARES, problem, stars)
    assert found.dtype == ("float64" if x64 else "float32")
    return np.asarray(found), problem, stars


@cache
def ideal_case(cluster, limits):
    catalog = reference.observe(cluster, limits)
    population = reference.branches(cluster, wd_abundance=SHARES["wd_abundance"])
    return catalog, reference.posteriors(catalog, population)


@cache
def with_binaries(floor, edges):
    catalog = reference.observe(OLD, OLD_CUTS, binaries=True, floor=floor)
    population = reference.branches(
        OLD,
        wd_abundance=SHARES["wd_abundance"],
        db_fraction=SHARES["db_fraction"],
        companions=reference.companions(
            np.array(edges), SHARES["binary_fraction"], SHARES["mass_ratio_power"]
        ),
        spacing=0.4 * floor,
    )
    return np.array([s.log_likelihood for s in reference.posteriors(catalog, population, floor)])


def mixed_with_field(as_member, stars):
    member = stars.membership * (1 - SHARES["field_fraction"])
    return np.logaddexp(np.log(member) + as_member, np.log1p(-member) + stars.log_field)


@precisions
@pytest.mark.parametrize(
    ("cluster", "limits"),
    [(YOUNG, NO_CUTS), (YOUNG, YOUNG_CUTS), (OLD, NO_CUTS), (OLD, OLD_CUTS)],
    ids=["young", "young with cuts", "old", "old with cuts"],
)
def test_ideal_cluster(cluster, limits, x64):
    catalog, expected = ideal_case(cluster, limits)
    kinds = [star.kind[star.probability.argmax()] for star in expected]
    assert kinds.count(Kind.DA) >= 3 and np.sum(catalog.values[:, 1] < cluster.modulus + 1) >= 3
    found = closed_form(catalog, cluster, x64, ideal=True)[0]
    assert_below(found - [star.log_likelihood for star in expected], 0.01, "log likelihood")


@precisions
def test_binaries_at_the_modelled_ratios_helium_atmospheres_and_field(x64):
    catalog = reference.observe(OLD, OLD_CUTS, binaries=True)
    catalog = replace(catalog, membership=np.resize([1.0, 0.9, 0.2], STARS))
    found, problem, stars = closed_form(catalog, OLD, x64, model_error=False)
    as_member = with_binaries(0.005, tuple(problem.resolution.mass_ratio_edges))
    assert_below(found - mixed_with_field(as_member, stars), 0.01, "log likelihood")


def test_stars_without_the_limits_band_cannot_draw_the_cluster_past_the_limit():
    table = simulate(stars=64, log_age=9.1, feh=0.0, modulus_v=10.5, av=0.2, limits=("V", 0, 19))
    table.sort("I")
    table["V"][-20:] = table["B"][-20:] = np.nan
    true, hidden = Cluster(9.1, 0.0, 10.3, 0.2), Cluster(9.6, 0.0, 10.7, 9.8)
    at_truth, at_hidden = (closed_form(table, x, False, ideal=True)[0] for x in (true, hidden))
    assert at_hidden[-20:].sum() < at_truth[-20:].sum()


def test_binned_mass_ratios_stand_in_for_a_continuum():
    catalog = reference.observe(OLD, OLD_CUTS, binaries=True, floor=0.02)
    found, _, stars = closed_form(catalog, OLD, False, model_error=False)
    as_member = with_binaries(0.02, tuple(np.linspace(0, 1, 201) ** 0.6))
    assert_below(found - mixed_with_field(as_member, stars), 0.1, "log likelihood")


@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.permutations(range(STARS)))
def test_the_order_of_stars_does_not_matter(order):
    catalog = reference.observe(OLD, OLD_CUTS, binaries=True)
    shuffled = replace(catalog, values=catalog.values[order], errors=catalog.errors[order])
    before, after = (closed_form(c, OLD, False, model_error=False)[0] for c in (catalog, shuffled))
    np.testing.assert_allclose(after, before[order], atol=1e-4)


# The measurements are V, B-V and I.
DIRECTIONS = noise.Directions(np.array([1.0, 0.0, 1.0]), np.array([1.0, 0.32, 0.6]))
ON_TRACK = np.array([15.0, 0.7, 14.2])


@partial(jax.jit, static_argnums=0)
def whitened_log_density(ingredients, stars, parameters, directions, mean):
    star = noise.star_noise(stars, parameters, directions, ingredients)
    whitened = star.whiten(star.values - mean[:, None, None])[:, 0]
    return star.log_factor[0] - 0.5 * (whitened**2).sum(axis=0)


def log_density_about_a_point(stars, parameters, ingredients):
    return np.asarray(whitened_log_density(ingredients, stars, parameters, DIRECTIONS, ON_TRACK))


def scattered(modulus, depth_pc, parallax_error, grey=0.05, band=0.004, dust=0.03):
    """Parameters, stars drawn from them, and each star's covariance at a known distance."""
    rng, count = np.random.default_rng(2), 48
    everything = nuisance_priors(Ingredients(parallaxes=True))
    parameters = {name: np.asarray(prior.median) for name, prior in everything.items()}
    parameters["grey_scatter"] = np.full_like(parameters["grey_scatter"], grey)
    parameters["band_scatter"] = np.full_like(parameters["band_scatter"], band)
    parameters |= {"modulus": modulus, "depth_pc": depth_pc, "a_v_scatter": dust}
    parameters |= {"parallax_zero_point": -0.02, "parallax_error_factor": 1.2}

    errors = 10 ** rng.uniform(-3.5, -1, (count, 3))
    covariance = (errors**2 + band**2 + noise._LEAST_SCATTER**2)[..., None] * np.eye(3)
    for sd, direction in ((grey, DIRECTIONS.grey), (dust, DIRECTIONS.reddening)):
        covariance += sd**2 * np.outer(direction, direction)
    centre = 10 ** (1 + modulus / 5)
    distance = centre * np.exp(rng.normal(0, depth_pc / centre, count))
    values = np.array([rng.multivariate_normal(ON_TRACK, matrix) for matrix in covariance])
    values += 5 * np.log10(distance / centre)[:, None] * DIRECTIONS.grey

    seen, ones = np.arange(count) % 6 != np.arange(3)[:, None], np.ones(count)
    has = np.arange(count) % 5 > 0
    parallax = rng.normal(1000 / distance - 0.02, 1.2 * parallax_error)
    stars = Stars(
        magnitude_bin=np.zeros(count, int),
        values=np.where(seen, values.T, 0.0),
        errors=np.where(seen, errors.T, 1.0),
        seen=seen * ones,
        brightness=np.linspace(5, 22, count),
        parallax=np.where(has, parallax, 1.0),
        parallax_error=np.where(has, parallax_error, 1e3),
        has_parallax=has * ones,
        membership=ones,
        log_field=ones,
    )
    return parameters, stars, covariance


def dense_log_density(stars, index, covariance, means):
    seen = stars.seen[:, index] > 0
    gaussian = stats.multivariate_normal(stars.values[seen, index], covariance[np.ix_(seen, seen)])
    return gaussian.logpdf(means[..., seen])


@precisions
def test_scatter_along_two_directions(x64):
    parameters, stars, covariances = scattered(9.0, 0.0, 0.05, grey=0.3, dust=0.2)
    expected = [dense_log_density(stars, *star, ON_TRACK) for star in enumerate(covariances)]
    with jax.enable_x64(x64):
        found = log_density_about_a_point(stars, parameters, Ingredients())
    assert_below(found - expected, 1e-3, "log density")


# Parallax is linearised in modulus, which shows in a nearby cluster when a star's parallax and
# its magnitudes fix its distance about equally well.
@pytest.mark.parametrize(
    ("modulus", "depth_pc", "parallax_error", "worst"),
    [
        (3.35, 4.0, 0.03, 0.01),
        (3.35, 4.0, 0.3, 0.1),
        (5.65, 4.0, 0.1, 0.1),
        (9.65, 4.0, 0.05, 0.01),
        (14.0, 10.0, 0.5, 0.01),
    ],
)
def test_parallax_and_depth_against_quadrature(modulus, depth_pc, parallax_error, worst):
    parameters, stars, covariances = scattered(modulus, depth_pc, parallax_error)
    centre, z = 10 ** (1 + modulus / 5), np.linspace(-7, 7, 4001)
    distance = centre * np.exp(z * depth_pc / centre)
    means = ON_TRACK + 5 * np.log10(distance / centre)[:, None] * DIRECTIONS.grey
    expected = [
        logsumexp(
            stats.norm.logpdf(z)
            + dense_log_density(stars, i, covariance, means)
            + stars.has_parallax[i]
            * stats.norm.logpdf(stars.parallax[i], 1000 / distance - 0.02, 1.2 * parallax_error),
            b=z[1] - z[0],
        )
        for i, covariance in enumerate(covariances)
    ]
    found = log_density_about_a_point(stars, parameters, Ingredients(parallaxes=True))
    assert_below(np.median(np.abs(found - expected)), 0.01, "log density, median")
    assert_below(found - expected, worst, "log density, worst")


summed = jax.jit(listed_pairs)


@pytest.fixture(scope="module")
def full_model():
    """Every ingredient, a point near the truth, and the pair finder."""
    catalog = reference.observe(OLD, OLD_CUTS, binaries=True)
    parallax = np.random.default_rng(1).normal(10 ** (2 - OLD.modulus / 5), 0.05, STARS)
    parallaxes = Parallaxes(parallax, np.full(STARS, 0.05), 0.0, 0.01)
    problem, stars, *_ = prepare(replace(catalog, parallaxes=parallaxes), FitOptions())
    free = [getattr(OLD, name) for name in density.free_parameters(problem)]
    point = np.random.default_rng(2).normal(0, 0.3, density.dimension(problem))
    point[: len(free)] = free
    return point, density.Space(problem, np.full(len(free), 0.05)), PairFinder(stars)


def test_pair_list_against_all_pairs(full_model):
    point, space, finder = full_model
    ingredients = space.problem.ingredients
    population = predict_one(point, space)[0]
    over_list = jax.jit(
        jax.value_and_grad(lambda p, pairs: 2 * listed_pairs(p, pairs, ingredients))
    )
    over_all = jax.value_and_grad(lambda p: 2 * all_pairs(p, finder.stars, ingredients)[0].sum())
    value, gradient = jax.jit(over_all)(population)

    usual, thorough = (finder.cover([point], space, n).pairs for n in (1.0, 1e5))
    assert thorough.used > 1
    assert_below((over_list(population, usual)[0] - value) / 2, 0.1, "usual list, total")
    listed_value, listed_gradient = over_list(population, thorough)
    assert_below((listed_value - value) / 2, 1e-3, "thorough list, total")
    errors = jax.tree.map(
        lambda a, b: np.abs(np.subtract(a, b)).max() / (1 + np.abs(np.asarray(b)).max()),
        listed_gradient,
        gradient,
    )
    assert_below(jax.tree.leaves(errors), 1e-3, "thorough list, gradient, relative")


def test_the_gradient_over_chunks_side_by_side_is_that_over_each_in_turn(full_model, monkeypatch):
    point, space, finder = full_model
    pairs = PairFinder(finder.stars.take(np.arange(400) % STARS)).cover([point], space).pairs
    arguments = predict_one(point, space)[0], pairs, space.problem.ingredients
    in_turn = jax.jit(jax.value_and_grad(listed_pairs))(*arguments)
    # Two groups, of which the second is nearly all padding.
    assert pairs.used > 2
    monkeypatch.setattr(likelihood, "_CHUNKS_AT_ONCE", int(pairs.used) - 1)
    monkeypatch.setattr(likelihood, "side_by_side", lambda: True)
    together = jax.jit(jax.value_and_grad(lambda *x: listed_pairs(*x)))(*arguments)
    for a, b in zip(*map(jax.tree.leaves, (together, in_turn)), strict=True):
        assert_below((a - b) / (1 + np.abs(b).max()), 1e-4, "relative")


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(chosen=st.lists(st.integers(0, STARS - 1), min_size=1, max_size=250))
def test_padding_adds_nothing(full_model, chosen):
    point, space, finder = full_model
    each = finder.log_likelihoods([point], space)[0][chosen]
    some = PairFinder(finder.stars.take(np.array(chosen)))
    assert_below(some.log_likelihoods([point], space)[0] - each, 1e-4, "blocks")
    pairs = some.cover([point], space, 1e5).pairs
    total = summed(predict_one(point, space)[0], pairs, space.problem.ingredients)
    assert_below((total - each.sum()) / len(chosen), 1e-4, "chunks")


@pytest.mark.parametrize("model_error", [True, False])
def test_blocks_that_skip_far_segments_against_all_pairs(model_error):
    table = simulate(stars=400, log_age=9.0, feh=0.0, modulus_v=10.0, av=0.1, field_fraction=0.1)
    table["V"][7] = np.nan
    problem, stars, *_ = prepare(table, FitOptions(model_error=model_error))
    point, space = np.zeros(density.dimension(problem)), density.Space(problem, np.full(4, 0.01))
    point[:4] = 9.0, 0.0, 9.9, 0.1
    whole = jax.jit(all_pairs)(predict_one(point, space)[0], stars, problem.ingredients)[0]
    assert_below(PairFinder(stars).log_likelihoods([point], space)[0] - whole, 1e-4, "each star")


@pytest.mark.slow
def test_posterior_gradient_equals_finite_differences(full_model):
    point, space, finder = full_model
    pairs = jax.device_get(finder.cover([point], space).pairs)
    pairs = jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, pairs)
    with jax.enable_x64():
        models = load_models("parsec", reference.BANDS)
        space = space._replace(problem=replace(space.problem, models=models))
        pairs = jax.device_put(pairs)

        def at(x):
            return value_and_gradient(x, space, pairs)

        found = at(point)[1]
        steps = 1e-7 * np.eye(len(point))
        expected = np.array([at(point + step)[0] - at(point - step)[0] for step in steps]) / 2e-7
    assert_below((found - expected) / (1 + np.abs(expected)), 0.02, "gradient, relative")
