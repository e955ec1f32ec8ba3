"""BASE-9's speed on its own cases: timed here if its executable is given, or else as recorded."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.clusters import SHARED
from benchmarks.whole_command import run
from cmdjax.samplers.diagnostics import ess_bulk

# The mean of two chains on one AMD EPYC core. open1000 did not converge.
RECORDED_ESS_PER_CPU_SECOND = {"paper100": 1.31, "paper400": 0.26}
_POSTERIOR_STAGE = 3


def measure(name, executable=None):
    if executable is None:
        return {"source": "recorded", "ess_per_cpu_second": RECORDED_ESS_PER_CPU_SECOND[name]}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copytree(SHARED / "base9" / name, folder, dirs_exist_ok=True)
        (folder / "models").mkdir()
        tables = [*SHARED.glob("base9-models/*/xb.comb"), *SHARED.glob("base9-models/*/bergeron")]
        for table in (SHARED / "base9/girardi", *tables):
            (folder / "models" / table.name).symlink_to(table)
        flags = "--config base9.yaml --seed 1 --noBinaries --ignoreLowSigma"
        seconds, usage, status = run([Path(executable).resolve(), *flags.split()], cwd=folder)
        if status:
            raise RuntimeError(f"{executable} failed on {name}, with exit status {status}.")
        chain = pd.read_csv(folder / f"{name}.res", sep=r"\s+")

    # It reports no times, so its CPU time is shared out evenly over its iterations.
    draws = chain[chain["stage"] == _POSTERIOR_STAGE].drop(columns=["logPost", "stage"])
    sampling = (usage.ru_utime + usage.ru_stime) * len(draws) / len(chain)
    least = np.nanmin([ess_bulk(column[None]) for column in draws.values.T])
    return {
        "source": "measured",
        "ess_per_cpu_second": least / sampling,
        "whole_command": seconds,
        "peak_gb": usage.ru_maxrss / 1e6,
    }
