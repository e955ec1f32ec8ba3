"""The options of a fit, checked before anything is read or compiled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

from cmdjax.errors import InputError

# Each with its class in `cmdjax.samplers`.
SAMPLERS = {
    "nuts": "nuts:NutsChains",
    "joint-nuts": "joint_nuts:JointNutsChains",
    "metropolis": "metropolis:MetropolisChains",
    "independence": "independence:IndependenceChains",
    "tempering": "tempering:TemperingChains",
}
MOST_ESS = 100_000
MOST_JOBS = 1024
MOST_POPULATIONS = 3
# Each option, and its parameter.
GAUSSIAN_PRIORS = {
    **{"feh": "feh", "av": "a_v", "modulus": "modulus", "modulus_v": "modulus_v"},
    **{"log_age_prior": "log_age", "wd_upper_mass": "wd_upper_mass"},
    **{"carbon": "carbon_fraction", "imf_slope": "imf_slope"},
}


@dataclass(frozen=True, kw_only=True)
class ModelChoice:
    """The options that choose the stellar models, in a fit and in a simulation."""

    models: Any = "parsec"
    wd_cooling: Any = None
    wd_atmosphere: Any = None
    ifmr: Any = None
    imf: Any = None
    extinction: Any = None

    def __post_init__(self) -> None:
        _, *swaps = self.parts.items()
        if not (isinstance(self.models, str) or hasattr(self.models, "magnitudes")):
            raise _invalid("models", "a name, or the result of tabulate_isochrones", self.models)
        for name, choice in swaps:
            if not (choice is None or isinstance(choice, str) or callable(choice)):
                raise _invalid(name, "a name or a function", choice)

    @property
    def parts(self) -> dict[str, Any]:
        """The keywords of `cmdjax.grids.load_tables`."""
        return {name: getattr(self, name) for name in PARTS}


PARTS = tuple(option.name for option in fields(ModelChoice))


@dataclass(frozen=True, kw_only=True)
class FitOptions(ModelChoice):
    """The keywords of `cmdjax.fit`, which are also the keys of a ``--config`` file.

    Attributes:
        models: The name of a set of stellar models, or `cmdjax.tabulate_isochrones`'s result.
        wd_cooling, wd_atmosphere, ifmr, imf, extinction: A name or a function, in place of the
            set's own.
        feh, av, modulus, modulus_v: Gaussian priors, as (mean, sd). An sd of 0 fixes the value.
        log_age: A uniform prior, as (low, high).
        log_age_prior: A Gaussian prior within that range, as (mean, sd).
        wd_age: Whether the white dwarfs have an age of their own.
        wd_upper_mass, carbon, imf_slope: Gaussian priors on physics that is otherwise fixed.
        ifmr_prior: For a fitted relation, each coefficient's (mean, sd); or a mapping with
            their ``mean`` and ``covariance``.
        limits: The catalogue's selection, as (band, bright, faint).
        binaries, field, model_error: Ingredients of the model. ``ideal`` drops all three.
        parallaxes: Whether to use the catalogue's parallaxes, if it has any.
        field_sample: A catalogue of field stars with the same columns.
        bands, errors, gaia_release: Passed to `cmdjax.read_catalog`.
        age_spread: Whether each star has its own log age, normal about the cluster's.
        age_prior: The conjugate prior of that mean and sd, as (mu_0, kappa_0, nu_0, sigma_0).
        pareto: A power law for the masses, as (alpha, lightest mass), in place of the IMF.
        correlation: Between a star's errors: "fit", pairs such as ``{"B,V": 0.6}``, or a matrix.
        completeness: A path or a table; or bands, each with its (50% magnitude, width).
        populations: How many there are, each with its own age and [Fe/H].
        own_distances: Whether each also has its own distance and extinction.
        sampler: One of `SAMPLERS`.
        decorrelation: Whether ``metropolis`` removes the linear correlations.
        evidence: Whether to estimate it by bridge sampling, if the sampler gives none.
        ess: The bulk effective sample size that every cluster parameter must reach.
    """

    feh: Sequence[float] | None = None
    av: Sequence[float] | None = None
    modulus: Sequence[float] | None = None
    modulus_v: Sequence[float] | None = None
    log_age: Sequence[float] | None = None
    log_age_prior: Sequence[float] | None = None
    wd_age: bool = False
    wd_upper_mass: Sequence[float] | None = None
    carbon: Sequence[float] | None = None
    imf_slope: Sequence[float] | None = None
    ifmr_prior: Any = None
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
    age_spread: bool = False
    age_prior: Sequence[float] | None = None
    pareto: Sequence[float] | None = None
    correlation: Any = None
    completeness: Any = None
    populations: int = 1
    own_distances: bool = False
    sampler: str = "nuts"
    decorrelation: bool = True
    evidence: bool = False
    ess: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        for name in GAUSSIAN_PRIORS:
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
        super().__post_init__()
        if self.sampler not in tuple(SAMPLERS):
            raise _invalid("sampler", f"one of {', '.join(SAMPLERS)}", self.sampler)
        if not (isinstance(self.ess, Integral) and 1 <= self.ess <= MOST_ESS):
            raise _invalid("ess", f"a whole number from 1 to {MOST_ESS}", self.ess)
        require_seed(self.seed)
        for name in (option.name for option in fields(self) if option.type is bool):
            if getattr(self, name) not in (True, False):
                raise _invalid(name, "true or false", getattr(self, name))
        if self.evidence and self.sampler in ("metropolis", "joint-nuts"):
            raise InputError(f"--sampler {self.sampler} gives no evidence. Use nuts.")
        if not self.decorrelation and self.sampler != "metropolis":
            raise InputError("--no-decorrelation applies only to --sampler metropolis.")
        for name in ("bands", "errors"):
            if not isinstance(getattr(self, name), Mapping):
                raise InputError(f"{name} must be a mapping; got {getattr(self, name)!r}.")
        self._check_hierarchy()

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Self:
        """From those of the keywords that are its own."""
        return cls(**{x.name: keywords[x.name] for x in fields(cls) if x.name in keywords})

    def _check_hierarchy(self) -> None:
        count, prior = self.populations, self.age_prior
        if not (isinstance(count, Integral) and 1 <= count <= MOST_POPULATIONS):
            raise _invalid("populations", f"a whole number from 1 to {MOST_POPULATIONS}", count)
        if self.own_distances and count == 1:
            raise InputError("--own-distances needs --populations 2 or more.")
        require_pareto(self.pareto)
        if prior is not None:
            if not (_are_finite(prior, 4) and min(prior[1:]) > 0):
                raise _invalid("age_prior", "mu_0, then kappa_0, nu_0 and sigma_0 above 0", prior)
            if not self.age_spread or count > 1:
                raise InputError("--age-prior needs --age-spread, and one population.")
        if self.wd_age and (self.age_spread or count > 1):
            raise InputError("--wd-age needs one population, with no --age-spread.")
        if self.pareto is not None and (self.wd_age or self.imf or self.imf_slope is not None):
            raise InputError("--pareto replaces the IMF, and has no white dwarfs. Drop one option.")
        if prior is not None and self.log_age_prior is not None:
            raise InputError("Give --age-prior or --log-age-prior, not both.")
        beyond = {
            "--populations": count > 1 and self.sampler in ("metropolis", "joint-nuts"),
            "--age-spread": self.age_spread and self.sampler == "joint-nuts",
            "--pareto": self.pareto is not None and self.sampler == "joint-nuts",
        }
        for flag in filter(beyond.get, beyond):
            raise InputError(f"--sampler {self.sampler} does not work with {flag}. Use nuts.")


def plain_setting(value: Any) -> Any:
    """For JSON. A part that has no name is told apart by its hash, which is saved beside this."""
    if callable(value) or hasattr(value, "magnitudes"):
        return getattr(value, "__name__", None) or getattr(value, "name", None) or "custom"
    return value.tolist() if hasattr(value, "tolist") else list(value)


def require_pareto(law: Any) -> None:
    if law is not None and not (_are_finite(law) and 1 < law[0] <= 10 and law[1] > 0):
        raise _invalid("pareto", "alpha, above 1 and up to 10, then the lightest mass", law)


def require_seed(seed: Any) -> None:
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise _invalid("seed", "a whole number, 0 or more", seed)


def require_jobs(jobs: Any) -> None:
    if jobs is not None and not (isinstance(jobs, Integral) and 1 <= int(jobs) <= MOST_JOBS):
        raise _invalid("jobs", f"a whole number from 1 to {MOST_JOBS}", jobs)


def _are_numbers(some: Any, count: int = 2) -> bool:
    sized = hasattr(some, "__len__") and len(some) == count
    return sized and all(isinstance(x, Real) for x in some)


def _are_finite(some: Any, count: int = 2) -> bool:
    return _are_numbers(some, count) and all(map(math.isfinite, some))


def _invalid(name: str, expected: str, got: Any) -> InputError:
    return InputError(f"--{name.replace('_', '-')} needs {expected}; got {got!r}.")
