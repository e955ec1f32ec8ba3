"""Simulated catalogues against the laws that they claim to follow."""

import numpy as np
import pytest
from reference import BANDS, HEAVIEST, LIGHTEST, assert_below, imf, light
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from cmdjax import Cluster, InputError, read_catalog, simulate

SETUP = {"stars": 4000, "log_age": 9.03, "feh": -0.1, "modulus_v": 12.5, "av": 0.5}
CLUSTER = Cluster(9.03, -0.1, 12.0, 0.5)
EVERYTHING = ("V", -np.inf, np.inf)
UNLIKELY = 1e-3


def simulated(**options):
    return simulate(**SETUP | options)


def columns(table, prefix=""):
    return np.column_stack([table[prefix + band] for band in BANDS])


def true_light(table, cluster=CLUSTER):
    return light(table["true_mass"], cluster, table["true_mass_ratio"], table["true_db"])


def assert_unit_normal(z):
    assert stats.kstest(np.ravel(z), "norm").pvalue > UNLIKELY
    assert abs(np.std(z) - 1) < 3.3 / np.sqrt(2 * np.size(z))


def assert_share(flags, share):
    assert stats.binomtest(int(np.sum(flags)), len(flags), share).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("options", "snr", "at", "cap"),
    [({}, 15, 27, 200), ({"snr": 30, "snr_magnitude": 22, "max_snr": 80}, 30, 22, 80)],
)
def test_errors_follow_the_signal_to_noise_law(options, snr, at, cap):
    table = simulated(**options)
    expected = np.minimum(snr * np.sqrt(10 ** (-0.4 * (true_light(table) - at))), cap)
    assert expected.max() == cap and expected.min() < cap / 2
    assert_below(columns(table, "e_") * expected / 1.085736 - 1, 1e-3, "error, relative")


def test_noise_is_normal_and_independent_between_bands():
    table = simulated(limits=EVERYTHING, binary_fraction=0.4, db_fraction=0.4)
    z = (columns(table) - true_light(table)) / columns(table, "e_")
    assert_unit_normal(z)
    assert_below(np.corrcoef(z.T) - np.eye(3), 4 / np.sqrt(len(z)), "correlation")


def test_masses_follow_miller_and_scalo():
    mass = np.geomspace(LIGHTEST, HEAVIEST, 5000)
    below = cumulative_trapezoid(imf(mass), mass, initial=0)
    table = simulated(stars=20000, limits=EVERYTHING)
    test = stats.kstest(table["true_mass"], lambda m: np.interp(m, mass, below / below[-1]))
    assert test.pvalue > UNLIKELY
    assert_share(table["true_mass"] > 3, 1 - np.interp(3, mass, below / below[-1]))


def test_the_default_cluster_is_ideal_and_cut_at_the_depth():
    table = simulated()
    assert len(table) == SETUP["stars"] and table["true_member"].all() and table["true_wd"].any()
    assert not table["true_db"].any() and not table["true_mass_ratio"].any()
    assert read_catalog(table).limits == ("V", -np.inf, 27.0) and 26.5 < table["V"].max() <= 27
    assert read_catalog(table).parallaxes is None
    assert table["true_mass"][table["true_wd"]].min() > table["true_mass"][~table["true_wd"]].max()


def test_cuts_apply_to_observed_magnitudes_and_are_recorded(tmp_path):
    table = simulated(limits=("I", 19.0, 21.0), snr_magnitude=21.0, field_fraction=0.02)
    assert 19.0 <= table["I"].min() < 19.01 and 20.99 < table["I"].max() <= 21.0
    assert (true_light(table)[table["true_member"], 2] > 21.0).any()
    table.write(tmp_path / "cluster.ecsv")
    assert read_catalog(tmp_path / "cluster.ecsv").limits == ("I", 19.0, 21.0)


@pytest.mark.parametrize("log_age", [8.3, 9.03, 10.1])
def test_without_the_turn_off_only_unevolved_stars_and_white_dwarfs_remain(log_age):
    whole, cut = (simulated(log_age=log_age, turn_off=on) for on in (True, False))
    heaviest = [table["true_mass"][~table["true_wd"]].max() for table in (whole, cut)]
    assert heaviest[1] < min(0.9, 0.8 * heaviest[0]) and cut["true_wd"].any()
    assert 0 <= cut["V"].min() - cut.meta["limits"]["bright"] < 0.1


