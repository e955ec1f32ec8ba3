"""Whole fits with the hierarchical model."""

import numpy as np
import pytest

import cmdjax
from cmdjax.samplers import cohort_check, independence, run, tempering

pytestmark = pytest.mark.slow

CLUSTER = {"log_age": 8.8, "feh": 0.0, "modulus_v": 10.0, "av": 0.0, "max_snr": 30}
KNOWN = {"feh": (0, 0), "modulus_v": (10, 0), "av": (0, 0), "ideal": True, "progress": False}
LOSSES = {
    "pareto": (2.5, 1.2),
    "completeness": {"B": (12.6, 0.4), "V": (12.4, 0.4), "I": (12, 0.4)},
}


@pytest.fixture(scope="module")
def spread_table():
    return cmdjax.simulate(stars=40, **CLUSTER, **LOSSES, age_spread=0.08)


@pytest.fixture(scope="module")
def spread(spread_table):
    return cmdjax.fit(spread_table, **KNOWN, **LOSSES, age_spread=True, sampler="independence")


def test_an_age_spread_and_the_unseen_stars_are_recovered(spread, spread_table, tmp_path):
    assert spread.converged
    truth = spread_table.meta["truth"] | {"log_age_spread": 0.08}
    for name in ("log_age", "log_age_spread", "unseen_stars", "total_mass"):
        row = spread.parameters[name]
        assert abs(row["mean"] - truth[name]) < 3 * row["sd"] < 2 * truth[name]
        assert name in repr(spread)
    z = (spread.stars["log_age"] - spread_table["true_log_age"]) / spread.stars["log_age_sd"]
    assert 0.5 < np.sqrt(np.nanmean(z**2)) < 1.5

    spread.save(tmp_path)
    assert (tmp_path / "residuals.png").exists()
    assert cmdjax.load(tmp_path).groups["posterior"]["star_log_age"].dims == (
        "chain",
        "draw",
        "star",
    )


def test_the_gibbs_sampler_agrees_with_the_fast_path(spread, spread_table):
    gibbs = cmdjax.fit(
        spread_table, **KNOWN, **LOSSES, age_spread=True, sampler="metropolis", ess=200
    )
    for name in ("log_age", "log_age_spread", "total_mass"):
        found, expected = gibbs.parameters[name], spread.parameters[name]
        assert found["mean"] == pytest.approx(expected["mean"], abs=0.25 * expected["sd"])
        assert found["sd"] == pytest.approx(expected["sd"], rel=0.2)
    shift = (gibbs.stars["log_age"] - spread.stars["log_age"]) / spread.stars["log_age_sd"]
    assert np.nanmax(np.abs(shift)) < 0.4


def test_a_fit_that_depends_on_its_age_nodes_has_not_converged(spread_table, monkeypatch):
    monkeypatch.setattr(cohort_check, "MOST_AGE_NODES", 9)
    monkeypatch.setattr(run, "cohort_error", lambda *_: 0.7)
    monkeypatch.setattr(independence, "_MOST_ROUNDS", 2)
    result = cmdjax.fit(
        spread_table, **KNOWN, **LOSSES, age_spread=True, sampler="independence", ess=100
    )
    assert not result.converged
    assert "age nodes" in result.warnings[0]


@pytest.mark.parametrize("further", [[{"share": 0.6, "log_age": 8.6}], []], ids=["two", "one"])
def test_the_evidence_counts_the_populations(further, tmp_path, monkeypatch):
    if not further:
        # A population too many mixes slowly, and the evidence does not need it to converge.
        monkeypatch.setattr(run, "_ATTEMPTS", 1)
        monkeypatch.setattr(run, "_LOWEST_CAP", 200)
    table = cmdjax.simulate(stars=100, **CLUSTER, limits=("V", 0, 13), populations=further)
    result = cmdjax.fit(table, **KNOWN, populations=2, ess=300 if further else 20)
    one, two = (row["log_evidence"] for row in result.summary["population_counts"])
    assert (two > one + 3) if further else (one > two + 1)
    assert any("favours --populations 1" in text for text in result.warnings) == (not further)
    if further:
        assert result.converged
        truth = {"log_age": 8.6, "log_age_2": 8.8, "log_age_difference_2": 0.2, "share_1": 0.6}
        for name, true in truth.items():
            row = result.parameters[name]
            assert abs(row["mean"] - true) < 3 * row["sd"] < 0.4
        younger = result.stars["p_population_1"]
        np.testing.assert_allclose(younger + result.stars["p_population_2"], 1)
        sure = np.abs(younger - 0.5) > 0.49
        assert sure.sum() > 10
        assert np.mean((younger[sure] > 0.5) == (table["true_population"][sure] == 2)) > 0.95
        result.save(tmp_path)
        assert (tmp_path / "corner.png").exists()


def test_tempering_samples_the_ordinary_model(monkeypatch):
    monkeypatch.setattr(tempering, "_TUNING", ((4, 0.8), (4, 0.3)))
    monkeypatch.setattr(tempering, "_MOVES_PER_DRAW", 2)
    table = cmdjax.simulate(stars=100, **CLUSTER, limits=("V", 0, 13))
    plain, tempered = (
        cmdjax.fit(table, **KNOWN, sampler=x, ess=200) for x in ("nuts", "tempering")
    )
    found, expected = tempered.parameters["log_age"], plain.parameters["log_age"]
    assert found["mean"] == pytest.approx(expected["mean"], abs=0.3 * expected["sd"])
    assert found["sd"] == pytest.approx(expected["sd"], rel=0.25)
    assert 0.1 < tempered.groups["sample_stats"]["swap_rate"].mean() < 1
