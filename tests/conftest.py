import os
from pathlib import Path

import jax
import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory, worker_id):
    """Compiling is most of the time, so the run's workers and subprocesses share its results."""
    cache, base = tmp_path_factory.mktemp("cache"), tmp_path_factory.getbasetemp()
    compiled = (base if worker_id == "master" else base.parent) / "compiled"
    compiled.mkdir(exist_ok=True)
    (cache / "compiled").symlink_to(compiled)
    for name, value in (
        ("compilation_cache_dir", str(cache / "compiled")),
        ("persistent_cache_min_compile_time_secs", 0.2),
    ):
        jax.config.update(f"jax_{name}", value)
        os.environ[f"JAX_{name.upper()}"] = str(value)
    os.environ["CMDJAX_CACHE"] = str(cache)
    os.environ["CMDJAX_GRID_MIRROR"] = str(SHARED / "base9-models")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED
