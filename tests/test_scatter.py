"""The scatters' coordinates change the chains' paths, and not the prior."""

import jax
import numpy as np
import pytest
from scipy.stats import norm

import cmdjax
from benchmarks import clusters
from cmdjax.model.priors import BAND_SCATTER, GREY_SCATTER
from cmdjax.model.selection import MAGNITUDE_BINS
from cmdjax.samplers import scatter


def test_the_sites_are_still_independent_unit_normals():
    steps = np.linspace(-9, 9, 361)
    grid = [np.tile(x.reshape(-1, 1), MAGNITUDE_BINS) for x in np.meshgrid(steps, steps)]
    band, grey, log_jacobian = jax.device_get(jax.jit(jax.vmap(scatter.unit_normals))(*grid))
    z = np.array([band[:, 0], grey[:, 0]], float)
    weights = np.exp(norm.logpdf(z).sum(axis=0) + log_jacobian / MAGNITUDE_BINS) * 0.05**2
    assert weights.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(z @ weights, 0, atol=1e-4)
    np.testing.assert_allclose(weights * z @ z.T, np.eye(2), atol=1e-4)


@pytest.mark.parametrize("level", [0.005, 0.04, 0.15])
def test_coordinates_give_the_band_scatter_asked_for(level):
    band, grey, _ = jax.jit(scatter.unit_normals)(*scatter.coordinates_of(level))
    np.testing.assert_allclose(BAND_SCATTER.value(band), level, rtol=1e-4)
    np.testing.assert_allclose(GREY_SCATTER.value(grey), GREY_SCATTER.median, rtol=0.25)


@pytest.mark.slow
def test_a_wide_sequence_in_one_colour_needs_few_draws(shared):
    """In the scatters' own logs, it took 1,400."""
    fit = cmdjax.fit(clusters.catalog("praesepe"), progress=False)
    assert fit.converged
    assert fit.groups["posterior"].sizes["draw"] < 700
