"""Priors on the cluster's parameters and on everything else that is fitted."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import constraints

from cmdjax.model.ingredients import Ingredients
from cmdjax.model.selection import MAGNITUDE_BINS

Parameters = dict[str, Any]

# How far the models' own scales may be from the truth. No number of stars averages this away.
SCALE_ERRORS = {"log_age": 0.06, "feh": 0.05, "modulus": 0.03, "a_v": 0.06}


class _StudentT4(dist.StudentT):
    """Four degrees of freedom, for which the CDF and its inverse are elementary."""

    def cdf(self, value: ArrayLike) -> Array:
        x = (value - self.loc) / self.scale
        sine = x / jnp.sqrt(4 + x * x)
        return 0.5 + sine * (3 - sine * sine) / 4

    def icdf(self, q: ArrayLike) -> Array:
        sine = 2 * jnp.sin(jnp.arcsin(2 * jnp.asarray(q) - 1) / 3)
        return self.loc + self.scale * 2 * sine / jnp.sqrt(1 - sine * sine)


class Shape(IntEnum):
    UNIFORM = 0
    NORMAL = 1
    STUDENT_T = 2


class _OneOf(dist.Distribution):
    """The option with this ``index``, which may be traced. All have the same support."""

    pytree_data_fields = ("index", "options")

    def __init__(self, index: Any, options: list[dist.Distribution]) -> None:
        self.index, self.options = index, options
        super().__init__()

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return self.options[0].support

    def log_prob(self, value: ArrayLike) -> Array:
        return jnp.stack([option.log_prob(value) for option in self.options])[self.index]

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.stack([option.sample(key, sample_shape) for option in self.options])[self.index]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prior:
    """A cluster parameter's prior, cut to the range from ``low`` to ``high``.

    Its shape is data, so that fits with different priors share their compiled code.
    """

    shape: Any
    low: float
    high: float
    centre: float
    width: float = 1.0
    fixed: bool = field(default=False, metadata={"static": True})

    @classmethod
    def uniform(cls, low: float, high: float) -> Prior:
        return cls(Shape.UNIFORM, low, high, (low + high) / 2)

    @classmethod
    def at(cls, value: float) -> Prior:
        return cls(Shape.UNIFORM, value, value, value, fixed=True)

    def distribution(self) -> dist.Distribution:
        bells = dist.Normal(self.centre, self.width), _StudentT4(4.0, self.centre, self.width)
        cut = [dist.TwoSidedTruncatedDistribution(x, self.low, self.high) for x in bells]
        return _OneOf(self.shape, [dist.Uniform(self.low, self.high), *cut])


class AgePrior(NamedTuple):
    """The conjugate prior of the mean and sd of log age: the variance is a scaled inverse
    chi-squared (nu, sigma^2), and given it the mean is normal about mu with 1/kappa of it."""

    mu: Any
    kappa: Any
    nu: Any
    sigma: Any

    def log_kernel(self, mean: ArrayLike, sd: ArrayLike) -> Float[Array, ""]:
        squares = self.nu * self.sigma**2 + self.kappa * (mean - self.mu) ** 2
        return -(self.nu + 2) * jnp.log(sd) - squares / (2 * jnp.square(sd))

    def log_density(self, mean: ArrayLike, sd: ArrayLike) -> Float[Array, ""]:
        half = self.nu / 2
        constant = half * jnp.log(half * self.sigma**2) - jax.scipy.special.gammaln(half)
        return self.log_kernel(mean, sd) + constant + 0.5 * jnp.log(2 * self.kappa / np.pi)

    def given(self, count: Array, mean: Array, squares: Array) -> AgePrior:
        """The posterior, from ages with this mean and this sum of squares about it."""
        kappa, nu = self.kappa + count, self.nu + count
        squares += self.nu * self.sigma**2 + self.kappa * count / kappa * (mean - self.mu) ** 2
        return AgePrior(
            mean + self.kappa / kappa * (self.mu - mean), kappa, nu, (squares / nu) ** 0.5
        )

    def draw(self, key: Array) -> tuple[Float[Array, ""], Float[Array, ""]]:
        for_sd, for_mean = jax.random.split(key)
        sd = self.sigma * jnp.sqrt(self.nu / jax.random.chisquare(for_sd, self.nu))
        return self.mu + sd * jax.random.normal(for_mean) / jnp.sqrt(self.kappa), sd


class JointNormal(NamedTuple):
    """A prior on the coefficients of the initial-final mass relation."""

    mean: Float[ArrayLike, " coefficient"]
    whitener: Float[ArrayLike, "coefficient coefficient"]

    def log_density(self, values: Float[Array, " coefficient"]) -> Float[Array, ""]:
        z = (self.whitener * (values - self.mean)).sum(axis=1)
        return (jax.scipy.stats.norm.logpdf(z) + jnp.log(jnp.diag(self.whitener))).sum()


class Nuisance(NamedTuple):
    """A prior that is normal in the value, its log, or its log odds as a share of ``most``."""

    scale: Literal["linear", "log", "logit"]
    median: float | tuple[float, ...]
    sd: float
    most: float = 1.0

    def value(self, z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The value that lies ``z`` standard deviations from the median."""
        median, shift = np.asarray(self.median), self.sd * z
        if self.scale == "logit":
            return self.most * jax.nn.sigmoid(np.log(median / (self.most - median)) + shift)
        return median * jnp.exp(shift) if self.scale == "log" else median + shift


BAND_SCATTER = Nuisance("log", (0.005,) * MAGNITUDE_BINS, 0.8)
GREY_SCATTER = Nuisance("logit", (0.06,) * MAGNITUDE_BINS, 0.9, most=0.5)


def nuisance_priors(ingredients: Ingredients) -> dict[str, Nuisance]:
    """One set serves every cluster. Vectors run over the bins of magnitude."""
    # Relative to the IMF's count: real lists lose white dwarfs, or are built around them.
    priors = {"wd_abundance": Nuisance("log", 1.0, 2.0)}
    if ingredients.helium_atmospheres:
        priors["db_fraction"] = Nuisance("logit", 0.1, 1.0)
    if ingredients.binaries:
        priors["binary_fraction"] = Nuisance("logit", 0.35, 0.8)
        priors["mass_ratio_power"] = Nuisance("log", 1.0, 0.4)
    if ingredients.field:
        priors["field_fraction"] = Nuisance("logit", 0.05, 1.0)
    if ingredients.model_error:
        priors |= {"band_scatter": BAND_SCATTER, "grey_scatter": GREY_SCATTER}
        priors["a_v_scatter"] = Nuisance("log", 0.04, 0.8)
        # Steps that are free to follow the counts would leave nothing for a slope to measure.
        freedom = 0.03 if ingredients.fitted_imf else 0.6
        priors["mass_function_steps"] = Nuisance("linear", (0.0,) * (MAGNITUDE_BINS - 1), freedom)
    if ingredients.fitted_imf:
        priors["imf_tilt"] = Nuisance("linear", 0.0, 1.0)
    if ingredients.scale_errors:
        priors |= {
            f"{name}_error": Nuisance("linear", 0.0, sd) for name, sd in SCALE_ERRORS.items()
        }
    if ingredients.parallaxes:
        priors["depth_pc"] = Nuisance("log", 4.0, 0.7)
        if ingredients.model_error:
            priors["parallax_error_factor"] = Nuisance("log", 1.15, 0.2)
    return priors
