"""Every parser that cmdjax has gives a result or a clear error, whatever it is given."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cmdjax
from cmdjax.catalog.curves import read_curves
from cmdjax.cli.arguments import parse
from cmdjax.grids.importing import read_grid

fuzzed = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
WORDS = st.sampled_from(
    [
        *"\n\t ,;|#\"'=-:[]{}%\0\ufeffé0",
        "\r\n",
        "nan",
        "inf",
        "1e999",
        "-9",
        "V",
        "sig",
        "e_",
        "%a",
        "%s",
    ]
)
CATALOG = "# M 0\nid,V,B-V,e_V,e_B-V,plx,e_plx,Pmemb\n" + "".join(
    f"s{n},{12 + n}.5,0.{n + 1},0.01,0.02,1.{n},0.1,0.9\n" for n in range(6)
)


@st.composite
def damaged(draw, text):
    """With some stretches replaced, most often near the header."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, min(len(text), draw(st.sampled_from([80, 1200, len(text)])))))
        length = draw(st.sampled_from([0, 1, 3, 12, 60, len(text)]))
        text = text[:start] + "".join(draw(st.lists(WORDS, max_size=3))) + text[start + length :]
    return text


def survives(read, path, text):
    path.write_text(text)
    with suppress(cmdjax.InputError):
        read(path)


@fuzzed
@given(text=damaged(CATALOG))
def test_catalogues(tmp_path, text):
    survives(cmdjax.read_catalog, tmp_path / "stars.csv", text)


@fuzzed
@given(text=damaged("V,V_completeness\n18,1\n19,0.9\n20,0.5\n21,0.1\n"))
def test_completeness_tables(tmp_path, text):
    survives(read_curves, tmp_path / "curve.csv", text)


@fuzzed
@given(
    text=damaged(
        'feh = [0, 0.1]\nband = {Ks = "K"}\nlimits = ["V", 0, 9]\nwd-age = true\nimf = "kroupa"\n'
    )
)
def test_config_files(tmp_path, text):
    def read(path):
        options = parse(["fit", "x", "-o", "y", "--config", str(path)])
        cmdjax.FitOptions(
            **{n: x for n, x in options.items() if n not in ("command", "catalog", "output")}
        )

    survives(read, tmp_path / "fit.toml", text)


@pytest.mark.parametrize("name", ["base9.yaml", "paper100.phot"])
@fuzzed
@given(data=st.data())
def test_base9_runs(shared, tmp_path, name, data):
    for path in (shared / "base9/paper100").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    text = data.draw(damaged((tmp_path / name).read_text()))
    survives(lambda _: cmdjax.read_base9(tmp_path / "base9.yaml"), tmp_path / name, text)


@pytest.mark.parametrize(
    ("pattern", "end"),
    [
        ("isochrones/parsec/cmd33*/*", "# Zini"),
        ("isochrones/mist/*", None),
        ("isochrones/basti/*/300z*", None),
        ("base9/girardi/*", "%a"),
    ],
)
@settings(fuzzed, max_examples=40)
@given(data=st.data())
def test_isochrone_files(shared, tmp_path, pattern, end, data):
    text = next(shared.glob(pattern)).read_text()
    if end:
        text = end.join(text.split(end)[:2]) + "#isochrone terminated\n"
    survives(lambda path: read_grid([path], {}, None), tmp_path / "x.dat", data.draw(damaged(text)))
