"""Checksummed downloads from BASE-9's repository of model tables."""

import os
import shutil
from fnmatch import fnmatch
from importlib.resources import files
from pathlib import Path

import pooch

from cmdjax.cache import cache_directory
from cmdjax.errors import InputError

ADDRESS = "https://raw.githubusercontent.com/BayesianStellarEvolution/base-models"

# Otherwise pooch prints two long paths for every small file.
pooch.get_logger().setLevel("WARNING")


def listed(pattern: str) -> dict[str, str]:
    """The ``COMMIT/PATH`` of each file whose PATH matches, with its SHA-256 checksum."""
    lines = files("cmdjax.grids").joinpath("base_models.sha256").read_text().splitlines()
    return {path: sha256 for sha256, path in map(str.split, lines) if fnmatch(path, f"*/{pattern}")}


def fetch(pattern: str) -> list[Path]:
    """Cached copies of those files. ``CMDJAX_GRID_MIRROR`` stands in for the address."""
    return [_fetch_one(*file) for file in listed(pattern).items()]


def _fetch_one(path: str, sha256: str) -> Path:
    mirror = os.environ.get("CMDJAX_GRID_MIRROR")
    source = f"{mirror or ADDRESS}/{path}"
    target = cache_directory() / "downloads" / path
    try:
        pooch.retrieve(
            source,
            f"sha256:{sha256}",
            fname=target.name,
            path=target.parent,
            downloader=_copy if mirror else None,
        )
    except OSError as error:
        raise InputError(
            f"Could not fetch {source}: {error}. Check the connection, or set "
            f"CMDJAX_GRID_MIRROR to a folder that holds {path}."
        ) from error
    except ValueError as error:
        raise InputError(f"{source} has the wrong checksum: expected SHA-256 {sha256}.") from error
    return target


def _copy(source: str, target: str, _pooch: object) -> None:
    shutil.copyfile(source, target)
