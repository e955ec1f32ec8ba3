"""Text tables: CSV and its relatives, VizieR's TSV and BASE-9's .phot."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from cmdjax.catalog.names import parse_magnitude
from cmdjax.catalog.table import RawTable, check_size, parse_number
from cmdjax.errors import InputError

# Commas come late because they are also decimal marks, and spaces because they also pad.
_SEPARATORS = ("\t", ";", "|", ",", " ")
# Blank lines, rows of empty cells, and rules.
_EMPTY = re.compile(r'[-=\s,;|+:"]*')
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"([^"]|"")*$')
_VIZIER_COLUMN = re.compile(r"#Column\t([^\t]+)\t[^\t]*\t(.*)")
_UNIT_SUFFIX = re.compile(r"(.+?)\s*[(\[](m?mag|mas|uas|arcsec|%)[)\]]", re.IGNORECASE)
_SAMPLE_ROWS = 50


def read_delimited(lines: Sequence[str], most: int) -> RawTable:
    """Find the separator and the header among comments, titles and units, and read the rows."""
    lines = _join_quoted(lines)
    filled = [i for i, line in enumerate(lines) if not _EMPTY.fullmatch(line)]
    body = [i for i in filled if not _is_comment(lines[i])]
    if not body:
        raise InputError("the catalogue is empty")
    # Titles and units are not stars, so the exact count waits until they are known.
    check_size(len(body) - _SAMPLE_ROWS, most)
    separator, start = _find_header(lines, filled, body)
    header = _split(lines[start].lstrip("\t #" if _is_comment(lines[start]) else ""), separator)
    header = [name.strip() for name in header]

    body = [i for i in body if i > start]
    rows = [_split(lines[i], separator) for i in body]
    units: dict[str, str] = {}
    if rows and _is_units(rows[0]):
        units = {name: unit.strip(" []()") for name, unit in zip(header, rows[0], strict=False)}
        body, rows = body[1:], rows[1:]
    stars = {i + 1: row for i, row in zip(body, rows, strict=True) if lines[i] != lines[start]}
    width = max((k + 1 for k, name in enumerate(header) if name), default=0)
    for line_number, row in stars.items():
        if len(row) < width or any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"line {line_number} has {len(row)} fields, but the header on line {start + 1} "
                f"has {width}; start a line with # if it is not a star"
            )

    names = header[:width]
    for k, name in enumerate(names):
        if match := _UNIT_SUFFIX.fullmatch(name):
            names[k] = match[1]
            units[match[1]] = match[2].lower()
    preamble = [lines[i] for i in filled if i < start]
    described = filter(None, map(_VIZIER_COLUMN.match, preamble))
    return RawTable(
        names=names,
        cells=list(zip(*stars.values(), strict=False))[:width],
        units=units,
        descriptions={match[1]: match[2] for match in described},
        comments="\n".join(line for line in preamble if not _VIZIER_COLUMN.match(line)),
        line_numbers=list(stars),
    )


def _join_quoted(lines: Sequence[str]) -> list[str]:
    """Put a row with line breaks inside quotes on its first line, keeping the lines' numbers."""
    joined = list(lines)
    for start, line in enumerate(joined):
        if line.count('"') % 2 and not _is_comment(line) and _OPEN_QUOTE.search(line):
            following = range(start + 1, min(start + _SAMPLE_ROWS, len(joined)))
            end = next((i for i in following if joined[i].count('"') % 2), start)
            joined[start : end + 1] = [" ".join(joined[start : end + 1]), *[""] * (end - start)]
    return joined


def _find_header(lines: Sequence[str], filled: list[int], body: list[int]) -> tuple[str, int]:
    """The separator and index of the line that best names the columns of the rows below it."""
    sample = body[:_SAMPLE_ROWS]
    candidates = []
    for rank, separator in enumerate(_SEPARATORS):
        rows = [_split(lines[i], separator) for i in sample]
        widths = Counter(len(row) for row in rows if _count_numbers(row))
        width = widths.most_common(1)[0][0] if widths else 0
        for i in (i for i in filled if i <= sample[-1]):
            cells = _split(lines[i].lstrip("# ").strip(" "), separator)
            words = {cell.strip() for cell in cells if parse_number(cell) is None}
            fits = abs(len(cells) - width) <= 1
            if len(words) < 2 or _count_numbers(cells) >= len(words):
                continue
            if _is_comment(lines[i]) and (not fits or i > sample[0]):
                continue
            has_band = any(parse_magnitude(_UNIT_SUFFIX.sub(r"\1", word)) for word in words)
            exact = len(cells) == width
            score = (fits and has_band, fits, exact, -rank, len(words), not _is_comment(lines[i]))
            candidates.append((score, -i, separator))
    if not candidates:
        raise InputError(
            "found no header: the catalogue needs a line of column names, separated by commas, "
            "semicolons, tabs, bars or spaces"
        )
    _, negated_index, separator = max(candidates)
    return separator, -negated_index


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _count_numbers(cells: Sequence[str]) -> int:
    numbers = map(parse_number, cells)
    return sum(number is not None and number == number for number in numbers)


def _is_units(row: Sequence[str]) -> bool:
    units = {cell.strip(" []()").lower() for cell in row}
    return not _count_numbers(row) and bool(units & {"mag", "mmag", "mas", "deg"})
