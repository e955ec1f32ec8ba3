"""Whole fits of simulated clusters, from Python."""

import _thread
import json
import signal
import threading

import arviz
import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpyro.infer.util import log_density

import cmdjax
from cmdjax.results import files
from cmdjax.samplers import run

TRUTH = {"log_age": 8.93, "feh": -0.11, "modulus_v": 11.7, "a_v": 0.35}
CLUSTER = {"log_age": 8.93, "feh": -0.11, "modulus_v": 11.7, "av": 0.35}


def fit(table, **options):
    return cmdjax.fit(table, progress=False, **options)


def deviations(result, truth=TRUTH):
    found = result.parameters
    return np.array([(found[name]["mean"] - x) / found[name]["sd"] for name, x in truth.items()])


@pytest.fixture(scope="module")
def ideal_table():
    # Its fit must be this process's first of its kind, whichever files ran before.
    jax.clear_caches()
    table = cmdjax.simulate(stars=120, **CLUSTER, turn_off=False, seed=1)
    table["id"] = ["=1+1", "-12 345", *map(str, table["id"][2:])]
    for band in "BVI":
        table[band][5] = np.nan
    table["B"][6] = np.nan
    return table


@pytest.fixture(scope="module")
def ideal(ideal_table):
    return fit(ideal_table, ideal=True)


def test_white_dwarfs_alone_give_the_age(ideal):
    assert ideal.converged
    assert np.abs(deviations(ideal)).max() < 3.5
    assert ideal.parameters["log_age"]["sd"] < 0.05
    assert all(ideal.parameters[name]["ess_bulk"] >= 1000 for name in TRUTH)


def test_every_row_keeps_its_place_and_gets_its_mass(ideal, ideal_table):
    stars = ideal.stars
    assert list(stars["id"]) == list(ideal_table["id"])
    assert np.flatnonzero(np.isnan(stars["mass"])).tolist() == [5]
    assert ideal.summary["n_stars"] == 119
    z = np.delete((stars["mass"] - ideal_table["true_mass"]) / stars["mass_sd"], 5)
    assert np.abs(z).max() < 4.5
    assert 0.4 < np.sqrt(np.mean(z**2)) < 1.6
    dwarfs = ideal_table["true_wd"]
    np.testing.assert_array_equal(stars["p_wd"] > 0.5, dwarfs)
    np.testing.assert_array_equal(np.isfinite(stars["wd_teff"]), dwarfs)
    assert (stars["wd_cooling_age"][dwarfs] < 10 ** (TRUTH["log_age"] + 0.1)).all()


def test_the_truth_is_never_read_and_a_seed_repeats(ideal, ideal_table):
    lying = ideal_table.copy()
    lying.meta["truth"] = {"log_age": 7.0}
    lying["true_mass"] = 1.0
    assert fit(lying, ideal=True).parameters == ideal.parameters


def test_a_similar_catalogue_compiles_nothing(ideal, compilations):
    table = cmdjax.simulate(stars=200, log_age=9.3, feh=0.1, modulus_v=10.0, av=0.1, seed=2)
    again = fit(table, ideal=True, seed=5, feh=(0, 0.3), av=(0.1, 0.1))
    assert compilations == []
    assert again.summary["seconds"]["compile"] == 0 < ideal.summary["seconds"]["compile"]
    assert np.abs(deviations(again, {"log_age": 9.3, "feh": 0.1, "a_v": 0.1})).max() < 3.5


def test_a_saved_fit_opens_whole(ideal, tmp_path):
    ideal.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(files.RESULT) - {
        "wd_ages.png",
        "ifmr.png",
    }
    assert json.loads((tmp_path / "summary.json").read_text()) == ideal.summary

    loaded = cmdjax.load(tmp_path)
    assert loaded.summary == ideal.summary
    assert all(loaded.groups[name].equals(group) for name, group in ideal.groups.items())
    assert json.loads(loaded.provenance["settings"])["seed"] == 0
    assert len(loaded.plot_cmd().collections) > 0

    posterior = arviz.from_netcdf(tmp_path / "posterior.nc")
    assert posterior.posterior["mass"].dims == ("chain", "draw", "star")
    ess = arviz.ess(posterior, var_names="feh")["feh"]
    assert ess == pytest.approx(ideal.parameters["feh"]["ess_bulk"], rel=0.02)
    assert pd.read_csv(tmp_path / "stars.csv")["id"][:2].tolist() == ["'=1+1", "-12 345"]


def test_arviz_takes_the_posterior_as_it_is(ideal):
    assert arviz.summary(ideal.posterior).loc["feh", "mean"] == pytest.approx(-0.11, abs=0.03)
    assert 0 < arviz.loo(ideal.posterior).p < 10


def test_a_notebook_shows_the_table_the_verdict_and_the_plot(ideal):
    summary = ideal.summary | {"warnings": ["Star <b>7</b> is odd."]}
    page = cmdjax.Fit(summary, ideal.groups, ideal.provenance)._repr_html_()
    assert all(x in page for x in ("<td>log_age</td>", "Converged", "image/png", "&lt;b&gt;7"))


def test_plots_take_and_return_axes(ideal):
    axes = pyplot.subplots(4, 4)[1]
    assert ideal.plot_corner(axes) is axes
    assert len(ideal.plot_trace(axes[0])[0].lines) == 4
    assert ideal.plot_residuals(axes[1, 0]) is axes[1, 0]
    with pytest.raises(cmdjax.InputError, match=r"shape \(4, 4\)"):
        ideal.plot_corner(axes[0])
    with pytest.raises(cmdjax.InputError, match="no wd_ages"):
        ideal.plot_wd_ages()


