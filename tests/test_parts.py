"""Cooling, atmospheres, relations, IMFs and extinction: against their sources, and swapped."""

from itertools import product

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.interpolate import RegularGridInterpolator

import cmdjax
from cmdjax.grids import load_tables
from cmdjax.grids.extinction import constant_ratio
from cmdjax.grids.ifmr import RELATIONS
from cmdjax.grids.imf import IMFS, LOG_MASS
from cmdjax.grids.parts import ATMOSPHERES, COOLING
from cmdjax.grids.white_dwarfs import white_dwarf_grids
from cmdjax.stellar.imf import draw_masses

CLUSTER = cmdjax.Cluster(9.3, 0.0, 10.0, 0.2)
DWARFS = np.array([2.2, 3.0, 4.4, 5.5])


@pytest.mark.parametrize("cooling", ["wood", "althaus", "renedo", "montgomery", "montgomery-2018"])
def test_cooling_matches_base9_inside_its_tracks(shared, cooling):
    relation = "weidemann" if cooling == "wood" else "williams"
    stars = pd.read_csv(shared / f"base9/oracle/{cooling.replace('-', '')}_{relation}_mags.csv")
    stars = stars[stars.precLogAge < stars.logAge]
    tables = load_tables("paper", wd_cooling=cooling, ifmr=relation)
    tracks, cooled = tables.cooling, np.log10(10**stars.logAge - 10**stars.precLogAge)
    inside = stars.wdMass.between(*tracks.mass_range)
    inside &= cooled < np.interp(stars.wdMass, tracks.mass, tracks.oldest)

    grids = [x.magnitudes for x in white_dwarf_grids(tables, tuple("UBVRI"))]
    # BASE-9's carbon fraction of 0.38 lies between the second and third of six.
    table = grids[0] if len(grids) == 1 else 0.1 * grids[1] + 0.9 * grids[2]
    at = RegularGridInterpolator(((0, 1), tracks.mass, tracks.log_cooling_age), table)
    stars, cooled = stars[inside], cooled[inside]
    error = np.abs(at((stars.wdType == "DB", stars.wdMass, cooled)) - stars[list("UBVRI")].values)
    assert inside.sum() > 100
    assert np.median(error) < 0.003
    assert np.quantile(error, 0.95) < 0.03
    final = np.interp(stars.mass, *tables.ifmr.knots)
    np.testing.assert_allclose(final, stars.wdMass, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "folder", "columns"),
    [
        ("bergeron", "bergeron", {"U": 4, "K": 11, "z_sdss": 16, "F435W": 18, "F850LP": 26}),
        ("bergeron-2020", "bergeron_2020", {"V": 6, "W1": 16, "y_ps": 33, "G_RP": 39}),
        ("bergeron-hst", "bergeron_2026_hst", {"F435W": 3, "F814W": 6}),
        ("montreal", "bergeron_2020", {"V": 6, "y_ps": 33, "G_RP": 39}),
    ],
)
def test_atmospheres_reproduce_their_rows(shared, name, folder, columns):
    lines = next(shared.glob(f"base9-models/*/{folder}/Table_Mass_0.8")).read_text().splitlines()
    rows = np.loadtxt(lines[2:50])
    rows = rows[(rows[:, 0] > 4000) & (rows[:, 0] < 40_000)]
    table = ATMOSPHERES[name].load()
    values = table.magnitudes[0][..., [table.bands.index(band) for band in columns]]
    ours = RegularGridInterpolator((table.mass, table.log_teff), values)(
        (0.8, np.log10(rows[:, 0]))
    )
    np.testing.assert_allclose(ours, rows[:, list(columns.values())], atol=0.006)


def test_any_cooling_joins_any_atmosphere(shared):
    """Theories differ by tenths of a magnitude, and a slip in a column or a unit by far more."""
    for cooling, atmosphere in product(COOLING, ATMOSPHERES):
        tables = load_tables("girardi", wd_cooling=cooling, wd_atmosphere=atmosphere)
        band = "F555W" if atmosphere == "bergeron-hst" else "V"
        grid = white_dwarf_grids(tables, (band,))[-1]
        at = RegularGridInterpolator((grid.mass, grid.log_cooling_age), grid.magnitudes[0, ..., 0])
        assert at((0.6, 9.0)) == pytest.approx(13.0, abs=0.35), (cooling, atmosphere)


@pytest.mark.parametrize(
    ("name", "breaks", "lines"),
    [
        ("cummings-parsec", (2.8, 3.65), ((0.476, 0.0873), (0.210, 0.181), (0.565, 0.0835))),
        ("cummings-mist", (2.85, 3.6), ((0.489, 0.080), (0.184, 0.187), (0.471, 0.107))),
        ("salaris-broken", (4,), ((0.331, 0.134), (0.679, 0.047))),
        ("salaris-linear", (), ((0.466, 0.084),)),
    ],
)
def test_ifmr_follows_its_published_lines(name, breaks, lines):
    mass = np.linspace(0.87, 7.2, 500)
    intercept, slope = np.array(lines)[np.searchsorted(breaks, mass)].T
    found = np.interp(mass, *RELATIONS[name][0].knots)
    np.testing.assert_allclose(found, intercept + slope * mass, atol=0.005)


