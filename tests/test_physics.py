"""White dwarfs' own age and fitted physics, in one fit; and pooling a relation."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import cmdjax
from cmdjax.batch import pooling

CLUSTER = {"stars": 300, "log_age": 8.7, "feh": -0.05, "modulus_v": 9.5, "av": 0.2, "max_snr": 100}
PHYSICS = {"wd_log_age": 8.7 + np.log10(1.2), "wd_upper_mass": 7.5, "imf_slope": 1.7}


@pytest.fixture(scope="module")
def table():
    relation = {"ifmr": "linear", "ifmr_coefficients": (0.66, 0.08)}
    return cmdjax.simulate(**CLUSTER, **PHYSICS, **relation, wd_abundance=2.0)


@pytest.fixture(scope="module")
def result(table):
    priors = {"wd_upper_mass": (8, 1.5), "imf_slope": (2.35, 1), "ifmr": "linear"}
    return cmdjax.fit(table, ideal=True, wd_age=True, ess=300, progress=False, **priors)


@pytest.mark.parametrize(
    ("name", "truth", "widest"),
    [
        ("wd_log_age_difference", np.log10(1.2), 0.025),
        ("ifmr_intercept", 0.66, 0.02),
        ("ifmr_slope", 0.08, 0.02),
        ("wd_upper_mass", 7.5, 1.0),
        ("imf_slope", 1.7, 0.3),
    ],
)
@pytest.mark.slow
def test_what_was_put_in_is_recovered(result, name, truth, widest):
    assert result.converged
    found = result.parameters[name]
    assert abs(found["mean"] - truth) < 3 * found["sd"] < 3 * widest


@pytest.mark.slow
def test_each_white_dwarf_gives_an_age_by_itself(result, table, tmp_path):
    dwarfs = result.stars[table["true_wd"]]
    low, middle, high = (dwarfs[f"wd_log_age_q{x}"] for x in (16, 50, 84))
    assert 0.45 < np.mean((low < PHYSICS["wd_log_age"]) & (PHYSICS["wd_log_age"] < high)) < 0.95
    assert np.median(middle) == pytest.approx(PHYSICS["wd_log_age"], abs=0.03)
    assert np.median(high - low) > 2 * result.parameters["wd_log_age"]["sd"]
    assert np.isnan(result.stars["wd_log_age_q50"][~table["true_wd"]]).all()
    result.save(tmp_path)
    assert {"wd_ages.png", "ifmr.png"} <= {path.name for path in tmp_path.iterdir()}


class ExactBatch(dict):
    """Stands in for fits whose likelihoods are normal, so that the pooled answer is known."""

    def __init__(self, likelihoods, folder, own_options, **_):
        self.directory, self.rows = folder, {name: {"reason": ""} for name in likelihoods}
        for name, (mean, covariance) in likelihoods.items():
            prior = own_options[name]["ifmr_prior"].values() if own_options else PRIOR
            draws = np.random.default_rng(0).multivariate_normal(
                *product(prior, (mean, covariance)), 20_000
            )
            posterior = xr.Dataset(
                {"ifmr_intercept": ("draw", draws[:, 0]), "ifmr_slope": ("draw", draws[:, 1])}
            )
            self[name] = SimpleNamespace(groups={"posterior": posterior})


PRIOR = np.array([0.72, 0.11]), np.diag([0.1, 0.05]) ** 2


def product(*normals):
    covariance = np.linalg.inv(sum(np.linalg.inv(c) for _, c in normals))
    return covariance @ sum(np.linalg.solve(c, mean) for mean, c in normals), covariance


def test_pooling_multiplies_the_clusters_likelihoods_and_counts_the_prior_once(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(pooling, "fit_batch", ExactBatch)
    likelihoods = {
        "young": ([0.5, 0.2], 0.01 * np.array([[4, -1.9], [-1.9, 1]])),
        "old": ([0.6, 0.0], 0.01 * np.array([[1, 0.9], [0.9, 1]])),
        "poor": ([0.9, 0.1], np.eye(2)),
    }
    pooled = cmdjax.pool_ifmr(likelihoods, tmp_path, plots=False, progress=False)
    mean, covariance = product(PRIOR, *likelihoods.values())
    assert pooled.converged
    np.testing.assert_allclose([x["mean"] for x in pooled.parameters.values()], mean, atol=0.002)
    np.testing.assert_allclose(pooled.summary["covariance"], covariance, rtol=0.08, atol=2e-5)
