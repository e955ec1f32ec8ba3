"""The fit's top-level stages: pure functions of one cluster, compiled and called from the host."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from functools import wraps
from threading import Event, RLock
from typing import Any

import jax

from cmdjax.exports import call_kept

# The stages work on blocks that fit in one core's cache, and run side by side in threads.
# Splitting each block across cores, or handing it to a kernel library, only adds overhead.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
# NumPyro keeps one stack of handlers for all threads.
_TRACING = RLock()

# A batch sets this, to make each call of a stage in its own way.
caller: ContextVar[Callable[["Stage", tuple], Any] | None] = ContextVar("caller", default=None)
# Once one is set, this thread's work is no longer wanted, and ends at its next stage.
stops: ContextVar[tuple[Event, ...]] = ContextVar("stops", default=())


class Stage:
    """``jax.jit`` for a function that is called from the host, never from another jit."""

    def __init__(self, function: Callable[..., Any]) -> None:
        @wraps(function)
        def traced(*arguments: Any) -> Any:
            # A GPU would otherwise round the factors of a matrix product to ten bits.
            with _TRACING, jax.default_matmul_precision("highest"):
                return function(*arguments)

        self.function = traced
        self.alone = compiled(wraps(function)(lambda *arguments: call_kept(traced, arguments)))

    def __call__(self, *arguments: Any) -> Any:
        if any(stop.is_set() for stop in stops.get()):
            raise CancelledError
        call = caller.get()
        return call(self, arguments) if call else self.alone(*arguments)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    return jax.jit(function, compiler_options=_CPU_OPTIONS, **options)
