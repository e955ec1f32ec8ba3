"""The speed and memory of every sampler, as JSON, a table and a plot.

    python -m benchmarks.samplers DIR [--base9 singlePopMcmc] [--limit SECONDS] [--cases NAME...]

Each cell is one `cmdjax fit` from the shell. All share one cache of compiled code, which starts
empty. A second run into the same DIR fills in the cells that are missing.
"""

import json
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import cmdjax
from benchmarks import base9_timing, whole_command
from cmdjax.model.names import CLUSTER_PARAMETERS
from cmdjax.options import SAMPLERS

SIZES = {f"simulated{stars}": stars for stars in (50, 1000, 10_000)}
# The ESS to reach: enough to time the fast cases, and no more than needed to time the slow.
CASES = {"paper100": 3000, "paper400": 1000, **dict.fromkeys(SIZES, 300)}
CASES |= {"open1000": 100, "m67": 100}
_SIMULATED = {"log_age": 8.85, "feh": -0.1, "modulus_v": 11.9, "av": 0.2, "turn_off": False}
_COLUMNS = {
    "ess_per_cpu_second": ("ESS per CPU s", "{:,.1f}"),
    "over_base9": ("Over BASE-9", "{:,.0f}"),
    "ess_per_evaluation": ("ESS per evaluation", "{:.3f}"),
    "cpu_ms_per_draw": ("CPU ms per draw", "{:.2f}"),
    "compile": ("Compile, s", "{:.0f}"),
    "warm_up": ("Warm-up, s", "{:.1f}"),
    "whole_command": ("Whole, s", "{:.0f}"),
    "peak_gb": ("GB", "{:.1f}"),
}


def catalog_and_flags(case, scratch):
    if case not in SIZES:
        return whole_command.CASES[case]
    path = scratch / f"{case}.ecsv"
    cmdjax.simulate(stars=SIZES[case], **_SIMULATED, seed=SIZES[case]).write(path)
    return path, "--ideal"


def measure(catalog, flags, scratch, limit):
    seconds, usage, status = whole_command.run_fit(catalog, flags, scratch, limit)
    row = {"whole_command": seconds, "peak_gb": usage.ru_maxrss / 1e6}
    if status not in (0, 3):
        return row | {"note": f"stopped at {limit} s" if seconds >= limit else f"exit {status}"}
    fit = cmdjax.load(scratch / "out")
    summary, posterior = fit.summary, fit.groups["posterior"]
    ess = min(fit.parameters[name]["ess_bulk"] for name in CLUSTER_PARAMETERS)
    cpu = summary["seconds"]["sampling_cpu"]
    draws = posterior["log_age"].size * fit.provenance["thinning"]
    notes = ["not converged"] * (not fit.converged)
    notes += [f"went on with {summary['sampler']}"] * (f" {summary['sampler']} " not in flags)
    return row | {
        "ess": ess,
        "ess_per_cpu_second": ess / cpu,
        "ess_per_evaluation": ess / summary["evaluations"],
        "cpu_ms_per_draw": float(1000 * cpu / draws),
        "compile": summary["seconds"]["compile"],
        "warm_up": summary["seconds"]["warm_up"],
        "note": ", ".join(notes),
    }


def tabulate(results):
    table = pd.DataFrame.from_dict(
        {(case, name): row for case, rows in results.items() for name, row in rows.items()}, "index"
    ).reindex(columns=[*_COLUMNS, "note", "source"])
    rate = table["ess_per_cpu_second"]
    table["over_base9"] = [x / rate.get((case, "BASE-9"), pd.NA) for (case, _), x in rate.items()]
    return table


def markdown(table):
    lines = [["Case", "Sampler", *(heading for heading, _ in _COLUMNS.values())]]
    lines.append(["---"] * len(lines[0]))
    for (case, name), row in table.iterrows():
        remark = "".join(row[["note", "source"]].dropna())
        cells = (
            "" if pd.isna(row[k]) else form.format(row[k]) for k, (_, form) in _COLUMNS.items()
        )
        lines.append([case, f"{name} ({remark})" if remark else name, *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def plot(table, path):
    figure = Figure((8, 4), layout="constrained")
    ax, cases = figure.subplots(), list(table.index.unique(0))
    for marker, (name, rows) in zip("osD^x", table.groupby(level=1, sort=False), strict=False):
        places = [cases.index(case) for case, _ in rows.index]
        label = " ".join([name, *rows["source"].dropna().unique()])
        ax.semilogy(places, rows["ess_per_cpu_second"], marker, label=label, alpha=0.8)
    ax.set_xticks(range(len(cases)), cases, rotation=20)
    ax.set_ylabel("ESS per CPU second")
    ax.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main(directory, base9=None, limit=600, cases=tuple(CASES), samplers=SAMPLERS):
    directory.mkdir(parents=True, exist_ok=True)
    stored = directory / "samplers.json"
    results = json.loads(stored.read_text()) if stored.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            catalog, flags = catalog_and_flags(case, Path(scratch))
            rows = results.setdefault(case, {})
            for sampler in (name for name in samplers if name not in rows):
                options = f"{flags} --sampler {sampler} --ess {CASES[case]} --no-plots"
                rows[sampler] = measure(catalog, options, Path(scratch), limit)
                stored.write_text(json.dumps(results, indent=1) + "\n")
            if case in base9_timing.RECORDED_ESS_PER_CPU_SECOND:
                rows["BASE-9"] = base9_timing.measure(case, base9)
    stored.write_text(json.dumps(results, indent=1) + "\n")
    table = tabulate(results)
    (directory / "samplers.md").write_text(markdown(table))
    plot(table, directory / "samplers.png")
    print(markdown(table))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--base9", type=Path, help="BASE-9's singlePopMcmc, to time it as well")
    parser.add_argument("--limit", type=int, default=600, help="seconds allowed for each fit")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=tuple(CASES))
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=SAMPLERS)
    main(**vars(parser.parse_args()))
