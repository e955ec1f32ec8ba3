"""A batch's names, folders and priors, and what it refuses before any fit."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cmdjax
from cmdjax.batch.folders import TABLE, fingerprint, folder_names
from cmdjax.batch.priors import read_priors
from cmdjax.batch.sources import list_sources
from cmdjax.cli import main
from cmdjax.cli.arguments import parse

HEADER = "id,B,V,e_B,e_V\n"
ROWS = [f"{n},{15 + n},{14.3 + n},0.01,0.01\n" for n in range(12)]
GOOD = HEADER + "".join(ROWS)
AWKWARD = ["..", ".", "../up", "/etc/x", "a/b", "a\\b", "a_b", "M67", "m67", "M67.", "CON", TABLE]
AWKWARD += [
    "x" * 300,
    "\u00e9",
    "e\u0301",
    "nul.txt",
    "\0",
    " ",
    "=1+1",
    ".hidden",
    "\U00020000" * 60,
]


def write(path, text=GOOD):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def named(column, *names):
    return f"{column},{HEADER}" + "".join(f"{name},{row}" for name in names for row in ROWS)


def names_of(catalogs, column=None, **ignored):
    return [source.name for source in list_sources(catalogs, column, ignored)]


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.text(min_size=1), unique=True))
def test_folders_stay_inside_and_apart_in_any_order(extra):
    names = list(dict.fromkeys([*AWKWARD, *extra]))
    folders = folder_names(names)
    assert folder_names(names[::-1]) == folders[::-1]
    on_any_disk = {unicodedata.normalize("NFD", f).casefold().rstrip(". ") for f in folders}
    assert len(on_any_disk - {TABLE, "", "con", "nul.txt"}) == len(names)
    for folder in folders:
        assert Path("/out", folder).resolve().parent == Path("/out")
        assert len(folder.encode()) < 255


def test_ordinary_names_are_kept():
    names = ["NGC 2516", "COIN-Gaia_15", "Melotte_22.v2", "\u03b1 Per"]
    assert folder_names(names) == names


def test_clusters_are_named_by_file_or_column_and_told_apart(tmp_path):
    paths = ["m67.csv", "a/members.csv", "b/members.csv", "x.csv", "x.txt", "m67.csv"]
    files = [write(tmp_path / path) for path in paths]
    assert names_of(files) == ["m67", "a/members", "b/members", "x.csv", "x.txt"]
    first = write(tmp_path / "dr2.csv", named("Cluster", "Hyades", "Pleiades"))
    second = write(tmp_path / "dr3.csv", named("Name", "Hyades", "Praesepe", ""))
    assert names_of([first, second]) == [
        *("dr2/Hyades", "Pleiades", "dr3/Hyades", "Praesepe", "dr3/(unnamed)")
    ]
    assert names_of(first, Cluster="none") == ["dr2"]
    other = write(tmp_path / "other.csv", named("group", 1, 2))
    assert names_of(other, "GROUP") == ["1", "2"]


def test_a_cluster_in_a_table_reads_as_its_own_file(tmp_path):
    rows = "".join(f"{name},{row}" for row in ROWS for name in "AB")
    both = write(tmp_path / "both.csv", f"cluster,{HEADER}{rows}".replace("B,3,18", "B,3,oops"))
    good, bad = list_sources(both, None, {})
    catalogs = map(cmdjax.read_catalog, (good.catalog, write(tmp_path / "alone.csv")))
    assert len({fingerprint(catalog, cmdjax.FitOptions()) for catalog in catalogs}) == 1
    with pytest.raises(cmdjax.InputError, match="line 9"):
        cmdjax.read_catalog(bad.catalog)


def test_the_limit_on_stars_applies_to_each_cluster():
    count = 200_020
    table = pd.DataFrame({"Cluster": np.arange(count) >= 10, "B": 15.0, "V": 14.0})
    small, large = list_sources(table, None, {})
    assert len(small.catalog) == 10
    with pytest.raises(cmdjax.InputError, match="200,000"):
        cmdjax.read_catalog(large.catalog)


def test_priors_are_matched_by_name_and_blanks_keep_the_default(tmp_path):
    text = (
        "Cluster;[Fe/H];Fe/H sd;A_V;A_V_sd;modulus;modulus_sd;limit_band;limit_faint;Remarks\n"
        "ngc 188;0,1;0,05;;;11,3;0,1;V;20;old\nM67;;;0,1;0;;;;;\nelsewhere;0;1;;;;;;;\n"
    )
    assert read_priors(write(tmp_path / "priors.csv", text), ["M67", "NGC_188"]) == {
        "NGC_188": {
            **{"feh": (0.1, 0.05), "modulus": (11.3, 0.1), "modulus_v": None},
            "limits": ("V", -np.inf, 20),
        },
        "M67": {"av": (0.1, 0)},
    }


@pytest.mark.parametrize(
    ("priors", "options", "cause"),
    [
        ("cluster,feh,feh_sigma\nA,0,1\n", "", "'feh_sigma' is unknown"),
        ("cluster,feh,feh_sd\nA,0,\n", "", "both feh and feh_sd"),
        ("cluster,feh,feh_sd\nA,0,1\na,0,2\n", "", "two rows"),
        ("cluster,feh,feh_sd\nAA,0,1\n", "", "'AA' is no cluster"),
        ("cluster,feh,feh_sd\nA,solar,1\nB,0,1\n", "", "'solar' is not a number"),
        ("cluster,limit_faint\nA,20\n", "", "no limit_band"),
        ("feh,feh_sd\n0,1\n", "", "column called cluster"),
        (None, "--jobs 0", "--jobs needs"),
        (None, "--models padova", "padova"),
        (None, "--scheduler nonsense://x", "Cannot reach"),
    ],
)
def test_what_all_clusters_share_is_refused_before_any_is_fitted(
    tmp_path, capsys, monkeypatch, priors, options, cause
):
    catalog = write(tmp_path / "all.csv", named("Cluster", "A", "B"))
    flags = ["--priors", str(write(tmp_path / "priors.csv", priors))] if priors else options.split()
    assert main(["batch", str(catalog), "-o", str(tmp_path / "out"), *flags]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "overwrite", "cause"),
    [
        (TABLE, True, "would replace"),
        ("stars/stars.csv", True, "would replace"),
        ("a.csv", False, "exists"),
    ],
)
def test_the_users_own_files_are_not_written_over(tmp_path, source, overwrite, cause):
    files = [write(tmp_path / name) for name in (source, TABLE)]
    with pytest.raises(cmdjax.InputError, match=cause):
        cmdjax.fit_batch(files[0], tmp_path, overwrite=overwrite)
    assert all(file.read_text().startswith(HEADER) for file in files)


def test_a_config_file_holds_the_batchs_options_too(tmp_path):
    config = write(tmp_path / "c.toml", 'priors = "p.csv"\njobs = 3\noutput = "out"\nplots = true')
    parsed = parse(["batch", "a.csv", "--config", str(config), "--jobs", "1"])
    assert (parsed["priors"], parsed["jobs"], parsed["plots"]) == (tmp_path / "p.csv", 1, True)
    with pytest.raises(cmdjax.InputError, match="unknown option 'priors'"):
        parse(["fit", "a.csv", "--config", str(config)])
