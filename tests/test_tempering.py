"""The ladder of replicas, and bridge sampling, on densities whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from cmdjax.samplers.bridge import bridged_evidence
from cmdjax.samplers.ladder import Replicas, Rungs, evened, first_betas, temper
from cmdjax.samplers.seeds import key_of, new_seed
from cmdjax.stage import Stage

# Forty sd apart, and of different widths.
CENTRES, WIDTHS = np.array([[-1.0, 0.5, 0.0], [1.0, -0.5, 0.0]]), np.array([0.05, 0.03])
WEIGHTS = np.array([0.7, 0.3])


def parts(point):
    """A unit normal prior, and the likelihood that makes the posterior the mixture."""
    prior = jax.scipy.stats.norm.logpdf(point).sum()
    modes = jax.scipy.stats.norm.logpdf(point, CENTRES, WIDTHS[:, None]).sum(axis=1)
    return prior, jax.nn.logsumexp(modes + np.log(WEIGHTS)) - prior


@Stage
def run(seed, first, rungs, gain):
    def draw(replicas, key):
        replicas, swap_rates = temper(parts, replicas, rungs, 40, gain, key)
        return replicas, (replicas.point[0], swap_rates)

    return jax.lax.scan(draw, jax.tree.map(jnp.asarray, first), jax.random.split(key_of(seed), 500))


def test_swaps_alone_find_the_weights_of_separate_modes():
    rng, directions = np.random.default_rng(0), 0.05 * np.eye(3)
    rungs = Rungs(first_betas(), directions[:2], directions[2:])
    replicas, unevenness = Replicas.at(CENTRES[1], rungs), []
    for gain in (0.1, 0.02, 0.01):
        replicas, (_, swap_rates) = run(new_seed(rng), replicas, rungs, gain)
        unevenness.append(np.ptp(swap_rates.mean(axis=0)))
        rungs = rungs._replace(betas=evened(rungs.betas, np.mean(swap_rates, axis=0)))
    assert unevenness[-1] < unevenness[0] / 2

    draws = []
    for _ in range(12):
        replicas, (points, _) = run(new_seed(rng), replicas, rungs, 0.0)
        draws.append(points)
    points = np.concatenate(draws)
    second = points[:, 0] > 0
    assert second.mean() == pytest.approx(WEIGHTS[1], abs=0.05)
    assert [points[~second, 2].std(), points[second, 2].std()] == pytest.approx(WIDTHS, rel=0.1)


def test_bridge_sampling_integrates_a_skewed_density_with_two_modes():
    rng, shape = np.random.default_rng(0), stats.gamma(6)
    mode = (rng.random((4, 500)) < 0.3).astype(int)
    points = shape.rvs((4, 500, 5), rng) + 100 * mode[..., None]

    def log_density(x):
        near, far = (shape.logpdf(x - shift).sum(axis=-1) for shift in (0, 100))
        return 12.5 + np.logaddexp(np.log(0.7) + near, np.log(0.3) + far)

    found, error = bridged_evidence(log_density, points, log_density(points), mode, np.eye(5), rng)
    assert 0.003 < error < 0.05
    assert found == pytest.approx(12.5, abs=3 * error)
