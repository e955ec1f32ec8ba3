"""How many populations there are: the evidence for each number up to the one fitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from cmdjax.catalog import Catalog
from cmdjax.options import FitOptions
from cmdjax.preparation import prepare
from cmdjax.progress import Report
from cmdjax.results.assemble import describe_parameters
from cmdjax.results.verdict import sampling_findings
from cmdjax.samplers.draws import Draws
from cmdjax.samplers.run import find_start, sample_posterior

# Enough for an evidence within a few tenths.
_ESS = 400


def weigh_counts(
    catalog: Catalog, options: FitOptions, draws: Draws, rng: np.random.Generator, report: Report
) -> list[dict[str, Any]]:
    """``draws`` are those of the number in ``options``; each smaller number is fitted here."""
    if options.populations == 1:
        return []
    ess = min(options.ess, _ESS)

    def fitted(count: int) -> Draws:
        def labelled(doing: str, done: float) -> None:
            report(f"{doing}, with --populations {count}", done)

        own = options.own_distances and count > 1
        fewer = replace(options, populations=count, own_distances=own, ess=ess)
        start = find_start(prepare(catalog, fewer), fewer, rng, labelled)
        return sample_posterior(start, fewer, rng, labelled)

    def row(count: int, run: Draws) -> dict[str, Any]:
        evidence = run.evidence(bridge=True) or {}
        findings = sampling_findings(run, describe_parameters(run.parameters), ess)
        return {
            "populations": count,
            "log_evidence": evidence["log"],
            "error": evidence["error"],
            "converged": not any(finding.fatal for finding in findings),
        }

    runs = [*map(fitted, range(1, options.populations)), draws]
    return [row(count, run) for count, run in enumerate(runs, 1)]
