"""Every sampler against `nuts`: the cluster's parameters and each star's mass.

python -m benchmarks.agreement [CASE...]
"""

import sys

import numpy as np

import cmdjax
from benchmarks import base9_cases
from cmdjax.options import SAMPLERS

NAMES = ("log_age", "feh", "modulus_v", "a_v")
CLUSTER = {"log_age": 9.0, "feh": 0.0, "modulus_v": 12.5, "av": 0.3, "seed": 1}


def hot_white_dwarfs():
    """No turn-off, and a cut above the end of the cooling sequence: the age is loose."""
    table = cmdjax.simulate(stars=150, **CLUSTER, turn_off=False, limits=("V", 0, 24))
    return table, {"ideal": True, "log_age": (8.0, 9.7), "ess": 1500}


def binaries_and_field():
    mixed = {"binary_fraction": 0.3, "field_fraction": 0.1}
    table = cmdjax.simulate(stars=60, **CLUSTER, **mixed, max_snr=50)
    return table, {"model_error": False, "ess": 800}


CASES = {
    "paper100": lambda: base9_cases.case("paper100"),
    "paper400": lambda: base9_cases.case("paper400"),
    "hot white dwarfs": hot_white_dwarfs,
    "binaries and field": binaries_and_field,
}


def differences(fit, reference):
    """Shifts of the mean in the reference's sd, and ratios of the sd: parameters, then masses."""
    ours, theirs = (
        np.array([[f.parameters[name][key] for name in NAMES] for key in ("mean", "sd")])
        for f in (fit, reference)
    )
    member = reference.stars["p_member"] > 0.5
    masses = (np.array([f.stars["mass"], f.stars["mass_sd"]])[:, member] for f in (fit, reference))
    return [((a[0] - b[0]) / b[1], a[1] / b[1]) for a, b in ((ours, theirs), masses)]


def main(names):
    print("| Case | Sampler | Largest shift | Ratio of sd | Masses: largest shift | Ratio of sd |")
    print("|---|---|---|---|---|---|")
    for name in names:
        catalog, options = CASES[name]()
        fits = (
            cmdjax.fit(catalog, **options, sampler=sampler, progress=False) for sampler in SAMPLERS
        )
        reference = next(fits)
        for fit in fits:
            cells = [
                f"{np.abs(shift).max():.2f} | {ratio.min():.2f} to {ratio.max():.2f}"
                for shift, ratio in differences(fit, reference)
            ]
            label = fit.summary["sampler"] + " (not converged)" * (not fit.converged)
            print("|", " | ".join([name, label, *cells]), "|", flush=True)
            print(*fit.warnings, fit.summary["seconds"], file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
