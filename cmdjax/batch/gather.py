"""``vmap`` over clusters: the calls that their fits make to one stage become one call.

Each fit runs its usual host loop in a thread. While the device works, calls queue up by stage
and by the shapes of their arguments, which come in a few padded sizes. A cluster that needs more
work just makes more calls, and no other waits for it to finish.
"""

from collections import defaultdict
from collections.abc import Hashable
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


class Gatherer:
    """Calls stages ``width`` clusters at a time, sharded over all of this process's devices."""

    def __init__(self, width: int) -> None:
        self._mesh = Mesh(jax.local_devices(), ("cluster",))
        self._each = -(-width // self._mesh.size)
        self._buckets: dict[Hashable, _Bucket] = {}

    def __call__(self, stage: Stage, arguments: tuple) -> Any:
        leaves, structure = jax.tree.flatten(arguments, is_leaf=_is_shared)
        key = stage, structure, *map(_describe, leaves)
        if key not in self._buckets:
            self._buckets.setdefault(key, _Bucket(stage, structure, self._mesh, self._each))
        bucket, answer = self._buckets[key], Future[Any]()
        bucket.waiting.put((leaves, answer))
        bucket.thread.submit(bucket.serve)
        return answer.result()


class _Bucket:
    """Calls that one compiled program can serve, ``each`` of them to a device."""

    def __init__(self, stage: Stage, structure: Any, mesh: Mesh, each: int) -> None:
        self.stage, self.structure, self.mesh, self.each = stage, structure, mesh, each
        self.waiting: SimpleQueue[tuple[list, Future]] = SimpleQueue()
        # Holding the models keeps their id, which is in this bucket's key, from being reused.
        self.shared: list = []
        self.slots: _Slots | None = None
        # Its own, so that its compilation or a long call holds up no other program.
        self.thread = ThreadPoolExecutor(1)

    def serve(self) -> None:
        count = min(self.waiting.qsize(), self.each * self.mesh.size)
        calls = [self.waiting.get() for _ in range(count)]
        try:
            results = self._run([leaves for leaves, _ in calls]) if calls else []
        except Exception as error:
            if "RESOURCE_EXHAUSTED" in str(error) and self.each > 1:
                self.each, self.slots = self.each // 2, None
                for call in calls:
                    self.waiting.put(call)
                while not self.waiting.empty():
                    self.serve()
                return
            self.slots = None
            for _, answer in calls:
                answer.set_exception(error)
            return
        for (_, answer), result in zip(calls, results, strict=False):
            answer.set_result(result)

    def _run(self, calls: list[list]) -> list[Any]:
        sharding, first = NamedSharding(self.mesh, _BY_CLUSTER), calls[0]
        resident = [[x for x in leaves if isinstance(x, jax.Array)] for leaves in calls]
        self.slots = self.slots or _Slots(resident[0], self.each * self.mesh.size, sharding)
        places = self.slots.hold(resident)

        by_place = dict(zip(places, calls, strict=True))
        padded = [by_place.get(place, first) for place in range(len(self.slots.held))]
        stacked = iter(self.slots.stacked)
        self.shared = [leaf if _is_shared(leaf) else None for leaf in first]
        own = [
            None
            if _is_shared(x[0])
            else next(stacked)
            if isinstance(x[0], jax.Array)
            else np.array(x)
            for x in zip(*padded, strict=True)
        ]
        own = jax.device_put(own, sharding)
        results = _vectorised(self.stage, self.structure, self.mesh, self.shared, own)
        return _shared_out(jax.block_until_ready(results), places)


class _Slots:
    """The arguments that live on the device, stacked. A fit passes the same ones again and again,
    and stacking them for each call would take far longer than the call."""

    def __init__(self, like: list[jax.Array], width: int, sharding: NamedSharding) -> None:
        self.stacked = [jnp.zeros((width, *x.shape), x.dtype, device=sharding) for x in like]
        # The least recently used comes first.
        self.held: dict[int, list[jax.Array]] = {}
        for place in range(width):
            self._write(place, like)

    def hold(self, calls: list[list[jax.Array]]) -> list[int]:
        """A place for each call, with its arguments in it."""
        holding = defaultdict(list)
        for place, arrays in self.held.items():
            holding[*map(id, arrays)].append(place)
        found = [ready.pop() if (ready := holding[*map(id, x)]) else None for x in calls]
        spare = iter([place for place in self.held if place not in found])
        places = [next(spare) if place is None else place for place in found]
        for place, ready_at, arrays in zip(places, found, calls, strict=True):
            self.held[place] = self.held.pop(place)
            if ready_at is None:
                self._write(place, arrays)
        return places

    def _write(self, place: int, arrays: list[jax.Array]) -> None:
        self.stacked, self.held[place] = _written(self.stacked, place, arrays), arrays


@partial(jax.jit, donate_argnums=0)
def _written(stacked: list[jax.Array], place: int, arrays: list[jax.Array]) -> list[jax.Array]:
    return [whole.at[place].set(x) for whole, x in zip(stacked, arrays, strict=True)]


def _shared_out(results: Any, places: list[int]) -> list[Any]:
    leaves, layout = jax.tree.flatten(results)
    if sum(x.nbytes for x in leaves) > _MOST_BYTES_FETCHED * len(leaves[0]):
        return [jax.tree.unflatten(layout, _taken(leaves, place)) for place in places]
    fetched = jax.device_get(leaves)
    return [jax.tree.unflatten(layout, [x[place] for x in fetched]) for place in places]


@jax.jit
def _taken(leaves: list[jax.Array], place: int) -> list[jax.Array]:
    return [x[place] for x in leaves]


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
    """The models are too large to copy."""
    return isinstance(argument, Models)


def _describe(leaf: Any) -> Hashable:
    if _is_shared(leaf):
        return id(leaf)
    # Python's integers are loops' lengths, and a call lasts as long as its longest loop.
    if isinstance(leaf, int):
        return leaf.bit_length()
    return (
        isinstance(leaf, jax.Array),
        np.shape(leaf),
        jax.dtypes.canonicalize_dtype(getattr(leaf, "dtype", float)),
    )
