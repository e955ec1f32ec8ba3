"""Chains that take small steps, and so need jumps to pass between modes."""

from abc import abstractmethod
from typing import Any

import numpy as np

from cmdjax.parallel import thread_map
from cmdjax.samplers.chains import CHAINS, Chains, History, join, stack
from cmdjax.samplers.recording import BLOCK
from cmdjax.samplers.seeds import Seed, new_seed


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
