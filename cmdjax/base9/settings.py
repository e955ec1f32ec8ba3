"""``base9.yaml``, as the options of a fit."""

import hashlib
import math
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from cmdjax.errors import InputError
from cmdjax.grids.ifmr import PIVOT
from cmdjax.grids.sets import imported_file

_COOLING = {0: "wood", 1: "montgomery", 2: "althaus", 3: "renedo", 4: "montgomery-2018"}
_ATMOSPHERES = {0: "bergeron", 2: "bergeron-2020", 3: "bergeron-hst"}
_RELATIONS = {
    **{0: "weidemann", 1: "williams", 2: "salaris-linear", 3: "salaris-broken"},
    **{4: "linear", 5: "linear", 7: "linear", 9: "quadratic", 11: "broken"},
    **{12: "cummings-parsec", 13: "cummings-mist"},
}
# The initial mass at which a fitted relation has its IFMRconst.
_PIVOTS = {5: 0.0, 7: 5.0}
_FAMILIES = {
    "girardi": "paper",
    "yale|yy": "yale",
    "dsed|dartmouth": "dartmouth",
    "parsec": "parsec",
    "mist": "mist",
}
# Starting values, the sampler's tuning, and the sections of the other programs.
_UNNEEDED = re.compile(
    r"general\.(verbose|files\.scatterFile|cluster\.starting)|singlePopMcmc\.\w+"
    r"|multiPopMcmc|sample(WD)?Mass|simCluster|scatterCluster|makeCMD|makeIsochrone"
)
# Up to this relative error, a normal parallax is a normal modulus to a seventh of its sd.
_WIDEST_PARALLAX = 0.1
_MAG_PER_LN = 5 / math.log(10)
# For a parameter whose default prior is not flat.
_FLAT = (0.0, 100.0)


class Settings:
    """The file's settings by their dotted names. It keeps track of those that were read."""

    def __init__(self, path: Path) -> None:
        try:
            tree = yaml.safe_load(path.read_text("utf-8-sig"))
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        if not isinstance(tree, dict) or not isinstance(tree.get("general"), dict):
            raise InputError(f"{path} is not a base9.yaml: it has no section 'general'.")
        self.path, self._values, self._read = path, _flattened(tree), set[str]()

    def __contains__(self, name: str) -> bool:
        return f"general.{name}" in self._values

    def text(self, name: str, default: str | None = None) -> str:
        self._read.add(f"general.{name}")
        if (value := self._values.get(f"general.{name}", default)) is None:
            raise InputError(f"{self.path} lacks general.{name}.")
        return str(value)

    def number(self, name: str, default: str | None = None) -> float:
        text = self.text(name, default)
        with suppress(ValueError):
            if not math.isnan(value := float(text)):
                return value
        raise self.refusal(name, "it is not a number")

    def refusal(self, name: str, reason: str) -> InputError:
        value = self._values.get(f"general.{name}")
        return InputError(f"Cannot honour general.{name}: {value} in {self.path}: {reason}.")

    def unneeded(self) -> list[str]:
        """The settings that make no difference. Call it last: any other that is left is refused."""
        groups: dict[str, None] = {}
        for name in (name for name in self._values if name not in self._read):
            if not (known := _UNNEEDED.match(name)):
                raise InputError(f"Cannot honour {name} in {self.path}: it is not a known setting.")
            groups[known[0]] = None
        return list(groups)


