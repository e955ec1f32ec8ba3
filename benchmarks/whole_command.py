"""The time and peak memory of `cmdjax fit` as a user runs it, with an empty and a warm cache.

python -m benchmarks.whole_command [CASE...]
"""

import os
import subprocess
import sys
import tempfile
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
    **{name: (clusters.catalog(name), "") for name in ("NGC_3496", "pleiades", "m67")},
}


def measure(catalog, options, scratch):
    command = [
        sys.executable,
        "-m",
        "cmdjax",
        "fit",
        catalog,
        "-o",
        f"{scratch}/out",
        "--overwrite",
    ]
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(
        [*command, *options.split()], env=os.environ | {"CMDJAX_CACHE": scratch}, **quiet
    )
    _, status, usage = os.wait4(child.pid, 0)
    failure = f" (exit status {os.waitstatus_to_exitcode(status)})" if status else ""
    return f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB{failure}"


if __name__ == "__main__":
    print("| Catalogue | Empty cache | Warm cache |\n|---|---|---|")
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"| {name} | {measure(*CASES[name], scratch)} | {measure(*CASES[name], scratch)} |",
                flush=True,
            )
