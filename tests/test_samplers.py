"""Four samplers, one posterior."""

import jax
import numpy as np
import pytest
from numpyro.handlers import substitute, trace
from numpyro.infer import MCMC
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import logsumexp

import cmdjax
from benchmarks import agreement, calibration
from cmdjax.samplers import independence
from cmdjax.samplers.blocked_kernel import BlockedMetropolis
from cmdjax.samplers.metropolis import MetropolisChains
from cmdjax.samplers.run import find_start

OPTIONS = {**calibration.PRIORS, "ideal": True}
TRUTH = {"log_age": 9.0, "feh": -0.1, "modulus_v": 12.5}


@pytest.fixture(scope="module")
def table():
    return cmdjax.simulate(**calibration.SURVEY, **TRUTH, av=0.3, wd_abundance=4.0, seed=3)


def fit(table, **options):
    return cmdjax.fit(table, progress=False, **OPTIONS | options)


@pytest.fixture(scope="module")
def reference(table):
    return fit(table, ess=2000)


@pytest.mark.parametrize(
    "sampler", [pytest.param("joint-nuts", marks=pytest.mark.slow), "metropolis", "independence"]
)
def test_each_sampler_agrees_with_nuts(table, reference, sampler, tmp_path):
    result = fit(table, sampler=sampler, ess=1500)
    assert result.converged
    assert result.summary["sampler"] == sampler
    for shift, ratio in agreement.differences(result, reference):
        assert np.abs(shift).max() < 0.2
        assert np.abs(ratio - 1).max() < 0.15
    np.testing.assert_allclose(result.stars["p_wd"], table["true_wd"], atol=0.01)
    result.save(tmp_path, plots=False)
    assert cmdjax.load(tmp_path).summary == result.summary


@pytest.mark.slow
def test_decorrelation_is_what_makes_metropolis_mix(table):
    def ess_per_draw(result):
        return result.parameters["modulus_v"]["ess_bulk"] / result.groups["posterior"]["feh"].size

    off, on = (fit(table, sampler="metropolis", decorrelation=x, ess=100) for x in (False, True))
    assert ess_per_draw(on) > 5 * ess_per_draw(off)


@pytest.mark.slow
def test_the_kernel_runs_under_numpyros_own_driver(table, reference):
    options, rng = cmdjax.FitOptions(**OPTIONS), np.random.default_rng(0)
    chains = MetropolisChains(find_start(cmdjax.prepare(table, options), options, rng, print), rng)
    mcmc = MCMC(
        BlockedMetropolis(*chains.target), num_warmup=200, num_samples=3000, progress_bar=False
    )
    mcmc.run(jax.random.key(0), init_params=chains.points[0])
    feh, expected = mcmc.get_samples()[:, 1], reference.parameters["feh"]
    assert feh.mean() == pytest.approx(expected["mean"], abs=0.3 * expected["sd"])
    assert feh.std() == pytest.approx(expected["sd"], rel=0.2)


def test_a_poor_proposal_hands_over_to_nuts_and_says_so(table, reference, monkeypatch):
    def too_narrow(proposal, *_):
        return proposal._replace(axes=proposal.axes / 3, whitening=proposal.whitening * 3)

    monkeypatch.setattr(independence, "refit", too_narrow)
    result = fit(table, sampler="independence")
    assert result.converged
    assert (result.summary["sampler"], result.summary["evidence"]) == ("nuts", None)
    assert any("these draws are from NUTS" in text for text in result.warnings)
    assert np.abs(agreement.differences(result, reference)[0][1] - 1).max() < 0.15


