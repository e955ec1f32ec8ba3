"""The plots of white dwarfs' ages, and of a fitted initial-final mass relation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cmdjax.grids.ifmr import COEFFICIENTS, RELATIONS
from cmdjax.model.names import WD_AGE
from cmdjax.results.diagram import DWARF, MODEL, SINGLE, Groups

_PUBLISHED = {"cummings-parsec": "--", "weidemann": ":"}


def ages(groups: Groups, ax: Axes) -> None:
    """As figure 16 of von Hippel et al. (2006). Each curve is scaled to a peak of 1."""
    density = groups["white_dwarfs"]["age_density"]
    lines = ax.plot(density["log_age"], density / density.max("log_age"), color=DWARF, lw=0.7)
    lines[0].set_label("each white dwarf alone")
    ends = []
    for name, label, colour in ((WD_AGE, "all together", MODEL), ("log_age", "turn-off", SINGLE)):
        counts, edges = np.histogram(groups["posterior"][name], 25)
        ax.stairs(counts / counts.max(), edges, color=colour, fill=True, alpha=0.55, label=label)
        ends += [edges[0], edges[-1]]
    ax.set(xlabel="log age", ylabel="posterior density, scaled", ylim=(0, 1.2))
    ax.set_xlim(min(ends) - 0.35, max(ends) + 0.35)
    ax.legend(loc="upper center", frameon=False, ncols=3)


def relation(groups: Groups, ax: Axes) -> None:
    posterior = groups["posterior"]
    draw_relation({n: posterior[n].values.ravel() for n in COEFFICIENTS if n in posterior}, ax)
    draw_white_dwarfs(groups, ax, DWARF, "white dwarfs")
    ax.legend(loc="upper left", frameon=False)


def pooled_relation(summary: dict[str, Any], clusters: dict[str, Groups]) -> Figure:
    figure, means = Figure((7, 4.8), layout="constrained"), summary["parameters"]
    normal = [x["mean"] for x in means.values()], summary["covariance"]
    draws = np.random.default_rng(0).multivariate_normal(*normal, size=4000)
    draw_relation(dict(zip(means, draws.T, strict=True)), ax := figure.subplots())
    for index, (name, groups) in enumerate(clusters.items()):
        draw_white_dwarfs(groups, ax, f"C{index % 10}", name if index < 10 else "")
    for label in ax.legend(loc="upper left", frameon=False, fontsize=9).get_texts():
        label.set_parse_math(False)
    if not summary["converged"]:
        ax.set_title("NOT CONVERGED", color=MODEL, weight="bold")
    return figure


def draw_relation(draws: Mapping[str, np.ndarray], ax: Axes) -> None:
    """The 68% and 95% bands of the relation with these coefficients, beside published ones."""
    form = next(x for x, _ in RELATIONS.values() if dict(x.basis).keys() == draws.keys())
    final = sum(np.outer(draws[name], term) for name, term in form.basis)
    for share, label in ((0.95, "fitted, 68% and 95%"), (0.68, None)):
        band = np.quantile(final, [(1 - share) / 2, (1 + share) / 2], axis=0)
        ax.fill_between(form.knots[0], *band, color=MODEL, alpha=0.25, lw=0, label=label)
    for name, style in _PUBLISHED.items():
        ax.plot(*RELATIONS[name][0].knots, style, color=SINGLE, lw=1, label=name)
    ax.set(xlim=(0.8, 8.2), ylim=(0.4, 1.4), xlabel="initial mass", ylabel="final mass")


def draw_white_dwarfs(groups: Groups, ax: Axes, colour: str, label: str) -> None:
    final = groups["white_dwarfs"]["final_mass"]
    initial = groups["posterior"]["mass"].values[..., final["white_dwarf"].values]
    initial = np.where(np.isnan(final), np.nan, initial)
    x, y = (np.nanmean(mass, axis=(0, 1)) for mass in (initial, final))
    y_sd, x_sd = (np.nanstd(mass, axis=(0, 1)) for mass in (final, initial))
    ax.errorbar(x, y, y_sd, x_sd, fmt="o", color=colour, ms=3, lw=0.6, label=label)
