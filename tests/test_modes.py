"""The climb finds modes that the search's candidates do not lead to."""

import numpy as np
import pytest

import cmdjax
from cmdjax.samplers.run import find_start

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("many", [5000, 500], ids=["all stars", "a sample first"])
def test_a_second_ridge_in_metallicity_is_found(shared, many, monkeypatch):
    """Chains that wandered there spent a third of their time at [Fe/H] +0.2."""
    monkeypatch.setattr("cmdjax.samplers.modes._MANY_STARS", many)
    monkeypatch.setattr("cmdjax.samplers.modes._SAMPLED_STARS", 200)
    options = cmdjax.FitOptions()
    prepared = cmdjax.prepare(shared / "clusters/survey/Trumpler_19_data_stars.csv", options)
    modes = find_start(prepared, options, np.random.default_rng(0), lambda *_: None).modes
    poorer, *_, richer = sorted(mode.centre[1] for mode in modes)
    assert poorer < 0 < 0.15 < richer


def test_m_dwarfs_that_uncalibrated_models_miss_do_not_outvote_the_turn_off(monkeypatch):
    monkeypatch.setattr("cmdjax.preparation.load_calibration", lambda _: {})
    survey = {"bands": ("G_BP", "G", "G_RP"), "snr_magnitude": 26.0, "limits": ("G", 0, 19)}
    survey |= {"parallax_error": 5.0, "binary_fraction": 0.3, "field_fraction": 0.05}
    table = cmdjax.simulate(stars=250, log_age=9.07, feh=0.0, modulus_v=7.0, av=0.25, **survey)
    too_red = np.interp(table["true_mass"], [0.15, 0.6], [0.6, 0.0])
    table["G_BP"] -= too_red
    table["G_RP"] += too_red / 3
    options = cmdjax.FitOptions()
    start = find_start(cmdjax.prepare(table, options), options, np.random.default_rng(0), print)
    np.testing.assert_allclose(start.modes[0].centre[:2], [9.07, 0.0], atol=0.2)
