"""The warm-up that both No-U-Turn samplers share: step size, and axes from draws and gradients."""

from abc import abstractmethod

import jax
import numpy as np
from jaxtyping import Float

from cmdjax.samplers.chains import History, Start
from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.trajectory import USUAL_ACCEPTANCE, Tuning
from cmdjax.samplers.walking import WalkingChains

_SMALLEST_STEP = 1e-3
_FEWEST_TO_RECENTRE = 10
# In many dimensions, a turn is detected only after a doubling that is mostly wasted.
SHORT_REACH = 2.3
# (transitions, step-size gain); the axes are learnt again after all but the last.
_WARM_UP = ((20, 0.6), (45, 0.3), (25, 0.2))


class HamiltonianChains(WalkingChains):
    """Chains whose states also have a ``step_size``."""

    reach = SHORT_REACH

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        super().__init__(start, rng)
        self.acceptance = USUAL_ACCEPTANCE

    def warm_up(self, history: History | None = None) -> None:
        """Tune the axes and the step size, starting from what ``history`` shows."""
        is_first = history is None
        for count, gain in _WARM_UP if is_first else _WARM_UP[1:]:
            if history is not None:
                if is_first and len(self.modes) > 1:
                    self._recentre(history)
                self._learn(history)
            history = self.advance(count, gain)
            step_size = np.exp(np.log(history.statistics["step_size"])[:, count // 3 :].mean())
            self.states = [state._replace(step_size=step_size) for state in self.states]
            self.stuck = not step_size > _SMALLEST_STEP
            history = jax.tree.map(lambda x: x[:, 5:], history)

    def retune(self, history: History, pair_error: float, mixed: bool) -> bool:
        if self.stuck or not history.diverges:
            return False
        self.acceptance = 1 - (1 - self.acceptance) / 2.5
        self.warm_up(history)
        return True

    @abstractmethod
    def _cover(self, points: Float[np.ndarray, "n dim"]) -> None:
        """Find the segments that matter to each star at these points."""

    def _tuning(self, gain: float) -> Tuning:
        return Tuning(self.axes, *np.array([self.acceptance, gain, self.reach]))

    def _unwhitened(self, slopes: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, "n dim"]:
        """Gradients, from their components along the axes."""
        return np.linalg.solve(self.axes.T, slopes.T).T

    def _recentre(self, history: History) -> None:
        """Move each mode from its peak to its mean, between which more jumps are accepted.

        A Newton step from each draw takes nearly all the noise out of that mean.
        """
        stepped = history.point + history.gradient @ self.axes @ self.axes.T
        nearest = self.jumps.nearest(history.point)
        self.modes = [
            mode._replace(centre=own.mean(axis=0))
            if len(own := stepped[nearest == index]) >= _FEWEST_TO_RECENTRE
            else mode
            for index, mode in enumerate(self.modes)
        ]
        self.jumps = Jumps.between(self.modes, self.free)

    def _learn(self, history: History) -> None:
        gradients = np.concatenate(np.asarray(history.gradient))
        self.axes = _better_axes(self.axes, self.offsets(history), gradients)
        self._cover(self.territory(history))


def _better_axes(
    axes: Float[np.ndarray, "dim dim"],
    offsets: Float[np.ndarray, "n dim"],
    gradients: Float[np.ndarray, "n dim"],
) -> Float[np.ndarray, "dim dim"]:
    """The geometric mean of the draws' covariance and the inverse of their gradients'.

    For a Gaussian, their sampling errors cancel exactly, so a short run suffices.
    """
    memory = 3 * np.eye(len(axes)) / len(offsets)
    spread = np.cov(np.linalg.solve(axes, offsets.T)) + memory
    stiffness = np.cov((gradients @ axes).T) + memory
    root, inverse_root = _power(stiffness, 0.5), _power(stiffness, -0.5)
    return axes @ _power(inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root, 0.5)


def _power(matrix: Float[np.ndarray, "n n"], exponent: float) -> Float[np.ndarray, "n n"]:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
