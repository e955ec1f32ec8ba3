"""The command line and the config file, as keywords for the commands."""

import sys
import tomllib
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from cmdjax.errors import InputError
from cmdjax.options import SAMPLERS, FitOptions

_LIMITS: dict[str, Any] = {"nargs": 3, "metavar": ("BAND", "BRIGHT", "FAINT")}
_PAIR_OPTIONS = {"band": "bands", "error": "errors"}
_SWITCHES = ("plots", "overwrite")
_OWN_OPTIONS = {"fit": (), "batch": ("cluster_column", "priors", "scheduler", "jobs")}
_PATHS = ("output", "field_sample", "priors")


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """Only the options that were given, with ``command`` naming the function to call."""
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
    fit.add_argument("catalog", type=Path, help="a table with one row for each star")
    _declare_fit(fit, "replace an existing result")
    _declare_batch(add(commands, "batch", "Fit many clusters. Run it again to resume."))
    _declare_simulate(add(commands, "simulate", "Write a synthetic cluster's catalogue."))
    demo = add(commands, "demo", "Simulate a cluster and fit it, offline.")
    demo.add_argument("-o", "--output", type=Path, default=Path("cmdjax-demo"), metavar="DIR")
    demo.add_argument("--overwrite", action="store_true", help="replace an existing result")
    grids = add(commands, "grids", "List or download stellar models.").add_subparsers(
        required=True, metavar="ACTION"
    )
    add(grids, "list", "List the sets of models.", "list_grids")
    add(grids, "fetch", "Download and compile a set of models.", "fetch_grid").add_argument("name")

    # The leading space keeps argparse from taking an open limit for a flag.
    words = [
        f" {w}" if w.lower() == "-inf" else w for w in (sys.argv[1:] if argv is None else argv)
    ]
    arguments = vars(parser.parse_args(words))
    if "limits" in arguments:
        band, *ends = arguments["limits"]
        arguments["limits"] = (band, *map(_number_if_possible, ends))
        if any(isinstance(end, str) for end in arguments["limits"][1:]):
            raise InputError(
                f"--limits needs a band and two magnitudes; got {band} {' '.join(ends)}."
            )
    if isinstance(arguments.get("populations"), list):
        arguments["populations"] = [
            _numbers_by_name("population", x.split(",")) for x in arguments["populations"]
        ]
    arguments |= _observation(arguments, Path())
    return _with_config(arguments) if arguments["command"] in _OWN_OPTIONS else arguments


def _declare_batch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("catalogs", nargs="+", type=Path, metavar="CATALOG", help="each of one or many clusters")
    add("--cluster-column", metavar="COLUMN", help="names the cluster (default: Cluster or Name)")
    add("--priors", type=Path, metavar="FILE", help="a row of priors and limits for each cluster")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, to fit on its workers")
    add("--jobs", type=int, metavar="N", help="clusters at once (default: 1 a core, 64 a GPU)")
    add("--plots", action="store_true", help="draw each cluster's plots")
    _declare_fit(parser, "delete outdated results, which are otherwise kept in a subfolder")


def _declare_fit(parser: ArgumentParser, overwriting: str) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="DIR", help="the folder for the results")
    add("--models", metavar="NAME", help="parsec (default), mist or paper")
    add("--config", type=Path, metavar="FILE.toml", help="holds any option; flags win")
    add("--no-plots", dest="plots", action="store_false", help="draw no plots")
    add("--overwrite", action="store_true", help=overwriting)

    add = parser.add_argument_group("priors (none is required; SD 0 fixes a value)").add_argument
    add("--log-age", nargs=2, type=float, metavar=("LOW", "HIGH"), help="uniform in log10(years)")
    for flag, meaning in (
        ("--feh", "[Fe/H]"),
        ("--av", "A_V, never negative"),
        ("--modulus", "true distance modulus (m-M)_0"),
        ("--modulus-v", "apparent distance modulus (m-M)_0 + A_V"),
    ):
        add(flag, nargs=2, type=float, metavar=("MEAN", "SD"), help=meaning)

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
    add("--models", metavar="NAME", help="parsec (default), mist or paper")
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


def _with_config(flags: dict[str, Any]) -> dict[str, Any]:
    config = _read_config(flags.pop("config"), flags["command"]) if "config" in flags else {}
    if flags.keys() & {"modulus", "modulus_v"}:
        config = {name: x for name, x in config.items() if name not in ("modulus", "modulus_v")}
    for flag, name in _PAIR_OPTIONS.items():
        given = (config.pop(name, {}), config.pop(flag, {}), flags.pop(flag, {}))
        flags[name] = {key: x for pairs in given for key, x in _mapping(flag, pairs).items()}
    flags["errors"] = {name: _number_if_possible(x) for name, x in flags["errors"].items()}
    if "output" not in config | flags:
        raise InputError(f"{flags['command']} needs a folder for its results: -o DIR.")
    return config | flags


def _read_config(path: Path, command: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config file {path}: {error}") from error

    known = {option.name for option in fields(FitOptions)} | {*_PAIR_OPTIONS, *_SWITCHES, "output"}
    known |= set(_OWN_OPTIONS[command])
    config: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name.startswith("no_") and isinstance(value, bool):
            name, value = name.removeprefix("no_"), not value
        if name not in known:
            raise InputError(f"{path} has an unknown option {key!r}. See cmdjax {command} --help.")
        if name in _SWITCHES and not isinstance(value, bool):
            raise InputError(f"{key} in {path} must be true or false; got {value!r}.")
        config[name] = path.parent / str(value) if name in _PATHS else value
    return config | _observation(config, path.parent)


def _observation(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The correlation and the completeness, where they are given as words."""
    words = {
        name: [value] if isinstance(value, str) else value
        for name in ("correlation", "completeness")
        if isinstance(value := given.get(name), str | list)
        and all(isinstance(x, str) for x in value)
    }
    found: dict[str, Any] = {}
    if pairs := words.get("correlation"):
        found["correlation"] = "fit" if pairs == ["fit"] else _numbers_by_name("correlation", pairs)
    if curves := words.get("completeness"):
        if len(curves) == 1 and ((folder / curves[0]).exists() or "=" not in curves[0]):
            found["completeness"] = folder / curves[0]
        else:
            found["completeness"] = {
                band: x.split(",") for band, x in _mapping("completeness", curves).items()
            }
    return found


def _numbers_by_name(flag: str, pairs: list[str]) -> dict[str, Any]:
    return {name.strip(): _number_if_possible(x) for name, x in _mapping(flag, pairs).items()}


def _mapping(flag: str, pairs: Any) -> dict[str, Any]:
    if isinstance(pairs, dict):
        return pairs
    split = [str(pair).rpartition("=") for pair in (pairs if isinstance(pairs, list) else [pairs])]
    if not all(name and value for name, _, value in split):
        raise InputError(f"--{flag} needs NAME=VALUE; got {pairs!r}.")
    return {name: value for name, _, value in split}


def _number_if_possible(text: Any) -> Any:
    try:
        return float(text)
    except TypeError, ValueError:
        return text
