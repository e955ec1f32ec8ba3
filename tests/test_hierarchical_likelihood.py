"""Age spreads, correlated errors, lost stars and several populations, against brute force."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
import reference
from reference import assert_below
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import cmdjax
from cmdjax.catalog import Limits, Parallaxes
from cmdjax.model.census import unseen
from cmdjax.model.cohorts import all_families, pool_limit
from cmdjax.model.likelihood import all_pairs
from cmdjax.model.population import cut_and_count, populate
from cmdjax.model.priors import nuisance_priors
from cmdjax.samplers import density
from cmdjax.samplers.pairs import PairFinder
from cmdjax.samplers.star_draws import draw_stars

CLUSTER = cmdjax.Cluster(8.8, -0.1, 10.0, 0.2)
ERROR, SPREAD = 0.04, 0.06
ALPHA, LIGHTEST = PARETO = 2.5, 0.8
CORRELATION = np.array([[1, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 1]])
CURVES = {"B": (15.6, 0.4), "V": (14.9, 0.3), "I": (14.1, 0.3)}
Z = np.linspace(-4, 4, 81)
# By rising mass: as many bright stars as faint ones.
SOME = np.unique(np.r_[0:750:30, 1500 - np.geomspace(1, 750, 50).astype(int)])


@jax.jit
def log_likelihoods(parameters, problem, stars):
    population = populate(all_families(parameters, problem), parameters, problem)
    return all_pairs(population, stars, problem.ingredients)[0]


@jax.jit
def counted(parameters, problem, stars):
    count = cut_and_count(all_families(parameters, problem), parameters, problem)[1]
    return log_likelihoods(parameters, problem, stars), count


def observed(rows=SOME, **options):
    """With the same error in every band."""
    table = cmdjax.simulate(
        stars=1500, log_age=8.8, feh=-0.1, modulus_v=10.2, av=0.2, pareto=PARETO,
        max_snr=2.5 / np.log(10) / ERROR, **options,
    )  # fmt: skip
    table.sort("true_mass")
    return cmdjax.read_catalog(table[rows])


@cache
def living(log_age):
    """Masses, their Pareto probabilities and their magnitudes."""
    cluster = CLUSTER._replace(log_age=log_age)
    mass, width, dead = reference.mass_grid(cluster, 0.4 * ERROR)
    kept = ~dead & (mass > LIGHTEST)
    lower = np.maximum(mass - width / 2, LIGHTEST)[kept]
    weight = lower ** (1 - ALPHA) - (mass + width / 2)[kept] ** (1 - ALPHA)
    return mass[kept], weight / weight.sum(), reference.light(mass[kept], cluster)


def log_terms(values, light, correlation=np.eye(3)):  # noqa: B008
    seen = np.isfinite(values)
    noise = stats.multivariate_normal(values[seen], ERROR**2 * correlation[np.ix_(seen, seen)])
    return noise.logpdf(light[:, seen])


@pytest.fixture(scope="module")
def spread():
    """A catalogue with a cut through its turn-off, and each star's density by age and mass."""
    catalog = observed(age_spread=SPREAD, limits=("V", 10.3, 16.0))
    by_age = [living(CLUSTER.log_age + SPREAD * z) for z in Z]
    mass, weight, light = map(np.concatenate, zip(*by_age, strict=True))
    z = np.repeat(Z, [len(x[0]) for x in by_age])
    weight = weight * stats.norm.pdf(z)
    count = weight @ np.diff(stats.norm.cdf([[10.3], [16.0]], light[:, 1], ERROR), axis=0)[0]
    terms = np.array([log_terms(x, light) for x in catalog.values]) + np.log(weight / count)
    options = cmdjax.FitOptions(ideal=True, age_spread=True, pareto=PARETO)
    return *cmdjax.prepare(catalog, options)[:2], terms, CLUSTER.log_age + SPREAD * z, mass


def test_cohorts_sum_to_the_integral_over_age(spread):
    problem, stars, terms, *_ = spread
    parameters = CLUSTER._asdict() | {"log_age_spread": SPREAD}
    errors = log_likelihoods(parameters, problem, stars) - logsumexp(terms, axis=1)
    assert_below(np.median(np.abs(errors)), 0.01, "log likelihood, median")
    assert_below(errors, 0.1, "log likelihood, worst")


@pytest.mark.parametrize("log_age", [7.5, 8.1, 9.0])
def test_with_model_error_the_spread_is_a_sum_of_single_ages(log_age):
    """The light stars are pooled here, and the single ages are the ordinary model."""
    table = cmdjax.simulate(
        stars=80, log_age=log_age, feh=-0.1, modulus_v=10.2, av=0.2, age_spread=0.1, max_snr=40,
        limits=("V", -np.inf, 19.0), binary_fraction=0.3,
    )  # fmt: skip
    problem, stars, *_ = cmdjax.prepare(table, cmdjax.FitOptions(age_spread=True, field=False))
    problem = replace(
        problem,
        pooled_below=pool_limit([log_age], 0.1, problem.models),
        ingredients=replace(problem.ingredients, age_nodes=9),
    )
    priors = nuisance_priors(problem.ingredients)
    parameters = {name: np.asarray(prior.median) for name, prior in priors.items()}
    parameters |= CLUSTER._asdict() | {"offset": problem.offset_prior.mean}
    single = replace(problem, ingredients=replace(problem.ingredients, age_nodes=1))
    each, counts = zip(
        *(counted(parameters | {"log_age": log_age + 0.1 * z}, single, stars) for z in Z),
        strict=True,
    )
    weights = softmax(np.log(counts) - Z**2 / 2)
    found = log_likelihoods(
        parameters | {"log_age": log_age, "log_age_spread": 0.1}, problem, stars
    )
    errors = found - logsumexp(each, 0, weights[:, None])
    assert_below(np.sqrt(np.mean(errors**2)), 0.05, "log likelihood, rms")


