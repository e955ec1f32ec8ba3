"""What a column's name says by itself."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cmdjax.bands import wavelength

# One band for a magnitude, two for a colour.
Bands = tuple[str, ...]

SURVEY_BANDS = {
    "gaia": {"g": "G", "bp": "G_BP", "rp": "G_RP"},
    "johnson": {letter: letter.upper() for letter in "ubvrijhk"},
    "2mass": {"j": "J_2M", "h": "H_2M", "k": "Ks_2M", "ks": "Ks_2M"},
    "sdss": {letter: f"{letter}_sdss" for letter in "ugriz"},
    "ps": {letter: f"{letter}_ps" for letter in "grizy"},
}

_SURVEYS = {
    "gaia": r"gaia(?:e?dr[23])?|e?dr[23]",
    "sdss": r"sdss|sloan|(?<=[ugriz])'",
    "ps": r"pan-?starrs1?|ps1?|meanpsf",
    "2mass": r"2mass|twomass|tmass|2m",
    "johnson": r"johnson|cousins|bessell|jkc|jc",
}
_SURVEY = "|".join(_SURVEYS.values())
_AFFIX = rf"(?:{_SURVEY}|magnitude|mag|phot|mean|psf|model|band|corrected|corr)*"
_MAGNITUDE = re.compile(
    rf"(?P<before>{_AFFIX})(?P<letter>g?bp(?:ft|br)?|g?rp|ks|[ubvrijhkgzy])(?P<after>{_AFFIX})",
    re.IGNORECASE,
)
_TWO_MASS_ARCHIVE = re.compile(r"(?:tmass_|2mass_)?(j|h|ks?)_m", re.IGNORECASE)
_COUSINS = re.compile(r"([RI])_?c|(?i:([ri])_?c_?mag)")
_LETTER = r"bp|rp|ks|[ubvrijhkgzy]"
_JOINED_COLOUR = re.compile(rf"({_LETTER})(?:[_ ]|m|_?min(?:us)?_?)?({_LETTER})", re.IGNORECASE)
_BLUE_TO_RED = ["u", "b", "bp", "g", "v", "r", "rp", "i", "z", "y", "j", "h", "k", "ks"]

_ERROR_WORD = r"uncertainty|error|sigma|err|sig|unc"
_ERROR_FORMS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"e[_ ](.+)()",
        r"(.+_m)sigcom()",
        r"(.+_)c(m)sig",
        rf"(.*?)(?:{_ERROR_WORD})(.*)",
        r"(.+)[_ ](?:e|sd|std)()",
    )
]


class Passband(NamedTuple):
    """A filter's letter as it was written, and the survey if the name gives one."""

    letter: str
    survey: str | None = None


def squeeze(name: str) -> str:
    """A name without its punctuation."""
    return re.sub(r"[\s_.()\[\]\-\u2212\u2013]", "", name)


def fold(name: str) -> str:
    """A name without its punctuation and case."""
    return squeeze(name).lower()


def surveys_in(text: str) -> set[str]:
    """The surveys that a description mentions."""
    patterns = {**_SURVEYS, "gaia": "gaia", "ps": "pan-?starrs1?|ps1", "2mass": "2mass"}
    return {
        survey
        for survey, pattern in patterns.items()
        if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", text, re.IGNORECASE)
    }


def parse_magnitude(name: str) -> Passband | None:
    if match := _TWO_MASS_ARCHIVE.fullmatch(name):
        return Passband(match[1], "2mass")
    if match := _COUSINS.fullmatch(name):
        return Passband(match[1] or match[2], "johnson")
    # G-RP is a colour, and psi is not Pan-STARRS's i.
    if re.search(r"[-\u2212\u2013]\s*(?:g_?)?[br]p|^psi$", name, re.IGNORECASE):
        return None
    if not (match := _MAGNITUDE.fullmatch(squeeze(name))):
        return None
    letter = match["letter"]
    if gaia := re.search("bp|rp", letter, re.IGNORECASE):
        return Passband(gaia[0], "gaia")
    affixes = match["before"] + " " + letter + match["after"]
    if "phot" in affixes.lower() and "mean" in affixes.lower() and letter in "Gg":
        return Passband(letter, "gaia")
    # Gaia comes last: other surveys number their releases too, and "psf" is not Pan-STARRS.
    affixes = re.sub("(?<!mean)psf", "", affixes, flags=re.IGNORECASE)
    for survey in reversed(_SURVEYS):
        if re.search(_SURVEYS[survey], affixes, re.IGNORECASE):
            return Passband(letter, survey)
    return Passband(letter)


def parse_colour(name: str) -> tuple[str, str] | None:
    """The names of the two magnitudes in a colour, as in ``B-V``, ``bp_rp`` or ``BPRP``."""
    name = re.sub(r"^colou?r[_ ]?|[_ ]?colou?r$", "", name, flags=re.IGNORECASE)
    sides = [side.strip() for side in re.split(r"[-\u2212\u2013]", name.strip("() "))]
    if len(sides) == 2 and all(map(parse_magnitude, sides)):
        return sides[0], sides[1]
    if match := _JOINED_COLOUR.fullmatch(name):
        # Without a hyphen only blue minus red is a colour: RV is a velocity.
        first, second = (_BLUE_TO_RED.index(side.lower()) for side in match.groups())
        if first < second:
            return match[1], match[2]
    return None


def find_error_columns(names: Sequence[str]) -> dict[str, str]:
    """Map each column that has an error column to that column."""

    def without_mag(name: str) -> str:
        return re.sub("mag(nitude)?", "", squeeze(name), flags=re.IGNORECASE)

    # From strict to loose, so that e_gmag goes to gmag when the table also has Gmag.
    spellings = (str, squeeze, without_mag, fold, lambda name: without_mag(name).lower())
    spelt = [{name: spell(name) for name in names} for spell in spellings]
    # E_B-V is a reddening, unless the errors of magnitudes have the capital too.
    capital_marks_errors = any(name[:1] == "E" and parse_magnitude(name[1:]) for name in names)
    found: dict[str, tuple[int, str]] = {}
    for error in sorted(names):
        stem = _error_stem(error)
        if not stem:
            continue
        if error[:2] in ("E_", "E ") and parse_colour(stem) and not capital_marks_errors:
            continue
        for looseness, spell in enumerate(spellings):
            wanted = spell(stem)
            owners = [n for n in names if spelt[looseness][n] == wanted and n != error]
            for owner in owners:
                rank = 2 * looseness + error.startswith("E_")
                found[owner] = min(found.get(owner, (rank, error)), (rank, error))
            if owners:
                break
    return {owner: error for owner, (_, error) in found.items()}


def _error_stem(name: str) -> str | None:
    for form in _ERROR_FORMS:
        if match := form.fullmatch(name):
            return (match[1] + match[2]).strip("_ .")
    # A bare "e" marks a colour's error only as in eB-V: EBV, EBPRP and e(b-v) are not errors.
    if re.fullmatch(r"e\w+-\w+", name) and parse_colour(name[1:]):
        return name[1:]
    if name[:1] in ("e", "E") and (parse_magnitude(name[1:]) or fold(name) == "eplx"):
        return name[1:]
    return None


def by_wavelength(bands: Sequence[str]) -> list[tuple[float, str]]:
    """A sort key for a magnitude's or a colour's bands."""
    return [(wavelength(band), band) for band in bands]
