import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["CMDJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["CMDJAX_GRID_MIRROR"] = str(SHARED / "base9-models")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED
