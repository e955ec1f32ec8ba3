"""The time and peak memory of `cmdjax fit` as a user runs it, with an empty and a warm cache.

python -m benchmarks.whole_command [CASE...]
"""

import os
import subprocess
import sys
import tempfile
import threading
import time

from benchmarks import clusters

BASE9 = "--models paper --feh 0 0.3 --modulus-v 12.5 0.2 --av 0.3 0.1 --no-plots"
CASES = {
    "paper100": (clusters.SHARED / "base9/paper100/paper100.phot", f"{BASE9} --ideal"),
    "paper400": (clusters.SHARED / "base9/paper400/paper400.phot", f"{BASE9} --ideal"),
    "open1000": (
        clusters.SHARED / "base9/open1000/open1000.phot",
        f"{BASE9} --no-model-error --band Ks=K",
    ),
    **{
        name: (clusters.catalog(name), "")
        for name in ("NGC_3496", "Trumpler_19", "pleiades", "m67")
    },
}
SIMULATED = "--stars 1000 --log-age 9.1 --feh 0 --modulus-v 10 --av 0.2 --bands G_BP,G,G_RP "
SIMULATED += "--limits G -inf 19 --binary-fraction 0.3 --field-fraction 0.05 --age-spread 0.1"
CASES |= {
    "spread1000": (SIMULATED, "--age-spread"),
    "Trumpler_19_spread": (clusters.catalog("Trumpler_19"), "--age-spread"),
}


def run(command, limit=None, **options):
    """Wall time, resource usage and exit status. Past ``limit`` seconds it is killed."""
    started = time.perf_counter()
    child = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    timer = threading.Timer(limit or threading.TIMEOUT_MAX, child.kill)
    timer.start()
    try:
        _, status, usage = os.wait4(child.pid, 0)
    finally:
        timer.cancel()
    child.returncode = os.waitstatus_to_exitcode(status)
    return time.perf_counter() - started, usage, child.returncode


def run_fit(catalog, options, scratch, limit=None):
    """`cmdjax fit` into ``scratch``/out, with ``scratch`` as its cache."""
    command = [sys.executable, "-m", "cmdjax", "fit", catalog, "-o", f"{scratch}/out"]
    environment = os.environ | {"CMDJAX_CACHE": str(scratch)}
    return run([*command, "--overwrite", *options.split()], limit, env=environment)


def measure(catalog, options, scratch):
    if catalog == SIMULATED:
        catalog = f"{scratch}/simulated.ecsv"
        run([sys.executable, "-m", "cmdjax", "simulate", "-o", catalog, *SIMULATED.split()])
    seconds, usage, status = run_fit(catalog, options, scratch)
    failure = f" (exit status {status})" if status else ""
    return f"{seconds:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB{failure}"


if __name__ == "__main__":
    print("| Catalogue | Empty cache | Warm cache |\n|---|---|---|")
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"| {name} | {measure(*CASES[name], scratch)} | {measure(*CASES[name], scratch)} |",
                flush=True,
            )
