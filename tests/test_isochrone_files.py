"""Downloaded and imported isochrones: their own rows, their gradients, and bad files."""

import re

import jax
import numpy as np
import pytest

import cmdjax
from cmdjax.cli import main
from cmdjax.grids import Phase, load_tables
from cmdjax.grids.band_names import band_of
from cmdjax.grids.detail import distance_to_chord

SAMPLES = {
    "cmd37": "isochrones/parsec/cmd37_gaia_edr3/isoch_cmd.dat",
    "cmd33": "isochrones/parsec/cmd33_gaia_dr1/isochrones.dat",
    "one-mist": "isochrones/mist/MIST_iso_5fd2532653c27.iso.cmd",
    "basti": "isochrones/basti/FEHm010/3000z132y264p00o0d0e0.isc_gaia-dr3-new",
    "model": "base9-models/*/yale_2018/yale.model",
}


@pytest.fixture(scope="module")
def samples(shared):
    paths = {name: next(shared.glob(pattern)) for name, pattern in SAMPLES.items()}
    for name in ("cmd37", "cmd33", "one-mist"):
        cmdjax.import_isochrones(name, paths[name])
    cmdjax.import_isochrones("basti", paths["basti"].parent)
    return paths


def block(path, after, before):
    text = path.read_text()
    for mark in after:
        text = text.split(mark)[1]
    return np.loadtxt(text.split(before)[0].splitlines()[1:])


def source_rows(name, samples, shared):
    """[Fe/H], log age, two bands, and the file's rows of mass and those, read by position."""
    if name in ("cmd37", "cmd33"):
        rows = np.loadtxt(samples[name])
        feh, age, bands = (
            (0.00898, 9.0, ("G_BP", "G")) if name == "cmd37" else (0, 7, ("G_BP_DR1", "G_DR1"))
        )
        rows = rows[(rows[:, 1] == feh) & (rows[:, 2] == age) & (rows[:, 9] < 8)]
        return feh, age, bands, rows[:, [3, -2, -3]]
    if name == "one-mist":
        rows = np.loadtxt(samples[name])
        return -1.35, 10.0792, ("g_ps", "i_ps"), rows[rows[:, 0] <= 808][:, [2, 9, 11]]
    if name == "basti":
        return -0.08, 9.4771, ("G_BP", "G"), np.loadtxt(samples[name])[:, [0, 5, 4]]
    if name == "yale":
        rows = block(samples["model"], ["[Fe/H]=-0.5000", "logAge=9.602060"], "%a")
        return -0.5, 9.6021, ("B", "V"), rows[:, [1, 3, 4]]
    if name == "dartmouth":
        rows = block(next(shared.glob("base9-models/*/UBV*/fehm15*Kp")), ["AGE=12.000"], "#AGE")
        return -1.5, 10.0792, ("V", "J_2M"), rows[:, [1, 7, 10]]
    rows = np.loadtxt(next(shared.glob("base9-models/*/gIsoACS/*z008*")))
    return np.log10(8 / 19), 9.3, ("F606W", "F814W"), rows[rows[:, 0] == 9.3][:, [1, 11, 16]]


