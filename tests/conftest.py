import gc
import os
from pathlib import Path

import jax
import pytest

import cmdjax

# Compiling is most of the tests' time. This takes a fifth off it, and adds a fifth to running.
os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=1 {os.environ.get('XLA_FLAGS', '')}"
# Tracing makes millions of objects, and each collection visits all that JAX has kept.
gc.set_threshold(100_000)
SHARED = Path(__file__).parents[2] / "shared"
# These go first, so that neither worker ends alone. The first two compile what others reuse.
LONGEST = "real_stars fit manual notebooks batch samplers likelihood hierarchical_likelihood"


def pytest_collection_modifyitems(items):
    order = {f"test_{name}": place for place, name in enumerate(LONGEST.split())}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory, worker_id):
    """Compiling is most of the time, so the run's workers and subprocesses share its results."""
    cache, base = tmp_path_factory.mktemp("cache"), tmp_path_factory.getbasetemp()
    compiled = (base if worker_id == "master" else base.parent) / "compiled"
    compiled.mkdir(exist_ok=True)
    (cache / "compiled").symlink_to(compiled)
    os.environ["CMDJAX_CACHE"] = str(cache)
    os.environ["CMDJAX_GRID_MIRROR"] = str(SHARED / "base9-models")
    cmdjax.keep_compiled_code()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache / "compiled")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


def _recorded(kind):
    events = []

    def listen(event, *_, fun_name="", **__):
        if kind in event:
            events.append(f"{event} {fun_name}")

    jax.monitoring.register_event_time_span_listener(listen)
    yield events
    jax.monitoring.unregister_event_time_span_listener(listen)


@pytest.fixture
def compilations():
    """The programs that are compiled during a test."""
    yield from _recorded("backend_compile")


@pytest.fixture
def jax_events():
    """All that JAX times during a test, tracing included."""
    yield from _recorded("")
