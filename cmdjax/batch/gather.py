"""``vmap`` over clusters: the calls that their fits make to one stage become one call.

Each fit runs its usual host loop in a thread. While the device works, calls queue up by stage
and by the shapes of their arguments, which come in a few padded sizes. A cluster that needs more
work just makes more calls, and no other waits for it to finish.
"""

from collections.abc import Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cmdjax.parallel import wide
from cmdjax.stage import Stage, compiled
from cmdjax.stellar.models import Models

# For one cluster. A larger result is bound for another stage, so it stays on the device.
_MOST_BYTES_FETCHED = 2**16
_BY_CLUSTER = PartitionSpec("cluster")
_stack = jax.jit(jnp.stack)
_unstack = jax.jit(jnp.unstack)


class Gatherer:
    """Calls stages ``width`` clusters at a time, sharded over all of this process's devices."""

    def __init__(self, width: int) -> None:
        self._mesh = Mesh(jax.local_devices(), ("cluster",))
        self._each = -(-width // self._mesh.size)
        self._buckets: dict[Hashable, _Bucket] = {}
        self._device = ThreadPoolExecutor(1)

    def __call__(self, stage: Stage, arguments: tuple) -> Any:
        leaves, structure = jax.tree.flatten(arguments, is_leaf=_is_shared)
        key = stage, structure, *map(_describe, leaves)
        if key not in self._buckets:
            self._buckets.setdefault(key, _Bucket(stage, structure, self._mesh, self._each))
        bucket, answer = self._buckets[key], Future[Any]()
        bucket.waiting.put((leaves, answer))
        self._device.submit(bucket.serve)
        return answer.result()


class _Bucket:
    """Calls that one compiled program can serve, ``each`` of them to a device."""

    def __init__(self, stage: Stage, structure: Any, mesh: Mesh, each: int) -> None:
        self.stage, self.structure, self.mesh, self.each = stage, structure, mesh, each
        self.waiting: SimpleQueue[tuple[list, Future]] = SimpleQueue()
        # Holding the models keeps their id, which is in this bucket's key, from being reused.
        self.shared: list = []

    def serve(self) -> None:
        count = min(self.waiting.qsize(), self.each * self.mesh.size)
        calls = [self.waiting.get() for _ in range(count)]
        try:
            results = self._run([leaves for leaves, _ in calls]) if calls else []
        except Exception as error:
            if "RESOURCE_EXHAUSTED" in str(error) and self.each > 1:
                self.each //= 2
                for call in calls:
                    self.waiting.put(call)
                while not self.waiting.empty():
                    self.serve()
                return
            for _, answer in calls:
                answer.set_exception(error)
            return
        for (_, answer), result in zip(calls, results, strict=False):
            answer.set_result(result)

    def _run(self, calls: list[list]) -> list[Any]:
        padded = calls + calls[:1] * (self.each * self.mesh.size - len(calls))
        self.shared = [leaf if _is_shared(leaf) else None for leaf in calls[0]]
        own = [None if _is_shared(x[0]) else _stacked(x) for x in zip(*padded, strict=True)]
        own = jax.device_put(own, NamedSharding(self.mesh, _BY_CLUSTER))
        results = _vectorised(self.stage, self.structure, self.mesh, self.shared, own)
        leaves, layout = jax.tree.flatten(jax.block_until_ready(results))
        return [jax.tree.unflatten(layout, x) for x in zip(*map(_unstacked, leaves), strict=True)]


@partial(compiled, static_argnums=(0, 1, 2))
def _vectorised(stage: Stage, structure: Any, mesh: Mesh, shared: list, own: list) -> Any:
    def one(shared: list, own: list) -> Any:
        leaves = [a if b is None else b for a, b in zip(shared, own, strict=True)]
        return stage.function(*structure.unflatten(leaves))

    specs: dict[str, Any] = {"in_specs": (PartitionSpec(), _BY_CLUSTER), "out_specs": _BY_CLUSTER}
    token = wide.set(True)
    try:
        return jax.shard_map(jax.vmap(one, (None, 0)), mesh=mesh, check_vma=False, **specs)(
            shared, own
        )
    finally:
        wide.reset(token)


def _is_shared(argument: Any) -> bool:
    """The models are too large to copy. Python's integers are loops' lengths, best kept equal."""
    return isinstance(argument, Models | int)


def _describe(leaf: Any) -> Hashable:
    if _is_shared(leaf):
        return id(leaf) if isinstance(leaf, Models) else leaf
    return np.shape(leaf), jax.dtypes.canonicalize_dtype(getattr(leaf, "dtype", float))


def _stacked(column: Sequence[Any]) -> Any:
    return _stack(column) if isinstance(column[0], jax.Array) else np.stack(column)


def _unstacked(result: jax.Array) -> Sequence[Any]:
    if result.nbytes > _MOST_BYTES_FETCHED * len(result):
        return _unstack(result)
    return list(np.asarray(result))