def test_each_stars_age_and_mass_follow_their_posterior(spread):
    problem, stars, terms, ages, masses = spread
    point, rng = np.array([*CLUSTER, SPREAD, 0.0]), np.random.default_rng(0)
    space = density.Space(problem, np.full(5, 1e-4))
    listing = PairFinder(stars).cover([point], space)
    traits = draw_stars(np.tile(point, (1600, 1)), space, listing, rng)[0]
    probability = softmax(terms, axis=1)
    for name, grid in (("log_age", ages), ("mass", masses)):
        mean, drawn = probability @ grid, getattr(traits, name)
        sd = np.sqrt(probability @ grid**2 - mean**2)
        assert_below((drawn.mean(axis=0) - mean) / sd, 0.25, f"mean {name}, in sd")
        assert_below(drawn.std(axis=0) / sd - 1, 0.2, f"sd of {name}, relative")
    assert np.min(traits.log_age.std(axis=0)) < SPREAD / 3


@pytest.mark.parametrize("rule", ["any band", "two bands", "V"])
def test_lost_stars_and_correlated_errors(rule):
    catalog = observed(
        slice(None), completeness=CURVES, correlation=CORRELATION, limits=("V", -np.inf, 15.3)
    )
    seen = np.isfinite(catalog.values)
    patterns = np.array(list(np.ndindex(2, 2, 2)), bool)
    listed = {
        "any band": lambda x: x.any(1),
        "two bands": lambda x: x.sum(1) > 1,
        "V": lambda x: x[:, 1],
    }[rule]
    catalog = replace(
        catalog, **{n: getattr(catalog, n)[listed(seen)] for n in ("ids", "values", "errors")}
    )
    assert np.isnan(catalog.values[::12]).any(axis=1).sum() > 3

    mass, weight, light = living(CLUSTER.log_age)
    half, width = np.transpose(list(CURVES.values()))
    noise = ERROR * stats.norm.ppf(np.linspace(0.005, 0.995, 100))[:, None, None]
    each = expit((half - light - noise) / width)
    chance, within = each.mean(axis=0), (each * (light + noise < [99, 15.3, 99])).mean(axis=0)
    catalogued = sum(
        np.where(x, within, 1 - chance).prod(axis=1) for x in patterns[listed(patterns)]
    )
    expected = [
        logsumexp(
            log_terms(x, light, CORRELATION),
            b=weight
            * np.where(np.isnan(x), 1.001 - chance, expit((half - x) / width)).prod(axis=1),
        )
        for x in catalog.values[::12]
    ] - np.log(weight @ catalogued)

    options = {"pareto": PARETO, "completeness": CURVES, "correlation": CORRELATION}
    problem, stars, *_ = cmdjax.prepare(catalog, cmdjax.FitOptions(ideal=True, **options))
    parameters = CLUSTER._asdict() | {"correlation": problem.correlation, "wd_abundance": 1.0}
    found = log_likelihoods(parameters, problem, stars.take(np.arange(0, len(catalog), 12)))
    assert_below(found - expected, 0.015, "log likelihood")

    lost = weight * (1 - catalogued)
    census = [weight @ catalogued, lost @ mass / lost.sum(), lost @ mass**2 / lost.sum()]
    np.testing.assert_allclose(jax.jit(unseen)(parameters, problem), census, rtol=0.005)


def test_populations_at_their_own_distances_mix_by_their_shares():
    catalog = reference.observe(reference.OLD, Limits("V", 9.0, 22.0), floor=0.03)
    parallax = np.random.default_rng(0).normal(0.45, 0.1, len(catalog))
    catalog = replace(catalog, parallaxes=Parallaxes(parallax, np.full(len(catalog), 0.1), 0, 0.01))
    rest = {"wd_abundance": 0.7, "depth_pc": 30.0, "parallax_zero_point": 0.0}
    first, second = (
        reference.OLD._asdict(),
        {"log_age": 9.4, "feh": 0.05, "modulus": 12.1, "a_v": 0.2},
    )

    problem, stars, *_ = cmdjax.prepare(catalog, cmdjax.FitOptions(ideal=True))
    alone = [log_likelihoods(x | rest, problem, stars) for x in (first, second)]
    assert 5 < np.sum(alone[0] > alone[1]) < len(catalog) - 5

    options = cmdjax.FitOptions(ideal=True, populations=2, own_distances=True)
    both = first | {f"{name}_2": x for name, x in second.items()} | {"share_1": 0.3, "share_2": 0.7}
    found = log_likelihoods(both | rest, *cmdjax.prepare(catalog, options)[:2])
    assert_below(found - logsumexp(alone, 0, [[0.3], [0.7]]), 2e-3, "log likelihood")
