"""The count of stars between a catalogue's limits, and where those limits come from."""

from itertools import product

import jax
import numpy as np
import pytest
from reference import BANDS, assert_below
from scipy.integrate import simpson
from scipy.special import ndtr

from cmdjax import InputError
from cmdjax.catalog import Catalog, Limits
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.selection import Selection, describe_selection, selected_count

IDEAL = Ingredients(binaries=False, field=False, model_error=False)
WITH_FIELD = Ingredients(binaries=False, field=True, model_error=False)
SELECTION = Selection(
    np.array(0), np.array([12.0, 20.0]), np.array([0.005, 0.08]), None, None, None
)


def quadrature(start, change, log_density, slope, selection):
    """Each segment's count."""
    t = np.linspace(0, 1, 4001)[:, None]
    (bright, faint), blur, true = selection.limits, selection.errors, start + t * change
    chance = ndtr((faint - true) / blur[1]) - ndtr((bright - true) / blur[0])
    return simpson(np.exp(log_density + slope * t) * chance, x=t, axis=0)


def catalog(v, limits=None):
    values = np.add.outer(v, [0.5, 0.0, -0.7])
    values[0, 0] = values[1, 2] = np.nan
    errors = 0.01 * np.exp(0.2 * (values - 10))
    return Catalog(np.arange(len(v)), BANDS, BANDS, np.eye(3), values, errors, limits=limits)


@pytest.mark.parametrize("x64", [False, True], ids=["float32", "float64"])
def test_one_segment_across_a_limit(x64):
    cases = product(
        (12.0, 20.0),
        (-3, -0.1, -0.004, 0, 0.03, 0.2, 3),
        (-0.6, -0.05, 0, 1e-4, 0.3),
        (-0.3, 0, 0.1),
    )
    segments = np.transpose(
        [(limit + past - change / 2, change, 0.0, slope) for limit, past, change, slope in cases]
    )
    with jax.enable_x64(x64):
        each = jax.jit(jax.vmap(selected_count, (0, 0, 0, 0, None, None)))
        found = np.asarray(each(*segments[..., None], SELECTION.limits, SELECTION.errors))
    assert_below(found - quadrature(*segments, SELECTION), 0.01, "share of a segment")


@pytest.mark.parametrize("limits", [(12.0, 20.0), (15.03, 15.9), (-30.0, 60.0)])
def test_a_sequence_and_its_drift_with_distance(limits):
    nodes, selection = np.linspace(24, 8, 81), SELECTION._replace(limits=np.array(limits))
    rest = np.diff(nodes), 0.3 * nodes[:-1], 0.3 * np.diff(nodes)

    def expected(shift):
        return np.log(quadrature(nodes[:-1] + shift, *rest, selection).sum())

    counted = jax.jit(jax.value_and_grad(selected_count))
    count, by_start = counted(nodes[:-1], *rest, selection.limits, selection.errors)
    assert_below(np.log(count) - expected(0), 1e-3, "log count")
    drift = (expected(1e-3) - expected(-1e-3)) / 2e-3
    assert_below(by_start.sum() / count - drift, 0.01, "its derivative")


def test_stated_limits_are_used_with_the_errors_at_each_end():
    stars = catalog(np.linspace(10, 20, 101), Limits("I", 9.0, 19.5))
    selection = describe_selection(stars, IDEAL)
    assert (selection.measurement, *selection.limits) == (2, 9.0, 19.5)
    np.testing.assert_allclose(selection.errors, stars.errors[[0, -1], 2], rtol=0.05)


def test_without_limits_the_most_complete_band_gives_its_range():
    selection = describe_selection(catalog(np.linspace(20, 10, 101)), IDEAL)
    assert (selection.measurement, *selection.limits) == (1, 10.0, 20.0)


def test_a_stray_sets_the_depth_only_if_it_must_be_a_member():
    stars = catalog(np.r_[np.linspace(10, 20, 101), 26.0])
    assert describe_selection(stars, WITH_FIELD).limits[1] == 20.0
    assert describe_selection(stars, IDEAL).limits[1] == 26.0


def test_limits_on_an_absent_band_are_refused():
    with pytest.raises(InputError, match="names R"):
        describe_selection(catalog(np.linspace(10, 20, 9), Limits("R", 9.0, 21.0)), IDEAL)
