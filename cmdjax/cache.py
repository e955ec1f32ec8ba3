"""Where downloaded grids and compiled code are kept."""

import os
from pathlib import Path

import platformdirs


def cache_directory() -> Path:
    """The folder named by ``CMDJAX_CACHE``, or the platform's cache folder for cmdjax."""
    return Path(os.environ.get("CMDJAX_CACHE") or platformdirs.user_cache_dir("cmdjax"))
