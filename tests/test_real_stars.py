"""The default model: binaries, field stars, parallaxes and model error."""

import numpy as np
import pytest
from astropy.table import vstack

import cmdjax

CLUSTER = {"log_age": 9.3, "feh": -0.05, "modulus_v": 9.4, "av": 0.3}
SURVEY = {"bands": ("G_BP", "G", "G_RP"), "snr_magnitude": 21.0, "limits": ("G", 0, 18)}
SURVEY |= {"parallax_error": 0.04, "depth_pc": 3.0}


def fit(table, **options):
    return cmdjax.fit(table, progress=False, ess=400, **options)


@pytest.fixture(scope="module")
def table():
    mixed = {"binary_fraction": 0.4, "field_fraction": 0.1, "av_scatter": 0.02}
    table = cmdjax.simulate(stars=250, **CLUSTER, **SURVEY, **mixed, seed=4)
    table.meta.clear()
    return table


@pytest.fixture(scope="module")
def clean(table):
    return fit(table)


def test_the_cluster_is_recovered(clean):
    assert clean.converged
    truth = {"log_age": 9.3, "feh": -0.05, "modulus": 9.1, "a_v": 0.3, "binary_fraction": 0.4}
    for name, value in (truth | {"field_fraction": 0.1}).items():
        assert abs(clean.parameters[name]["mean"] - value) < 3 * clean.parameters[name]["sd"], name
    assert clean.parameters["modulus"]["sd"] < 0.03


def test_members_and_binaries_are_told_apart(clean, table):
    member, ratio = table["true_member"], table["true_mass_ratio"]
    assert np.mean(clean.stars["p_member"][member] > 0.5) > 0.97
    assert np.mean(clean.stars["p_member"][~member] < 0.5) > 0.8
    twins = member & (ratio > 0.75) & (table["true_mass"] < 1.2)
    assert np.median(clean.stars["p_binary"][twins]) > 0.9
    assert np.median(np.abs(clean.stars["mass_ratio"] - ratio)[twins]) < 0.1
    assert np.median(clean.stars["p_binary"][member & (ratio == 0)]) < 0.35


@pytest.mark.slow
def test_a_wild_row_changes_no_other_star(clean, table):
    wild = table[:1].copy()
    wild["G_BP"], wild["G"], wild["G_RP"] = 12.0, 31.0, 4.0
    spoilt = fit(vstack([table, wild]))
    assert spoilt.stars["p_member"][-1] < 0.01
    assert np.abs(spoilt.stars["p_member"][:-1] - clean.stars["p_member"]).max() < 0.15


@pytest.mark.slow
def test_blue_stragglers_do_not_make_it_younger(clean, table):
    young = cmdjax.simulate(stars=2000, **CLUSTER | {"log_age": 8.6}, **SURVEY, seed=5)
    stragglers = young[(young["true_mass"] > 1.8) & (young["true_mass"] < 2.6)][:8]
    stragglers.meta.clear()
    assert len(stragglers) == 8
    age = fit(vstack([table, stragglers])).parameters["log_age"]["mean"]
    assert age == pytest.approx(clean.parameters["log_age"]["mean"], abs=0.03)


@pytest.mark.slow
def test_a_membership_column_is_each_stars_prior(clean, table):
    doubted = table.copy()
    doubted["membership"] = np.where(np.arange(len(table)) < 10, 0.0, 1.0)
    assert clean.stars["p_member"][:10].max() > 0.9
    assert fit(doubted).stars["p_member"][:10].max() == 0


def test_a_field_sample_sets_the_fields_density(table):
    sample = cmdjax.simulate(stars=300, **CLUSTER, **SURVEY, field_fraction=1.0, seed=6)
    own, given = (
        cmdjax.prepare(table, cmdjax.FitOptions(field_sample=source)).stars.log_field
        for source in (None, sample)
    )
    member = np.asarray(table["true_member"])
    assert (given - own)[~member].mean() > (given - own)[member].mean() + 1
