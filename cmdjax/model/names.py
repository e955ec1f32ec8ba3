"""The names of the cluster's parameters, in the order in which they are sampled and shown."""

from collections.abc import Container

from cmdjax.grids.ifmr import COEFFICIENTS
from cmdjax.options import MOST_POPULATIONS

CLUSTER_PARAMETERS = ("log_age", "feh", "modulus", "modulus_v", "a_v")
SPREAD = "log_age_spread"
AGE_DIFFERENCE = "log_age_difference"
WD_AGE, WD_AGE_DIFFERENCE = "wd_log_age", "wd_log_age_difference"
WD_PHYSICS = (*COEFFICIENTS, "wd_upper_mass", "carbon_fraction")
PHYSICS = (*WD_PHYSICS, "imf_slope")


def of_population(name: str, index: int) -> str:
    """The first population has the plain name, and the next has NAME_2."""
    return f"{name}_{index + 1}" if index else name


def plain_name(name: str) -> str:
    return _PLAIN[name]


def cluster_names(present: Container[str]) -> list[str]:
    """Those that a model has."""
    return [name for name in _PLAIN if name in present]


_PLAIN = {
    of_population(name, index): name
    for index in range(MOST_POPULATIONS)
    for name in CLUSTER_PARAMETERS
} | {name: name for name in (SPREAD, WD_AGE, *PHYSICS)}