@pytest.mark.parametrize("name", RELATIONS)
def test_ifmr_rises_without_jumps(name):
    initial, final = np.diff(RELATIONS[name][0].knots)
    assert ((initial > 0) & (final >= 0) & (final < 0.25 * initial)).all()


def lognormal(centre, width):
    return lambda m: np.exp(-(np.log10(m / centre) ** 2) / (2 * width**2)) / m


@pytest.mark.parametrize(
    ("name", "low", "join", "alpha"),
    [
        ("kroupa", lambda m: m**-1.3, 0.5, 2.3),
        ("miller-scalo-power", lambda m: np.where(m < 1, m**-1.25, m**-2.0), 2, 2.3),
        ("chabrier-2003-single", lognormal(0.079, 0.69), 1, 2.3),
        ("chabrier-2003-system", lognormal(0.22, 0.57), 1, 2.3),
        ("chabrier-2005", lognormal(0.2, 0.55), 1, 2.35),
        ("chabrier-2014", lognormal(0.18, 0.5788), 1.98, 2.35),
    ],
)
def test_imfs_follow_their_formulae(name, low, join, alpha):
    mass = np.geomspace(0.1, 8, 50)
    expected = np.where(mass < join, low(mass), low(join) * (mass / join) ** -alpha)
    assert np.ptp(np.interp(np.log10(mass), LOG_MASS, IMFS[name][0]) - np.log(expected)) < 0.005


def test_masses_are_drawn_with_the_slope_given():
    models = cmdjax.with_physics(
        cmdjax.load_models("parsec", "BV", imf="kroupa"), {"imf_slope": 1.7}
    )
    mass = draw_masses(200_000, 0.1, 8, models, np.random.default_rng(0))
    light, middle, heavy = (
        quad(lambda m: (m / 0.5) ** -1.3, 0.1, 0.5)[0],
        *(quad(lambda m: (m / 0.5) ** -1.7, *ends)[0] for ends in ((0.5, 2), (2, 8))),
    )
    shares = np.histogram(mass, [0.1, 0.5, 2, 8])[0] / len(mass)
    np.testing.assert_allclose(shares * (light + middle + heavy), [light, middle, heavy], rtol=0.02)


@pytest.mark.parametrize(
    ("band", "published"),
    [("WFC438W", 1.34148), ("UK_Y", 0.38408), ("JW090W", 0.47505), ("JW200W", 0.13306)],
)
def test_extinction_by_wavelength_predicts_bands_that_it_was_not_given(band, published):
    assert constant_ratio(band) == pytest.approx(published, abs=0.025)


def test_functions_stand_in_for_each_part():
    models = cmdjax.load_models(
        "parsec",
        "BV",
        ifmr=lambda initial: 0.4 + 0.1 * initial,
        wd_cooling=lambda mass, log_age: 3.5 + mass + 0 * log_age,
        wd_atmosphere=lambda mass, log_teff, helium: {"B": 3 * log_teff + helium, "V": 9 + mass},
        extinction=lambda band, log_teff: {"B": 2.0}.get(band, 1.0),
        imf=lambda mass: mass**-2.0,
    )
    final = 0.4 + 0.1 * DWARFS
    expected = np.column_stack([3 * (3.5 + final) + 1 + 0.4, 9 + final + 0.2]) + 10
    found = cmdjax.magnitudes(DWARFS, CLUSTER, models, helium_atmosphere=True)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(np.diff(models.imf) / np.diff(LOG_MASS), -2 * np.log(10), rtol=0.01)


def test_a_function_that_returns_nan_is_refused():
    with pytest.raises(cmdjax.InputError, match="given as ifmr"):
        load_tables(ifmr=lambda initial: np.where(initial > 7, np.nan, 0.6))


def test_physics_has_the_gradients_of_finite_differences(shared):
    values = {"ifmr_intercept": 0.7, "ifmr_slope": 0.11, "ifmr_slope_above": 0.07}
    values |= {"carbon_fraction": 0.47}
    with jax.enable_x64():
        models = cmdjax.load_models("paper", "BV", wd_cooling="montgomery", ifmr="broken")
        at = jax.jit(
            lambda x: cmdjax.magnitudes(DWARFS, CLUSTER, cmdjax.with_physics(models, x)).sum()
        )
        for name, slope in jax.jit(jax.grad(at))(values).items():
            ahead, behind = (at(values | {name: values[name] + step}) for step in (1e-7, -1e-7))
            assert abs(slope) > 0.001
            assert float(slope) == pytest.approx(float(ahead - behind) / 2e-7, rel=1e-4), name


def test_white_dwarfs_are_left_out_where_their_atmospheres_lack_a_band(shared):
    cluster = {"stars": 300, "log_age": 9.0, "feh": 0.0, "modulus_v": 8.0, "av": 0.1}
    table = cmdjax.simulate(models="paper", bands=("F435W", "F550M"), **cluster)
    assert not table["true_wd"].any()
    notes = cmdjax.prepare(table, cmdjax.FitOptions(models="paper")).catalog.notes
    assert "atmospheres have no F550M" in notes[-1]
    with pytest.raises(cmdjax.InputError, match=r"needs white dwarfs.*F550M"):
        cmdjax.prepare(table, cmdjax.FitOptions(models="paper", wd_age=True))
