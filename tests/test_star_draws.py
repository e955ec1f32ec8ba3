"""Draws of each star's kind and mass, against the brute-force posterior."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from reference import OLD, OLD_CUTS, SHARES, STARS, assert_below
from scipy import stats

from cmdjax import FitOptions, prepare
from cmdjax.model.priors import nuisance_priors
from cmdjax.model.tracks import Kind
from cmdjax.samplers import density
from cmdjax.samplers.pairs import PairFinder
from cmdjax.samplers.predictions import predict_one
from cmdjax.samplers.star_draws import draw_stars

DRAWS = 2000
# The chance that exact draws of all the stars fail one comparison.
FALSE_ALARM = 1e-3
# A giant's posterior can be narrower than this rounding of its mass in float32.
ROUNDING = 5e-7


@pytest.fixture(scope="module")
def drawn():
    """Draws at the true cluster, the brute-force posteriors, and the odds of membership."""
    catalog = reference.observe(OLD, OLD_CUTS, binaries=True)
    catalog = replace(catalog, membership=np.resize([1.0, 0.9, 0.02], STARS))
    problem, stars, *_ = prepare(catalog, FitOptions(model_error=False))
    free = [getattr(OLD, name) for name in density.free_parameters(problem)]
    z, priors = np.linspace(-10, 10, 201), nuisance_priors(problem.ingredients)
    point = np.array(free + [np.interp(SHARES[name], priors[name].value(z), z) for name in priors])
    space = density.Space(problem, np.full(len(free), 1e-3))
    listing = PairFinder(stars).cover([point], space, thoroughness=100)
    assert listing.pairs.used > 1

    def draw(count, seed):
        return draw_stars(np.tile(point, (count, 1)), space, listing, np.random.default_rng(seed))

    at = {name: float(x) for name, x in predict_one(point, space)[0].parameters.items()}
    companions = reference.companions(
        problem.resolution.mass_ratio_edges, at["binary_fraction"], at["mass_ratio_power"]
    )
    population = reference.branches(
        OLD, wd_abundance=at["wd_abundance"], db_fraction=at["db_fraction"], companions=companions
    )
    expected = reference.posteriors(catalog, population)
    prior = stars.membership * (1 - at["field_fraction"])
    member = prior * np.exp([star.log_likelihood for star in expected])
    total = member + (1 - prior) * np.exp(stars.log_field)
    return *draw(DRAWS, 0), expected, member / total, np.log(total), draw


def mass_cdf(star):
    """Each grid point stands for a cell around it."""
    mass, index = np.unique(star.mass, return_inverse=True)
    probability = np.bincount(index, star.probability)
    return lambda x: np.interp(x, mass, np.cumsum(probability) - probability / 2, 0, 1)


def mass_ratio_cdf(star):
    ratio, index = np.unique(star.mass_ratio, return_inverse=True)
    below = np.r_[0, np.cumsum(np.bincount(index, star.probability))]
    return lambda x: below[np.searchsorted(ratio, x)]


def largest_gap(draws, cdf):
    """Kolmogorov and Smirnov's statistic times the root of the count, forgiving rounding."""
    draws, ranks = np.sort(draws).astype(float), np.arange(len(draws) + 1) / len(draws)
    gaps = cdf(draws - ROUNDING) - ranks[:-1], ranks[1:] - cdf(draws + ROUNDING)
    return max(np.max(gaps), 0) * len(draws) ** 0.5


@pytest.mark.parametrize(("trait", "cdf"), [("mass", mass_cdf), ("mass_ratio", mass_ratio_cdf)])
def test_distribution(drawn, trait, cdf):
    traits, _, expected, *_ = drawn
    member = traits.kind != Kind.FIELD
    gaps = [
        largest_gap(getattr(traits, trait)[member[:, i], i], cdf(star))
        for i, star in enumerate(expected)
        if member[:, i].sum() > 100
    ]
    assert len(gaps) > STARS / 2
    assert_below(gaps, stats.kstwobign.isf(FALSE_ALARM / STARS), f"{trait}, scaled KS statistic")


def test_kinds(drawn):
    traits, _, expected, member, *_ = drawn
    chance = np.array([np.bincount(s.kind, s.probability, len(Kind)) for s in expected])
    chance = chance * member[:, None]
    chance[:, Kind.FIELD] = 1 - member
    assert (chance.max(axis=0) > 0.3).all()
    share = (traits.kind[..., None] == np.arange(len(Kind))).mean(axis=0)
    sd = np.sqrt((chance * (1 - chance) + 2 / DRAWS) / DRAWS)
    assert_below(
        (share - chance) / sd, stats.norm.isf(FALSE_ALARM / chance.size), "share of a kind, in sd"
    )


def test_log_likelihoods(drawn):
    _, found, _, _, expected, _ = drawn
    assert_below(found - expected, 0.01, "log likelihood")


def test_stars_are_drawn_independently(drawn):
    mass = drawn[0].mass[:, np.isfinite(drawn[0].mass).mean(axis=0) > 0.9]
    ranks = stats.rankdata(np.nan_to_num(mass), axis=0)
    assert_below(np.triu(np.corrcoef(ranks.T), 1), 5 / DRAWS**0.5, "rank correlation")


def test_traits_apply_only_to_their_kinds(drawn):
    traits = drawn[0]
    np.testing.assert_array_equal(np.isnan(traits.mass), traits.kind == Kind.FIELD)
    np.testing.assert_array_equal(traits.mass_ratio > 0, traits.kind == Kind.BINARY)
    for trait in (traits.wd_mass, traits.log_cooling_age):
        np.testing.assert_array_equal(np.isfinite(trait), traits.kind >= Kind.DA)


def test_the_seed_decides_the_draws(drawn):
    first, again, other = (drawn[-1](3, seed)[0].mass for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.5
