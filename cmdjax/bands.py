"""The names of the photometric bands, shared by catalogues and model grids."""

import re

# Rough effective wavelengths in nm. They order bands and shape priors; no magnitude uses them.
BUILT_IN: dict[str, float] = {
    # Johnson-Cousins and Bessell-Brett
    **{"U": 366, "B": 438, "V": 545, "R": 641, "I": 798, "J": 1220, "H": 1630, "K": 2190},
    # Gaia EDR3 and DR3, then DR2
    **{"G": 622, "G_BP": 511, "G_RP": 777, "G_DR2": 623, "G_BP_DR2": 505, "G_RP_DR2": 773},
    # 2MASS
    **{"J_2M": 1235, "H_2M": 1662, "Ks_2M": 2159},
    # SDSS
    **{"u_sdss": 355, "g_sdss": 469, "r_sdss": 617, "i_sdss": 748, "z_sdss": 893},
    # Pan-STARRS 1
    **{"g_ps": 481, "r_ps": 617, "i_ps": 752, "z_ps": 866, "y_ps": 962},
}
_NAMED = BUILT_IN | {
    **{"G_DR1": 640, "G_BP_DR1": 532, "G_RP_DR1": 797, "w_ps": 629, "Kp": 630},
    # UKIDSS, WISE and Spitzer
    **{"UK_Z": 882, "UK_Y": 1031, "UK_J": 1248, "UK_H": 1631, "UK_K": 2201},
    **{"W1": 3353, "W2": 4603, "W3": 11561, "W4": 22088},
    **{"IRAC3p6": 3550, "IRAC4p5": 4493, "IRAC5p8": 5731, "IRAC8p0": 7872},
    # The filters of ACS whose numbers are far from their wavelengths
    **{"F555W": 536, "F606W": 590, "F814W": 806, "F850LP": 904},
}
# Bessell-Brett bands, and the 2MASS band nearest to each.
NEAREST_2MASS = {"J": "J_2M", "H": "H_2M", "K": "Ks_2M"}
# Names that hold their wavelength: in nm, or in tens of nm for the infrared cameras.
_IN_NM = re.compile(r"(?:F|WFC|UVf)([2-9]\d\d)(?:[WMNw]|LP)|(?:\w+_)?([1-9]\d{2,4})nm")
_IN_TENS = re.compile(r"WFC([01]\d\d)[WMN]|JW(\d{3})(?:W2?|[MN])")
EXAMPLES = f"{', '.join(BUILT_IN)}, or another in the manual, such as F606W"


def is_band(name: str) -> bool:
    return name in _NAMED or any(form.fullmatch(name) for form in (_IN_NM, _IN_TENS))


def wavelength(band: str) -> float:
    """In nm."""
    for form, unit in ((_IN_NM, 1), (_IN_TENS, 10)):
        if band not in _NAMED and (match := form.fullmatch(band)):
            return unit * float(match[1] or match[2])
    return _NAMED[band]


def nearest_band(nm: float, bands: tuple[str, ...] | list[str]) -> str:
    return min(bands, key=lambda band: abs(wavelength(band) - nm))
