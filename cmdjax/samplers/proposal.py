"""A mixture of Student-t distributions, fitted to weighted points, and the weights' diagnostics."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from cmdjax.model.field import log_student_t
from cmdjax.samplers.modes import Mode

_DEGREES_OF_FREEDOM = 12.0
_COMPONENTS = 4
_FIT_ROUNDS = 6
# A component's last shape counts as this many points for each dimension, in each round.
_MEMORY = 2.0
_LEAST_SHARE = 0.02
# A small share of each component is drawn this much wider, to bound the weights in the tails.
_GUARD_SHARE, _GUARD_WIDTH = 0.05, 2.5


class Proposal(NamedTuple):
    share: Float[np.ndarray, " component"]
    centre: Float[np.ndarray, "component dim"]
    axes: Float[np.ndarray, "component dim dim"]

    @classmethod
    def around(cls, modes: list[Mode], rng: np.random.Generator) -> "Proposal":
        """Components share out the modes, and start a little apart so that they can specialise."""
        chosen = [modes[index % len(modes)] for index in range(_COMPONENTS)]
        centres = np.concatenate([mode.draw(1, rng, 0.3) for mode in chosen])
        share = np.full(_COMPONENTS, 1 / _COMPONENTS)
        return cls(share, centres, np.array([mode.axes for mode in chosen]))

    def draw(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "count dim"]:
        stretch = np.sqrt(_DEGREES_OF_FREEDOM / rng.chisquare(_DEGREES_OF_FREEDOM, count))
        stretch *= np.where(rng.uniform(size=count) < _GUARD_SHARE, _GUARD_WIDTH, 1.0)
        z = stretch[:, None] * rng.standard_normal((count, self.centre.shape[1]))
        from_each = self.centre[:, None] + z @ self.axes.mT
        return from_each[rng.choice(len(self.share), count, p=self.share), np.arange(count)]

    def log_density(self, points: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, " n"]:
        return np.logaddexp.reduce(self._by_component(self._distances(points)), axis=0)

    def refitted(
        self, points: Float[np.ndarray, "n dim"], weights: Float[np.ndarray, " n"]
    ) -> "Proposal":
        """By weighted expectation-maximisation (Cappe et al. 2008)."""
        proposal, size = self, points.shape[1]
        counts = weights * weights.sum() / (weights @ weights)
        for _ in range(_FIT_ROUNDS):
            distances = proposal._distances(points)
            owned = counts * softmax(proposal._by_component(distances), axis=0)
            pull = owned * (_DEGREES_OF_FREEDOM + size) / (_DEGREES_OF_FREEDOM + distances)
            memory, total = _MEMORY * size, owned.sum(axis=1)
            centre = (pull @ points + memory * proposal.centre) / (pull.sum(axis=1) + memory)[
                :, None
            ]
            offsets = points - centre[:, None]
            scatter = (pull[..., None] * offsets).mT @ offsets + memory * self.axes @ self.axes.mT
            share = np.maximum(total / total.sum(), _LEAST_SHARE)
            axes = np.linalg.cholesky(scatter / (total + memory)[:, None, None])
            proposal = Proposal(share / share.sum(), centre, axes)
        return proposal

    def _distances(self, points: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, "component n"]:
        z = (points - self.centre[:, None]) @ np.linalg.inv(self.axes).mT
        return np.vecdot(z, z)

    def _by_component(
        self, distances: Float[np.ndarray, "component n"]
    ) -> Float[np.ndarray, "component n"]:
        size = self.centre.shape[1]
        core, guard = (
            np.log(share)
            - size * np.log(width)
            + log_student_t(distances / width**2, size, _DEGREES_OF_FREEDOM)
            for share, width in ((1 - _GUARD_SHARE, 1.0), (_GUARD_SHARE, _GUARD_WIDTH))
        )
        scale = np.log(self.share) - np.linalg.slogdet(self.axes).logabsdet
        return np.logaddexp(core, guard) + scale[:, None]


def efficiency(log_weights: Float[np.ndarray, " n"]) -> float:
    """The importance sample's effective size, over its size."""
    return 1 / (len(log_weights) * (softmax(log_weights) ** 2).sum())


def pareto_k(log_weights: Float[np.ndarray, " n"]) -> float:
    """The shape of the largest weights' tail (Vehtari et al. 2024). Past 0.7, averages fail."""
    from scipy.stats import genpareto

    tail = np.sort(softmax(log_weights))[-int(3 * len(log_weights) ** 0.5) - 1 :]
    excess = tail[1:] - tail[0]
    return genpareto.fit(excess / excess.mean(), 0.1, floc=0)[0] if excess[1] > 0 else np.inf


def log_mean_weight(log_weights: Float[np.ndarray, " n"]) -> tuple[float, float]:
    """With its standard error."""
    count = len(log_weights)
    error = np.sqrt((1 / efficiency(log_weights) - 1) / count)
    return float(logsumexp(log_weights) - np.log(count)), float(error)
