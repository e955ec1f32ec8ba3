"""Timing a BASE-9 executable, with a stand-in that writes its format."""

import sys

import pytest

from benchmarks import base9_timing

STAND_IN = """
import pathlib, random
assert pathlib.Path("models/girardi/girardi.model").exists()
assert pathlib.Path("models/xb.comb").exists()
rows = [f"{random.random()} {random.random()} 0 {3 * (n > 500)}" for n in range(1000)]
pathlib.Path("paper100.res").write_text("  logAge  FeH logPost stage\\n" + "\\n".join(rows))
"""


def test_base9_is_timed_if_given_and_labelled_as_recorded_if_not(shared, tmp_path):
    executable = tmp_path / "singlePopMcmc"
    executable.write_text(f"#!{sys.executable}{STAND_IN}")
    executable.chmod(0o755)
    measured = base9_timing.measure("paper100", executable)
    assert measured["source"] == "measured"
    assert measured["ess_per_cpu_second"] > 0
    assert base9_timing.measure("paper100")["source"] == "recorded"
    with pytest.raises(RuntimeError, match="failed on paper400"):
        executable.write_text(f"#!{sys.executable}\nraise SystemExit(1)")
        base9_timing.measure("paper400", executable)
