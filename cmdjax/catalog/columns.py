"""Decide which columns are photometry, and in which bands."""

import re
from collections.abc import Collection, Mapping, Sequence

from cmdjax.bands import WAVELENGTHS
from cmdjax.catalog.names import Passband, fold, parse_colour, parse_magnitude, surveys_in
from cmdjax.catalog.table import RawTable
from cmdjax.errors import InputError

# One band for a magnitude, two for a colour.
Bands = tuple[str, ...]

ROLES = ("none", "id", "parallax", "membership")

_SURVEY_BANDS = {
    "gaia": {"g": "G", "bp": "G_BP", "rp": "G_RP"},
    "johnson": {letter: letter.upper() for letter in "ubvrijhk"},
    "2mass": {"j": "J_2M", "h": "H_2M", "k": "Ks_2M", "ks": "Ks_2M"},
    "sdss": {letter: f"{letter}_sdss" for letter in "ugriz"},
    "ps": {letter: f"{letter}_ps" for letter in "grizy"},
}
_OTHER_FILTER = re.compile(
    r"(?<![a-z]i)mag(?!n[^i])|f\d{3}(w|m|n|lp)|^w[1-4](mpro)?$|^[nf]uv$|^[bv]t$|^[ri]c$|^m\d$"
    r"|^[a-z]\w?-[a-z]\w?$|^colou?r$",
    re.IGNORECASE,
)
# Gaia's spectrometer band comes with every full query, and the rest are not apparent magnitudes.
_NOT_PHOTOMETRY = re.compile(r"rvs|abs|dist|modul|^[dm]m$|^mu|^a_?[a-z0]{1,2}$", re.IGNORECASE)


def parse_bands(text: str) -> Bands | None:
    """The bands in an option's value: a band's name, a usual alias, or a colour of those."""

    def band(name: str) -> str | None:
        if name in WAVELENGTHS:
            return name
        passband = parse_magnitude(name)
        if passband is None:
            return None
        letter = passband.letter
        survey = passband.survey or {"ks": "2mass"}.get(letter.lower())
        if survey is None:
            return letter.upper() if letter in WAVELENGTHS or letter in "bvjhk" else None
        return _SURVEY_BANDS[survey].get(letter.lower())

    sides = [band(side.strip()) for side in text.split("-")]
    bands = tuple(side for side in sides if side)
    return bands if len(set(bands)) == len(sides) <= 2 else None


