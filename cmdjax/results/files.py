"""Writing files so that nothing is half written, and nothing is lost unasked."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cmdjax.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

SUMMARY = "summary.json"
POSTERIOR = "posterior.nc"
STARS = "stars.csv"
PICTURES = tuple(f"{name}.png" for name in ("cmd", "residuals", "corner", "trace"))
# Only some fits have the last two.
ALL_PICTURES = (*PICTURES, "wd_ages.png", "ifmr.png")
# The summary comes last: a folder that has one holds a whole result.
RESULT = (POSTERIOR, STARS, *ALL_PICTURES, SUMMARY)
_SCRATCH = ".cmdjax-"

# What a spreadsheet would run as a formula. Signed numbers and coordinates are left alone.
_FORMULA = re.compile(r"^(?=[=@\t\r]|[+-].*[^\d .+-])")


def require_writable(directory: Path, overwrite: bool, names: Sequence[str] = RESULT) -> None:
    """Refuse a folder that cannot be written, or that holds files of these names."""
    for path in (directory / name for name in names):
        if path.is_dir():
            raise InputError(f"{path} is a folder, so it cannot be written as a file.")
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} already exists. Pass --overwrite to replace it, or choose another -o."
            )
    try:
        nearest = next(path for path in (directory, *directory.parents) if path.exists())
        TemporaryDirectory(dir=nearest).cleanup()
    except OSError as error:
        raise InputError(f"Cannot write into the folder {directory}: {error.strerror}.") from error


def require_spared(inputs: Iterable[Any], outputs: Iterable[Path]) -> None:
    """Refuse to write over a file that is to be read."""
    results = {path.resolve() for path in outputs if path.exists()}
    for source in inputs:
        if isinstance(source, str | PathLike) and Path(source).expanduser().resolve() in results:
            raise InputError(f"The results would replace {source}. Choose another -o.")


def remove_scratch(directory: Path) -> None:
    """Delete what `staged` leaves behind if its process is killed."""
    for scratch in directory.glob(f"{_SCRATCH}*"):
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def staged(directory: Path, overwrite: bool, names: Sequence[str] = RESULT) -> Iterator[Path]:
    """A scratch folder, whose files replace the named ones only once all are written."""
    require_writable(directory, overwrite, names)
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_SCRATCH, dir=directory) as scratch:
        yield Path(scratch)
        if len(names) > 1:
            (directory / names[-1]).unlink(missing_ok=True)
        for name in names:
            if (Path(scratch) / name).exists():
                (Path(scratch) / name).replace(directory / name)
            else:
                (directory / name).unlink(missing_ok=True)


def write_csv(table: "DataFrame", path: Path, text_columns: Sequence[str]) -> None:
    text = {name: [_FORMULA.sub("'", cell) for cell in table[name]] for name in text_columns}
    table.assign(**text).to_csv(path, index=False, float_format="%.6g")
