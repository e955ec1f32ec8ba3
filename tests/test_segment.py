"""The closed-form integral along a segment, against SciPy's quadrature."""

from itertools import product

import jax
import numpy as np
import pytest
from reference import assert_below
from scipy.integrate import quad

from cmdjax.model import segment

ALONG, ACROSS = np.array([2.0, -1.0, 2.0]) / 3, np.array([1.0, 2.0, 0.0]) / 5**0.5
LENGTHS = (0.0, 1e-4, 0.02, 0.3, 2.0, 15.0, 300.0)
# A point on the segment, and how many sd further along its line the star lies.
PLACES = ((0, -300), (0, -30), (0, -8.1), (0, -7.9), (0, -2), (0, 0), (0.3, 0), (0.5, 0), (1, 0))
PLACES += ((1, 1), (1, 5), (1, 12), (1, 100))
CASES = list(product(LENGTHS, PLACES, (0.0, -0.4, 2.0)))
OFFSET = np.transpose([(t * n + past) * ALONG + 1.5 * ACROSS for n, (t, past), _ in CASES])
DIRECTION = np.transpose([length * ALONG for length, _, _ in CASES])
SLOPE = np.array([slope for *_, slope in CASES])
NEAR = np.array([abs(past) <= 12 for _, (_, past), _ in CASES])

precisions = pytest.mark.parametrize("x64", [False, True], ids=["float32", "float64"])


def integral(case, power=0, upto=1.0):
    """The log of the integrand's peak, and the integral of t^power times it over that peak."""
    offset, direction, slope = OFFSET[:, case], DIRECTION[:, case], SLOPE[case]
    linear, square = offset @ direction + slope, direction @ direction
    peak = np.clip(linear / max(square, 1e-30), 0, 1)
    top = linear * peak - square * peak**2 / 2
    breaks = peak + np.outer([-1, 1], np.geomspace(1e-5, 0.1, 5)).ravel()
    area, _ = quad(
        lambda t: t**power * np.exp(linear * t - square * t * t / 2 - top),
        0,
        upto,
        points=breaks[(breaks > 0) & (breaks < upto)],
        epsabs=1e-14,
        limit=200,
    )
    return top - offset @ offset / 2, area


@pytest.fixture(scope="module")
def moments():
    """The log integral, and the means of t and of t^2."""
    table = np.array([[integral(case, n) for case in range(len(CASES))] for n in range(3)])
    top, areas = table[0, :, 0], table[..., 1]
    return top + np.log(areas[0]), areas[1] / areas[0], areas[2] / areas[0]


@precisions
def test_log_integral(moments, x64):
    with jax.enable_x64(x64):
        found = np.asarray(jax.jit(segment.log_integral)(OFFSET, DIRECTION, SLOPE))
    error = found - moments[0]
    assert_below(error[NEAR], 1e-3, "within 12 sd")
    assert_below((error / moments[0])[~NEAR], 1e-5, "far tails, relative")


@precisions
def test_gradient(moments, x64):
    _, mean, square = moments
    expected = (mean * DIRECTION - OFFSET, mean * OFFSET - square * DIRECTION, mean)
    gradient = jax.grad(lambda *geometry: segment.log_integral(*geometry).sum(), (0, 1, 2))
    with jax.enable_x64(x64):
        found = np.vstack(jax.jit(gradient)(OFFSET, DIRECTION, SLOPE))
    expected = np.vstack(expected)
    error = np.abs(found - expected).max(axis=0) / (1 + np.abs(expected).max(axis=0))
    assert_below(error[NEAR], 5e-3, "within 12 sd, relative")
    assert_below(error[~NEAR], 2e-2, "far tails, relative")


@precisions
def test_quantile_inverts_the_distribution_of_position(x64):
    probability = np.array([0.001, 0.2, 0.5, 0.9, 0.999])
    with jax.enable_x64(x64):
        where = jax.jit(segment.position)(OFFSET, DIRECTION, SLOPE)
        t = np.asarray(jax.jit(segment.quantile)(where, probability[:, None]), float)
    assert ((t >= 0) & (t <= 1)).all()
    reached = [
        [integral(case, upto=end)[1] for end in (*t[:, case], 1.0)] for case in range(len(CASES))
    ]
    reached = np.array(reached)
    assert_below(reached[:, :-1] / reached[:, -1:] - probability, 0.01, "probability")