def find_column(table: RawTable, name: str) -> str | None:
    """The column that an option names; its case matters only if that tells two apart."""
    if name in table.names:
        return name
    alike = [column for column in table.names if column.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def read_band_options(
    table: RawTable, options: Mapping[str, str]
) -> tuple[dict[str, Bands], dict[str, str]]:
    """Split ``--band`` into the columns given bands and the columns given another role."""
    named, roles = {}, {}
    for key, value in options.items():
        column = find_column(table, key)
        if column is None:
            raise InputError(
                f"--band {key}={value}: there is no column {key!r}; {list_columns(table)}"
            )
        role = str(value).lower()
        if role in ROLES:
            if role != "none" and role in roles.values():
                raise InputError(f"--band gives the role {role} to more than one column")
            roles[column] = role
        elif bands := parse_bands(value):
            named[column] = bands
        else:
            raise InputError(
                f"--band {key}={value}: unknown band {value!r}; use one of "
                f"{', '.join(WAVELENGTHS)}, a colour such as B-V, or one of {', '.join(ROLES)}"
            )
    return named, roles


def list_columns(table: RawTable) -> str:
    more = ", ..." if len(table.names) > 40 else ""
    return f"the columns are {', '.join(table.names[:40])}{more}"


def recognise_photometry(
    table: RawTable, free: Sequence[str], with_errors: Collection[str], notes: list[str]
) -> dict[str, Bands]:
    """The bands of the columns in ``free``. Refuses photometry with errors in an unknown band."""
    sides = {name: parts for name in free if (parts := _sides(table, name, with_errors))}
    passbands = [p for parts in sides.values() for part in parts if (p := parse_magnitude(part))]
    recognised = {}
    for name, parts in sides.items():
        options = [_candidate_bands(table, name, part, passbands) for part in parts]
        if all(len(bands) == 1 for bands in options):
            if len(set(map(tuple, options))) == len(options):
                recognised[name] = tuple(bands[0] for bands in options)
        elif name in with_errors:
            choices = " or ".join(max(options, key=len)) or "a band that is not known"
            example = "-".join(bands[0] for bands in options) if all(options) else "BAND"
            raise InputError(
                f"column {name!r} is ambiguous: it could hold {choices}; name its band with "
                f"--band {name}={example}, or ignore it with --band {name}=none"
            )
        else:
            notes.append(f"Ignored {name}: it has no errors, and its name fits several bands.")

    for name in free:
        if name not in sides and name in with_errors and _looks_like_photometry(table, name):
            raise InputError(
                f"column {name!r} looks like photometry, but its band is unknown; name it with "
                f"--band {name}=BAND (one of {', '.join(WAVELENGTHS)}), "
                f"or ignore it with --band {name}=none"
            )
    return recognised


def _sides(table: RawTable, name: str, with_errors: Collection[str]) -> tuple[str, ...] | None:
    """The one or two magnitudes that a column's name spells, unless it is something else."""
    if table.units.get(name, "").lower() not in ("", "-", "---") and not _in_mag(table, name):
        return None
    folded = {fold(column) for column in table.names}
    if name.lower() == "g_rp" and "gbp" not in folded and abs(table.typical(name)) < 3:
        return "G", "RP"  # The Gaia archive's colour, spelt like the band G_RP.
    if len(name) == 1:
        for coordinates in ("uvw", "xyz", "lb"):
            if name.lower() in coordinates and folded >= set(coordinates):
                is_blue_band = name.lower() == "b" and name in with_errors
                return (name,) if is_blue_band else None
        if name not in WAVELENGTHS and name not in with_errors:
            return None
    if parse_magnitude(name):
        return (name,)
    colour = parse_colour(name)
    # Two letters, such as "UV" or "gi", can be anything.
    if colour and len(name) == 2 and name not in with_errors:
        return None
    return colour


def _candidate_bands(
    table: RawTable, column: str, name: str, passbands: Sequence[Passband]
) -> list[str]:
    """The bands that ``name`` could mean, beside the table's other ``passbands``."""
    if name in WAVELENGTHS and (name == column or name not in "JHK"):
        return [name]
    passband = parse_magnitude(name)
    assert passband is not None
    letter = passband.letter.lower()
    if passband.survey == "gaia" and "dr2" in name.lower() and letter in _SURVEY_BANDS["gaia"]:
        return [_SURVEY_BANDS["gaia"][letter] + "_DR2"]
    possible = {survey for survey, bands in _SURVEY_BANDS.items() if letter in bands}
    described = surveys_in(table.descriptions.get(column, "")) & possible
    if passband.survey:
        surveys = {passband.survey} & possible
    elif len(described) == 1:
        surveys = described
    elif letter in "jhk":
        # VizieR's Jmag, Hmag and Kmag are nearly always 2MASS; a colour follows its magnitudes.
        spelt_out = {f"{x}mag" for x in "jhk"} & {fold(other) for other in table.names}
        surveys = {"2mass" if spelt_out or len(name) > 1 else "johnson"}
    elif len(possible) == 1:
        surveys = possible if passband.letter != "Y" or column.isupper() else set()
    else:
        surveys = possible & _optical_surveys(table, column, passband.letter, passbands)
    return [bands[letter] for survey, bands in _SURVEY_BANDS.items() if survey in surveys]


def _optical_surveys(
    table: RawTable, column: str, letter: str, passbands: Sequence[Passband]
) -> set[str]:
    """Tell Gaia's G and Johnson's U, R and I from the u, g, r, i and z of SDSS and Pan-STARRS."""
    # Case means something only where it varies: a database may have changed it throughout.
    written = "".join(passband.letter for passband in passbands)
    if letter.isupper() and not (column.isupper() and written.isupper()):
        return {"gaia", "johnson"}
    bare = {
        p.letter.lower()
        for p in passbands
        if not p.survey and p.letter.isupper() == letter.isupper()
    }
    gaia = {p.letter.lower() for p in passbands if p.survey == "gaia"}
    if written.islower() or written.isupper():
        has_sloan = bool(bare & {"z", "y"}) or ("g" in bare and (not gaia or "g" in gaia))
        if letter in "gG":
            if gaia and not bare & {"z", "y"} and ("g" not in gaia or not bare & {"r", "i"}):
                return {"gaia"}
            if not bare & set("urizy"):
                return {"gaia"} if letter == "G" else {"gaia", "sdss", "ps"}
        elif not has_sloan and (bare & {"b", "v"} or letter.isupper()):
            return {"johnson"}
        elif bare & {"b", "v"} and letter.lower() != "z":
            return {"johnson", "sdss", "ps"}
    if ("u" in bare) != ("y" in bare):
        return {"sdss" if "u" in bare else "ps"}
    mentioned = surveys_in(table.comments) & {"sdss", "ps"}
    return mentioned or {"sdss", "ps"}


def _in_mag(table: RawTable, name: str) -> bool:
    return "mag" in table.units.get(name, "").lower()


def _looks_like_photometry(table: RawTable, name: str) -> bool:
    if _NOT_PHOTOMETRY.search(name):
        return False
    is_base9 = f"sig{name}" in table.names and "cmprior" in map(fold, table.names)
    by_unit = _in_mag(table, name) and 5 < table.typical(name) < 35
    return is_base9 or by_unit or bool(_OTHER_FILTER.search(name))