def model_options(settings: Settings, given: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """``given`` are options that the file is not asked for."""
    if settings.number("files.backend", "0") != 0:
        raise settings.refusal("files.backend", "results are written as text files only (0)")
    options: dict[str, Any] = {"extinction": "constant"}
    for option, name, codes in (
        ("wd_cooling", "white_dwarfs.wdModel", _COOLING),
        ("wd_atmosphere", "white_dwarfs.wdAtmosphereModel", _ATMOSPHERES),
        ("ifmr", "white_dwarfs.ifmr", _RELATIONS),
    ):
        if (code := settings.number(name, "0" if codes is _ATMOSPHERES else None)) in codes:
            options[option] = codes[int(code)]
        elif option not in given:
            choices = ", ".join(f"{number} ({x})" for number, x in codes.items())
            raise settings.refusal(name, f"the choices are {choices}")
    if (heaviest := settings.number("white_dwarfs.M_wd_up")) != 8:
        options["wd_upper_mass"] = (heaviest, 0.0)
    if settings.number("cluster.priors.sigmas.Y", "0") != 0:
        raise settings.refusal("cluster.priors.sigmas.Y", "helium cannot be fitted; set it to 0")
    helium = settings.number("cluster.priors.means.Y", "0")
    name = settings.text("main_sequence.modelFile")
    file = settings.path.parent / settings.text("files.modelDirectory", "") / name
    if "models" not in given:
        options["models"] = (
            _own(file, helium, notes) if file.is_file() else _known(settings, file, notes)
        )
    return options


def pivot(settings: Settings) -> float:
    return _PIVOTS.get(int(settings.number("white_dwarfs.ifmr")), PIVOT)


def prior_options(settings: Settings, cooling: Any, given: Collection[str]) -> dict[str, Any]:
    """All but those that are ``given``."""

    def prior(name: str, *flags: str) -> tuple[float, float] | None:
        return _prior(settings, name, replaced=any(flag in given for flag in flags))

    options = {"feh": prior("Fe_H", "feh") or _FLAT, "av": prior("Av", "av")}
    options["log_age_prior"] = prior("logAge", "log_age_prior")
    if in_parallax(settings):
        options["modulus"] = _as_modulus(prior("parallax", "modulus", "modulus_v"), settings)
    else:
        options["modulus_v"] = prior("distMod", "modulus", "modulus_v")
    if isinstance(cooling, str) and cooling.startswith("montgomery"):
        options["carbon"] = prior("carbonicity", "carbon") or _FLAT
    elif settings.number("cluster.priors.sigmas.carbonicity", "0") != 0:
        raise settings.refusal("cluster.priors.sigmas.carbonicity", "that needs wdModel 1 or 4")
    settings.number("cluster.priors.means.carbonicity", "0")
    return {name: prior for name, prior in options.items() if prior is not None}


def in_parallax(settings: Settings) -> bool:
    if "cluster.priors.means.parallax" in settings and "cluster.priors.means.distMod" in settings:
        raise settings.refusal("cluster.priors.means.parallax", "give it or distMod, not both")
    return "cluster.priors.means.parallax" in settings


def _prior(settings: Settings, name: str, replaced: bool) -> tuple[float, float] | None:
    """None if it is flat, or replaced."""
    mean, sd = (settings.number(f"cluster.priors.{kind}.{name}") for kind in ("means", "sigmas"))
    if replaced:
        return None
    if sd < 0 or math.isinf(mean):
        raise settings.refusal(
            f"cluster.priors.{'sigmas' if sd < 0 else 'means'}.{name}", "it is out of range"
        )
    if sd == 0 and settings.number(f"cluster.starting.{name}", str(mean)) != mean:
        reason = f"its sigma of 0 fixes it, but its prior's mean is {mean:g}. Make them equal"
        raise settings.refusal(f"cluster.starting.{name}", reason)
    return None if math.isinf(sd) else (mean, sd)


def _as_modulus(
    prior: tuple[float, float] | None, settings: Settings
) -> tuple[float, float] | None:
    if prior is None:
        return None
    if not 0 < prior[0] <= 1:
        raise settings.refusal("cluster.priors.means.parallax", "it must be in arcseconds")
    if prior[1] > _WIDEST_PARALLAX * prior[0]:
        reason = "over a tenth of the parallax, it is far from normal in the modulus. Give distMod"
        raise settings.refusal("cluster.priors.sigmas.parallax", reason)
    return -_MAG_PER_LN * math.log(10 * prior[0]), _MAG_PER_LN * prior[1] / prior[0]


def _own(file: Path, helium: float, notes: list[str]) -> str:
    from cmdjax.grids.importing import import_isochrones

    digest = hashlib.sha256(file.read_bytes() + str(helium).encode()).hexdigest()
    name = f"base9-{re.sub(r'[^A-Za-z0-9]+', '_', file.stem)[:30]}-{digest[:8]}"
    notes.append(f"{file} is imported as the models {name}.")
    if not imported_file(name).exists():
        notes += import_isochrones(name, file, helium=helium, overwrite=True).notes
    return name


def _known(settings: Settings, file: Path, notes: list[str]) -> str:
    for pattern, name in _FAMILIES.items():
        if re.search(f"(?<![a-z])({pattern})", settings.text("main_sequence.modelFile"), re.I):
            notes.append(f"{file} is absent, so the {name} isochrones stand in for it.")
            return name
    raise settings.refusal("main_sequence.modelFile", f"{file} does not exist")


def _flattened(tree: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= _flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return {name: value for name, value in flat.items() if value is not None}
