"""Chains that take small steps, and so need jumps to pass between modes."""

from abc import abstractmethod
from typing import Any

import numpy as np
from jaxtyping import Float

from cmdjax.parallel import thread_map
from cmdjax.samplers.chains import CHAINS, Chains, History, join, stack
from cmdjax.samplers.recording import BLOCK
from cmdjax.samplers.seeds import Seed, new_seed

_JUMPS_PER_DRAW = 2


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
        """One chain's next ``count`` draws, at most `BLOCK`."""

    @abstractmethod
    def _moved(self, state: Any, point: Float[np.ndarray, " dim"]) -> Any:
        """The state with its point replaced, and its density evaluated there."""

    def _run(
        self, state: Any, count: int, gain: float, rng: np.random.Generator
    ) -> tuple[Any, History]:
        jumps = _JUMPS_PER_DRAW * (len(self.modes) > 1)
        stride = 1 if jumps else BLOCK
        blocks = []
        for done in range(0, count, stride):
            state, block = self._block(state, min(stride, count - done), gain, new_seed(rng))
            blocks.append(block)
            for _ in range(jumps):
                state = self._jump(state, rng)
        return state, join(blocks, 0)

    def _jump(self, state: Any, rng: np.random.Generator) -> Any:
        """A Metropolis move to the same place relative to another mode's centre."""
        here = int(self.nearest_mode(np.asarray(state.point)))
        there = (here + rng.integers(1, len(self.modes))) % len(self.modes)
        proposal = state.point + self.modes[there].centre - self.modes[here].centre
        # Elsewhere the reverse move could not be proposed.
        if self.nearest_mode(proposal) != there:
            return state
        proposed = self._moved(state, proposal)
        return proposed if -rng.exponential() < proposed.log_density - state.log_density else state
