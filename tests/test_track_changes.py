"""The samplers with latent masses, where stars also change track and membership."""

import numpy as np
import pytest

import cmdjax
from cmdjax.grids import Detail
from cmdjax.model import problem


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["joint-nuts", "metropolis"])
def test_states_and_masses_agree_with_nuts(sampler, monkeypatch):
    # Six mass ratios in place of 32, for speed.
    monkeypatch.setitem(problem._COUNTS, Detail.FULL, problem._COUNTS[Detail.COARSE])
    cluster = {"log_age": 9.0, "feh": -0.1, "modulus_v": 12.5, "av": 0.3, "max_snr": 30}
    mixed = {"binary_fraction": 0.4, "field_fraction": 0.15, "db_fraction": 0.3}
    table = cmdjax.simulate(stars=40, **cluster, **mixed, turn_off=False, wd_abundance=3.0, seed=2)
    priors = {"log_age": (9.0, 9.0), "feh": (-0.1, 0), "av": (0.3, 0.1)}
    reference, result = (
        cmdjax.fit(table, sampler=name, ess=400, progress=False, model_error=False, **priors)
        for name in ("nuts", sampler)
    )
    assert result.converged
    for name in ("modulus", "a_v", "db_fraction", "field_fraction"):
        ours, theirs = result.parameters[name], reference.parameters[name]
        assert ours["mean"] == pytest.approx(theirs["mean"], abs=0.3 * theirs["sd"]), name
    for name in ("p_member", "p_binary", "p_wd", "p_db"):
        np.testing.assert_allclose(result.stars[name], reference.stars[name], atol=0.13)
    member = reference.stars["p_member"] > 0.5
    ours, theirs = result.stars[member], reference.stars[member]
    assert np.abs((ours["mass"] - theirs["mass"]) / theirs["mass_sd"]).max() < 0.3