def test_binaries_and_helium_atmospheres():
    table = simulated(stars=20000, limits=EVERYTHING, binary_fraction=0.3, db_fraction=0.2)
    dead, ratio = table["true_wd"], table["true_mass_ratio"]
    assert_share(ratio[~dead] > 0, 0.3)
    assert stats.kstest(ratio[ratio > 0], "uniform").pvalue > UNLIKELY
    assert_share(table["true_db"][dead], 0.2)
    assert not ratio[dead].any() and not table["true_db"][~dead].any()


def test_field_stars_are_shuffled_in_and_lie_off_the_sequence():
    table = simulated(stars=200, field_fraction=0.25)
    field = ~table["true_member"]
    assert field.sum() == 50 and 10 < field[:100].sum() < 40
    miss = np.abs((columns(table) - true_light(table)) / columns(table, "e_")).max(axis=1)
    assert miss[~field].max() < 5 < np.quantile(miss[field], 0.1)


def test_depth_moves_magnitudes_and_parallaxes_together():
    table = simulated(modulus_v=5.5, depth_pc=5.0, parallax_error=0.02, max_snr=1e5)
    behind = columns(table) - true_light(table, CLUSTER._replace(modulus=5.0))
    assert np.median(np.ptp(behind, axis=1)) < 0.005
    distance = 100 * 10 ** (behind[:, 2] / 5)
    assert_unit_normal((distance - 100) / 5)
    parallaxes = read_catalog(table).parallaxes
    precise = table["e_I"] < 1e-3
    z = (parallaxes.values - parallaxes.zero_point - 1000 / distance) / parallaxes.errors
    assert_unit_normal(z[precise])


def test_differential_reddening_lies_along_the_reddening_vector():
    table = simulated(av_scatter=0.1, snr=1e5, max_snr=1e5)
    true = true_light(table)
    per_mag = (true_light(table, CLUSTER._replace(a_v=0.51)) - true) / 0.01
    more_dust = (columns(table) - true) / per_mag
    assert np.median(np.ptp(more_dust, axis=1)) < 1e-3
    assert_unit_normal(more_dust[:, 1] / 0.1)


def test_dust_never_brightens_a_star():
    table = simulated(av=0.0, av_scatter=0.2, snr=1e5, max_snr=1e5)
    dimming = columns(table) - true_light(table, Cluster(9.03, -0.1, 12.5, 0.0))
    assert np.quantile(dimming, 0.01) > -1e-3 and dimming.max() > 0.3


def test_the_seed_decides_the_catalogue():
    first, again, other = (simulated(stars=50, field_fraction=0.1, seed=s) for s in (4, 4, 5))
    assert (first == again).all() and not np.isin(first["V"], other["V"]).any()


def test_the_truth_is_recorded_but_never_read():
    table = simulated(stars=60, field_fraction=0.2, binary_fraction=0.3, parallax_error=0.1)
    assert [table.meta["truth"][name] for name in Cluster._fields] == list(CLUSTER)
    blind = table[[name for name in table.colnames if not name.startswith("true_")]]
    blind.meta = {"limits": table.meta["limits"]}
    catalog = read_catalog(table)
    np.testing.assert_equal(vars(catalog), vars(read_catalog(blind)))
    assert catalog.membership is None and catalog.measurements == BANDS


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stars": 0}, "--stars"),
        ({"stars": 10.5}, "--stars"),
        ({"log_age": 11.0}, "--log-age"),
        ({"feh": np.nan}, "--feh"),
        ({"av": -0.1}, "--av"),
        ({"binary_fraction": 1.5}, "--binary-fraction"),
        ({"parallax_error": 0.0}, "--parallax-error"),
        ({"seed": -1}, "--seed"),
        ({"models": "unheard-of"}, "unheard-of"),
        ({"bands": ("V",)}, "--bands"),
        ({"bands": ("V", "V")}, "--bands"),
        ({"bands": ("V", "Q")}, "no band Q"),
        ({"limits": ("R", 10, 20)}, "--limits"),
        ({"limits": ("V", 20, 10)}, "--limits"),
    ],
)
def test_refusals_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        simulated(**options)


def test_cuts_that_no_star_passes_are_refused(monkeypatch):
    monkeypatch.setattr("cmdjax.simulation.cluster._MOST_DRAWN", 10_000)
    with pytest.raises(InputError, match="Widen --limits"):
        simulated(limits=("V", -20, -10))
