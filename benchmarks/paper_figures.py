"""Figures 1, 2, 5 and 10 to 17 of von Hippel et al. (2006), from `benchmarks.paper_study`."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import cmdjax

SINGLES = ("1 Gyr", "3 Gyr", "1 Gyr A_V 0.3", "1 Gyr A_V 1")
BANDS = ("B", "V", "I")
LABELS = {"log_age": "log age", "feh": "[Fe/H]", "modulus_v": "$(m-M)_V$", "a_v": "$A_V$"}


def shown_white_dwarfs(table):
    """Up to six, spread over the cooling sequence, the lightest first."""
    dwarfs = np.flatnonzero(table["true_wd"])
    dwarfs = dwarfs[np.argsort(table["true_mass"][dwarfs])]
    return np.unique(dwarfs[np.linspace(0, len(dwarfs) - 1, 6).round().astype(int)])


def absolute(mass, log_age, feh=0.0, a_v=0.0):
    """B, V and I."""
    cluster = cmdjax.Cluster(float(log_age), feh, 0.0, a_v)
    models = cmdjax.load_models("paper", BANDS)
    return np.array(cmdjax.magnitudes(np.array(mass), cluster, models)).T


def observed(table):
    return np.array([table[band] - table.meta["truth"]["modulus"] for band in BANDS])


def reddening(a_v):
    return (absolute([1.0], 9, a_v=a_v) - absolute([1.0], 9))[:, 0]


def panels(rows, columns, **options):
    figure = Figure(
        (1 + 3.6 * columns, 0.6 + (4.6 if rows == 1 else 3) * rows), layout="constrained"
    )
    return figure, np.ravel(figure.subplots(rows, columns, **options))


def colour_axes(axes):
    for ax, (blue, red) in zip(axes, ((0, 1), (1, 2)), strict=True):
        ax.set(xlabel=f"{BANDS[blue]} - {BANDS[red]}", ylabel="$M_V$")
        ax.yaxis.set_inverted(True)
        yield ax, blue, red


def error_bars(ax, table, blue, red):
    light, errors = observed(table), [table[f"e_{band}"] for band in BANDS]
    colour, colour_error = light[blue] - light[red], np.hypot(errors[blue], errors[red])
    ax.errorbar(colour, light[1], errors[1], colour_error, ".", color="k", ms=3, lw=0.7)
    return colour, light[1]


def diagrams(table):
    figure, axes = panels(1, 2, sharey=True)
    for ax, blue, red in colour_axes(axes):
        x, y = error_bars(ax, table, blue, red)
    for star in shown_white_dwarfs(table):
        label = f"{table['true_mass'][star]:.1f}"
        ax.annotate(label, (x[star], y[star]), (14, -3), textcoords="offset points", size=8)
    figure.suptitle(f"log age {table.meta['truth']['log_age']}, with initial masses in Msun")
    return figure


def magnitude_planes(table):
    figure, (ax,) = panels(1, 1)
    (b, v, i), poor = observed(table), absolute(np.linspace(0.15, 0.85, 20), 9, feh=-1.0)
    ax.plot(b, v, "s", ms=3, label="B")
    ax.plot(i, v, "^", ms=4, mfc="none", label="I")
    ax.plot(poor[[0, 2]].ravel(), np.tile(poor[1], 2), "o", ms=3, mfc="none", label="[Fe/H] = -1")
    dust = reddening(1.0)
    arrows = {"$A_V$ = 1, in B": dust[:2], "$A_V$ = 1, in I": dust[:0:-1], "modulus + 1": (1, 1)}
    for row, (label, (across, up)) in enumerate(arrows.items()):
        ax.arrow(12.0, 5.3 + 1.3 * row, across, up, head_width=0.12, length_includes_head=True)
        ax.text(13.5, 5.6 + 1.3 * row, label, size=8)
    ax.set(xlabel="$M_B$ or $M_I$", ylabel="$M_V$")
    ax.legend(frameon=False)
    return figure


def parameter_histograms(fits):
    figure, axes = panels(2, 2)
    for name in (SINGLES[0], *SINGLES[2:]):
        posterior = fits[name].groups["posterior"]
        for ax, key in zip(axes, LABELS, strict=True):
            draws = posterior[key].values.ravel()
            # A fixed A_V has no histogram, but still takes its turn of colour.
            ax.hist(draws if np.ptp(draws) else [], 30, histtype="step", label=name)
            ax.set(xlabel=LABELS[key], yticks=[])
            ax.locator_params("x", nbins=4)
    axes[0].legend(frameon=False, fontsize=8)
    return figure


def mass_histograms(table, fit):
    figure, axes = panels(2, 2)
    order, dead = np.argsort(-table["true_mass"]), table["true_wd"].sum()
    for ax, star in zip(axes, order[[0, dead - 1, dead, -1]], strict=True):
        ax.hist(fit.groups["posterior"]["mass"].values[..., star].ravel(), 30, histtype="step")
        ax.axvline(table["true_mass"][star], ymax=0.12, color="k")
        kind = "white dwarf" if table["true_wd"][star] else "main sequence"
        ax.set(xlabel=f"initial mass, {kind}", yticks=[])
        ax.locator_params("x", nbins=4)
    return figure


def deviations(dated):
    figure, axes = panels(2, 2, sharex=True, sharey=True)
    x = np.linspace(-4, 4, 21)
    for ax, (a_v, z) in zip(axes, dated.groupby("true_av")["deviation"], strict=False):
        ax.hist(z.clip(-4, 4), x, density=True, histtype="step")
        ax.plot(fine := np.linspace(-4, 4, 200), stats.norm.pdf(fine), "k", lw=0.8)
        ax.set_title(f"$A_V$ = {a_v:g}: mean {z.mean():+.2f}, sd {z.std():.2f}", size=10)
    figure.supxlabel("(mean - true log age) / sd")
    return figure


def precision(dated, against, label, **scale):
    figure = Figure((5.5, 4), layout="constrained")
    ax = figure.subplots()
    ax.plot(dated[against], dated["log_age_sd"], "k.", ms=4, alpha=0.3)
    ax.set(xlabel=label, ylabel="sd of log age", yscale="log", **scale)
    return figure


def mass_against_age(table, posteriors):
    """``posteriors`` holds each white dwarf's fit, and its place in that fit's catalogue."""
    figure, (ax,) = panels(1, 1)
    for star, (fit, place) in posteriors.items():
        posterior = fit.groups["posterior"]
        mass, age = (
            posterior["mass"].values[..., place].ravel(),
            posterior["log_age"].values.ravel(),
        )
        ax.plot(mass, age, ".", ms=1.5, alpha=0.4)
        ax.plot(table["true_mass"][star], table.meta["truth"]["log_age"], "k+", zorder=3)
    ax.set(xlabel="initial mass", ylabel="log age")
    return figure


def white_dwarf_region(table):
    figure, axes = panels(1, 2, sharey=True)
    dwarfs, age = table[table["true_wd"]], table.meta["truth"]["log_age"]
    mass = np.array(dwarfs["true_mass"])
    older = np.stack([absolute(mass, age + step) for step in (-0.01, 0, 0.01)], axis=1)
    heavier = np.stack([absolute(mass * factor, age) for factor in (0.98, 1.02)], axis=1)
    sequences = [absolute(np.linspace(2, 8, 400), age + step) for step in np.linspace(-0.1, 0.1, 5)]
    for ax, blue, red in colour_axes(axes):
        colour, v = error_bars(ax, dwarfs, blue, red)
        ax.set(xlim=(colour.min() - 0.1, colour.max() + 0.15), ylim=(v.max() + 0.4, v.min() - 0.4))
        for light in sequences:
            ax.plot(
                light[blue] - light[red], np.where(light[1] > 8, light[1], np.nan), "0.7", lw=0.6
            )
        ax.plot(older[blue] - older[red], older[1], "+-", color="C0", lw=0.7)
        ax.plot(older[blue, 1] - older[red, 1], older[1, 1], "o", color="C3", ms=3)
        ax.plot(heavier[blue] - heavier[red], heavier[1], "s", color="C2", ms=4, mfc="none")
        dust = reddening(0.1)
        ax.arrow(colour.max(), v.min(), dust[blue] - dust[red], dust[1], head_width=0.008)
    figure.suptitle("truth (dots), log age ± 0.01 (+), mass ± 2% (squares), $A_V$ = 0.1", size=10)
    return figure


def draw_all(results, tables, fits, directory):
    dated, first, fit = results[results["white_dwarfs"] > 0], tables[SINGLES[0]], fits[SINGLES[0]]
    shown = shown_white_dwarfs(first)
    alone = {n: (fits[f"alone{n}"], tables[f"alone{n}"]["true_wd"].argmax()) for n in shown}
    figures = {
        1: diagrams(first),
        2: diagrams(tables[SINGLES[1]]),
        5: magnitude_planes(first),
        10: parameter_histograms(fits),
        11: mass_histograms(first, fit),
        12: deviations(dated),
        13: precision(dated, "true_log_age", "true log age"),
        14: precision(dated, "white_dwarfs", "white dwarfs", xscale="log"),
        15: mass_against_age(first, {star: (fit, star) for star in shown}),
        16: mass_against_age(first, alone),
        17: white_dwarf_region(first),
    }
    for number, figure in figures.items():
        figure.savefig(directory / f"figure{number:02}.png", dpi=100)
