"""What every sampler shares: four chains that start apart and jump between modes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int

from cmdjax.parallel import thread_map
from cmdjax.samplers.density import Space
from cmdjax.samplers.modes import Mode
from cmdjax.samplers.pairs import Listing, PairFinder
from cmdjax.samplers.recording import BLOCK

CHAINS = 4
DIVERGENT_LIMIT = 0.01
# In log likelihood: how much what the pair list leaves out may vary over the posterior.
PAIR_ERROR_LIMIT = 0.3
_START_INFLATION = 1.5
_COVER_INFLATION = 1.3
_COVER_POINTS = 16
_JUMPS_PER_BLOCK = 2

Tree = TypeVar("Tree")


class Start(NamedTuple):
    """Where the search has left off."""

    modes: list[Mode]
    space: Space
    finder: PairFinder


class History(NamedTuple):
    """A run of draws. ``statistics`` has ArviZ's names; ``n_steps`` counts evaluations.

    ``place`` comes from the samplers with latent masses, and ``gradient`` from those that use it.
    """

    point: Float[np.ndarray, "*draw dim"]
    statistics: dict[str, Float[np.ndarray, "*draw"]]
    place: Float[np.ndarray, "*draw star"] | None = None
    gradient: Float[np.ndarray, "*draw dim"] | None = None

    @property
    def diverges(self) -> bool:
        return bool(np.mean(self.statistics.get("diverging", 0)) > DIVERGENT_LIMIT)


def join(runs: Sequence[Tree], axis: int) -> Tree:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis), *runs)


class Chains(ABC):
    """A sampler. Each chain's state has a ``point`` and a ``log_density``, and whatever else it
    needs. Only the samplers that integrate the masses out have a pair ``listing``."""

    name: str
    listing: Listing | None = None
    # Whether no number of draws would help.
    stuck = False
    notes: tuple[str, ...] = ()
    draws_between_jumps = 1
    states: list[Any]

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        self.start, self.rng = start, rng
        self.modes, self.space, self.finder = start
        self.free = np.size(self.space.softness)
        self.axes = self.modes[0].axes
        self.thoroughness = 1.0
        self.points = np.concatenate(
            [self.modes[n % len(self.modes)].draw(1, rng, _START_INFLATION) for n in range(CHAINS)]
        )

    @abstractmethod
    def warm_up(self) -> None:
        """Adapt. Nothing adapts after this returns."""

    def successor(self, history: History, pair_error: float) -> "Chains | None":
        """Warmed-up chains to run afresh, if a fault in this run is one that they can mend."""
        return None

    def evidence(self) -> tuple[float, float] | None:
        """The log of the integral of the density sampled, and its standard error."""
        return None

    def first_draws(self, ess: int) -> int:
        """How many draws of each chain to make before judging them."""
        return 100

    def advance(self, count: int, gain: float = 0.0) -> History:
        """Move every chain, adapting at the rate ``gain``. Leading axes are chain and draw."""
        streams = self.rng.spawn(CHAINS)
        runs = thread_map(
            lambda chain: self._run(self.states[chain], count, gain, streams[chain]), range(CHAINS)
        )
        self.states = [state for state, _ in runs]
        history = jax.tree.map(lambda *chains: np.stack(chains), *(run for _, run in runs))
        self.points = history.point[:, -1]
        return history

    def nearest_mode(self, points: Float[np.ndarray, "*n dim"]) -> Int[np.ndarray, "*n"]:
        return np.argmin([mode.distance(points, self.free) for mode in self.modes], axis=0)

    def landmarks(
        self, points: Float[np.ndarray, "n dim"]
    ) -> tuple[Float[np.ndarray, "some dim"], Float[np.ndarray, "extreme dim"]]:
        """Some of the points at random, and the extremes of each cluster parameter."""
        cluster = points[:, : self.free]
        extremes = np.concatenate([cluster.argmin(axis=0), cluster.argmax(axis=0)])
        return points[self.rng.integers(len(points), size=_COVER_POINTS)], points[extremes]

    def territory(self, history: History | None = None) -> Float[np.ndarray, "some dim"]:
        """Points that span the posterior, going by ``history`` or else by the modes' shapes."""
        if history is None:
            spread = [mode.draw(_COVER_POINTS // 2, self.rng) for mode in self.modes]
        else:
            points, offsets = np.concatenate(history.point), self.offsets(history)
            spread = list(self.landmarks(points + (_COVER_INFLATION - 1) * offsets))
        return np.concatenate([*spread, [mode.centre for mode in self.modes], self.points])

    def offsets(self, history: History) -> Float[np.ndarray, "n dim"]:
        """Each draw, less the centre of its mode."""
        points = np.concatenate(history.point)
        return points - np.array([mode.centre for mode in self.modes])[self.nearest_mode(points)]

    def _block(self, state: Any, count: int, gain: float, seed: np.ndarray) -> tuple[Any, History]:
        """One chain's next ``count`` draws, at most `BLOCK`."""
        raise NotImplementedError

    def _moved(self, state: Any, point: Float[np.ndarray, " dim"]) -> Any:
        """The state with its point replaced, and its density evaluated there."""
        raise NotImplementedError

    def _run(
        self, state: Any, count: int, gain: float, rng: np.random.Generator
    ) -> tuple[Any, History]:
        jumps = _JUMPS_PER_BLOCK * (len(self.modes) > 1)
        stride = self.draws_between_jumps if jumps else BLOCK
        blocks = []
        for done in range(0, count, stride):
            seed = rng.integers(2**32, size=2, dtype=np.uint32)
            state, block = self._block(state, min(stride, count - done), gain, seed)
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
