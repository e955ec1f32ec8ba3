"""Which band a column of an isochrone file holds, going by its name and the file's header."""

import re

from cmdjax.bands import is_band

_BP_RP = r"(?:Gaia_)?(?:G_)?(BP|RP)(?:ft)?"
_FILTER = r"(?:\w+_)?F(\d{3}(?:W2?|[MN]|LP))"
_RELEASES = {r"E?DR3": ("", "(?:_E?DR3)?"), "DR2": ("_DR2", "(?:_DR2Rev)?"), "DR1": ("_DR1", "")}
# What the column or else the header must mention, the form of the name, and the band.
_RULES = (
    *(
        (f"Gaia.*{release}", form + ending, band + suffix)
        for release, (suffix, ending) in _RELEASES.items()
        for form, band in (("(?:Gaia_)?G", "G"), (_BP_RP, r"G_\1"))
    ),
    ("2MASS", "(?:2MASS_)?(J|H)", r"\1_2M"),
    ("2MASS", "(?:2MASS_)?Ks?", "Ks_2M"),
    ("Bessell|Johnson|UBV", "(?:Bessell_)?([UBVRIJHK])", r"\1"),
    ("SDSS|Sloan", "(?:SDSS_)?([ugriz])", r"\1_sdss"),
    ("Pan-?STARRS|^PS_", "(?:PS_)?([grizyw])(?:P1)?", r"\1_ps"),
    ("UKIDSS", "(?:UKIDSS_)?([ZYJHK])", r"UK_\1"),
    ("WISE", r"(?:WISE_)?(W[1-4])", r"\1"),
    ("IRAC|Spitzer", r"IRAC_(\d)\.(\d)", r"IRAC\1p\2"),
    ("Kepler", "(?:Kepler_)?Kp|Kepler", "Kp"),
    ("ACS.WFC|ACS(?!.HRC)", _FILTER, r"F\1"),
    ("WFC3", _FILTER, r"WFC\1"),
    ("JWST|NIRCam", _FILTER, r"JW\1"),
)
# BASE-9's names are cmdjax's, but for these.
_BASE9 = {"Ks": "Ks_2M", "G_BPft": "G_BP"} | {band: f"{band}_sdss" for band in "ugriz"}


def band_of(column: str, system: str) -> str | None:
    """``system`` is the header's line on the photometric system."""
    name = column.removesuffix("mag")
    for context in (column, system):
        for mention, form, band in _RULES:
            if re.search(mention, context, re.IGNORECASE) and (match := re.fullmatch(form, name)):
                return match.expand(band) if is_band(match.expand(band)) else None
    return None


def base9_band(name: str) -> str | None:
    return band if is_band(band := _BASE9.get(name, name)) else None
