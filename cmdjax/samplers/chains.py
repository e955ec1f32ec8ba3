"""Several NUTS chains: their warm-up, and their jumps between modes."""

import jax
import numpy as np
from jaxtyping import Float, Int

from cmdjax.parallel import thread_map
from cmdjax.samplers.density import Space, value_and_gradient
from cmdjax.samplers.modes import Mode
from cmdjax.samplers.nuts import BLOCK, State, Transitions, Tuning, nuts_block
from cmdjax.samplers.pairs import PairFinder

CHAINS = 4
_START_INFLATION = 1.5
_COVER_INFLATION = 1.3
_COVER_POINTS = 16
_JUMPS_PER_TRANSITION = 2
_SMALLEST_STEP = 1e-3
_SHORT_REACH = 2.3
# (transitions, step-size gain); the axes are learnt again after all but the last.
_WARM_UP = ((20, 0.6), (45, 0.3), (25, 0.2))


class Chains:
    """Chains that start apart, in every mode, and the pair list that they share."""

    def __init__(
        self, modes: list[Mode], space: Space, finder: PairFinder, rng: np.random.Generator
    ) -> None:
        self.modes, self.space, self.finder, self.rng = modes, space, finder, rng
        self.free = np.size(space.softness)
        self.acceptance = 0.8
        # In many dimensions, a turn is detected only after a doubling that is mostly wasted.
        self.reach = _SHORT_REACH if space.problem.ingredients.model_error else np.inf
        self.thoroughness = 1.0
        self.axes = modes[0].axes
        self.step_size = len(self.axes) ** -0.25
        starts = [
            modes[chain % len(modes)].draw(1, rng, _START_INFLATION) for chain in range(CHAINS)
        ]
        self.points = np.concatenate(starts)
        self._cover(np.concatenate([mode.draw(_COVER_POINTS // 2, rng) for mode in modes]))

    def warm_up(self, history: Transitions | None = None) -> None:
        """Tune the axes, step size and pair list, starting from what ``history`` shows."""
        for count, gain in _WARM_UP if history is None else _WARM_UP[1:]:
            if history is not None:
                self._learn(history)
            history = self.advance(count, gain)
            self.step_size = np.exp(np.log(history.step_size)[:, count // 3 :].mean())
            history = jax.tree.map(lambda x: x[:, 5:], history)

    @property
    def stuck(self) -> bool:
        """Whether steps have shrunk so far that no number of draws would help."""
        return self.step_size < _SMALLEST_STEP

    def advance(self, count: int, gain: float = 0.0) -> Transitions:
        """Move every chain. The result's leading axes are chain and draw."""
        streams = self.rng.spawn(CHAINS)
        runs = thread_map(
            lambda chain: self._run(self.points[chain], count, gain, streams[chain]), range(CHAINS)
        )
        history = jax.tree.map(lambda *chains: np.stack(chains), *runs)
        self.points = history.state.point[:, -1]
        return history

    def nearest_mode(self, points: Float[np.ndarray, "*n dim"]) -> Int[np.ndarray, "*n"]:
        return np.argmin([mode.distance(points, self.free) for mode in self.modes], axis=0)

    def landmarks(self, points: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, "some dim"]:
        """Some of the points at random, then the extremes of each cluster parameter."""
        cluster = points[:, : self.free]
        extremes = np.concatenate([cluster.argmin(axis=0), cluster.argmax(axis=0)])
        return points[
            np.concatenate([self.rng.integers(len(points), size=_COVER_POINTS), extremes])
        ]

    def widen(self, history: Transitions) -> None:
        """List more pairs, over all that ``history`` visited."""
        self.thoroughness *= 10
        self._learn(history)

    def _cover(self, points: Float[np.ndarray, "n dim"]) -> None:
        centres = [mode.centre for mode in self.modes]
        self.listing = self.finder.cover(
            [*points, *centres, *self.points], self.space, self.thoroughness
        )

    def _learn(self, history: Transitions) -> None:
        points, gradients = (
            np.reshape(x, (-1, len(self.axes)))
            for x in (history.state.point, history.state.gradient)
        )
        centres = np.array([mode.centre for mode in self.modes])[self.nearest_mode(points)]
        self.axes = _better_axes(self.axes, points - centres, gradients)
        self._cover(self.landmarks(centres + _COVER_INFLATION * (points - centres)))

    def _evaluate(self, point: Float[np.ndarray, " dim"]) -> State:
        return State(
            point, *jax.device_get(value_and_gradient(point, self.space, self.listing.pairs))
        )

    def _run(
        self, point: Float[np.ndarray, " dim"], count: int, gain: float, rng: np.random.Generator
    ) -> Transitions:
        state = self._evaluate(point)
        tuning = Tuning(self.axes, *np.array([self.step_size, self.acceptance, gain, self.reach]))
        unwhiten = np.linalg.inv(self.axes)
        stride = BLOCK if len(self.modes) == 1 else 1
        blocks = []
        for done in range(0, count, stride):
            for _ in range(_JUMPS_PER_TRANSITION * (len(self.modes) > 1)):
                state = self._jump(state, rng)
            size = min(stride, count - done)
            seed = rng.integers(2**32, size=2, dtype=np.uint32)
            block = nuts_block(seed, state, size, tuning, self.space, self.listing.pairs)
            block = jax.tree.map(lambda x, size=size: np.asarray(x)[:size], block)
            moved, log_density, gradient = block.state
            visited = State(state.point + moved @ self.axes.T, log_density, gradient @ unwhiten)
            blocks.append(block._replace(state=visited))
            state = State(*(np.asarray(x)[-1] for x in visited))
            tuning = tuning._replace(step_size=block.step_size[-1])
        return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)

    def _jump(self, state: State, rng: np.random.Generator) -> State:
        """A Metropolis move to the same place relative to another mode's centre."""
        here = int(self.nearest_mode(np.asarray(state.point)))
        there = (here + rng.integers(1, len(self.modes))) % len(self.modes)
        proposal = state.point + self.modes[there].centre - self.modes[here].centre
        # Elsewhere the reverse move could not be proposed.
        if self.nearest_mode(proposal) != there:
            return state
        proposed = self._evaluate(proposal)
        return proposed if -rng.exponential() < proposed.log_density - state.log_density else state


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
