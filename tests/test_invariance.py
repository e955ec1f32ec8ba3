"""What must not change the likelihood: the order of stars and bands, and a shift in distance."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.handlers import substitute, trace

import cmdjax
from cmdjax.model.program import nuisance_shapes

seeded = settings(max_examples=5, derandomize=True, deadline=None, database=None)
CLUSTER = {"log_age": 9.0, "feh": -0.1, "modulus": 9.8, "a_v": 0.2}
STARS = 30


@pytest.fixture(scope="module")
def catalog():
    mixed = {"binary_fraction": 0.3, "field_fraction": 0.1, "limits": ("V", 8, 24)}
    table = cmdjax.simulate(stars=STARS, log_age=9.0, feh=-0.1, modulus_v=10, av=0.2, **mixed)
    return cmdjax.read_catalog(table)


@jax.jit
def by_star(problem, stars, sites):
    return (
        trace(substitute(cmdjax.cluster_model, sites))
        .get_trace(problem, stars)["stars"]["fn"]
        .log_factor
    )


def log_likelihood(catalog, **changed):
    problem, stars, *_ = cmdjax.prepare(catalog, cmdjax.FitOptions())
    sites = {f"{name}_z": np.zeros(shape) for name, shape in nuisance_shapes(problem).items()}
    return np.asarray(by_star(problem, stars, sites | CLUSTER | changed))


@seeded
@given(order=st.permutations(range(STARS)))
def test_the_order_of_stars(catalog, order):
    shuffled = replace(catalog, values=catalog.values[order], errors=catalog.errors[order])
    np.testing.assert_allclose(log_likelihood(shuffled), log_likelihood(catalog)[order], atol=1e-3)


@seeded
@given(order=st.permutations(range(3)))
def test_the_order_of_bands(catalog, order):
    shuffled = replace(
        catalog,
        measurements=tuple(catalog.measurements[n] for n in order),
        projection=catalog.projection[order],
        values=catalog.values[:, order],
        errors=catalog.errors[:, order],
    )
    np.testing.assert_allclose(log_likelihood(shuffled), log_likelihood(catalog), atol=5e-3)


@seeded
@given(shift=st.floats(-6, 6))
def test_a_shift_in_distance(catalog, shift):
    limits = catalog.limits._replace(bright=8 + shift, faint=24 + shift)
    moved = replace(catalog, values=catalog.values + shift, limits=limits)
    found = log_likelihood(moved, modulus=CLUSTER["modulus"] + shift)
    np.testing.assert_allclose(found, log_likelihood(catalog), atol=5e-3)
    assert log_likelihood(moved, modulus=CLUSTER["modulus"] + shift + 1).sum() < found.sum() - 10
