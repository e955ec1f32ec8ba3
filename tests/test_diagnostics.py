"""Bulk ESS and R-hat against ArviZ."""

import arviz
import numpy as np
import pytest
from reference import assert_below
from scipy.signal import lfilter

from cmdjax.samplers.diagnostics import ess_bulk, r_hat

ONE_CHAIN = np.array([[1.0], [0.0], [0.0], [0.0]])


def chains(memory, draws=1000):
    return lfilter([1], [1, -memory], np.random.default_rng(3).normal(size=(4, draws)))


CHAINS = {
    "independent": chains(0.0),
    "slow": chains(0.9),
    "antithetic": chains(-0.3),
    "alternating": chains(-0.9),
    "odd length": chains(0.5, 501),
    "heavy tails": np.sinh(3 * chains(0.5)),
    "ties": chains(0.5).round(),
    "one chain apart": chains(0.5) + 3 * ONE_CHAIN,
    "one chain wide": chains(0.5) * (1 + 3 * ONE_CHAIN),
    "one chain stuck": chains(0.5) * (1 - ONE_CHAIN),
    "drifting": chains(0.5) + np.linspace(0, 3, 1000),
}


@pytest.mark.parametrize("name", CHAINS)
def test_ess_bulk(name):
    draws = CHAINS[name]
    assert_below(ess_bulk(draws) / arviz.ess(draws, method="bulk") - 1, 0.03, f"{name}, relative")


@pytest.mark.parametrize("name", CHAINS)
def test_r_hat(name):
    assert_below(r_hat(CHAINS[name]) - arviz.rhat(CHAINS[name]), 1e-4, name)


def test_a_fixed_parameter_has_neither():
    fixed = np.full((4, 100), 0.3)
    assert np.isnan(ess_bulk(fixed)) and np.isnan(r_hat(fixed))
