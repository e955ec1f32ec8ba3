"""What every set of tables promises, and how the sets are found, fetched and stored."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cmdjax.bands import BUILT_IN
from cmdjax.errors import InputError
from cmdjax.grids import Detail, IsochroneGrid, Phase, load_tables
from cmdjax.grids.download import listed
from cmdjax.grids.parts import ISOCHRONES
from cmdjax.grids.smooth import pchip_with_tails
from cmdjax.grids.storage import read_table, write_table
from cmdjax.grids.white_dwarfs import white_dwarf_grids
from model_grids.rebuild import WHEELS, rebuild


@pytest.fixture(params=["parsec", "mist", "paper"])
def tables(request):
    if request.param == "paper":
        request.getfixturevalue("shared")
    return load_tables(request.param)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def remnants_of(tables):
    return white_dwarf_grids(tables, tables.isochrones.bands)[0]


def is_available(name):
    return ISOCHRONES[name].state != "not fetched"


def test_tables_are_finite_and_evenly_spaced(tables):
    stars, remnants, extinction = tables.isochrones, remnants_of(tables), tables.extinction
    for table in (stars, remnants, extinction):
        assert table.bands == stars.bands
        assert all(np.isfinite(v).all() for v in vars(table).values() if isinstance(v, np.ndarray))
    for axis in (stars.log_age, remnants.mass, remnants.log_cooling_age, extinction.log_teff):
        np.testing.assert_allclose(np.diff(axis), axis[1] - axis[0], rtol=1e-6)


def test_mist_marks_the_light_stars_that_it_borrows():
    *poorer, richest = load_tables("mist").isochrones.tabulated_from
    np.testing.assert_allclose(poorer, 0.1)
    np.testing.assert_allclose(richest, 0.5, atol=0.02)


def test_mass_rises_along_isochrones_and_the_last_falls_with_age(tables):
    mass = tables.isochrones.mass
    assert (np.diff(mass) >= 0).all()
    assert (np.diff(mass)[mass[..., 1:] < 1] > 0).mean() > 0.99
    assert (mass[..., 0] == mass[0, 0, 0]).all()
    assert (np.diff(mass[..., -1], axis=1) < 0).all()


def test_every_level_keeps_the_ends_and_a_jump_with_no_stars(tables):
    grid = tables.isochrones
    branch = np.argmax(grid.phase == Phase.HELIUM_BURNING)
    assert (grid.detail[[0, branch - 1, branch, -1]] == Detail.SEARCH).all()
    np.testing.assert_array_equal(grid.mass[..., branch - 1], grid.mass[..., branch])

    # Old stars fall several magnitudes at the helium flash, all of it inside the jump.
    brightness = grid.magnitudes[:, grid.log_age > 9.45][..., grid.bands.index("K")]
    fading = np.diff(brightness)
    assert fading[..., branch - 1].min() > 2
    assert fading[..., branch - 1].min() > fading[..., branch:].max()


def test_main_sequence_chords_are_short(tables):
    grid = tables.isochrones
    coarse = (grid.detail <= Detail.COARSE) & (grid.phase == Phase.MAIN_SEQUENCE)
    brightness = grid.magnitudes[..., coarse, grid.bands.index("R")]
    assert np.abs(np.diff(brightness[grid.feh > -0.8][:, grid.log_age > 7.5])).max() < 0.75


def test_hook_turns_blue_wherever_cores_are_convective(tables):
    grid = tables.isochrones
    log_teff = grid.log_teff[np.ix_(grid.feh > -1, (grid.log_age > 7.3) & (grid.log_age < 9.1))]
    blue = np.argmax(grid.phase == Phase.SUBGIANT) - 1
    assert (log_teff[..., blue] > log_teff[..., blue - 10]).all()
    assert (log_teff[..., blue] > log_teff[..., blue + 1]).all()
    assert log_teff[..., blue].min() > 3.8


def test_white_dwarfs_cool_and_stay_physical_beyond_their_sources(tables):
    grid = remnants_of(tables)
    assert (
        np.diff(log_teff := grid.log_teff[:, grid.mass < 1.25])[log_teff[..., 1:] > 3.7].max()
        < 0.001
    )
    assert grid.log_teff.min() > 2.9
    assert log_teff.max() < 5.5
    assert grid.magnitudes.min() > 4
    assert grid.magnitudes[:, grid.mass < 1.25].max() < 32


def test_built_in_sets_have_every_band_and_the_same_sizes():
    parsec, mist = (load_tables(name).isochrones for name in ("parsec", "mist"))
    assert parsec.bands == mist.bands == tuple(BUILT_IN)
    np.testing.assert_array_equal(np.bincount(parsec.detail), np.bincount(mist.detail))
    np.testing.assert_array_equal(parsec.phase, mist.phase)


def test_loading_imports_nothing_heavy():
    script = (
        "import sys, cmdjax.grids as grids; grids.load_tables('parsec');"
        "print(*{'jax', 'astropy', 'scipy', 'pooch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_shared_tables_cannot_be_changed():
    assert load_tables("parsec").isochrones is load_tables("parsec").isochrones
    with pytest.raises(ValueError, match="read-only"):
        load_tables("parsec").isochrones.mass[0] = 0


def test_unknown_name_lists_the_choices():
    with pytest.raises(InputError, match=r"'padova'.*parsec, mist, paper"):
        load_tables("padova")


def test_paper_is_compiled_once(shared, empty_cache, tmp_path, monkeypatch):
    assert is_available("parsec")
    assert not is_available("girardi")
    assert not empty_cache.exists()
    first = load_tables("paper")
    assert is_available("girardi")

    shutil.rmtree(empty_cache / "downloads")
    monkeypatch.setenv("CMDJAX_GRID_MIRROR", str(tmp_path / "nowhere"))
    assert load_tables("paper").hashes == first.hashes


def test_failed_download_names_the_file(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("CMDJAX_GRID_MIRROR", str(tmp_path / "nowhere"))
    with pytest.raises(InputError, match=r"Could not fetch .*iso_stan_z0001"):
        load_tables("paper")


def test_altered_download_is_refused_and_not_kept(empty_cache, tmp_path, monkeypatch):
    [path] = listed("gIsoStan/*z0001*")
    altered = tmp_path / "mirror" / path
    altered.parent.mkdir(parents=True)
    altered.write_text("7.80 0.15\n")
    monkeypatch.setenv("CMDJAX_GRID_MIRROR", str(tmp_path / "mirror"))
    with pytest.raises(InputError, match="wrong checksum"):
        load_tables("paper")
    assert not [file for file in empty_cache.rglob("*") if file.is_file()]


def test_rebuild_refuses_missing_and_altered_wheels(tmp_path):
    with pytest.raises(InputError, match="is missing"):
        rebuild(tmp_path, tmp_path)
    (tmp_path / WHEELS["parsec"][0]).write_text("not a wheel")
    with pytest.raises(InputError, match="wrong checksum"):
        rebuild(tmp_path, tmp_path)


def test_storage_keeps_masses_exactly_and_rounds_magnitudes(tmp_path):
    random = np.random.default_rng(0)
    shape = (2, 3, 50)
    grid = replace(
        load_tables("parsec").isochrones,
        mass=random.random(shape),
        log_teff=random.uniform(3, 5, shape),
        magnitudes=random.uniform(-12, 30, (*shape, 4)),
    )
    write_table(grid, tmp_path / "grid.npz")
    stored = read_table(IsochroneGrid, (tmp_path / "grid.npz").read_bytes())
    np.testing.assert_array_equal(stored.mass, grid.mass)
    np.testing.assert_allclose(stored.magnitudes, grid.magnitudes, rtol=0, atol=2.51e-4)
    np.testing.assert_allclose(stored.log_teff, grid.log_teff, rtol=0, atol=5.1e-6)


def test_tails_continue_a_line_and_then_level_off():
    nodes = np.arange(4.0)
    values = pchip_with_tails(nodes, 2 * nodes, np.array([-99, -0.01, 1.5, 3.01, 99]), reach=0.5)
    np.testing.assert_allclose(values, [-1, -0.02, 3, 6.02, 7], atol=1e-5)