FAMILIES = ["cmd37", "cmd33", "one-mist", "basti", "yale", "dartmouth", "girardi"]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_reproduces_its_rows(samples, shared, name):
    feh, log_age, bands, rows = source_rows(name, samples, shared)
    grid = load_tables(name).isochrones
    node = np.abs(grid.feh - feh).argmin(), np.abs(grid.log_age - log_age).argmin()
    mass, track = grid.mass[node], grid.magnitudes[node][:, [grid.bands.index(b) for b in bands]]
    rows = rows[rows[:, 0] >= mass[0]]
    assert mass[-1] == pytest.approx(rows[-1, 0], rel=1e-4)

    if name == "girardi":
        # Its thermally pulsing stars, the last 0.2% by mass, are left out.
        rows = rows[rows[:, 0] < 0.998 * mass[-1]]
    distance = distance_to_chord(rows[:, None, 1:], track[:-1], track[1:]).min(axis=1)
    assert np.median(distance) < 0.001
    assert np.quantile(distance, 0.9) < 0.015
    dwarfs = rows[rows[:, 0] < 0.9 * mass[grid.phase == Phase.MAIN_SEQUENCE][-1]]
    at_mass = np.abs(np.interp(dwarfs[:, 0], mass, track[:, 1]) - dwarfs[:, 2])
    assert np.median(at_mass) < 0.003


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_has_the_gradients_of_finite_differences(samples, name):
    grid = load_tables(name).isochrones
    log_age, feh = (
        0.37 * x[len(x) // 2 - 1] + 0.63 * x[len(x) // 2] for x in (grid.log_age, grid.feh)
    )
    with jax.enable_x64():
        models = cmdjax.load_models(name, grid.bands[:2])

        @jax.jit
        def star(x):
            return cmdjax.stellar.isochrone.isochrone(cmdjax.Cluster(x[0], x[1]), models).at(x[2])

        point, steps = np.array([log_age, feh, 0.777]), 1e-6 * np.eye(3)
        differences = np.transpose([star(point + h) - star(point - h) for h in steps]) / 2e-6
        np.testing.assert_allclose(jax.jit(jax.jacfwd(star))(point), differences, atol=1e-5)
    assert np.abs(differences).max() > 1


def test_only_an_import_with_a_built_in_sets_dwarfs_takes_its_offsets(samples, shared):
    """CMD 3.6's default bolometric corrections are not those of 3.7."""
    cmdjax.import_isochrones("cmd36", shared / "isochrones/parsec/cmd36_gaia_edr3/0_020500.dat")
    assert [load_tables(x).calibration for x in ("cmd37", "cmd36", "basti")] == [
        "parsec",
        "cmd36",
        "basti",
    ]


def test_one_metallicity_is_fixed_and_another_refused(samples):
    cluster = {"stars": 50, "log_age": 8.5, "feh": -0.08, "modulus_v": 9.0, "av": 0.1}
    table = cmdjax.simulate(models="basti", bands=("G", "G_RP"), **cluster)
    prepared = cmdjax.prepare(table, cmdjax.FitOptions(models="basti"))
    assert (prepared.problem.priors["feh"].fixed, prepared.problem.priors["feh"].centre) == (
        True,
        -0.08,
    )
    assert "fixed at -0.08" in prepared.catalog.notes[-1]
    with pytest.raises(cmdjax.InputError, match="feh lies outside"):
        cmdjax.prepare(table, cmdjax.FitOptions(models="basti", feh=(0.2, 0.01)))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("whole_lines", [False, True])
def test_a_truncated_file_is_refused_by_name(samples, tmp_path, capsys, name, whole_lines):
    text = samples[name].read_text()
    cut = text[: text.index("\n", len(text) * 7 // 10) + (1 if whole_lines else 25)]
    (tmp_path / "cut.dat").write_text(cut)
    assert main(["grids", "import", "cut", str(tmp_path / "cut.dat")]) == 2
    assert re.search(r"cut\.dat: it is truncated", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n<!DOCTYPE html><title>CMD: generated by CMD 3.7</title>", "saved web page"),
        (b"", "not PARSEC's"),
        (b"PK\x03\x04\x00\xff MIST version", "unpacked"),
        (b"# MIST version\n# CCM89 extinction: Av = 0.300\n", "include extinction"),
        (b"%s [Fe/H]=0\n%f B V\n", "must come before"),
        (b"%f B V\n%s [Fe/H]=0 [alpha/Fe]=0 l/Hp=1.7 Y=0.27\n%a", "has no rows"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, cause):
    (tmp_path / "page.dat").write_bytes(content)
    with pytest.raises(cmdjax.InputError, match=f"page.dat.*{cause}"):
        cmdjax.import_isochrones("page", tmp_path / "page.dat")


def test_columns_are_read_by_name_and_an_import_is_kept(samples, tmp_path, capsys):
    def swapped(line):
        if line.startswith("#") and "Zini" not in line:
            return line
        *first, a, b, c = line.split()
        return " ".join([*first, c, a, b]).replace("G_RPmag", "Qmag")

    lines = map(swapped, samples["cmd33"].read_text().splitlines())
    (tmp_path / "a.dat").write_text("\r\n".join(lines), "utf-8-sig")
    command = ["grids", "import", "swapped", str(tmp_path / "a.dat")]
    assert main(command) == 0
    assert re.search(r"Left out Qmag(.|\n)*one log age left out", capsys.readouterr().out)
    assert main([*command, "--band", "Qmag=q_797nm"]) == 2
    assert main([*command, "--band", "Qmag=q_797nm", "--overwrite"]) == 0
    ours, theirs = (load_tables(name).isochrones for name in ("swapped", "cmd33"))
    assert ours.bands[-1] == "q_797nm"
    np.testing.assert_array_equal(ours.magnitudes, theirs.magnitudes)


@pytest.mark.parametrize("name", ["parsec", "../up", ""])
def test_a_name_must_be_free_and_safe(name):
    with pytest.raises(cmdjax.InputError, match="cannot name"):
        cmdjax.import_isochrones(name, "absent.dat")


@pytest.mark.parametrize(
    ("column", "system", "band"),
    [
        ("G_BPftmag", "Gaia's DR2 G, G_BP and G_RP", "G_BP_DR2"),
        ("G_BPbrmag", "Gaia's DR2 G, G_BP and G_RP", None),
        ("Gaia_RP_EDR3", "UBV(RI)c, 2MASS, Kepler, Hipparcos, Gaia", "G_RP"),
        ("Gaia_G_DR2Rev", "UBV(RI)c, 2MASS, Kepler, Hipparcos, Gaia", "G_DR2"),
        ("Gaia_G_MAW", "UBV(RI)c, 2MASS, Kepler, Hipparcos, Gaia", None),
        ("Bessell_V", "UBV(RI)c, 2MASS", "V"),
        ("2MASS_Ks", "UBV(RI)c, 2MASS", "Ks_2M"),
        ("Jmag", "UBVRIJHK (cf. Bessell 1990)", "J"),
        ("Jmag", "2MASS JHKs", "J_2M"),
        ("Jmag", "VISTA ZYJHKs", None),
        ("gP1mag", "Pan-STARRS1", "g_ps"),
        ("gmag", "DECam", None),
        ("ACS_WFC_F606W", "HST ACS/WFC", "F606W"),
        ("F160Wmag", "HST/WFC3 wide filters", "WFC160W"),
        ("F444W", "JWST", "JW444W"),
    ],
)
def test_a_band_follows_its_column_and_the_header(column, system, band):
    assert band_of(column, system) == band


def test_a_function_gives_isochrones():
    """With no temperatures, which then come from the colours."""
    source = load_tables("parsec").isochrones

    def isochrone(log_age, feh):
        node = np.abs(source.feh - feh).argmin(), np.abs(source.log_age - log_age).argmin()
        light = {band: source.magnitudes[node][:, source.bands.index(band)] for band in "BVK"}
        return {"mass": source.mass[node]} | light

    grid = cmdjax.tabulate_isochrones(isochrone, source.log_age[18:23], source.feh[7:10])
    masses, cluster = np.linspace(0.3, 1.8, 16), cmdjax.Cluster(9.05, -0.1, 10.0, 0.5)
    ours, theirs = (
        cmdjax.magnitudes(masses, cluster, cmdjax.load_models(x, "BVK")) for x in (grid, "parsec")
    )
    np.testing.assert_allclose(ours, theirs, atol=0.025)
