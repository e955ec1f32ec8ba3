"""The result of a fit, and reading it back."""

import json
import warnings
from base64 import b64encode
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from cmdjax.errors import InputError
from cmdjax.results import files, text

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
_ARVIZ_GROUPS = ("posterior", "sample_stats", "log_likelihood", "observed_data")


@dataclass(repr=False, eq=False)
class Fit:
    """What `cmdjax.fit` returns. Check `converged` before using anything else.

    Attributes:
        summary: The content of ``summary.json``.
        groups: The groups of ``posterior.nc``.
        provenance: The format version, settings, package versions and grid hashes.
    """

    summary: dict[str, Any]
    groups: dict[str, xr.Dataset]
    provenance: dict[str, Any]

    @property
    def converged(self) -> bool:
        return self.summary["converged"]

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @property
    def parameters(self) -> dict[str, dict[str, Any]]:
        """Each parameter's mean, sd, q16, q50, q84, ess_bulk and r_hat."""
        return self.summary["parameters"]

    @property
    def references(self) -> str:
        """The works to cite for the models that this fit used."""
        return text.citations(self.summary["references"].items())

    @cached_property
    def posterior(self) -> xr.DataTree:
        """The draws, the sampler's statistics and the data, as ArviZ takes them."""
        standard = {name: self.groups[name] for name in _ARVIZ_GROUPS if name in self.groups}
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs=self.provenance), **standard})

    @cached_property
    def stars(self) -> "Table":
        """One row for each row of the catalogue, as in ``stars.csv``."""
        from astropy.table import Table

        return Table({name: column.values for name, column in self.groups["stars"].items()})

    def plot_cmd(self, ax: "Axes | None" = None) -> "Axes":
        """The colour-magnitude diagram, with the fitted model."""
        return self._plot("cmd", ax)

    def plot_residuals(self, ax: "Axes | None" = None) -> "Axes":
        """Colours about the main sequence, with the fitted offset."""
        return self._plot("residuals", ax)

    def plot_corner(self, axes: Any = None) -> Any:
        """Each pair of free cluster parameters, on a square array of axes."""
        return self._plot("corner", axes)

    def plot_trace(self, axes: Any = None) -> Any:
        """The chains, on an array with one axes for each free cluster parameter."""
        return self._plot("trace", axes)

    def plot_wd_ages(self, ax: "Axes | None" = None) -> "Axes":
        """With ``wd_age``: each white dwarf's age, theirs together, and the turn-off's."""
        return self._plot("wd_ages", ax)

    def plot_ifmr(self, ax: "Axes | None" = None) -> "Axes":
        """A fitted initial-final mass relation, with the white dwarfs."""
        return self._plot("ifmr", ax)

    def save(
        self, directory: str | PathLike[str], *, plots: bool = True, overwrite: bool = False
    ) -> None:
        """Write the summary, the posterior, the table of stars and the plots into a folder."""
        attributes = self.provenance | {"summary": json.dumps(self.summary)}
        tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **self.groups})
        with files.staged(Path(directory), overwrite) as staging:
            repetitive = {"kind", "mass_ratio", "population"} & set(self.groups["posterior"])
            packed = {name: {"zlib": True, "complevel": 1} for name in repetitive}
            tree.to_netcdf(
                staging / files.POSTERIOR, engine="h5netcdf", encoding={"/posterior": packed}
            )
            files.write_csv(self.groups["stars"].to_dataframe(), staging / files.STARS, ["id"])
            (staging / files.SUMMARY).write_text(json.dumps(self.summary, indent=2) + "\n")
            if plots:
                self.save_plots(staging)

    def save_plots(self, directory: str | PathLike[str]) -> None:
        """Write only the plots, into a folder that exists."""
        from cmdjax.results.plots import save_all

        # Minutes of sampling are not to be lost to a picture.
        try:
            save_all(self.groups, self.converged, Path(directory))
        except Exception as error:
            warnings.warn(f"The plots could not all be drawn: {error!r}", stacklevel=2)

    def _plot(self, name: str, axes: Any) -> Any:
        from cmdjax.results.plots import draw

        return draw(name, self.groups, self.converged, axes)

    def _repr_html_(self) -> str:
        from cmdjax.results.plots import rendered

        picture = b64encode(rendered("cmd", self.groups, self.converged, dpi=70)).decode()
        image = f'<img alt="colour-magnitude diagram" src="data:image/png;base64,{picture}">'
        return f'<div style="display:flex;flex-wrap:wrap;gap:2em">{text.as_html(self)}{image}</div>'

    def __rich__(self) -> Any:
        return text.report(self.summary)

    def __repr__(self) -> str:
        return text.plain(self)


def load(path: str | PathLike[str]) -> Fit:
    """Read a saved fit, given its folder or its ``posterior.nc``."""
    file = Path(path) / files.POSTERIOR if Path(path).is_dir() else Path(path)
    try:
        with xr.open_datatree(file, engine="h5netcdf") as tree:
            groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
            provenance = {str(name): value for name, value in tree.attrs.items()}
    except OSError as error:
        raise InputError(f"Cannot read a fit from {file}: {error}") from error
    if "summary" not in provenance:
        raise InputError(f"{file} was not written by cmdjax.")
    if provenance["format_version"] > FORMAT_VERSION:
        raise InputError(f"{file} was written by a newer cmdjax. Upgrade to read it.")
    return Fit(json.loads(provenance.pop("summary")), groups, provenance)
