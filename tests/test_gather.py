"""Many clusters' calls of a stage, as one call under vmap."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cmdjax.batch import gather
from cmdjax.parallel import device_map
from cmdjax.stage import Stage

SHARDED = """
import time, jax, numpy as np
from concurrent.futures import ThreadPoolExecutor
from cmdjax.batch.gather import Gatherer, _Bucket
from cmdjax.stage import Stage

gatherer, device = Gatherer(4), Stage(lambda x: x + jax.lax.axis_index("cluster"))
_Bucket.serve = lambda bucket, serve=_Bucket.serve: time.sleep(0.5) or serve(bucket)
print(sorted(map(int, ThreadPoolExecutor(4).map(lambda x: gatherer(device, (x,)), np.zeros(4)))))
"""


@Stage
def powers(x, scale, count):
    def raised(value):
        return jax.lax.fori_loop(0, count, lambda _, total: total * value, scale)

    return {"each": device_map(raised, x), "large": jnp.full(20_000, x.sum())}


def call_together(width, calls):
    """The device is kept busy until every call is waiting."""
    gatherer, release, serve = gather.Gatherer(width), Event(), gather._Bucket.serve
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(calls)) as pool:
        patch.setattr(gather._Bucket, "serve", lambda bucket: release.wait() and serve(bucket))
        futures = [pool.submit(gatherer, powers, arguments) for arguments in calls]
        while sum(x.waiting.qsize() for x in list(gatherer._buckets.values())) < len(calls):
            release.wait(0.01)
        release.set()
    return futures


def assert_as_alone(futures, calls):
    for future, arguments in zip(futures, calls, strict=True):
        jax.tree.map(np.testing.assert_allclose, future.result(), powers(*arguments))


def some_calls(sizes):
    return [
        (np.arange(size) + n / 2, jnp.array(n + 1.0), np.int32(n)) for n, size in enumerate(sizes)
    ]


def test_calls_of_one_shape_share_a_program_and_get_their_own_answers(monkeypatch):
    groups, run = [], gather._Bucket._run
    monkeypatch.setattr(gather._Bucket, "_run", lambda b, x: groups.append(len(x)) or run(b, x))
    calls = some_calls([3] * 6 + [5] * 2)
    assert_as_alone(call_together(4, calls), calls)
    assert sorted(groups) == [2, 2, 4]


def test_loops_of_like_length_share_a_call(monkeypatch):
    groups, run = [], gather._Bucket._run
    monkeypatch.setattr(gather._Bucket, "_run", lambda b, x: groups.append(len(x)) or run(b, x))
    calls = [(np.arange(3.0), jnp.array(2.0), count) for count in (1, 8, 11, 15)]
    assert_as_alone(call_together(4, calls), calls)
    assert sorted(groups) == [1, 3]


def test_a_program_that_is_compiling_holds_up_no_other():
    gatherer, started, release = gather.Gatherer(2), Event(), Event()
    powers_call = np.arange(3.0), jnp.array(2.0), 1

    @Stage
    def at_once(x):
        return x

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as pool:
        vectorised = gather._vectorised

        def held_up(stage, *arguments):
            if stage is powers:
                started.set()
                release.wait()
            return vectorised(stage, *arguments)

        patch.setattr(gather, "_vectorised", held_up)
        pool.submit(gatherer, powers, powers_call)
        started.wait()
        try:
            assert pool.submit(gatherer, at_once, (np.float32(3),)).result(60) == 3
        finally:
            release.set()


def test_arguments_on_the_device_are_written_only_when_they_change(monkeypatch):
    gatherer, writes, write = gather.Gatherer(3), [], gather._written
    scales = [jnp.array(n + 2.0) for n in range(5)]
    gatherer(powers, (np.arange(3.0), scales[0], np.int32(1)))
    monkeypatch.setattr(gather, "_written", lambda *x: writes.append(x[1]) or write(*x))
    for n in (0, 1, 0, 2, 1, 3, 4, 0):
        found = gatherer(powers, (np.arange(3.0), scales[n], np.int32(1)))["each"]
        np.testing.assert_allclose(found, (n + 2) * np.arange(3))
    assert len(writes) == 5


def test_groups_shrink_until_they_fit_in_memory(monkeypatch):
    run = gather._Bucket._run

    def with_room_for(most):
        def cramped(bucket, calls):
            if bucket.each > most:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            return run(bucket, calls)

        monkeypatch.setattr(gather._Bucket, "_run", cramped)
        return call_together(8, calls)

    calls = some_calls([3] * 7)
    assert_as_alone(with_room_for(2), calls)
    for future in with_room_for(0):
        with pytest.raises(jax.errors.JaxRuntimeError):
            future.result()


def test_clusters_are_shared_out_over_the_devices():
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    printed = subprocess.check_output([sys.executable, "-c", SHARDED], env=os.environ | devices)
    assert printed.strip() == b"[0, 0, 1, 1]"
