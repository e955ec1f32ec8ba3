"""Jumps between modes leave the posterior as it is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.modes import Mode

COUNT = 20_000


def jumped(jumps, log_density, points):
    def one(point, key):
        return jax.tree.map(jnp.asarray, jumps).make(log_density, point, log_density(point), key)

    return np.asarray(jax.jit(jax.vmap(one))(points, jax.random.split(jax.random.key(0), COUNT)))


def test_modes_get_their_weights():
    centres, weights = np.array([[0.0, 0.0], [9.0, 1.0], [-8.0, 3.0]]), np.array([0.6, 0.3, 0.1])
    jumps = Jumps.between([Mode(centre, np.eye(2)) for centre in centres], 1)._replace(per_draw=20)

    def log_density(point):
        return jax.nn.logsumexp(np.log(weights) - 0.5 * ((point - centres) ** 2).sum(axis=1))

    points = jumped(jumps, log_density, np.random.default_rng(0).normal(size=(COUNT, 2)))
    assert np.bincount(jumps.nearest(points)) / COUNT == pytest.approx(weights, abs=0.015)


def test_stations_move_points_along_a_curved_ridge_and_keep_its_distribution():
    x, off = np.random.default_rng(1).normal(size=(2, COUNT))
    points = np.column_stack([x, x**2 + 0.5 * off])
    jumps = Jumps.along_ridge([Mode(np.zeros(2), np.eye(2))], 1, points.reshape(4, -1, 2))
    x, y = jumped(jumps, lambda p: -0.5 * p[0] ** 2 - 2 * (p[1] - p[0] ** 2) ** 2, points).T
    assert np.corrcoef(x, points[:, 0])[0, 1] < 0.7
    assert min(stats.kstest(z, "norm").pvalue for z in (x, 2 * (y - x**2))) > 0.001
