"""The command line and the config file, as keywords for the commands."""

import sys
import tomllib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from cmdjax.cli.flags import build_parser
from cmdjax.errors import InputError
from cmdjax.options import FitOptions

_PAIR_OPTIONS = {"band": "bands", "error": "errors"}
_SWITCHES = ("plots", "overwrite")
_OF_MANY = ("cluster_column", "priors", "scheduler", "jobs")
_OWN_OPTIONS = {"fit": (), "compare": (), "batch": _OF_MANY, "pool": _OF_MANY}
_PATHS = ("output", "field_sample", "priors")


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """Only the options that were given, with ``command`` naming the function to call."""
    # The leading space keeps argparse from taking an open limit for a flag.
    words = [
        f" {w}" if w.lower() == "-inf" else w for w in (sys.argv[1:] if argv is None else argv)
    ]
    arguments = vars(build_parser().parse_args(words))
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
    if arguments["command"] == "import_grid":
        arguments["bands"] = _mapping("band", arguments.pop("band", {}))
    arguments |= _observation(arguments, Path())
    return _with_config(arguments) if arguments["command"] in _OWN_OPTIONS else arguments


def _with_config(flags: dict[str, Any]) -> dict[str, Any]:
    config = _read_config(flags.pop("config"), flags["command"]) if "config" in flags else {}
    if flags.keys() & {"modulus", "modulus_v"}:
        config = {name: x for name, x in config.items() if name not in ("modulus", "modulus_v")}
    for flag, name in _PAIR_OPTIONS.items():
        given = (config.pop(name, {}), config.pop(flag, {}), flags.pop(flag, {}))
        flags[name] = {key: x for pairs in given for key, x in _mapping(flag, pairs).items()}
    flags["errors"] = {name: _number_if_possible(x) for name, x in flags["errors"].items()}
    if not (config | flags).keys() & {"output", "base9"}:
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
