"""Every command and flag, with its help."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from typing import Any

from cmdjax.options import SAMPLERS

_LIMITS: dict[str, Any] = {"nargs": 3, "metavar": ("BAND", "BRIGHT", "FAINT")}
_GAUSSIAN: dict[str, Any] = {"nargs": 2, "type": float, "metavar": ("MEAN", "SD")}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="cmdjax",
        description="Ages, metallicities, distances and stellar masses of star clusters.",
        epilog="Exit status: 0 done; 3 written, but not converged; 2 bad input.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(among: Any, name: str, purpose: str, function: str | None = None) -> ArgumentParser:
        command = among.add_parser(
            name, help=purpose, description=purpose, argument_default=SUPPRESS, allow_abbrev=False
        )
        command.set_defaults(command=function or name)
        return command

    fit = add(commands, "fit", "Fit a cluster's catalogue.")
    fit.add_argument("catalog", nargs="?", help="a table with one row for each star")
    fit.add_argument("--base9", type=Path, metavar="base9.yaml", help="a BASE-9 run, in its place")
    _declare_fit(fit, "replace an existing result")
    batch = add(commands, "batch", "Fit many clusters. Run it again to resume.")
    batch.add_argument("--plots", action="store_true", help="draw each cluster's plots")
    _declare_batch(batch)
    compare = add(commands, "compare", "Fit a catalogue with each combination of models listed.")
    compare.add_argument("catalog", type=Path, help="a table with one row for each star")
    _declare_fit(compare, "replace an existing result", nargs="+")
    _declare_batch(add(commands, "pool", "Fit one initial-final mass relation to many clusters."))
    cite = add(commands, "cite", "Print the references for the models that results used.")
    cite.add_argument("results", nargs="+", type=Path, metavar="DIR")
    _declare_simulate(add(commands, "simulate", "Write a synthetic cluster's catalogue."))
    demo = add(commands, "demo", "Simulate a cluster and fit it, offline.")
    demo.add_argument("-o", "--output", type=Path, default=Path("cmdjax-demo"), metavar="DIR")
    demo.add_argument("--overwrite", action="store_true", help="replace an existing result")
    grids = add(commands, "grids", "List, download or import stellar models.").add_subparsers(
        required=True, metavar="ACTION"
    )
    add(grids, "list", "List the sets of models.", "list_grids")
    add(grids, "fetch", "Download and compile a set or a part.", "fetch_grid").add_argument("name")
    _declare_import(add(grids, "import", "Compile isochrones of your own.", "import_grid"))
    return parser


def _declare_import(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", help="for --models")
    add("paths", nargs="+", type=Path, metavar="FILE", help="PARSEC, MIST, BaSTI or BASE-9 .model")
    add("--band", action="append", metavar="COLUMN=BAND", help="name a column's band, or none")
    add("--helium", type=float, metavar="Y", help="for a .model that has several")
    add("--overwrite", action="store_true", help="replace models of this name")


def _declare_models(parser: ArgumentParser, nargs: str | None = None) -> Any:
    """Returns what adds further flags to their group."""
    add: Any = parser.add_argument_group("stellar models (see cmdjax grids list)").add_argument
    for flag, meaning in (
        ("--models", "parsec (default), mist, paper, girardi, yale, dartmouth, or imported"),
        ("--wd-cooling", "in place of the set's cooling tracks"),
        ("--wd-atmosphere", "in place of its white dwarf atmospheres"),
        ("--ifmr", "a published initial-final mass relation; or linear, broken or quadratic"),
        ("--imf", "default miller-scalo"),
        ("--extinction", "by-temperature or constant"),
    ):
        add(flag, nargs=nargs, metavar="NAME", help=meaning)
    return add


def _declare_batch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalogs", nargs="+", type=Path, metavar="CATALOG", help="each of one or many clusters")
    add("--cluster-column", metavar="COLUMN", help="names the cluster (default: Cluster or Name)")
    add("--priors", type=Path, metavar="FILE", help="a row of priors and limits for each cluster")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, to fit on its workers")
    add("--jobs", type=int, metavar="N", help="clusters at once (default: 1 a core, 64 a GPU)")
    _declare_fit(parser, "delete outdated results, which are otherwise kept in a subfolder")


def _declare_fit(parser: ArgumentParser, overwriting: str, nargs: str | None = None) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="DIR", help="the folder for the results")
    add("--config", type=Path, metavar="FILE.toml", help="holds any option; flags win")
    add("--no-plots", dest="plots", action="store_false", help="draw no plots")
    add("--overwrite", action="store_true", help=overwriting)

    add = _declare_models(parser, nargs)
    add("--wd-age", action="store_true", help="the white dwarfs have an age of their own")
    add("--wd-upper-mass", **_GAUSSIAN, help="fit the heaviest star that leaves one (default 8)")
    add("--carbon", **_GAUSSIAN, help="fit montgomery's carbon fraction (default 0.38)")
    add("--imf-slope", **_GAUSSIAN, help="fit alpha above 0.5 Msun; Salpeter's is 2.35")
    add("--ifmr-prior", nargs="+", type=float, metavar="MEAN SD", help="for each coefficient")

    add = parser.add_argument_group("priors (none is required; SD 0 fixes a value)").add_argument
    add("--log-age", nargs=2, type=float, metavar=("LOW", "HIGH"), help="uniform in log10(years)")
    for flag, meaning in (
        ("--log-age-prior", "Gaussian, within that range"),
        ("--feh", "[Fe/H]"),
        ("--av", "A_V, never negative"),
        ("--modulus", "true distance modulus (m-M)_0"),
        ("--modulus-v", "apparent distance modulus (m-M)_0 + A_V"),
    ):
        add(flag, **_GAUSSIAN, help=meaning)

    add = parser.add_argument_group("catalogue").add_argument
    add("--band", action="append", metavar="COLUMN=BAND", help="name a column's band, or none")
    add("--error", action="append", metavar="BAND=VALUE", help="an error in mag, or its column")
    add("--gaia-release", choices=("dr2", "dr3"), help="where the file does not show it")
    add(
        "--limits",
        **_LIMITS,
        help="the selection, -inf or inf for an open end (default: its own range)",
    )
    add("--field-sample", type=Path, metavar="FILE", help="field stars, with the same columns")
    add("--no-parallaxes", dest="parallaxes", action="store_false", help="ignore the parallaxes")

    add = parser.add_argument_group("hierarchical model").add_argument
    add("--age-spread", action="store_true", help="each star has its own age")
    add(
        "--age-prior",
        nargs=4,
        type=float,
        metavar=("MU0", "KAPPA0", "NU0", "SIGMA0"),
        help="conjugate, for the mean and spread",
    )
    add("--populations", type=int, metavar="N", help="each with its own age and [Fe/H]")
    add("--own-distances", action="store_true", help="and its own distance and extinction")
    _declare_observation(add, ", or fit")

    add = parser.add_argument_group("model and sampler").add_argument
    add("--no-binaries", dest="binaries", action="store_false", help="every star is single")
    add("--no-field", dest="field", action="store_false", help="every star is a member")
    add("--no-model-error", dest="model_error", action="store_false", help="the models are exact")
    add("--ideal", action="store_true", help="all three, and DA white dwarfs only")
    add("--sampler", choices=SAMPLERS, help="default: nuts for fit, independence for batch")
    add("--no-decorrelation", dest="decorrelation", action="store_false", help="for metropolis")
    add("--evidence", action="store_true", help="estimate it, if the sampler gives none")
    add("--ess", type=int, metavar="N", help="bulk ESS to reach (default 1000)")
    add("--seed", type=int, metavar="N")


def _declare_observation(add: Any, or_fitted: str = "") -> None:
    """The options that `fit` and `simulate` share."""
    add(
        "--pareto", nargs=2, type=float, metavar=("ALPHA", "LIGHTEST"), help="a power law of masses"
    )
    add("--correlation", action="append", metavar="B,V=R", help=f"between two errors{or_fitted}")
    add("--completeness", action="append", metavar="BAND=M50,WIDTH", help="or a table's FILE")


def _declare_simulate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", required=True, help="written as ECSV")
    add("--stars", type=int, metavar="N", required=True, help="rows in the catalogue")
    for flag in ("--log-age", "--feh", "--modulus-v", "--av"):
        add(flag, type=float, metavar="X", required=True)
    add("--bands", type=lambda text: text.replace(",", " ").split(), metavar="B,V,I")
    add("--seed", type=int, metavar="N")
    add("--limits", **_LIMITS, help="magnitude cuts (default: V, down to --snr-magnitude)")
    add("--no-turn-off", dest="turn_off", action="store_false", help="remove turn-off and giants")
    add("--overwrite", action="store_true", help="replace an existing file")
    add(
        "--population",
        dest="populations",
        action="append",
        metavar="share=X,log_age=X",
        help="a further one; may also have feh, modulus_v and av",
    )
    _declare_observation(add)
    for flag, meaning in (
        ("--snr", "signal to noise at --snr-magnitude (default 15)"),
        ("--snr-magnitude", "default 27"),
        ("--max-snr", "default 200"),
        ("--age-spread", "sd of the members' log ages"),
        ("--binary-fraction", "share of living stars with a companion"),
        ("--field-fraction", "share of rows that are field stars"),
        ("--wd-abundance", "white dwarfs, over the IMF's count (default 1)"),
        ("--db-fraction", "share of white dwarfs with helium atmospheres"),
        ("--depth-pc", "sd of the members' distances"),
        ("--av-scatter", "sd of the members' A_V"),
        ("--parallax-error", "add parallaxes with this error, in mas"),
    ):
        add(flag, type=float, metavar="X", help=meaning)
    add = _declare_models(parser)
    add(
        "--ifmr-coefficients", nargs="+", type=float, metavar="X", help="of a relation to be fitted"
    )
    for flag, meaning in (
        ("--wd-log-age", "the white dwarfs' age, if not the turn-off's"),
        ("--wd-upper-mass", "the heaviest star that leaves a white dwarf (default 8)"),
        ("--carbon", "montgomery's carbon fraction (default 0.38)"),
        ("--imf-slope", "alpha above 0.5 Msun"),
    ):
        add(flag, type=float, metavar="X", help=meaning)
