"""BASE-9's ``.model`` files, which list magnitudes but no temperatures."""

import re

from cmdjax.errors import InputError
from cmdjax.grids.build import build_grid
from cmdjax.grids.download import fetch
from cmdjax.grids.sources.text import Isochrone, cut_short, header_number, named_columns
from cmdjax.grids.tables import IsochroneGrid

SIGNATURE = r"^%f\s"
# The format has no end mark. A last isochrone this much shorter than the one before was cut.
_SHORTEST_LAST = 0.85


def yale() -> IsochroneGrid:
    return build_grid(read(fetch("yale_2018/*")[0].read_text()))[0]


def read(text: str, helium: float | None = None) -> list[Isochrone]:
    """``helium`` chooses among several values of Y at one [Fe/H]."""
    head, *sections = re.split(r"^%s", text, flags=re.MULTILINE)
    if not (filters := re.search(r"^%f(.*)", head, re.MULTILINE)):
        raise InputError("its line of filters, %f, must come before its first composition, %s")
    names = ["EEP", "mass", *filters[1].split()]
    by_feh: dict[float, dict[float, list[Isochrone]]] = {}
    for section in sections:
        title, *blocks = re.split(r"^%a", section, flags=re.MULTILINE)
        values = [
            header_number("", x, "a composition") for x in title.split("\n")[0].split("=")[1:]
        ]
        if len(values) < 4 or not blocks:
            raise cut_short("a composition has no isochrones")
        listed = by_feh.setdefault(values[0], {})[values[3]] = []
        for block in blocks:
            first, _, lines = block.partition("\n")
            table = named_columns(names, lines.splitlines())
            light = {name: table[name] for name in names[2:]}
            log_age = header_number("=", first, "an age")
            listed.append(Isochrone(values[0], log_age, table["mass"], light))

    if not by_feh:
        raise cut_short("it has no isochrones")
    counts = [len(x) for by_helium in by_feh.values() for x in by_helium.values()]
    rows = [len(isochrone.mass) for isochrone in listed[-2:]]
    if counts[-1] < counts[0] or rows[-1] < _SHORTEST_LAST * rows[0]:
        raise cut_short("its last composition stops early")
    return [isochrone for by_helium in by_feh.values() for isochrone in _chosen(by_helium, helium)]


def _chosen(by_helium: dict[float, list[Isochrone]], helium: float | None) -> list[Isochrone]:
    for value, isochrones in by_helium.items():
        if len(by_helium) == 1 or (helium is not None and abs(value - helium) < 5e-4):
            return isochrones
    raise InputError(
        f"it has several helium fractions, and Y must be one of them: "
        f"{', '.join(map(str, by_helium))}. Choose with --helium, or a run's priors.means.Y"
    )
