"""Chains that take small steps, and so need jumps to pass between modes."""

from abc import abstractmethod
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from cmdjax.parallel import thread_map
from cmdjax.samplers.chains import CHAINS, Chains, History, join, stack
from cmdjax.samplers.recording import BLOCK
from cmdjax.samplers.seeds import Seed, new_seed

# (draws, step-size gain); the directions are learnt again after all but the last.
_BURN_IN = ((30, 0.3), (60, 0.1), (60, 0.1), (30, 0.05))
# The modes' own curvature counts as this many draws for each dimension.
_MEMORY = 15


class WalkingChains(Chains):
    def advance(self, count: int, gain: float = 0.0) -> History:
        streams = self.rng.spawn(CHAINS)
        runs = thread_map(
            lambda chain: self._run(self.states[chain], count, gain, streams[chain]), range(CHAINS)
        )
        self.states = [state for state, _ in runs]
        history = stack([run for _, run in runs])
        self.points = history.point[:, -1]
        return history

    @abstractmethod
    def _block(self, state: Any, count: int, gain: float, seed: Seed) -> tuple[Any, History]:
        """One chain's next ``count`` draws, in one call of a stage."""

    def _run(
        self, state: Any, count: int, gain: float, rng: np.random.Generator
    ) -> tuple[Any, History]:
        # NUTS records its jumps as steps of the block.
        stride, blocks = BLOCK // (1 + self.jumps.per_draw), []
        for done in range(0, count, stride):
            state, block = self._block(state, min(stride, count - done), gain, new_seed(rng))
            blocks.append(block)
        return state, join(blocks, 0)


class StagedChains(WalkingChains):
    """Metropolis chains, which learn their directions between the stages of a burn-in."""

    def warm_up(self) -> None:
        history = None
        for count, gain in _BURN_IN:
            if history is not None:
                self._learn(jax.tree.map(lambda x: x[:, 5:], history))
            history = self.advance(count, gain)

    def _learn(self, history: History) -> None:
        offsets, memory = self.offsets(history), _MEMORY * len(self.axes)
        scatter = memory * self.axes @ self.axes.T + offsets.T @ offsets
        self.axes = np.linalg.cholesky(scatter / (memory + len(offsets)))

    def _directions(self, decorrelate: bool) -> Float[np.ndarray, "dim dim"]:
        """A row for each parameter. With decorrelation, those after it move along."""
        covariance = self.axes @ self.axes.T
        if decorrelate:
            return np.linalg.cholesky(covariance).T
        return np.diag(np.diag(np.linalg.inv(covariance)) ** -0.5)
