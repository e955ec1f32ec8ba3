"""The priors on the cluster's parameters, from the options and the models' range."""

from collections.abc import Sequence

import numpy as np

from cmdjax.errors import InputError
from cmdjax.grids import ModelTables
from cmdjax.model.names import SPREAD, of_population
from cmdjax.model.priors import AgePrior, Prior
from cmdjax.options import FitOptions
from cmdjax.stellar.imf import Pareto

MODULUS_RANGE = (0.0, 25.0)
A_V_RANGE = (0.0, 10.0)
WIDEST_SPREAD = 0.6
_FEH_WIDTH = 0.15
_SPREAD_WIDTH = 0.2

# A Gaussian prior centred further than this outside the models' range lies wholly outside it.
_PRIOR_REACH = 3.0
# Any narrower and float32 cannot resolve it, so the value is fixed.
_NARROWEST_PRIOR = 5e-5


def cluster_priors(options: FitOptions, tables: ModelTables) -> dict[str, Prior]:
    """Every population has the same priors."""
    first = _first_population(options, tables)
    own = first if options.own_distances else ("log_age", "feh")
    further = {of_population(n, k): first[n] for n in own for k in range(1, options.populations)}
    if further and all(prior.shape == "fixed" for prior in further.values()):
        raise InputError(f"--populations needs one of {', '.join(own)} to be left free.")
    if options.age_prior is not None:
        further[SPREAD] = Prior("uniform", _NARROWEST_PRIOR, WIDEST_SPREAD)
    elif options.age_spread:
        further[SPREAD] = Prior("normal", 0.0, WIDEST_SPREAD, 0.0, _SPREAD_WIDTH)
    return first | further


def age_prior(options: FitOptions, log_age: Prior) -> AgePrior | None:
    if options.age_prior is None:
        return None
    prior = AgePrior(*map(float, options.age_prior))
    if not log_age.low < prior.mu < log_age.high or prior.sigma > WIDEST_SPREAD:
        raise InputError(
            f"--age-prior needs mu_0 between {log_age.low:.4g} and {log_age.high:.4g}, and "
            f"sigma_0 up to {WIDEST_SPREAD}; got {prior.mu:g} and {prior.sigma:g}."
        )
    return prior


def pareto_law(given: Sequence[float] | None, tables: ModelTables) -> Pareto | None:
    if given is None:
        return None
    law, mass = Pareto(*map(float, given)), tables.isochrones.mass
    lightest, heaviest = mass[..., 0].max(), mass[..., -1].max()
    if not lightest - 1e-6 <= law.lightest < heaviest:
        raise InputError(
            f"--pareto needs a lightest mass within the {tables.name} models, from "
            f"{lightest:.3g} to {heaviest:.3g}; got {law.lightest:g}."
        )
    return law


def parameter_ranges(tables: ModelTables) -> dict[str, tuple[float, float]]:
    """Where each cluster parameter may lie."""
    grid = tables.isochrones
    return {
        "log_age": (float(grid.log_age[0]), float(grid.log_age[-1])),
        "feh": (float(grid.feh[0]), float(grid.feh[-1])),
        "modulus": MODULUS_RANGE,
        "modulus_v": (MODULUS_RANGE[0], MODULUS_RANGE[1] + A_V_RANGE[1]),
        "a_v": A_V_RANGE,
        SPREAD: (0.0, WIDEST_SPREAD),
    }


def _first_population(options: FitOptions, tables: ModelTables) -> dict[str, Prior]:
    ranges = parameter_ranges(tables)

    def within_range(name: str, low: float, high: float) -> tuple[float, float]:
        lowest, highest = ranges[name]
        if high < lowest - 1e-6 or low > highest + 1e-6:
            raise InputError(
                f"The prior on {name} lies outside the range of the {tables.name} models, "
                f"{lowest:.4g} to {highest:.4g}."
            )
        return float(np.clip(low, lowest, highest)), float(np.clip(high, lowest, highest))

    low, high = within_range(
        "log_age", *(ranges["log_age"] if options.log_age is None else options.log_age)
    )
    priors = {
        "log_age": Prior("uniform", low, high)
        if high - low > _NARROWEST_PRIOR
        else Prior("fixed", low, low, low),
        "feh": Prior("student-t", *ranges["feh"], 0.0, _FEH_WIDTH),
        "a_v": Prior("uniform", *A_V_RANGE),
    }
    if options.modulus_v is None:
        priors["modulus"] = Prior("uniform", *MODULUS_RANGE)
    given = {
        "feh": options.feh,
        "a_v": options.av,
        "modulus": options.modulus,
        "modulus_v": options.modulus_v,
    }
    for name, prior in given.items():
        if prior is not None:
            mean, sd = map(float, prior)
            low = np.mean(
                within_range(name, mean - _PRIOR_REACH * sd, mean + _PRIOR_REACH * sd)
            ).item()
            priors[name] = (
                Prior("normal", *ranges[name], mean, sd)
                if sd > _NARROWEST_PRIOR
                else Prior("fixed", low, low, low)
            )
    return priors
