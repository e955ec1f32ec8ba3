"""Batches of real fits: the same answers as single ones, and nothing lost on the way."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import cmdjax
from benchmarks import agreement
from cmdjax.batch import fitting
from cmdjax.cache import cache_directory

SIMULATED = {"feh": -0.1, "modulus_v": 12.5, "av": 0.3, "max_snr": 50, "turn_off": False}
OPTIONS = {"ideal": True, "log_age": (8.5, 9.7), "av": (0.3, 0.1)}
FLAGS = ["--ideal", "--log-age", "8.5", "9.7", "--av", "0.3", "0.1"]
# A test run in the background would pass on its deafness to an interrupt.
COMMAND = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("cmdjax", run_name="__main__")
"""
NAMES = ["a", "b", "c", "d", "e", "f"]


@pytest.fixture(scope="module")
def tables():
    varying = {"stars": [60, 80, 100, 130, 200, 70], "log_age": np.linspace(8.9, 9.3, 6)}
    made = cmdjax.simulate_batch(**SIMULATED, **varying, wd_abundance=3.0, seed=10)
    return dict(zip(NAMES, made, strict=True))


@pytest.fixture(scope="module")
def paths(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogues")
    for name, table in tables.items():
        table.write(folder / f"{name}.ecsv")
    return [folder / f"{name}.ecsv" for name in tables]


@pytest.fixture(scope="module")
def finished(paths, tmp_path_factory):
    return batch(paths, tmp_path_factory.mktemp("finished"))


@pytest.fixture
def output(finished, tmp_path):
    return shutil.copytree(finished.directory, tmp_path / "out")


def batch(catalogs, output=None, **options):
    return cmdjax.fit_batch(catalogs, output, progress=False, **OPTIONS | options)


def start(paths, output, *flags, **environment):
    command = [sys.executable, "-c", COMMAND, "batch", *paths, "-o", output, *FLAGS, *flags]
    return subprocess.Popen(command, env=os.environ | environment)


def wait_for_a_result(child, output):
    while not list(output.glob("*/summary.json")):
        assert child.poll() is None
        time.sleep(0.02)


def stamps(output):
    return {path.parent.name: path.stat().st_mtime_ns for path in output.glob("*/summary.json")}


def assert_same_posterior(fit, reference):
    assert fit.converged
    for shift, ratio in agreement.differences(fit, reference):
        assert np.abs(shift).max() < 0.2
        assert np.abs(ratio - 1).max() < 0.15


def test_a_batch_of_simulations_equals_single_ones(tables):
    alone = cmdjax.simulate(**SIMULATED, stars=70, log_age=9.3, wd_abundance=3.0, seed=15)
    np.testing.assert_array_equal(alone["V"], tables["f"]["V"])
    with pytest.raises(cmdjax.InputError, match="one length"):
        cmdjax.simulate_batch(**SIMULATED, stars=[60, 80], log_age=[9.0])


def test_a_cluster_gets_the_same_fit_alone_and_anywhere_in_a_batch(tables, finished, compilations):
    assert finished.converged
    assert list(finished) == NAMES
    alone = cmdjax.fit(tables["d"], sampler="independence", progress=False, **OPTIONS)
    assert finished["d"].parameters == alone.parameters
    assert batch([tables["e"], tables["d"]])["2"].parameters == alone.parameters
    assert compilations == []
    assert_same_posterior(finished["d"], cmdjax.fit(tables["d"], progress=False, **OPTIONS))

    table = pd.read_csv(finished.directory / "summary.csv", index_col="cluster")
    assert table.loc["d", "feh_sd"] == pytest.approx(alone.parameters["feh"]["sd"], rel=1e-5)
    assert list(table["n_stars"]) == list(finished.table["n_stars"]) == [60, 80, 100, 130, 200, 70]
    assert not list(finished.directory.glob("*/*.png"))


@pytest.mark.parametrize("sampler", ["nuts", pytest.param("metropolis", marks=pytest.mark.slow)])
def test_other_samplers_share_programs_between_sizes(tables, finished, compilations, sampler):
    first = batch(tables["b"], sampler=sampler)
    compilations.clear()
    second = batch(tables["f"], sampler=sampler)
    assert compilations == []
    for name, result in (("b", first), ("f", second)):
        assert result["1"].summary["sampler"] == sampler
        assert_same_posterior(result["1"], finished[name])


def test_one_table_with_awkward_names_and_priors(tables, finished, tmp_path):
    frames = [tables[n].to_pandas().assign(Cluster=c) for n, c in (("a", "../up"), ("b", "=1+1"))]
    priors = pd.DataFrame({"cluster": ["=1+1"], "limit_band": "V", "limit_faint": 24})
    result = batch(pd.concat(frames), tmp_path / "out", priors=priors)
    assert result.converged
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert list(result.table["n_stars"]) == [60, (tables["b"]["V"] <= 24).sum()]
    assert list(pd.read_csv(tmp_path / "out/summary.csv")["cluster"]) == ["../up", "'=1+1"]


def test_each_failure_costs_one_cluster(tables, finished, monkeypatch, tmp_path):
    def fit(catalog, **options):
        if len(catalog) == 80:
            raise FloatingPointError("no luck")
        result = cmdjax.fit(catalog, **options)
        if len(catalog) == 100:
            result.summary |= {"converged": False, "warnings": ["The chains disagree."]}
        return result

    monkeypatch.setattr(fitting, "fit", fit)
    bad = {"lost": tmp_path / "lost.csv", "few": tables["a"][:3]}
    result = batch({name: tables[name] for name in "abc"} | bad)
    assert list(result.table["status"]) == [
        *("converged", "failed", "not converged", "bad input", "bad input")
    ]
    causes = ("", "no luck", "disagree", "does not exist", "found 3")
    assert all(a in b for a, b in zip(causes, result.table["reason"], strict=True))
    assert list(result) == ["a", "c"]
    with pytest.raises(KeyError, match="no luck"):
        result["b"]


def test_only_what_changed_is_fitted_again_and_the_old_result_is_kept(tables, output):
    before, old = stamps(output), (output / "b/posterior.nc").read_bytes()
    changed = {name: table.copy() for name, table in reversed(tables.items())}
    changed["b"]["V"][0] += 0.001
    changed["e"].remove_columns(["B", "I"])
    (output / "c/stars.csv").unlink()
    priors = pd.DataFrame({"cluster": ["d"], "av": 0.3, "av_sd": 0.05})
    result = batch(changed, output, priors=priors)
    assert result.reused == 2
    assert {name for name, stamp in stamps(output).items() if stamp != before[name]} == {*"bcd"}
    assert "e" not in stamps(output)
    assert (output / "b/earlier-1/posterior.nc").read_bytes() == old
    assert cmdjax.load(output / "e/earlier-1").converged

    assert batch({"a": tables["a"]}, output, seed=1, overwrite=True).reused == 0
    assert not (output / "a/earlier-1").exists()


def test_plots_can_be_added_to_finished_results(paths, output):
    before = stamps(output)
    assert batch(paths[0], output, plots=True).reused == 1
    assert stamps(output) == before
    assert (output / "a/cmd.png").exists()


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_killed_batch_resumes(paths, finished, tmp_path, how):
    paths = paths[:4]
    child = start(paths, tmp_path)
    wait_for_a_result(child, tmp_path)
    child.send_signal(how)
    assert child.wait() == (130 if how == signal.SIGINT else -how)
    before = stamps(tmp_path)
    assert "pending" in set(pd.read_csv(tmp_path / "summary.csv")["status"])

    resumed = batch(paths, tmp_path)
    assert 0 < resumed.reused == len(before) < len(paths)
    assert before.items() < stamps(tmp_path).items()
    assert all(resumed[name].parameters == finished[name].parameters for name in NAMES[:4])
    assert not list(tmp_path.rglob(".*"))


def test_the_exit_status_tells(paths, output):
    assert start(paths, output).wait() == 0
    assert start([*paths, output / "lost.csv"], output).wait() == 2
    summary = json.loads((output / "a/summary.json").read_text())
    summary |= {"converged": False, "warnings": ["The chains disagree."]}
    (output / "a/summary.json").write_text(json.dumps(summary))
    assert start(paths, output).wait() == 3


@pytest.mark.slow
def test_dask_outlives_a_killed_worker(paths, finished, tmp_path):
    from distributed import Client, LocalCluster

    compiled = {"JAX_COMPILATION_CACHE_DIR": str(cache_directory() / "compiled")}
    layout = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**layout, env=compiled) as cluster, Client(cluster) as client:
        child = start(paths, tmp_path, "--scheduler", cluster.scheduler_address)
        wait_for_a_result(child, tmp_path)
        busy = next(worker for worker, tasks in client.processing().items() if tasks)
        os.kill(client.run(os.getpid, workers=[busy])[busy], signal.SIGKILL)
        assert child.wait() == 0
        assert busy not in client.nthreads()
    assert all(
        cmdjax.load(tmp_path / name).parameters == finished[name].parameters for name in NAMES
    )


@pytest.mark.slow
def test_two_devices_under_vmap_in_float64_give_the_same_posteriors(paths, finished, tmp_path):
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "JAX_ENABLE_X64": "1"}
    assert start(paths[1:4], tmp_path, "--jobs", "4", **devices).wait() == 0
    for name in NAMES[1:4]:
        fit = cmdjax.load(tmp_path / name)
        assert fit.groups["posterior"]["mass"].dtype == np.float64
        assert_same_posterior(fit, finished[name])
        evidence = fit.summary["evidence"]["log"]
        assert evidence == pytest.approx(finished[name].summary["evidence"]["log"], abs=0.1)
