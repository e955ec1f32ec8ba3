"""The compiled tables against their sources' rows, and against tables that they did not use."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import PchipInterpolator, RegularGridInterpolator

from cmdjax.grids import Detail, Phase, load_tables
from cmdjax.grids.detail import distance_to_chord
from cmdjax.grids.white_dwarfs import white_dwarf_grids

# ESA's Gaia EDR3 law for the main sequence, as distributed with dustapprox. The terms are
# 1, X, X^2, X^3, A, A^2, A^3, A X, A X^2 and X A^2, with X the intrinsic BP - RP.
ESA_LAW = {
    "G": "0.99596972 -0.15972646 0.01223807 0.00090727 -0.03771603 0.00151347 -0.00002524"
    " 0.01145227 -0.00093691 -0.00026030",
    "G_BP": "1.15363197 -0.08140130 -0.03601302 0.01921436 -0.02239755 0.00084056 -0.00001310"
    " 0.00660124 -0.00088225 -0.00011122",
    "G_RP": "0.66320788 -0.01798472 0.00049377 -0.00267994 -0.00651422 0.00003302 0.00000158"
    " -0.00007980 0.00025568 0.00001105",
}


def columns(table, bands):
    return [table.bands.index(band) for band in bands]


def isochrone(grid, feh, log_age, bands):
    """Mass, then the bands, at each EEP."""
    values = np.concatenate([grid.mass[..., None], grid.magnitudes[..., columns(grid, bands)]], -1)
    return PchipInterpolator(grid.log_age, PchipInterpolator(grid.feh, values)(feh))(log_age)


def at_mass(track, mass):
    return np.column_stack([np.interp(mass, track[:, 0], band) for band in track.T[1:]])


def distance_in_diagram(stars, track):
    """Both hold a magnitude, then the two bands of a colour."""
    stars, track = (np.column_stack([m[:, 1] - m[:, 2], m[:, 0]]) for m in (stars, track))
    return distance_to_chord(stars[:, None], track[:-1], track[1:]).min(axis=1)


def white_dwarfs(grid, kind, mass, cooling_age, bands):
    values = grid.magnitudes[kind][..., columns(grid, bands)]
    interpolant = RegularGridInterpolator((grid.mass, grid.log_cooling_age), values)
    return interpolant((mass, np.log10(cooling_age)))


@pytest.fixture(scope="module")
def oracle(shared):
    return pd.read_csv(shared / "base9/oracle/wood_weidemann_mags.csv")


@pytest.mark.parametrize(("z", "log_age"), [(0.019, 9.0), (0.008, 8.7), (0.03, 9.6), (0.001, 10.1)])
def test_paper_follows_girardis_rows(shared, z, log_age):
    rows = np.loadtxt(next(shared.glob(f"base9-models/*/gIsoStan/*_z{round(1000 * z):03}.*")))
    rows = rows[np.isclose(rows[:, 0], log_age)]
    grid = load_tables("paper").isochrones
    track = isochrone(grid, np.log10(z / 0.019), log_age, "VBI")
    assert track[-1, 0] == pytest.approx(rows[-1, 1], abs=1e-8)

    dwarfs = rows[rows[:, 1] < track[grid.phase == Phase.MAIN_SEQUENCE][-1, 0]]
    distance = distance_in_diagram(dwarfs[:, [9, 8, 11]], track[:, 1:])
    assert np.median(distance) < 0.001
    assert distance.max() < 0.01


@pytest.mark.parametrize(("log_age", "feh"), [(9.0, 0.0), (8.7, -0.375664)])
def test_paper_matches_base9_on_the_main_sequence(oracle, log_age, feh):
    grid = load_tables("paper").isochrones
    track = isochrone(grid, feh, log_age, "UBVRI")[grid.phase == Phase.MAIN_SEQUENCE]
    stars = oracle[np.isclose(oracle.logAge, log_age) & np.isclose(oracle.FeH, feh, atol=1e-4)]
    stars = stars[stars.mass.between(track[0, 0], track[-1, 0])]
    error = np.abs(at_mass(track, stars.mass) - stars[list("UBVRI")].to_numpy())
    assert np.median(error) < 0.001
    assert error.max() < 0.02


@pytest.mark.parametrize(("kind", "label"), [(0, "DA"), (1, "DB")])
def test_paper_matches_base9_for_white_dwarfs(oracle, kind, label):
    stars = oracle[(oracle.wdType == label) & (oracle.precLogAge < oracle.logAge)]
    # Wood's shortest track ends at 4.9 Gyr.
    stars = stars[stars.logAge < 9.69]
    cooling_age = 10**stars.logAge - 10**stars.precLogAge
    grid = white_dwarf_grids(load_tables("paper"), tuple("UBVRI"))[0]
    model = white_dwarfs(grid, kind, stars.wdMass, cooling_age, "UBVRI")
    error = np.abs(model - stars[list("UBVRI")].to_numpy())
    assert np.median(error) < 0.003
    assert error.max() < 0.04


@pytest.mark.parametrize(("level", "tolerance"), [(Detail.FULL, 0.01), (Detail.COARSE, 0.02)])
def test_parsec_predicts_isochrones_between_its_nodes(shared, level, tolerance):
    rows = np.loadtxt(shared / "isochrones/parsec/cmd37_gaia_edr3/isoch_cmd.dat")
    rows = rows[(rows[:, 9] <= 3) & (rows[:, 3] >= 0.1)]
    grid = load_tables("parsec").isochrones
    distances = {"young": [], "old": []}
    for feh, log_age in np.unique(rows[:, 1:3], axis=0):
        stars = rows[(rows[:, 1] == feh) & (rows[:, 2] == log_age)]
        track = isochrone(grid, feh, log_age, ["G", "G_BP", "G_RP"])[grid.detail <= level]
        if log_age < 7.5:
            stars = stars[stars[:, 3] < 8]
        distance = distance_in_diagram(stars[:, -3:], track[:, 1:])
        distances["young" if log_age < 7.5 else "old"].extend(distance)
    assert np.median(distances["old"]) < tolerance / 5
    assert np.percentile(distances["old"], 95) < tolerance
    assert np.percentile(distances["young"], 95) < 4 * tolerance


def test_mist_colours_follow_temperature_as_in_its_own_isochrones(shared):
    rows = np.loadtxt(shared / "isochrones/mist/MIST_iso_5fd2532653c27.iso.cmd")
    rows = rows[(rows[:, 0] < 330) & (rows[:, 2] > 0.4)]
    grid = load_tables("mist").isochrones
    track = isochrone(grid, -1.35, 10.1, ["g_ps", "y_ps"])
    log_teff = PchipInterpolator(grid.feh, grid.log_teff[:, grid.log_age == 10.1][:, 0])(-1.35)
    dwarfs = track[:, 0] < 0.7
    colour = np.interp(rows[:, 4], log_teff[dwarfs], track[dwarfs, 1] - track[dwarfs, 2])
    np.testing.assert_allclose(colour, rows[:, 9] - rows[:, 13], atol=0.006)


def test_parsec_and_mist_give_a_sun_the_same_colours_in_every_band():
    """PARSEC's Gaia DR2 and Pan-STARRS bands are derived, and so are MIST's J, H and K."""
    colours = []
    for name in ("parsec", "mist"):
        grid = load_tables(name).isochrones
        sun = at_mass(isochrone(grid, 0.0, 9.66, grid.bands), 1.0)[0]
        assert sun[grid.bands.index("V")] == pytest.approx(4.81, abs=0.2)
        colours.append(sun - sun[grid.bands.index("G")])
    # The sources' own colours differ by up to 0.2 mag in the blue.
    tolerance = np.where(np.isin(grid.bands, ["U", "B", "u_sdss"]), 0.22, 0.06)
    assert (np.abs(np.subtract(*colours)) < tolerance).all()


@pytest.mark.parametrize("mass", [0.6, 0.9])
@pytest.mark.parametrize("kind", [0, 1])
def test_montreal_matches_its_authors_tables_by_mass(shared, mass, kind):
    path = next(shared.glob(f"base9-models/*/bergeron_2020/Table_Mass_{mass}"))
    lines = [line.split() for line in path.read_text().splitlines()]
    rows = np.array([line for line in lines if len(line) > 40 and line[0] != "Teff"], dtype=float)
    rows = np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) < 0) + 1)[kind]
    rows = rows[(rows[:, 0] > 4000) & (rows[:, -1] > 1e6)]
    bands = {"U": 4, "V": 6, "Ks_2M": 11, "g_sdss": 25, "y_ps": 33, "G_DR2": 34, "G_RP": 39}
    model = white_dwarfs(load_tables("parsec").joined, kind, mass, rows[:, -1], bands)
    error = np.abs(model - rows[:, list(bands.values())])
    assert np.median(error) < 0.003
    assert error.max() < 0.05


@pytest.mark.parametrize("a_v", [0.1, 1.0, 3.0])
def test_extinction_is_close_to_esas_law_for_gaia(a_v):
    tables = load_tables("mist")
    grid, law = tables.isochrones, tables.extinction
    node = np.abs(grid.feh).argmin(), np.abs(grid.log_age - 8.3).argmin()
    dwarfs = (grid.phase == Phase.MAIN_SEQUENCE) & (np.abs(grid.log_teff[node] - 3.78) < 0.22)
    blue, red = grid.magnitudes[node][dwarfs][:, columns(grid, ["G_BP", "G_RP"])].T
    x, a = blue - red, a_v
    terms = np.broadcast_arrays(1, x, x**2, x**3, a, a**2, a**3, a * x, a * x**2, x * a**2)
    for band, coefficients in ESA_LAW.items():
        ratio = (law.ratio / (1 + law.saturation * a_v))[:, law.bands.index(band)]
        ours = np.interp(grid.log_teff[node][dwarfs], law.log_teff, ratio)
        theirs = np.array(coefficients.split(), dtype=float) @ terms
        np.testing.assert_allclose(ours, theirs, rtol=0.012)
