"""A fit's summary, for the terminal."""

import html
import io
import math
from collections.abc import Collection, Iterable
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.style import Style
from rich.table import Table
from rich.text import Text

from cmdjax.model.names import AGE_DIFFERENCE, WD_AGE_DIFFERENCE, cluster_names

_ASKED_FOR = (
    AGE_DIFFERENCE,
    WD_AGE_DIFFERENCE,
    "share_",
    "correlation_",
    "unseen_stars",
    "total_mass",
)
_FRACTIONS = ("binary_fraction", "field_fraction")


def asked_for(names: Collection[str]) -> list[str]:
    """The results that only an option brings, other than cluster parameters."""
    return [name for start in _ASKED_FOR for name in names if name.startswith(start)]


def report(summary: dict[str, Any]) -> Group:
    """The main parameters, the warnings and the verdict."""
    table = Table("parameter", box=box.SIMPLE_HEAD)
    for heading in ("mean", "sd", "16%", "84%", "ESS", "R-hat"):
        table.add_column(heading, justify="right")
    rows = summary["parameters"]
    for name in [*cluster_names(rows), *asked_for(rows), *filter(rows.__contains__, _FRACTIONS)]:
        row = rows[name]
        if row["r_hat"] is None:
            table.add_row(name, f"{row['mean']:.6g}", "fixed")
            continue
        decimals = _decimals(row["sd"])
        values = (f"{row[key]:.{decimals}f}" for key in ("mean", "sd", "q16", "q84"))
        table.add_row(name, *values, f"{row['ess_bulk']:.0f}", f"{row['r_hat']:.3f}")

    remarks = [_evidence_line(row) for row in summary.get("population_counts", ())]
    remarks += [Text(f"Warning: {warning}", "yellow") for warning in summary["warnings"]]
    if key := summary.get("populations_ordered_by"):
        table.caption = f"populations are numbered by rising {key}"
    elif evidence := summary.get("evidence"):
        table.caption = f"log evidence {evidence['log']:.3f} ± {evidence['error']:.3f}"
    scope = f"{summary['n_stars']} stars in {summary['seconds']['total']:.1f} s"
    if summary["converged"]:
        return Group(table, *remarks, Text(f"Converged: {scope}.", "bold green"))
    return Group(
        table, *remarks, Text(f"NOT CONVERGED: {scope}. Do not use these values.", "bold red")
    )


def with_error(mean: float, sd: float) -> str:
    if not sd > 0:
        return "" if math.isnan(mean) else f"{mean:.6g}"
    return f"{mean:.{_decimals(sd)}f} ± {sd:.{_decimals(sd)}f}"


def _decimals(sd: float) -> int:
    return max(1 - math.floor(math.log10(sd)), 0)


def _evidence_line(row: dict[str, Any]) -> Text:
    value = f"{row['log_evidence']:.2f} ± {row['error']:.2f}"
    caveat = "" if row["converged"] else " (not converged, so it may be too low)"
    return Text(f"Log evidence with --populations {row['populations']}: {value}{caveat}")


def plain(renderable: Any) -> str:
    page = io.StringIO()
    Console(file=page, width=100, force_jupyter=False, color_system=None).print(renderable)
    return page.getvalue()


def as_html(renderable: Any) -> str:
    """A report's table as a table, and its other lines as paragraphs."""
    import pandas as pd

    table, *lines = renderable.__rich__().renderables
    columns = {str(column.header): list(map(str, column.cells)) for column in table.columns}
    page = [pd.DataFrame(columns).to_html(index=False, border=0)]
    for line in [Text(table.caption or ""), *lines]:
        style = Style.parse(str(line.style)).get_html_style()
        page.append(f'<p style="{style};max-width:36em">{html.escape(line.plain)}</p>')
    return f"<div>{''.join(page)}</div>"


def citations(references: Iterable[tuple[str, str]]) -> str:
    """One line for each work, with the parts that it supplied."""
    parts: dict[str, dict[str, None]] = {}
    for part, works in references:
        for work in works.split("; "):
            parts.setdefault(work, {})[part.replace("wd_", "white dwarf ")] = None
    return "\n".join(f"{work} ({', '.join(uses)})" for work, uses in parts.items())
