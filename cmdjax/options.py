"""The options of a fit, checked before anything is read or compiled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from cmdjax.errors import InputError

SAMPLERS = ("nuts", "joint-nuts", "metropolis", "independence")
MOST_ESS = 100_000
MOST_JOBS = 1024


@dataclass(frozen=True)
class FitOptions:
    """The keywords of `cmdjax.fit`, which are also the keys of a ``--config`` file.

    Attributes:
        models: The set of stellar models.
        feh, av, modulus, modulus_v: Gaussian priors, as (mean, sd). An sd of 0 fixes the value.
        log_age: A uniform prior, as (low, high).
        limits: The catalogue's selection, as (band, bright, faint).
        binaries, field, model_error: Ingredients of the model. ``ideal`` drops all three.
        parallaxes: Whether to use the catalogue's parallaxes, if it has any.
        field_sample: A catalogue of field stars with the same columns.
        bands, errors, gaia_release: Passed to `cmdjax.read_catalog`.
        sampler: One of `SAMPLERS`.
        decorrelation: Whether ``metropolis`` removes the linear correlations.
        ess: The bulk effective sample size that every cluster parameter must reach.
    """

    models: str = "parsec"
    feh: Sequence[float] | None = None
    av: Sequence[float] | None = None
    modulus: Sequence[float] | None = None
    modulus_v: Sequence[float] | None = None
    log_age: Sequence[float] | None = None
    limits: Sequence[Any] | None = None
    bands: Mapping[str, str] = field(default_factory=dict)
    errors: Mapping[str, float | str] = field(default_factory=dict)
    gaia_release: str | None = None
    field_sample: Any = None
    binaries: bool = True
    field: bool = True
    model_error: bool = True
    parallaxes: bool = True
    ideal: bool = False
    sampler: str = "nuts"
    decorrelation: bool = True
    ess: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("feh", "av", "modulus", "modulus_v"):
            prior = getattr(self, name)
            if prior is not None and not (_are_finite(prior) and prior[1] >= 0):
                raise _invalid(name, "a mean and an sd of 0 or more", prior)
        if self.modulus is not None and self.modulus_v is not None:
            raise InputError("Give a prior on --modulus or on --modulus-v, not on both.")
        ages = self.log_age
        if ages is not None and not (_are_finite(ages) and ages[0] <= ages[1]):
            raise _invalid("log_age", "a lowest and a highest log10(years)", ages)
        limits = self.limits
        if limits is not None and not (
            isinstance(limits, Sequence) and _are_numbers(limits[1:]) and limits[1] < limits[2]
        ):
            raise _invalid("limits", "a band, its bright limit, then its faint limit", limits)
        if not isinstance(self.models, str):
            raise _invalid("models", "a name", self.models)
        if self.sampler not in SAMPLERS:
            raise _invalid("sampler", f"one of {', '.join(SAMPLERS)}", self.sampler)
        if not (isinstance(self.ess, Integral) and 1 <= self.ess <= MOST_ESS):
            raise _invalid("ess", f"a whole number from 1 to {MOST_ESS}", self.ess)
        require_seed(self.seed)
        for name in ("binaries", "field", "model_error", "parallaxes", "ideal", "decorrelation"):
            if getattr(self, name) not in (True, False):
                raise _invalid(name, "true or false", getattr(self, name))
        if not self.decorrelation and self.sampler != "metropolis":
            raise InputError("--no-decorrelation applies only to --sampler metropolis.")
        for name in ("bands", "errors"):
            if not isinstance(getattr(self, name), Mapping):
                raise InputError(f"{name} must be a mapping; got {getattr(self, name)!r}.")


def require_seed(seed: Any) -> None:
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise _invalid("seed", "a whole number, 0 or more", seed)


def require_jobs(jobs: Any) -> None:
    if jobs is not None and not (isinstance(jobs, Integral) and 1 <= int(jobs) <= MOST_JOBS):
        raise _invalid("jobs", f"a whole number from 1 to {MOST_JOBS}", jobs)


def _are_numbers(pair: Any) -> bool:
    return hasattr(pair, "__len__") and len(pair) == 2 and all(isinstance(x, Real) for x in pair)


def _are_finite(pair: Any) -> bool:
    return _are_numbers(pair) and all(map(math.isfinite, pair))


def _invalid(name: str, expected: str, got: Any) -> InputError:
    return InputError(f"--{name.replace('_', '-')} needs {expected}; got {got!r}.")
