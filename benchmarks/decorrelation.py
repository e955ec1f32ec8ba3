"""The paper's figures 3 and 4: a white dwarf's mass against age, without and with decorrelation.

python -m benchmarks.decorrelation FILE.png
"""

import sys

from matplotlib.figure import Figure

import cmdjax
from benchmarks.base9_cases import case

SHOWN = 300


def main(path):
    catalog, options = case("paper100")
    figure = Figure((9, 5), layout="constrained")
    for (trace, scatter), decorrelation in zip(
        figure.subplots(2, 2, width_ratios=(2, 1), sharey=True), (False, True), strict=True
    ):
        fit = cmdjax.fit(
            catalog, **options, sampler="metropolis", decorrelation=decorrelation, progress=False
        )
        draws = fit.groups["posterior"].isel(chain=0, draw=slice(SHOWN))
        dwarf = (fit.stars["p_wd"] / fit.stars["mass"]).argmax()
        trace.plot(draws["log_age"], lw=0.7)
        scatter.plot(draws["mass"][:, dwarf], draws["log_age"], ".-", lw=0.3, ms=2)
        rate = fit.parameters["log_age"]["ess_bulk"] / fit.groups["posterior"]["log_age"].size
        title = f"{'With' if decorrelation else 'Without'} decorrelation: {rate:.4f} ESS per draw"
        trace.set(xlabel="draw", ylabel="log age", title=title)
        scatter.set_xlabel("initial mass of the hottest white dwarf")
        print(title)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1])
