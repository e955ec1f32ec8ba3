"""The manual's examples run, on small files of the names that they use.

Python's run to their end, as ideal fits with a small ESS and a narrow range of ages. The shell's
stop where the search would start, because each set of flags would compile a program of its own.
"""

import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from astropy.table import vstack

import cmdjax
from cmdjax.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_SHARED = re.compile("base9|dartmouth|wood|grids import")
NEEDS_MACHINES = "scheduler"
CATALOGS = "members hyades praesepe m67 members/a members/b survey/a survey/b"


class Accepted(BaseException):
    """No batch takes this for one cluster's failure."""


def examples(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if NEEDS_MACHINES not in code and re.search("^(cmdjax|import|from|models)", code, re.M)
    ]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    table = cmdjax.simulate(stars=100, log_age=9.0, feh=0.0, modulus_v=12.5, av=0.3, seed=3)
    table.meta.clear()
    for name in CATALOGS.split():
        (folder / name).parent.mkdir(exist_ok=True)
        table.write(folder / f"{name}.csv")
    both = vstack([table, table])
    both["Cluster"] = ["Hyades"] * len(table) + ["Pleiades"] * len(table)
    for name in ("B", "V", "I"):
        both.remove_columns([name, f"e_{name}"])
    for band, like in (("G_BP", "B"), ("G", "V"), ("G_RP", "I")):
        both[band] = [*table[like] - 8] * 2
    both.write(folder / "survey.fits")
    priors = re.search(r"```\n(cluster,.*?)```", (ROOT / "docs/batches.md").read_text(), re.S)[1]
    (folder / "priors.csv").write_text(priors)
    rows = (f"{15 + n / 20},{15 + n / 20 if n < 280 else 99.999}\n" for n in range(300))
    (folder / "artificial.csv").write_text("V_in,V_out\n" + "".join(rows))
    (folder / "mixed.csv").write_text("gmag,e_gmag,V,e_V,B-V\n15.3,0.01,15.0,0.01,0.7\n")
    return folder


@pytest.fixture
def folder(code, inputs, tmp_path, monkeypatch, request):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    if NEEDS_SHARED.search(code):
        shared = request.getfixturevalue("shared")
        shutil.copytree(shared / "base9/paper100", tmp_path, dirs_exist_ok=True)
        shutil.copy(next(shared.glob("base9/girardi/*")), tmp_path / "output1.dat")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("code", examples("python"))
def test_python(code, folder, monkeypatch):
    for name, value in {"ess": 100, "ideal": True, "log_age": (8.6, 9.4)}.items():
        monkeypatch.setitem(cmdjax.FitOptions.__init__.__kwdefaults__, name, value)
    names = {"cmdjax": cmdjax}
    exec(re.sub(r"(num_warmup|num_samples)=\d+", r"\1=20", code), names)
    assert all(getattr(names.get(name), "converged", True) for name in ("fit", "batch"))


def accepted(words, monkeypatch):
    """Whether a command succeeds, or gets as far as the search."""

    def stop(*_):
        raise Accepted

    monkeypatch.setattr("cmdjax.fitting.find_start", stop)
    with suppress(Accepted):
        return main(words) == 0
    return True


@pytest.mark.parametrize("code", examples("sh"))
def test_shell(code, folder, monkeypatch):
    outputs = re.findall(r" -o (\S+)", code)
    assert len(set(outputs)) == len(outputs)
    for line in re.findall("^cmdjax (.*)", code, re.M):
        if line.startswith("cite"):
            (folder / "out").mkdir(exist_ok=True)
            (folder / "out/summary.json").write_text('{"references": {"imf": "Kroupa 2001"}}')
        words = shlex.split(line, comments=True)
        expanded = [str(x) for w in words for x in (sorted(Path().glob(w)) if "*" in w else [w])]
        assert accepted(expanded, monkeypatch), line


@pytest.mark.parametrize("code", examples("toml"))
def test_config(code, folder, monkeypatch):
    (folder / "fit.toml").write_text(code)
    (folder / "k.csv").write_text((folder / "members.csv").read_text().replace("I,", "Ks,"))
    assert accepted(["fit", "k.csv", "-o", "out", "--config", "fit.toml"], monkeypatch)
