"""Completeness and correlations as users give them, the refusals, and the simulated cases."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import cmdjax
from cmdjax.catalog.curves import read_curves
from cmdjax.cli.arguments import parse

CLUSTER = {"log_age": 9.0, "feh": 0.0, "modulus_v": 10.0, "av": 0.1}
MAGNITUDES = np.arange(14, 22.01, 0.25)
SEEN = expit((18 - MAGNITUDES) / 0.5)


def artificial_stars(lost):
    rng = np.random.default_rng(0)
    put_in = rng.uniform(14, 22, 100_000)
    found = np.where(rng.random(len(put_in)) < expit((18 - put_in) / 0.5), put_in, lost)
    return {"V_in": put_in, "V_OUT": found}


@pytest.mark.parametrize(
    "columns",
    [
        {"mag": MAGNITUDES, "V": SEEN},
        {"Magnitude": MAGNITUDES[::-1], "v": 100 * SEEN[::-1]},
        {"Vmag": MAGNITUDES, "Completeness": [f"{x:.1%}" for x in SEEN]},
        {"B": MAGNITUDES, "V": MAGNITUDES, "V_completeness": SEEN},
        artificial_stars(np.nan),
        artificial_stars(99.999),
    ],
)
def test_every_form_of_completeness_gives_the_same_curve(columns, tmp_path):
    pd.DataFrame(columns).to_csv(tmp_path / "seen.csv", index=False)
    curves, at = read_curves(tmp_path / "seen.csv"), np.linspace(10, 30, 100)
    assert list(curves) == ["V"]
    np.testing.assert_allclose(
        curves["V"].at(at), read_curves({"V": (18, 0.5)})["V"].at(at), atol=0.04
    )
    assert curves["V"].of_true_magnitude == ("V_in" in columns)


@pytest.fixture(scope="module")
def table():
    return cmdjax.simulate(stars=60, **CLUSTER)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"completeness": {"R": (20, 0.3)}}, "names R"),
        ({"completeness": {"V": (20, 0)}}, "width above 0"),
        ({"completeness": {"V": 20}}, "half are seen"),
        ({"completeness": {"V": (12, 0.2)}}, "chance under"),
        ({"completeness": {}}, "at least one band"),
        ({"completeness": "absent.csv"}, "absent.csv"),
        ({"completeness": pd.DataFrame({"x": [1, 2], "y": [1, 0]})}, "It has x, y"),
        ({"completeness": pd.DataFrame({"mag": [18, 18], "V": [1, 0]})}, "its own mag"),
        ({"completeness": pd.DataFrame({"mag": [18, 19], "V": [1, -1]})}, "from 0 to 1"),
        ({"completeness": pd.DataFrame({"V_in": [18.0] * 300, "V_out": 18.0})}, "lost ones too"),
        ({"completeness": pd.DataFrame({"mag": [17, 18, 19], "V": [99.99, 1, 0.5]})}, "blank"),
        ({"correlation": {"B,V": 0.9, "V,I": 0.9}}, "not positive definite"),
        ({"correlation": {"B,R": 0.5}}, "two of B, V, I"),
        ({"correlation": {"B,V": 0.5, "V,B": 0.4}}, "each pair once"),
        ({"correlation": np.eye(2)}, "symmetric matrix"),
        ({"correlation": "yes"}, "needs pairs"),
        ({"pareto": (1.0, 0.8)}, "above 1"),
        ({"pareto": (2.5, 0.01)}, "lightest mass within"),
        ({"age_prior": (9, 1, 5, 0.1)}, "needs --age-spread"),
        ({"age_spread": True, "age_prior": (9, 0, 5, 0.1)}, "above 0"),
        ({"age_spread": True, "age_prior": (1e9, 1, 5, 0.1)}, "mu_0 between"),
        ({"age_spread": True, "sampler": "joint-nuts"}, "Use nuts"),
        ({"populations": 2, "sampler": "metropolis"}, "Use nuts"),
        ({"populations": 9}, "from 1 to 3"),
        ({"own_distances": True}, "--populations 2"),
        ({"populations": 2, "log_age": (9, 9), "feh": (0, 0)}, "left free"),
    ],
)
def test_refusals_name_their_cause(table, options, cause):
    with pytest.raises(cmdjax.InputError, match=cause):
        cmdjax.fit(table, progress=False, **options)


def test_flags_and_a_config_file_agree(tmp_path):
    flags = "--age-spread --correlation B,V=0.6 --correlation V,I=-0.3 --populations 2"
    (tmp_path / "fit.toml").write_text(
        'age-spread = true\ncorrelation = { "B,V" = 0.6, "V,I" = -0.3 }\npopulations = 2\n'
        'completeness = "seen.csv"'
    )
    command = ["fit", "stars.csv", "-o", "out"]
    typed = parse([*command, *flags.split(), "--completeness", str(tmp_path / "seen.csv")])
    assert typed == parse([*command, "--config", str(tmp_path / "fit.toml")])
    given = parse([*command, "--correlation", "fit", "--completeness", "V=18,0.5"])
    assert given["correlation"] == "fit"
    assert read_curves(given["completeness"])["V"].at(18.0) == pytest.approx(0.5)


def test_simulated_ages_masses_and_populations():
    table = cmdjax.simulate(
        stars=1500, **CLUSTER, age_spread=0.05, pareto=(2.5, 0.8),
        populations=[{"share": 0.4, "log_age": 8.0, "modulus_v": 12.0}],
    )  # fmt: skip
    first, second = (table[table["true_population"] == number] for number in (1, 2))
    assert (len(first), len(second)) == (900, 600)
    for stars, age in ((first, 9.0), (second, 8.0)):
        assert stats.kstest(stars["true_log_age"], stats.norm(age, 0.05).cdf).pvalue > 0.001
    light = first["true_mass"][first["true_mass"] < 1.6]
    assert stats.kstest(light, stats.truncpareto(1.5, 2.0, scale=0.8).cdf).pvalue > 0.001
    assert first["true_mass"].max() < 2.8 < second["true_mass"].max()
    assert not table["true_wd"].any()


def test_simulated_errors_are_correlated_and_stars_are_lost():
    options = {"stars": 4000, "pareto": (2.5, 0.8), "max_snr": 20, **CLUSTER}
    table = cmdjax.simulate(**options, correlation={"B,V": 0.6, "V,I": -0.3})
    models, cluster = cmdjax.load_models("parsec", "BVI"), cmdjax.Cluster(9.0, 0.0, 9.9, 0.1)
    true = cmdjax.magnitudes(np.asarray(table["true_mass"]), cluster, models)
    found = np.corrcoef(np.array([table[band] for band in "BVI"]) - true.T)
    np.testing.assert_allclose(found[np.triu_indices(3, 1)], [0.6, 0, -0.3], atol=0.05)

    curves = {"B": (15.0, 0.5), "V": (15.0, 0.3), "I": (14.0, 0.3)}
    thinned = cmdjax.simulate(**options, completeness=curves, seed=1)
    missed = np.array(
        [expit((table[band] - half) / width) for band, (half, width) in curves.items()]
    )
    lost, unseen = missed.prod(axis=0).mean(), thinned.meta["truth"]["unseen_stars"]
    assert unseen / (unseen + len(thinned)) == pytest.approx(lost, abs=0.03)
    only_b = (missed[0].mean() - lost) / (1 - lost)
    assert np.isnan(thinned["B"]).mean() == pytest.approx(only_b, abs=0.03)
    mean_mass = thinned.meta["truth"]["total_mass"] / (unseen + len(thinned))
    assert mean_mass == pytest.approx(table["true_mass"].mean(), rel=0.02)


def prepared(table, completeness):
    return cmdjax.prepare(table, cmdjax.FitOptions(ideal=True, completeness=completeness))


def test_odd_gaps_do_not_loosen_the_rule_for_listing_a_star():
    curves = {"V": (20.0, 0.5), "I": (21.0, 0.5)}
    table = cmdjax.simulate(stars=900, **CLUSTER, completeness=curves)
    assert not prepared(table, curves).problem.completeness.required[1]
    assert prepared(table, curves).fitted.all()

    table = table[np.isfinite(table["V"])]
    table.sort("V")
    odd = np.r_[:3, np.flatnonzero(table["V"] > 19.4)[:60:3]]
    table["V"][odd] = np.nan
    for given in (curves, {"V": curves["V"]}):
        problem, stars, catalog, fitted, _ = prepared(table, given)
        assert problem.completeness.required[1]
        assert np.flatnonzero(~fitted).tolist() == odd[3:].tolist()
        assert not stars.missed[1].any()
        assert any("listed if it is seen in V" in note for note in catalog.notes)


def test_a_curve_in_one_band_loses_whole_stars():
    table = cmdjax.simulate(stars=300, **CLUSTER, completeness={"V": (19.0, 0.3)})
    assert np.isfinite(table["V"]).all()
    assert table["B"].max() < 24 and table.meta["truth"]["unseen_stars"] > 300


def test_losses_that_strike_all_bands_count_once_and_other_bands_are_ignored(table):
    stars = pd.DataFrame(artificial_stars(99.999)) + 9
    joint = stars.assign(B_in=stars["V_in"] + 1, B_out=stars["V_OUT"] + 1)
    deep = stars.assign(R_in=stars["V_in"], R_out=stars["V_in"])
    alone, *others = (prepared(table, x).problem.completeness.chance for x in (stars, joint, deep))
    assert alone[:, 1].min() < 0.1
    for chance in others:
        np.testing.assert_array_equal(chance, alone)


def test_stars_too_faint_for_the_limits_band_are_placed_beyond_those_that_have_it():
    table = cmdjax.simulate(stars=300, **CLUSTER, limits=("V", 0, 21), wd_abundance=0.0)
    true = np.array(table["V"])
    table["V"][true > 19] = np.nan
    stars = prepared(table, None).stars
    assert np.abs(stars.brightness - true).max() < 0.4