@pytest.mark.slow
def test_the_evidence_equals_quadrature(table):
    """The modulus and the white dwarfs' abundance are free."""
    fixed = {"log_age": (9.0, 9.0), "feh": (-0.1, 0), "av": (0.3, 0)}
    result = fit(table, sampler="independence", **fixed)
    assert result.converged
    assert result.parameters["a_v"]["mean"] == pytest.approx(0.3)
    assert (result.parameters["a_v"]["sd"], result.parameters["a_v"]["r_hat"]) == (0, None)
    prepared = cmdjax.prepare(table, cmdjax.FitOptions(**OPTIONS | fixed))

    def at(point):
        sites = {"modulus_v": point[0], "wd_abundance_z": point[1]}
        return log_density(cmdjax.cluster_model, prepared[:2], {}, sites)[0]

    axes = np.linspace(12.42, 12.58, 65), np.linspace(-1.5, 2.5, 41)
    grid = np.stack(np.meshgrid(*axes), axis=-1)
    values = np.array(jax.lax.map(at, grid.reshape(-1, 2)), float).reshape(grid.shape[:2])
    assert max(values[[0, -1]].max(), values[:, [0, -1]].max()) < values.max() - 10
    expected = logsumexp(values) + sum(np.log(x[1] - x[0]) for x in axes)
    evidence = result.summary["evidence"]
    print(f"evidence {evidence}, quadrature {expected}")
    assert evidence["error"] < 0.02
    assert evidence["log"] == pytest.approx(expected, abs=3 * evidence["error"])


def test_integrating_the_joint_models_latents_gives_the_marginal_model(table):
    problem, stars, *_ = cmdjax.prepare(table, cmdjax.FitOptions(**OPTIONS))
    sites = TRUTH | {"a_v": 0.3, "wd_abundance_z": 0.5}
    parameters = substitute(cmdjax.sample_parameters, sites)(problem)
    assignment = cmdjax.assign_tracks(problem, stars, parameters)
    np.testing.assert_array_equal(assignment.track, table["true_wd"])

    def per_star(model, sites, *arguments):
        found = trace(substitute(model, sites)).get_trace(problem, stars, *arguments)
        return found["stars"]["fn"].log_factor

    def joint(z):
        return per_star(cmdjax.joint_model, sites | {"mass_z": z * np.ones(len(table))}, assignment)

    z = np.linspace(-12, 12, 481)
    values = np.array(jax.lax.map(joint, z), float)
    marginal = jax.jit(lambda: per_star(cmdjax.cluster_model, sites))()
    np.testing.assert_allclose(logsumexp(values, axis=0) + np.log(z[1] - z[0]), marginal, atol=0.01)
    # The latents are centred and scaled.
    shape = np.exp(values - logsumexp(values, axis=0)).T
    assert np.median(np.abs(shape @ z)) < 0.05
    assert np.median(np.abs(shape @ z**2 - 1)) < 0.05


@pytest.fixture(scope="module")
def ranked():
    samplers = ("nuts", "independence", "control")
    return [row for index in range(12) for row in calibration.rank_cluster(index, samplers)]


@pytest.mark.parametrize(
    ("sampler", "calibrated"), [("nuts", True), ("independence", True), ("control", False)]
)
@pytest.mark.slow
def test_ranks_are_uniform_unless_the_normaliser_is_wrong(ranked, sampler, calibrated):
    rows = [row for row in ranked if row["sampler"] == sampler]
    chances = [calibration.uniformity([row[name] for row in rows]) for name in calibration.RANKED]
    assert (min(chances) > 0.01 / len(chances)) == calibrated


@pytest.mark.slow
def test_a_mode_that_only_the_chains_find_is_adopted_though_they_have_left_the_pair_list():
    [row] = calibration.rank_cluster(679, ["nuts"])
    assert row["converged"]


def test_the_band_has_its_stated_false_alarm_rate():
    rng = np.random.default_rng(1)
    chances = [calibration.uniformity(rng.uniform(size=100)) for _ in range(150)]
    assert stats.binomtest(int(np.sum(np.less(chances, 0.1))), 150, 0.1).pvalue > 0.01
    assert calibration.uniformity(rng.beta(2, 2, 200)) < 0.01
