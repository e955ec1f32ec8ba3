"""BaSTI-IAC's isochrones, which come one to a file."""

import re

import numpy as np

from cmdjax.grids.sources.text import Isochrone, cut_short, header_number, named_columns

SIGNATURE = r"BaSTI"
_NEEDED = ("M/Mo(ini)", "logTe", "log(L/Lo)")


def read(text: str) -> list[Isochrone]:
    if not (header := re.search(r"^#\s*(M/Mo\(ini\).*)", text, re.MULTILINE)):
        raise cut_short("it has no line of column names")
    table = named_columns(header[1].split(), text.splitlines(), _NEEDED)
    mass, log_teff, log_luminosity = (table.pop(name) for name in _NEEDED)
    if len(mass) < (count := header_number("Np =", text, "its rows")):
        raise cut_short(f"it has {len(mass)} of its {count:.0f} rows")
    table.pop("M/Mo(fin)", None)
    feh = header_number(r"\[M/H\] =", text, "[M/H]")
    if re.search(r"(?i)alpha.?enhanced", text):
        # Salaris, Chieffi and Straniero 1993, for BaSTI's [alpha/Fe] of 0.4.
        feh -= np.log10(0.638 * 10**0.4 + 0.362)
    log_age = 6 + np.log10(header_number(r"Age \(Myr\) =", text, "an age"))
    return [Isochrone(feh, log_age, mass, table, log_teff, log_luminosity)]
