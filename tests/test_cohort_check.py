"""The estimate of what more cohorts would change, where a normal posterior gives the answer."""

from types import SimpleNamespace

import numpy as np
import pytest

from cmdjax.samplers import cohort_check

DIMENSIONS = 80


@pytest.fixture
def error_for(monkeypatch):
    """Log age is the first of many unit normals. More cohorts add ``gain`` to the log density."""
    monkeypatch.setattr(cohort_check, "with_more_cohorts", lambda _: "finer")
    monkeypatch.setattr(cohort_check, "parameters_at", lambda x, _: {"log_age": 9 + x[:, 0] / 20})

    def error(gain):
        def log_likelihoods(points, space):
            return gain(points.reshape(-1, DIMENSIONS))[:, None] * (space == "finer")

        rng = np.random.default_rng(0)
        finder = SimpleNamespace(log_likelihoods=log_likelihoods)
        return cohort_check.cohort_error(rng.normal(size=(2000, DIMENSIONS)), None, finder, rng)

    return error


@pytest.mark.parametrize("shift", [0.0, 0.5, 1.5])
def test_a_tilt_in_a_nuisance_parameter_does_not_hide_or_feign_one_in_age(error_for, shift):
    assert error_for(lambda x: shift * x[:, 0] + 1.8 * x[:, 1]) == pytest.approx(shift, abs=0.1)


def test_a_change_in_width_counts(error_for):
    assert error_for(lambda x: 1.8 * x[:, 1] - 0.4 * x[:, 0] ** 2) == pytest.approx(0.4, abs=0.1)


def test_a_change_too_large_to_estimate_is_never_accepted(error_for):
    assert error_for(lambda x: 10 * x[:, 1]) > cohort_check.COHORT_ERROR_LIMIT
