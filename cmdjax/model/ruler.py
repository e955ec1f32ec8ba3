"""Coordinates along the tracks, for samplers that give each star a latent mass."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from cmdjax.model.tracks import Family
from cmdjax.stellar.interpolation import count_below

# In the log of the density per unit of coordinate. Float32 cannot invert a steeper segment.
_STEEPEST_BEND = 14.0
_SLIGHTEST_BEND = 1e-3


class Spans(NamedTuple):
    """Each track's first segment, and the steps in mass that it covers.

    The living stars' tracks share one run of steps, and the white dwarfs' share the next.
    """

    first_segment: Int[ArrayLike, " track"]
    first_step: Int[ArrayLike, " track"]
    steps: Int[ArrayLike, " track"]

    @classmethod
    def of(cls, families: tuple[Family, Family]) -> Spans:
        tracks, nodes = np.transpose([family.log_density.shape for family in families])
        steps = np.repeat(nodes - 1, tracks)
        return cls(np.cumsum(steps) - steps, np.repeat([0, nodes[0] - 1], tracks), steps)


class Location(NamedTuple):
    """A position ``t`` on a segment, and the log of its rate of change with the coordinate."""

    segment: Int[Array, "*n"]
    t: Float[Array, "*n"]
    log_rate: Float[Array, "*n"]
    mass: Float[Array, "*n"]
    inside: Bool[Array, "*n"]


class Ruler(NamedTuple):
    """A coordinate that rises with mass. Across a step, log(d mass / d coordinate) grows evenly
    by ``bend``."""

    start: Float[Array, " step"]
    length: Float[Array, " step"]
    bend: Float[Array, " step"]
    masses: Float[Array, "2 step"]
    spans: Spans

    def locate(self, track: Int[Array, " n"], coordinate: Float[Array, " n"]) -> Location:
        first_segment, first_step, steps = (jnp.asarray(x)[track] for x in self.spans)
        step = count_below(self.start, coordinate) - 1
        step = jnp.clip(step, first_step, first_step + steps - 1)
        bend, length = self.bend[step], self.length[step]
        across = (coordinate - self.start[step]) / length
        t = jnp.expm1(bend * jnp.clip(across, 0, 1)) / jnp.expm1(bend)
        lighter, heavier = self.masses[:, step]
        return Location(
            first_segment + step - first_step,
            t,
            jnp.log(bend / (jnp.expm1(bend) * length)) + bend * across,
            lighter + t * (heavier - lighter),
            (across >= 0) & (across <= 1),
        )

    def measure(
        self, track: Int[Array, " n"], segment: Int[Array, "slot n"], t: Float[Array, "slot n"]
    ) -> tuple[Float[Array, "slot n"], ...]:
        """The coordinate at a position, its rate of change with t, and its step's length."""
        step = segment + (jnp.asarray(self.spans.first_step) - self.spans.first_segment)[track]
        bend, length = self.bend[step], self.length[step]
        rise = jnp.expm1(bend)
        coordinate = self.start[step] + length * jnp.log1p(t * rise) / bend
        return coordinate, length * rise / (bend * (1 + t * rise)), length


def mass_ruler(families: tuple[Family, Family], by_cooling: Bool[ArrayLike, ""]) -> Ruler:
    """Initial mass less that of the heaviest star alive, in which float32 resolves the giants.

    With ``by_cooling``, white dwarfs count steps along their cooling sequence instead.
    """
    living, dead = (family.mass_step for family in families)
    dead = jnp.where(by_cooling, 1 / len(dead), dead)
    start = jnp.concatenate([-jnp.cumsum(living[::-1])[::-1], jnp.cumsum(dead) - dead])
    length = jnp.concatenate([living, dead])
    return _ruler(start, length, jnp.full_like(length, _SLIGHTEST_BEND), families)


def smooth_ruler(families: tuple[Family, Family]) -> Ruler:
    """About one unit per segment, with a density of stars that is continuous and fades at the ends.

    In mass itself, the turn-off and a track's ends are cliffs that no leapfrog step survives.
    """
    lengths, bends = [], []
    for family in families:
        log_step = jnp.log(family.mass_step)
        beyond = jnp.pad(log_step, 1, mode="edge").at[np.array([0, -1])].add(-2 * _STEEPEST_BEND)
        at_nodes = (beyond[1:] + beyond[:-1]) / 2
        bend = jnp.clip(jnp.diff(at_nodes), -_STEEPEST_BEND, _STEEPEST_BEND)
        bend = jnp.where(jnp.abs(bend) < _SLIGHTEST_BEND, _SLIGHTEST_BEND, bend)
        at_middle = (at_nodes[1:] + at_nodes[:-1]) / 2
        length = jnp.exp(log_step - at_middle) * bend / (2 * jnp.sinh(bend / 2))
        lengths.append(jnp.clip(length, 1e-3, _STEEPEST_BEND))
        # Whatever the steps beside them, the ends must fade outwards.
        bends.append(bend.at[0].max(1.0).at[-1].min(-1.0))
    length = jnp.concatenate(lengths)
    return _ruler(jnp.cumsum(length) - length, length, jnp.concatenate(bends), families)


def _ruler(start: Array, length: Array, bend: Array, families: tuple[Family, Family]) -> Ruler:
    masses = [jnp.stack([f.traits.mass[:-1], f.traits.mass[1:]]) for f in families]
    return Ruler(start, length, bend, jnp.concatenate(masses, axis=1), Spans.of(families))
