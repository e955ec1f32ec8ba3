"""What a batch returns: a row for each cluster, and the way to its fit."""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cmdjax.batch.folders import TABLE
from cmdjax.errors import InputError
from cmdjax.model.names import CLUSTER_PARAMETERS, cluster_names
from cmdjax.results import files, text
from cmdjax.results.fit import Fit, load

if TYPE_CHECKING:
    from astropy.table import Table

_STATISTICS = {"mean": "", **{k: f"_{k}" for k in ("sd", "q16", "q50", "q84", "ess_bulk", "r_hat")}}
_NUMBERS = [name + suffix for name in CLUSTER_PARAMETERS for suffix in _STATISTICS.values()]
_NUMBERS += ["n_stars", "log_evidence", "seconds"]
_TEXT = ["cluster", "status", "reason", "sampler", "warnings", "folder", "source"]
_COLUMNS = [*_TEXT[:3], *_NUMBERS, *_TEXT[3:]]


class Status(StrEnum):
    CONVERGED = "converged"
    NOT_CONVERGED = "not converged"
    BAD_INPUT = "bad input"
    FAILED = "failed"
    PENDING = "pending"


class Batch(Mapping[str, Fit]):
    """What `cmdjax.fit_batch` returns. It maps each fitted cluster's name to its `Fit`.

    Attributes:
        directory: Where the results are. Each `Fit` is read from there when it is asked for.
        rows: Each cluster's row of the table, by name.
        reused: How many results were already there.
    """

    def __init__(self, directory: Path, rows: list[dict[str, Any]]) -> None:
        self.directory, self.reused = directory, 0
        self.rows = {row["cluster"]: row | {"status": Status.PENDING} for row in rows}

    @property
    def converged(self) -> bool:
        """Whether every cluster was fitted, and converged."""
        return set(self.statuses) == {Status.CONVERGED}

    @property
    def statuses(self) -> Counter[Status]:
        return Counter(row["status"] for row in self.rows.values())

    @property
    def table(self) -> "Table":
        """One row for each cluster, as in ``summary.csv``."""
        from astropy.table import Table

        return Table.from_pandas(self._frame())

    def record(self, name: str, outcome: dict[str, Any] | BaseException) -> None:
        """Fill in a cluster's row, from its fit's summary or from what prevented one."""
        row = self.rows[name]
        if isinstance(outcome, InputError):
            row |= {"status": Status.BAD_INPUT, "reason": str(outcome)}
        elif isinstance(outcome, BaseException):
            row |= {"status": Status.FAILED, "reason": f"{type(outcome).__name__}: {outcome}"}
        else:
            row |= _describe(outcome)

    def require_own_table(self, overwrite: bool) -> None:
        """Refuse a folder that cannot be written, or a table there that no batch wrote."""
        path = self.directory / TABLE
        is_ours = path.is_file() and path.read_bytes().startswith(",".join(_COLUMNS[:4]).encode())
        files.require_writable(self.directory, overwrite or is_ours, [TABLE])

    def write_table(self) -> None:
        with files.staged(self.directory, True, [TABLE]) as staging:
            files.write_csv(self._frame(), staging / TABLE, _TEXT)

    def _frame(self) -> pd.DataFrame:
        # A file's name need not be valid text.
        rows = [
            row | {name: row.get(name, "").encode(errors="replace").decode() for name in _TEXT}
            for row in self.rows.values()
        ]
        further = dict.fromkeys(name for row in rows for name in row if name not in _COLUMNS)
        frame = pd.DataFrame(rows, columns=[*_COLUMNS, *further])
        return frame.astype(dict.fromkeys([*_NUMBERS, *further], float) | {"n_stars": "Int64"})

    def __getitem__(self, name: str) -> Fit:
        row = self.rows[name]
        if name not in self:
            raise KeyError(f"{name} has no fit ({row['status']}): {row.get('reason', '')}")
        return load(self.directory / row["folder"])

    def __contains__(self, name: Any) -> bool:
        return "n_stars" in self.rows.get(name, ())

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self.rows)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        counts = [f"{self.statuses[status]} {status}" for status in Status if self.statuses[status]]
        earlier = f" ({self.reused} from an earlier run)" if self.reused else ""
        return f"Clusters: {', '.join(counts)}{earlier}."


def _describe(summary: dict[str, Any]) -> dict[str, Any]:
    numbers = {
        name + suffix: summary["parameters"][name][statistic]
        for name in cluster_names(summary["parameters"]) + text.asked_for(summary["parameters"])
        for statistic, suffix in _STATISTICS.items()
    }
    for row in summary.get("population_counts", ()):
        numbers[f"log_evidence_{row['populations']}"] = (
            row["log_evidence"] if row["converged"] else None
        )
    return numbers | {
        "status": Status.CONVERGED if summary["converged"] else Status.NOT_CONVERGED,
        # The findings that deny convergence come first.
        "reason": "" if summary["converged"] else summary["warnings"][0],
        "warnings": " ".join(summary["warnings"]),
        "n_stars": summary["n_stars"],
        "sampler": summary["sampler"],
        "log_evidence": (summary["evidence"] or {}).get("log"),
        "seconds": summary["seconds"]["total"],
    }
