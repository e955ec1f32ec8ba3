"""A mixture of Student-t distributions that is fitted to weighted points, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from cmdjax.model.field import log_student_t
from cmdjax.samplers.modes import Mode
from cmdjax.samplers.recording import where
from cmdjax.stage import Stage

_DEGREES_OF_FREEDOM = 12
_COMPONENTS = 8
_FIT_ROUNDS = 6
# A component's last shape counts as this many points for each dimension, in each round.
_MEMORY = 2.0
_LEAST_SHARE = 0.01
# A small share of each component is drawn this much wider, to bound the weights in the tails.
_GUARD_SHARE, _GUARD_WIDTH = 0.05, 2.5
# Weights are flattened until this share of the points count, so that a poor start can improve.
_FITTED_EFFICIENCY = 0.1


class Proposal(NamedTuple):
    """``axes`` are lower triangular, and ``whitening`` is their inverse."""

    share: Float[ArrayLike, " component"]
    centre: Float[ArrayLike, "component dim"]
    axes: Float[ArrayLike, "component dim dim"]
    whitening: Float[ArrayLike, "component dim dim"]

    @classmethod
    def around(cls, modes: list[Mode], rng: np.random.Generator) -> Proposal:
        """Components share out the modes, and start a little apart so that they can specialise."""
        chosen = [modes[index % len(modes)] for index in range(_COMPONENTS)]
        centres = np.concatenate([mode.draw(1, rng, 0.3) for mode in chosen])
        axes = np.linalg.cholesky([mode.axes @ mode.axes.T for mode in chosen])
        return cls(np.full(_COMPONENTS, 1 / _COMPONENTS), centres, axes, np.linalg.inv(axes))

    def draw(self, key: Array, count: int) -> Float[Array, "count dim"]:
        share, centre, axes, _ = map(jnp.asarray, self)
        half = _DEGREES_OF_FREEDOM // 2
        luck = jax.random.uniform(key, (2 + half + centre.shape[1], count), minval=1e-7)
        component = (jnp.cumsum(share)[:-1, None] < luck[0]).sum(axis=0)
        # A chi-squared variate of even order is a sum of exponentials.
        stretch = jax.lax.rsqrt(-jnp.log(luck[2 : 2 + half]).mean(axis=0))
        stretch *= jnp.where(luck[1] < _GUARD_SHARE, _GUARD_WIDTH, 1.0)
        z = stretch * jax.scipy.special.ndtri(luck[2 + half :])
        return centre[component] + (axes @ z)[component, :, jnp.arange(count)]

    def log_density(self, points: Float[Array, "n dim"]) -> Float[Array, " n"]:
        return jax.nn.logsumexp(self.by_component(self.distances(points)), axis=0)

    def distances(self, points: Float[Array, "n dim"]) -> Float[Array, "component n"]:
        z = self.whitening @ (points.T - jnp.asarray(self.centre)[..., None])
        return (z * z).sum(axis=1)

    def by_component(self, distances: Float[Array, "component n"]) -> Float[Array, "component n"]:
        size = np.shape(self.centre)[1]
        core, guard = (
            np.log(share)
            - size * np.log(width)
            + log_student_t(distances / width**2, size, _DEGREES_OF_FREEDOM)
            for share, width in ((1 - _GUARD_SHARE, 1.0), (_GUARD_SHARE, _GUARD_WIDTH))
        )
        scale = jnp.log(self.share) - jnp.log(jnp.diagonal(self.axes, 0, 1, 2)).sum(axis=1)
        return jnp.logaddexp(core, guard) + scale[:, None]


@Stage
def refit(
    first: Proposal, points: Float[Array, "n dim"], log_weights: Float[Array, " n"]
) -> Proposal:
    """By weighted expectation-maximisation (Cappe et al. 2008)."""
    size, weights = points.shape[1], _flattened(log_weights)
    counts, memory = weights / (weights @ weights), _MEMORY * size
    remembered = memory * jnp.asarray(first.axes) @ jnp.asarray(first.axes).mT

    def improve(_: int, now: Proposal) -> Proposal:
        distances = now.distances(points)
        owned = counts * jax.nn.softmax(now.by_component(distances), axis=0)
        pull = (owned * (_DEGREES_OF_FREEDOM + size) / (_DEGREES_OF_FREEDOM + distances))[:, None]
        offsets, total = points.T - jnp.asarray(now.centre)[..., None], owned.sum(axis=1)
        shift = (pull * offsets).sum(axis=2) / (pull.sum(axis=2) + memory)
        offsets -= shift[..., None]
        scatter = (pull * offsets) @ offsets.mT + remembered
        axes = jnp.linalg.cholesky(scatter / (total + memory)[:, None, None])
        share = jnp.maximum(total / total.sum(), _LEAST_SHARE)
        identity = jnp.broadcast_to(jnp.eye(size), axes.shape)
        whitening = jax.scipy.linalg.solve_triangular(axes, identity, lower=True)
        better = Proposal(share / share.sum(), now.centre + shift, axes, whitening)
        # Float32 may fail to factor a very thin component.
        return where(jnp.isfinite(whitening).all(), better, now)

    return jax.lax.fori_loop(0, _FIT_ROUNDS, improve, first)


def _flattened(log_weights: Float[Array, " n"]) -> Float[Array, " n"]:
    powers = np.append(0.7 ** np.arange(30), 0.0)
    weights = jax.nn.softmax(powers[:, None] * (log_weights - log_weights.max()))
    enough = (weights**2).sum(axis=1) * len(log_weights) < 1 / _FITTED_EFFICIENCY
    return weights[jnp.argmax(enough)]
