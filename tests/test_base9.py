"""A BASE-9 run, from its yaml to its output files."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import yaml

import cmdjax
from cmdjax.cli import main
from cmdjax.model.cohorts import all_families
from cmdjax.model.likelihood import all_pairs
from cmdjax.model.population import populate
from cmdjax.model.rows import segment_traits


@pytest.fixture
def edited(shared, tmp_path):
    """Writes paper100 with some settings, or some cells of its photometry, changed."""

    def write(cells=(), **changes):
        tree = yaml.safe_load((shared / "base9/paper100/base9.yaml").read_text())
        for name, value in changes.items():
            *parents, last = name.split("__")
            node = tree["general"]
            for parent in parents:
                node = node[parent]
            node[last] = value
        stars = pd.read_csv(shared / "base9/paper100/paper100.phot", sep=" ")
        for row, column, value in cells:
            stars.loc[row, column] = value
        stars.to_csv(tmp_path / "paper100.phot", sep=" ", index=False)
        (tmp_path / "base9.yaml").write_text(yaml.safe_dump(tree))
        return tmp_path / "base9.yaml"

    return write


def prepared(path, **options):
    run = cmdjax.read_base9(path, **options)
    return cmdjax.prepare(run.catalog, cmdjax.FitOptions(**run.options))


@pytest.mark.parametrize("case", ["paper100", "paper400"])
def test_a_run_agrees_with_base9_and_writes_its_layouts(shared, tmp_path, capsys, case):
    folder = shared / "base9" / case
    command = ["fit", "--base9", str(folder / "base9.yaml"), "--ideal", "--no-plots"]
    assert main([*command, "-o", str(tmp_path)]) == 0
    assert "singlePopMcmc.stepSizes" in capsys.readouterr().err

    chain, masses, dwarfs = (
        pd.read_csv(tmp_path / f"{case}.{x}", sep=r"\s+")
        for x in ("res", "sampleMass.out", "sampleWDMass.out")
    )
    assert list(chain) == ["logAge", "FeH", "modulus", "absorption", "logPost", "stage"]
    for column, theirs in zip(
        chain, json.loads((folder / "posterior.json").read_text()).values(), strict=False
    ):
        assert chain[column].mean() == pytest.approx(theirs["mean"], abs=theirs["sd"]), column
        assert 1 / 1.35 < chain[column].std() / theirs["sd"] < 1.35
    truth = pd.read_csv(folder / f"{case}.phot", sep=" ", index_col="id")
    found = masses.groupby("starId").mass.agg(["mean", "std"])
    assert (np.abs(found["mean"] - truth.mass1) < 4 * found["std"] + 0.001).all()
    assert set(dwarfs.starId) == set(truth.index[truth.stage == 3])
    age = np.log10(10**dwarfs.precLogAge + 10**dwarfs.coolLogAge)
    np.testing.assert_allclose(age, chain.logAge[dwarfs.iteration], atol=1e-5)
    assert dwarfs.logg.between(7.9, 9.1).all()

    result, run = cmdjax.load(tmp_path), cmdjax.read_base9(folder / "base9.yaml")
    result.summary["converged"] = False
    with pytest.raises(cmdjax.InputError, match="already exists"):
        run.write(result, tmp_path)
    run.write(result, tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("*.res")] == [f"{case}.not-converged.res"]


def test_k_is_found_under_base9s_name_for_it(shared):
    assert cmdjax.read_base9(shared / "base9/open1000/base9.yaml").catalog.bands == tuple(
        "UBVRIJHK"
    )


def test_settings_become_options_and_flags_win(edited):
    path = edited(
        white_dwarfs={"wdAtmosphereModel": 2, "wdModel": 4, "M_wd_up": 7, "ifmr": 11},
        cluster__priors__sigmas={
            "Fe_H": 0,
            "Av": "1e-2",
            "carbonicity": 0.1,
            "logAge": 0.2,
            "parallax": 1e-5,
        },
        cluster__priors__means={
            "Fe_H": 0,
            "Av": 0.3,
            "carbonicity": 0.4,
            "logAge": 9,
            "parallax": 1e-3,
        },
    )
    options = cmdjax.read_base9(path, av=(0.2, 0.1)).options
    assert options.pop("modulus") == pytest.approx((10, 0.0217), abs=1e-4)
    assert options == {
        **{"models": "paper", "wd_cooling": "montgomery-2018", "wd_atmosphere": "bergeron-2020"},
        **{"ifmr": "broken", "extinction": "constant", "wd_upper_mass": (7, 0)},
        **{"feh": (0, 0), "av": (0.2, 0.1), "carbon": (0.4, 0.1), "log_age_prior": (9, 0.2)},
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("white_dwarfs__ifmr", 10),
        ("white_dwarfs__wdAtmosphereModel", 1),
        ("white_dwarfs__M_wd_up", "heavy"),
        ("cluster__priors__sigmas__Y", 0.02),
        ("cluster__priors__sigmas__carbonicity", 0.1),
        ("cluster__priors__means__parallax", 0.001),
        ("cluster__index", 3),
        ("cluster__maxmag", 20),
        ("files__backend", 1),
        ("main_sequence__modelFile", "mine.model"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(edited, name, value):
    with pytest.raises(cmdjax.InputError, match=f"Cannot honour general.{name.replace('__', '.')}"):
        cmdjax.read_base9(edited(**{name: value}))


def test_a_model_file_that_exists_is_imported(edited, shared):
    folder = next(shared.glob("base9-models/*/yale_2018"))
    path = edited(files__modelDirectory=f"{folder}/", main_sequence__modelFile="yale.model")
    tables = prepared(path).tables
    assert tables.name.startswith("base9-yale-")
    assert tables.isochrones.feh.tolist() == [-1.5, -1, -0.5, 0, 0.3]


def test_cuts_spare_white_dwarfs_and_the_conventions_hold(edited):
    cells = [(0, "sigB", -1.0), (1, "stage", 5), (2, "CMprior", 0.25), (13, "stage", 32)]
    path = edited(cells, cluster__maxMag=22.5, cluster__index=1)
    stars = pd.read_csv(path.parent / "paper100.phot", sep=" ")
    ready = prepared(path, ideal=True)
    expected = stars.stage.isin([3, 32]) | ((stars.stage == 1) & (stars.V <= 22.5))
    np.testing.assert_array_equal(ready.fitted, expected)
    assert np.isnan(ready.catalog.values[0]).tolist() == [True, False, False]
    assert ready.catalog.membership[2] == 0.25

    # Each star lies only on tracks of its own stage, and white dwarfs count past the cut.
    values = {"log_age": 9.0, "feh": 0.0, "modulus": 12.2, "a_v": 0.3}
    values |= {"wd_abundance": 1.0, "db_fraction": 0.1}

    @jax.jit
    def weigh(problem, rows):
        tracks = all_families(values, problem)
        population = populate(tracks, values, problem)
        return (
            all_pairs(population, rows, problem.ingredients)[1],
            segment_traits(tracks)[0, :, 0],
            population.segments,
        )

    shares, kind, segments = map(np.asarray, weigh(ready.problem, ready.stars))
    np.testing.assert_array_equal(
        kind[shares.argmax(axis=0)], stars.stage[expected].map({1: 1, 3: 3, 32: 4})
    )
    count, v = (
        np.exp(segments[:-1, -2] + segments[:-1, -1] / 2),
        segments[:-1, 1] + segments[:-1, 4] / 2,
    )
    counted = (v > stars.V.min()) & (v < np.where(kind > 2, stars.V[expected].max(), 22.5))
    assert count[counted & (kind > 2)].sum() > 0.08
    assert count[counted].sum() == pytest.approx(1, abs=0.04)
