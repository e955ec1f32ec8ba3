"""`fit`: a catalogue in, a posterior out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax.monitoring
import numpy as np

from cmdjax.catalog import describe_source
from cmdjax.options import FitOptions
from cmdjax.population_count import weigh_counts
from cmdjax.preparation import prepare, with_curves_read
from cmdjax.progress import notes_console, progress_bar
from cmdjax.results.assemble import assemble
from cmdjax.results.fit import Fit
from cmdjax.samplers.run import find_start, sample_posterior


def fit(catalog: Any, *, progress: bool = True, **options: Any) -> Fit:
    """Fit a cluster's age, metallicity, distance and extinction, and every star's mass.

    Args:
        catalog: A path, an astropy table, a pandas frame, or the result of `read_catalog`.
        progress: Whether to show how the catalogue was read, and a progress bar.
        **options: The fields of `FitOptions`. None is required.

    Raises:
        InputError: The catalogue or an option cannot be used. Nothing has been compiled.
    """
    started = time.perf_counter()
    checked = with_curves_read(FitOptions(**options))
    prepared = prepare(catalog, checked)
    console = notes_console(progress)
    for note in prepared.catalog.notes:
        console.print(note)

    rng, sample = np.random.default_rng(checked.seed), checked.field_sample
    settings = vars(checked) | {
        "catalog": prepared.catalog.source,
        "field_sample": None if sample is None else describe_source(sample),
    }
    with _compilation_spans() as spans, progress_bar(console) as report:
        start = find_start(prepared, checked, rng, report)
        searched, compiled = time.perf_counter(), _covered(spans)
        draws = sample_posterior(start, checked, rng, report)
        warm_up = time.perf_counter() - searched - draws.seconds - (_covered(spans) - compiled)
        counts = weigh_counts(prepared.catalog, checked, draws, rng, report)
        report("Drawing each star's mass", 1.0)
        result = assemble(prepared, draws, settings, rng, counts)
    result.summary["seconds"] = {
        "total": time.perf_counter() - started,
        "compile": _covered(spans),
        "warm_up": max(warm_up, 0.0),
        "sampling": draws.seconds,
        "sampling_cpu": draws.cpu_seconds,
    }
    return result


@contextmanager
def _compilation_spans() -> Iterator[list[tuple[float, float]]]:
    """When JAX was tracing, lowering or compiling."""
    spans: list[tuple[float, float]] = []

    def listen(event: str, start_time: float, end_time: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        yield spans
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)


def _covered(spans: list[tuple[float, float]]) -> float:
    """The total length of spans that may overlap."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0.0)
        reached = max(reached, end)
    return total
