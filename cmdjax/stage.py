"""Compilation of the fit's top-level stages."""

from collections.abc import Callable
from typing import Any

import jax

# The stages work on blocks that fit in one core's cache, and run side by side in threads.
# Splitting each block across cores, or handing it to a kernel library, only adds overhead.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def stage(function: Callable[..., Any]) -> Any:
    """``jax.jit`` for a function that is called from the host, never from another jit."""
    return jax.jit(function, compiler_options=_CPU_OPTIONS)
