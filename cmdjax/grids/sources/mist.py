"""MIST's isochrones with synthetic photometry: ``.iso.cmd`` files."""

import re
from functools import partial

import numpy as np
from jaxtyping import Float

from cmdjax.grids.curve import Curve
from cmdjax.grids.landmarks import Landmarks, complete_landmarks, find_hook
from cmdjax.grids.sources.text import Isochrone, cut_short, header_number, named_columns

SIGNATURE = r"MIST version"
# MIST's own numbers for these points.
_HYDROGEN_END, _GIANT_TIP, _HELIUM_END, FIRST_PULSE = 454, 605, 707, 808
_NEEDED = ("EEP", "initial_mass", "log_Teff", "log_L", "[Fe/H]_init", "[Fe/H]", "phase")


def read(text: str) -> list[Isochrone]:
    head, *blocks = re.split(r"(?=# number of EEPs)", text)
    if len(blocks) < (count := header_number("number of isochrones =", head, "their number")):
        raise cut_short(f"it has {len(blocks)} of its {count:.0f} isochrones")
    return list(map(_read_one, blocks))


def _read_one(block: str) -> Isochrone:
    if not (header := re.search(r"^#\s*(EEP\s.*)\n", block, re.MULTILINE)):
        raise cut_short("an isochrone has no rows")
    names = header[1].split()
    table = named_columns(names, block.splitlines(), _NEEDED)
    if (found := len(table["EEP"])) < (count := header_number("cols =", block, "its rows")):
        raise cut_short(f"an isochrone has {found} of its {count:.0f} rows")
    table = {name: x[table["EEP"] <= FIRST_PULSE] for name, x in table.items()}
    age = table[names[1]][0]
    light = {name: table[name] for name in names[names.index("[Fe/H]") + 1 : names.index("phase")]}
    return Isochrone(
        table["[Fe/H]_init"][0],
        age if names[1].startswith("log") else np.log10(age),
        table["initial_mass"],
        light,
        table["log_Teff"],
        table["log_L"],
        partial(landmarks, eep=table["EEP"]),
    )


def landmarks(curve: Curve, eep: Float[np.ndarray, " row"]) -> Landmarks:
    rows = np.searchsorted(eep, [_HYDROGEN_END + 20, _GIANT_TIP, _HELIUM_END])
    past_hook, tip, helium_end = np.minimum(rows, curve.last)
    return complete_landmarks(curve, find_hook(curve, past_hook), tip, helium_end, curve.last)
