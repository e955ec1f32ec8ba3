"""A table with a row of priors and limits for each cluster."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmdjax.catalog.formats import load_table
from cmdjax.catalog.table import RawTable
from cmdjax.errors import InputError


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


_PAIRS = {name: (name, f"{name}_sd") for name in ("feh", "av", "modulus", "modulus_v")}
_PAIRS["log_age"] = ("log_age_low", "log_age_high")
_LIMITS = ("limit_band", "limit_bright", "limit_faint")
_COLUMNS = ("cluster", *(column for pair in _PAIRS.values() for column in pair), *_LIMITS)
_SPELLINGS = {_fold(column): column for column in _COLUMNS} | {"name": "cluster"}
_SPELLINGS |= {_fold(f"{name}_mean"): name for name in _PAIRS if name != "log_age"}


def read_priors(source: Any, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The options that the table sets, for each of the named clusters that it lists."""
    try:
        table = load_table(source)
        columns = _read_columns(table)
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return {name: _options(row) for name, row in _match(rows, names).items()}
    except InputError as error:
        raise InputError(f"In the table of priors, {error}") from error


def _read_columns(table: RawTable) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {}
    for name in table.names:
        column = _SPELLINGS.get(_fold(name))
        # Remarks are harmless, but a column of numbers may be a misspelt prior.
        if column is None and not table.sample(name):
            continue
        if column is None or column in columns:
            fault = "repeats another" if column else "is unknown"
            raise InputError(f"the column {name!r} {fault}; use only {', '.join(_COLUMNS)}.")
        is_text = column in ("cluster", "limit_band")
        columns[column] = table.text(name) if is_text else table.numbers(name).tolist()
    if "cluster" not in columns:
        raise InputError("a column called cluster must name each row's cluster.")
    return columns


def _match(rows: list[dict[str, Any]], names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """By name, or else by its letters and digits where that leaves no doubt."""
    exact, alike = set(names), defaultdict(list)
    for name in names:
        alike[_fold(name)].append(name)
    matched: dict[str, dict[str, Any]] = {}
    strays = []
    for row in rows:
        given = row["cluster"]
        found = [given] if given in exact else alike[_fold(given)]
        if len(found) != 1:
            strays.append(given)
        elif matched.setdefault(found[0], row) is not row:
            raise InputError(f"the cluster {found[0]!r} has two rows.")
    if strays and (missing := [name for name in names if name not in matched]):
        raise InputError(
            f"{strays[0]!r} is no cluster of this batch, and {missing[0]!r} has no row. "
            "Correct the name, remove the row, or give every cluster a row, even a blank one."
        )
    return matched


def _options(row: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, columns in _PAIRS.items():
        pair = tuple(row.get(column, np.nan) for column in columns)
        if np.isfinite(pair).all():
            options[name] = pair
        elif np.isfinite(pair).any():
            raise InputError(f"{row['cluster']!r} needs both {' and '.join(columns)}, or neither.")
    if options.keys() & {"modulus", "modulus_v"}:
        options = {"modulus": None, "modulus_v": None} | options

    ends = [row.get(column, np.nan) for column in _LIMITS[1:]]
    if row.get("limit_band"):
        options["limits"] = (row["limit_band"], *np.where(np.isnan(ends), [-np.inf, np.inf], ends))
    elif np.isfinite(ends).any():
        raise InputError(f"{row['cluster']!r} has a limit, but no limit_band.")
    return options
