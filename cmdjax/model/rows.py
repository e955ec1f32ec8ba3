"""Tracks cut into straight segments, and those packed as the rows of one table."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.model.ingredients import Ingredients
from cmdjax.model.tracks import Family


class Segments(NamedTuple):
    """At a position t from 0 to 1, the measurements are ``start + t change``, and the density per
    unit of t is ``exp(log_density + slope t)``.

    Age moves a cohort's segment by ``drift`` times a unit normal. A star there is missed in a
    measurement with the chance ``exp(log_missed + missed_slope t)``.
    """

    start: Array
    change: Array
    drift: Array | None
    log_missed: Array | None
    missed_slope: Array | None
    population: Array | None
    kind: Array | None
    log_density: Array
    slope: Array

    @classmethod
    def of(cls, families: tuple[Family, ...]) -> Segments:
        """With the segment as the first axis."""
        start, end = segment_ends([family.values for family in families])
        first, last = segment_ends([family.log_density for family in families])
        steps = [
            jnp.broadcast_to(f.mass_step, f.log_density[:, 1:].shape).ravel() for f in families
        ]
        drifts = [family.drift.values for family in families if family.drift]
        drift = jnp.add(*segment_ends(drifts)) / 2 if drifts else None
        log_density = first + jnp.log(jnp.concatenate(steps))
        return cls(start, end - start, drift, None, None, None, None, log_density, last - first)

    def packed(self) -> Float[Array, "segment column"]:
        return jnp.column_stack(jax.tree.leaves(self))

    @classmethod
    def unpacked(cls, rows: Float[Array, "*n column"], ingredients: Ingredients) -> Segments:
        """With the measurement as the first axis."""
        columns, missed = jnp.moveaxis(rows, -1, 0), ingredients.incomplete
        present = [True, True, ingredients.age_spread, missed, missed]
        labels = [ingredients.own_distances, ingredients.labelled, True, True]
        scalars = sum(labels)
        parts = iter([*jnp.split(columns[:-scalars], sum(present)), *columns[-scalars:]])
        return cls._make([next(parts) if wanted else None for wanted in present + labels])


def segment_ends(
    at_nodes: list[Float[Array, "track node *rest"]],
) -> tuple[Float[Array, "segment *rest"], ...]:
    """Each family's values at the start and at the end of every segment."""
    return tuple(
        jnp.concatenate([x[:, end].reshape(-1, *x.shape[2:]) for x in at_nodes])
        for end in (slice(None, -1), slice(1, None))
    )


def segment_traits(families: tuple[Family, ...]) -> Float[Array, "end segment trait"]:
    """The traits at each segment's start and end; then their drift, if there is an age spread."""

    def at_ends(some: tuple[Family, ...]) -> Float[Array, "2 segment trait"]:
        traits = [
            jnp.stack(
                [jnp.broadcast_to(x, f.log_density.shape) for x in jax.tree.leaves(f.traits)], -1
            )
            for f in some
        ]
        return jnp.stack(segment_ends(traits))

    ends, drifts = at_ends(families), tuple(f.drift for f in families if f.drift)
    return jnp.concatenate([ends, at_ends(drifts).mean(axis=0, keepdims=True)]) if drifts else ends


def white_dwarf_segments(families: tuple[Family, ...]) -> slice:
    tracks, nodes = np.shape(families[-1].log_density)
    return slice(-tracks * (nodes - 1), None)
