"""The Dartmouth isochrones in BASE-9's repository."""

import re

import numpy as np

from cmdjax.grids.build import build_grid
from cmdjax.grids.download import fetch
from cmdjax.grids.sources.text import Isochrone, header_number, named_columns
from cmdjax.grids.tables import IsochroneGrid

_BANDS = {band: band for band in (*"UBVRI", "Kp")} | {"J": "J_2M", "H": "H_2M", "Ks": "Ks_2M"}


def dartmouth() -> IsochroneGrid:
    """Each metallicity has a file of old isochrones and one of young. Both have 1 Gyr."""
    found: dict[tuple[float, float], Isochrone] = {}
    for path in fetch("UBVRIJHKsKp/*"):
        head, *blocks = re.split(r"(?=#AGE=)", path.read_text())
        feh = float(head.splitlines()[3].split()[-2])
        for block in blocks:
            log_age = 9 + np.log10(header_number("AGE=", block, "an age"))
            lines = block.splitlines()
            table = named_columns(lines[1].removeprefix("#").split(), lines)
            light = {band: table[column] for column, band in _BANDS.items()}
            listed = table["M/Mo"], light, table["LogTeff"], table["LogL/Lo"]
            found.setdefault((feh, log_age), Isochrone(feh, log_age, *listed))
    return build_grid(list(found.values()))[0]
