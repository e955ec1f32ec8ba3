"""How work is spread: over threads on the host, and in a loop or side by side on the device."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from threading import Event
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Int

from cmdjax.stage import stops

CORES = os.process_cpu_count() or 1
# How many threads one fit may use at this moment. A batch shares them out.
threads: ContextVar[Callable[[], int]] = ContextVar("threads", default=lambda: CORES)
# Set while a stage is traced for many clusters at once.
wide: ContextVar[bool] = ContextVar("wide", default=False)


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def side_by_side() -> bool:
    """Whether a stage should do everything at once, and not a piece at a time."""
    return wide.get() or on_accelerator()


def unfused[Tree](arrays: Tree) -> Tree:
    """The same arrays. On a CPU, they and their gradients are each computed in a loop of their own.

    XLA would fuse that arithmetic with the next gather or change of shape, and not vectorise it.
    """
    return arrays if side_by_side() else jax.lax.optimization_barrier(arrays)


def thread_map[Result](function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """Map in threads, and bring the results to the host. Compiled code releases the GIL."""
    items, context, stop = list(items), copy_context(), Event()
    context.run(stops.set, (*stops.get(), stop))

    def fetch(item: Any) -> Result:
        return jax.device_get(context.copy().run(function, item))

    if (count := min(threads.get()(), len(items))) <= 1:
        return list(map(fetch, items))
    pool = ThreadPoolExecutor(count)
    try:
        return list(pool.map(fetch, items))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def device_map(
    function: Callable[[Any], Any], items: Any, count: Int[ArrayLike, ""] | None = None
) -> Any:
    """Map inside a stage. Results past the first ``count`` are not to be used.

    A CPU takes one item at a time, which stays in its cache; an accelerator takes them all.
    """
    if side_by_side():
        return jax.vmap(function)(items)
    if count is None:
        return jax.lax.map(function, items)
    traced_once = jax.jit(function)

    def item(index: Int[ArrayLike, ""]) -> Any:
        return jax.tree.map(lambda x: x[index], items)

    def fill(index: Int[ArrayLike, ""], results: Any) -> Any:
        return jax.tree.map(
            lambda kept, x: kept.at[index].set(x), results, traced_once(item(index))
        )

    size = len(jax.tree.leaves(items)[0])
    shapes = jax.eval_shape(traced_once, item(0))
    blank = jax.tree.map(lambda x: jnp.zeros((size, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, count, fill, blank)
