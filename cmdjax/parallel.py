"""Running compiled stages on every core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")


def thread_map(function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """Map in threads, and bring the results to the host. Compiled code releases the GIL."""
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(pool.map(lambda item: jax.device_get(function(item)), items))
    finally:
        pool.shutdown(cancel_futures=True)
