"""Where each cluster's work runs: in this process's threads, or on Dask's workers."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from functools import cache
from itertools import islice
from threading import Event
from typing import Any, NamedTuple

import jax

from cmdjax.batch.gather import Gatherer
from cmdjax.errors import InputError
from cmdjax.parallel import CORES, on_accelerator, threads
from cmdjax.stage import caller, stops

_CLUSTERS_PER_ACCELERATOR = 64
# The threads of a gathered fit only wait, so that its islands or chains can share one call.
_GATHERED_THREADS = 16
_CONNECT_SECONDS = 15
_running: set[object] = set()
_gatherer = cache(Gatherer)


class Workers(NamedTuple):
    """``submit`` starts a function on an item; ``room`` says how many can run at once."""

    submit: Callable[[Callable[[Any], Any], Any], Future]
    room: Callable[[], int]

    def map[Item](
        self, function: Callable[[Item], Any], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Future]]:
        """Each item as it finishes. Items are taken only as needed, which bounds the memory."""
        items, started = iter(items), dict[Future, Item]()
        while True:
            for item in islice(items, max(2 * self.room() - len(started), 0)):
                started[self.submit(function, item)] = item
            if not started:
                return
            for future in wait(started, return_when=FIRST_COMPLETED).done:
                yield started.pop(future), future


def start_workers(
    scheduler: Any = None, jobs: int | None = None
) -> AbstractContextManager[Workers]:
    """``scheduler`` is Dask's: an address, a client, or a cluster such as dask-jobqueue's."""
    return _local(jobs or _default_jobs()) if scheduler is None else _remote(scheduler, jobs)


def _default_jobs() -> int:
    devices = jax.local_device_count()
    return _CLUSTERS_PER_ACCELERATOR * devices if on_accelerator() else max(CORES, devices)


@contextmanager
def _local(jobs: int) -> Iterator[Workers]:
    stop, pool = Event(), ThreadPoolExecutor(jobs)
    try:
        yield Workers(lambda work, item: pool.submit(_run, work, item, jobs, stop), lambda: jobs)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def _remote(scheduler: Any, jobs: int | None) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. Install cmdjax with its extra: [dask]."
        ) from error
    try:
        address = scheduler.scheduler.address if isinstance(scheduler, Client) else scheduler
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        pool = client.get_executor(pure=False)
        try:
            yield Workers(
                lambda work, item: pool.submit(_run, work, item, jobs),
                # Some work must wait in the queue, or an adaptive cluster would never grow.
                lambda: max(sum(client.nthreads().values()), 8),
            )
        finally:
            pool.shutdown(wait=False)


def _run[Item](
    work: Callable[[Item], Any], item: Item, jobs: int | None, stop: Event | None = None
) -> Any:
    """One cluster's work, with its share of this process's cores or devices."""
    gathered = on_accelerator() or jax.local_device_count() > 1

    token = object()

    def share() -> int:
        return _GATHERED_THREADS if gathered else min(jobs or CORES, CORES) // len(_running)

    context = copy_context()
    context.run(stops.set, (stop,) if stop else ())
    if gathered:
        context.run(caller.set, _gatherer(jobs or _default_jobs()))
    context.run(threads.set, share)
    _running.add(token)
    try:
        return context.run(work, item)
    finally:
        _running.discard(token)
