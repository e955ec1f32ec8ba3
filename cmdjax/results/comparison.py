"""Fits of one catalogue under several sets of models, side by side."""

import json
import warnings
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Group
from rich.table import Table as TextTable
from rich.text import Text

from cmdjax.model.names import cluster_names
from cmdjax.results import files, text
from cmdjax.results.fit import Fit

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.axes import Axes

FILES = ("comparison.csv", "overlay.png", "comparison.json")
# Beyond this Pareto k, leaving a star out changes the fit too much to estimate from its draws.
_HIGHEST_K = 0.7


class Comparison:
    """What `cmdjax.compare` returns.

    Attributes:
        fits: Each set's `Fit`, by name.
    """

    def __init__(self, fits: dict[str, Fit]) -> None:
        self.fits = fits

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits.values())

    @property
    def best(self) -> str | None:
        """The set with most evidence. None if one that did not converge predicts stars better."""
        frame = self._frame
        if not frame["converged"].any():
            return None
        best = frame["log_evidence"].idxmax()
        rivals = frame.loc[~frame["converged"], "elpd_loo"]
        return None if (rivals > frame["elpd_loo"][best]).any() else str(best)

    @property
    def table(self) -> "Table":
        """One row for each set, as in ``comparison.csv``."""
        from astropy.table import Table

        return Table.from_pandas(self._frame.reset_index())

    @property
    def spread(self) -> dict[str, dict[str, float]]:
        """Over the sets that converged: the sd of their means, and their rms statistical sd."""
        sound = self._frame[self._frame["converged"]]
        return {
            name: {
                "between_models": float(sound[name].std()),
                "statistical": float(np.sqrt((sound[f"{name}_sd"] ** 2).mean())),
            }
            for name in cluster_names(sound)
            if sound[name].count() > 1
        }

    @property
    def references(self) -> str:
        cited = (fit.summary["references"].items() for fit in self.fits.values())
        return text.citations(pair for pairs in cited for pair in pairs)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The colour-magnitude diagram, with every set's fitted model."""
        from cmdjax.results import plots

        first = next(iter(self.fits.values())).groups
        sets = {n + ", NOT CONVERGED" * (not x.converged): x.groups for n, x in self.fits.items()}
        return plots.overlay(sets, ax or plots.new_axes("cmd", first))

    def save(
        self, directory: str | PathLike[str], *, plots: bool = True, overwrite: bool = False
    ) -> None:
        """Write the table, the overlay and the summary. Each fit has its own ``save``."""
        table, overlay, summary = FILES
        rows = json.loads(self._frame.to_json(orient="index"))
        about = {"converged": self.converged, "best": self.best, "spread": self.spread}
        with files.staged(Path(directory), overwrite, FILES) as staging:
            files.write_csv(self._frame.reset_index(), staging / table, ["models"])
            (staging / summary).write_text(json.dumps(about | {"sets": rows}, indent=2) + "\n")
            if plots:
                from matplotlib.figure import Figure

                figure = Figure((6.5, 8), layout="constrained")
                self.plot(figure.subplots())
                figure.savefig(staging / overlay, dpi=120)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        scores = {name: _leave_one_out(fit) for name, fit in self.fits.items()}
        leader = max(scores.values(), key=lambda score: score.elpd).elpd_i.values
        rows = {}
        for name, fit in self.fits.items():
            evidence, gaps = fit.summary["evidence"] or {}, scores[name].elpd_i.values - leader
            rows[name] = {
                "converged": fit.converged,
                "log_evidence": evidence.get("log", np.nan),
                "log_evidence_error": evidence.get("error", np.nan),
                "elpd_loo": scores[name].elpd,
                "elpd_difference": gaps.sum(),
                "elpd_difference_error": gaps.std() * len(gaps) ** 0.5,
                "high_pareto_k": int((scores[name].pareto_k > _HIGHEST_K).sum()),
            } | {
                parameter + ending: fit.parameters[parameter][statistic]
                for parameter in cluster_names(fit.parameters) + text.asked_for(fit.parameters)
                for statistic, ending in (("mean", ""), ("sd", "_sd"))
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("models")

    def __rich__(self) -> Group:
        frame, spread = self._frame, self.spread
        values = TextTable("", box=box.SIMPLE_HEAD)
        for heading in (*frame.index, "between models", "statistical"):
            values.add_column(Text(heading), justify="right", overflow="fold")
        for name in cluster_names(frame):
            sizes = (f"{x:.2g}" for x in spread.get(name, {}).values())
            values.add_row(
                name, *map(text.with_error, frame[name], frame[f"{name}_sd"], strict=True), *sizes
            )
        values.add_section()
        behind = frame["log_evidence"] - frame["log_evidence"].max()
        values.add_row(
            "log evidence", *map(_score, behind, frame["log_evidence_error"], strict=True)
        )
        loo = frame["elpd_difference"], frame["elpd_difference_error"]
        values.add_row("leave-one-out", *map(_score, *loo, strict=True))
        values.add_row(f"stars with k > {_HIGHEST_K}", *map(str, frame["high_pareto_k"]))
        values.caption = "scores are relative to the highest"
        failures = [
            Text(f"NOT CONVERGED: {name}. {fit.warnings[0]}", "bold red")
            for name, fit in self.fits.items()
            if not fit.converged
        ]
        verdict = f"The evidence favours {self.best}." if self.best else "No set can be favoured."
        return Group(values, *failures, Text(verdict, "bold"))

    def _repr_html_(self) -> str:
        return text.as_html(self)

    def __repr__(self) -> str:
        return text.plain(self)


def _score(value: float, error: float) -> str:
    return "" if np.isnan(value) else f"{value:.1f} ± {error:.1f}"


def _leave_one_out(fit: Fit) -> Any:
    import arviz

    draws = fit.groups["posterior"]["log_age"].size * fit.provenance["thinning"]
    sizes = [fit.parameters[name]["ess_bulk"] for name in cluster_names(fit.parameters)]
    efficiency = np.mean([size / draws for size in sizes if size] or [1.0])
    # The table counts the stars that ArviZ would warn of.
    with warnings.catch_warnings(action="ignore"):
        return arviz.loo(fit.posterior, pointwise=True, reff=efficiency)
