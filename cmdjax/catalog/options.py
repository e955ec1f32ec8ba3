"""Interpret the columns and bands that options name."""

from collections.abc import Mapping

from cmdjax.bands import EXAMPLES, is_band
from cmdjax.catalog.names import SURVEY_BANDS, Bands, parse_magnitude
from cmdjax.catalog.table import RawTable
from cmdjax.errors import InputError

ROLES = ("none", "id", "parallax", "membership")


def parse_bands(text: str) -> Bands | None:
    """The bands in an option's value: a band's name, a usual alias, or a colour of those."""

    def band(name: str) -> str | None:
        if is_band(name):
            return name
        passband = parse_magnitude(name)
        if passband is None:
            return None
        letter = passband.letter
        survey = passband.survey or {"ks": "2mass"}.get(letter.lower())
        if survey is None:
            return letter.upper() if is_band(letter) or letter in "bvjhk" else None
        return SURVEY_BANDS[survey].get(letter.lower())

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
    named: dict[str, Bands] = {}
    roles: dict[str, str] = {}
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
        elif bands := parse_bands(str(value)):
            named[column] = bands
        else:
            raise InputError(
                f"--band {key}={value}: unknown band {value!r}; use one of "
                f"{EXAMPLES}, a colour such as B-V, or one of {', '.join(ROLES)}"
            )
    return named, roles


def list_columns(table: RawTable) -> str:
    more = ", ..." if len(table.names) > 40 else ""
    return f"the columns are {', '.join(table.names[:40])}{more}"