def test_an_interrupt_leaves_no_thread_at_work_and_the_next_fit_the_same(ideal, ideal_table):
    # A test run in the background starts out deaf to interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    before = threading.enumerate()
    threading.Timer(3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        fit(ideal_table, ideal=True, ess=100_000)
    # A thread that was only starting when the interrupt came ends a moment later.
    for thread in set(threading.enumerate()) - set(before):
        if thread.name.startswith("ThreadPool"):
            thread.join(10)
            assert not thread.is_alive()
    assert fit(ideal_table, ideal=True).parameters == ideal.parameters


def test_a_failed_save_leaves_the_old_result(ideal, tmp_path, monkeypatch):
    ideal.save(tmp_path, plots=False)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(cmdjax.InputError, match="already exists"):
        ideal.save(tmp_path)

    def full_disk(*_):
        raise OSError("no space")

    monkeypatch.setattr(files, "write_csv", full_disk)
    with pytest.raises(OSError, match="no space"):
        ideal.save(tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_plot_loses_no_draws(ideal, tmp_path, monkeypatch):
    monkeypatch.setattr("cmdjax.results.plots.draw", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="could not all be drawn"):
        ideal.save(tmp_path)
    assert cmdjax.load(tmp_path).summary == ideal.summary


def test_too_few_draws_do_not_pass_for_convergence(ideal_table, monkeypatch):
    monkeypatch.setattr(run, "DRAWS_PER_ESS_LIMIT", 0.1)
    monkeypatch.setattr(run, "_ATTEMPTS", 1)
    short = fit(ideal_table, ideal=True, ess=20_000)
    assert not short.converged
    assert "short of 20000" in short.warnings[0]
    assert "NOT CONVERGED" in repr(short)
    assert short.plot_cmd().get_title() == "NOT CONVERGED"


def test_a_prior_that_cuts_the_posterior_is_named(ideal_table):
    cut = fit(ideal_table, ideal=True, log_age=(8.0, 8.9))
    assert cut.groups["posterior"]["log_age"].max() <= 8.9 + 1e-6
    assert any("log_age runs into the edge of its prior" in text for text in cut.warnings)


def test_a_cluster_beyond_the_models_has_not_converged():
    rich = cmdjax.simulate(stars=150, **CLUSTER | {"feh": 0.5}, models="mist", seed=3)
    assert not fit(rich, ideal=True, ess=200).converged


@pytest.mark.slow
def test_a_fixed_value_stays_fixed(ideal_table):
    fixed = fit(ideal_table, ideal=True, av=(0.35, 0), modulus_v=(11.7, 0.2), ess=200)
    assert fixed.converged
    assert fixed.parameters["a_v"]["mean"] == pytest.approx(0.35)
    assert (fixed.parameters["a_v"]["sd"], fixed.parameters["a_v"]["r_hat"]) == (0, None)
    assert np.abs(deviations(fixed, {"log_age": 8.93, "modulus": 11.35})).max() < 3.5


def test_the_public_program_peaks_near_the_truth(ideal_table):
    prepared = cmdjax.prepare(ideal_table, cmdjax.FitOptions(ideal=True))

    @jax.jit
    def at(feh):
        sites = {"log_age": 8.93, "feh": feh, "modulus": 11.35, "a_v": 0.35, "wd_abundance_z": 0.0}
        return log_density(cmdjax.cluster_model, prepared[:2], {}, sites)[0]

    assert at(-0.11) > max(at(-0.16), at(-0.06)) + 10


@pytest.mark.slow
def test_compare_picks_the_models_that_made_the_stars(tmp_path):
    table = cmdjax.simulate(stars=250, **CLUSTER, imf="chabrier-2005", seed=3)

    def flat(mass):
        return mass**-0.8

    options = {"imf": [flat, "chabrier-2005"], "ideal": True, "ess": 400, "progress": False}
    result = cmdjax.compare(table, tmp_path, plots=False, **options)
    assert result.best == "chabrier-2005"
    assert "Chabrier 2005" in result.references
    worse, better = result.table
    assert worse["elpd_difference"] < -2 * worse["elpd_difference_error"] < 0
    # With the same parameters, the two scores differ by about the same amount.
    gap = worse["log_evidence"] - better["log_evidence"]
    assert gap == pytest.approx(worse["elpd_difference"], abs=3)
    spread = abs(worse["log_age"] - better["log_age"]) / 2**0.5
    saved = json.loads((tmp_path / "comparison.json").read_text())
    assert saved["spread"]["log_age"]["between_models"] == pytest.approx(spread)
    assert cmdjax.load(tmp_path / "flat").converged
    assert "flat" in result.plot().get_legend_handles_labels()[1]


def test_stars_beyond_the_tables_are_named():
    table = cmdjax.simulate(stars=250, **CLUSTER, ifmr="cummings-mist", wd_abundance=40.0, seed=1)
    result = fit(table, ideal=True, ifmr="cummings-mist", ess=100)
    stars = result.stars
    # That relation's data end at 7.2 Msun.
    beyond, within = (
        stars["mass"] - stars["mass_sd"] > 7.2,
        stars["mass"] + 3 * stars["mass_sd"] < 7.2,
    )
    assert beyond.any()
    assert stars["p_extrapolated"][beyond].min() > 0.5 > stars["p_extrapolated"][within].max()
    [warning] = [text for text in result.warnings if "relation is extrapolated" in text]
    assert all(name in warning for name in stars["id"][beyond])
