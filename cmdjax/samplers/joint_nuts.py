"""``joint-nuts``: No-U-Turn chains on `joint_model`, whose tracks change between trajectories."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cmdjax.model.latent import Placed, place_centred
from cmdjax.model.program import joint_model
from cmdjax.model.ruler import smooth_ruler
from cmdjax.model.stars import Stars
from cmdjax.samplers.chains import History, Start
from cmdjax.samplers.density import Space, lay_out, log_density
from cmdjax.samplers.hamiltonian import HamiltonianChains
from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.recording import record, recorded, where
from cmdjax.samplers.seeds import Seed
from cmdjax.samplers.track_choices import TrackChoices, list_choices
from cmdjax.samplers.trajectory import State, Tuning, times, transition
from cmdjax.stage import Stage

_TRACK_MOVES = 2


class _Chain(NamedTuple):
    point: Any
    z: Any
    track: Any
    step_size: Any


class _Target(NamedTuple):
    space: Space
    stars: Stars
    choices: TrackChoices


class JointNutsChains(HamiltonianChains):
    name = "joint-nuts"

    def __init__(self, start: Start, rng: np.random.Generator) -> None:
        super().__init__(start, rng)
        self._cover(self.territory())
        track = self.target.choices.likeliest()
        step_size = np.float64((len(self.axes) + len(track)) ** -0.25)
        self.states = [
            _Chain(point, np.zeros(len(track)), track, step_size) for point in self.points
        ]

    def _cover(self, points: Float[np.ndarray, "n dim"]) -> None:
        self.target = _Target(self.space, *list_choices(points, self.space, self.finder))

    def _block(self, state: _Chain, count: int, gain: float, seed: Seed) -> tuple[_Chain, History]:
        last, block = _joint_block(seed, state, count, self._tuning(gain), self.jumps, self.target)
        history = recorded(block, count)
        gradients = self._unwhitened(history.gradient)
        return jax.device_get(last), history._replace(gradient=gradients)


def _log_density(
    point: Float[Array, " dim"], z: Float[Array, " star"], track: Int[Array, " star"], on: _Target
) -> Float[Array, ""]:
    assignment = on.choices.assignment(track)
    return log_density(joint_model, point, on.space, on.stars, assignment, mass_z=z)


def _change_tracks(chain: _Chain, on: _Target, key: Array) -> tuple[Int[Array, " star"], Placed]:
    """Metropolis moves that keep each latent, and so the star's mass relative to its best fit."""
    population, tracks = lay_out(chain.point, on.space)
    setting = population, smooth_ruler(tracks), on.stars, on.space.problem.ingredients

    def move(index: Array, now: tuple[Array, Placed]) -> tuple[Array, Placed]:
        # The first pass only evaluates the present tracks, which spares compiling that twice.
        track, needed = on.choices.propose(now[0], jax.random.fold_in(key, index))
        track = jnp.where(index == 0, now[0], track)
        placed = place_centred(chain.z, on.choices.assignment(track), *setting)
        accepted = (index == 0) | (placed.log_density - now[1].log_density > needed)
        return where(accepted, (track, placed), now)

    unknown = Placed(chain.z, chain.z, chain.z, chain.z > 0)
    moves = _TRACK_MOVES if on.space.problem.ingredients.binaries else 1
    return jax.lax.fori_loop(0, 1 + moves, move, (chain.track, unknown))


@Stage
def _joint_block(
    seed: Seed, first: _Chain, count: Int[Array, ""], tuning: Tuning, jumps: Jumps, on: _Target
) -> tuple[_Chain, History]:
    """Its gradients are along the axes."""
    size = len(first.point)

    def step(chain: _Chain, key: Array) -> tuple[_Chain, History]:
        def unpack(moved: Float[Array, " dim+star"]) -> tuple[Array, Array]:
            return chain.point + times(tuning.axes, moved[:size]), moved[size:]

        for_tracks, for_trajectory, for_jumps = jax.random.split(key, 3)
        track, placed = _change_tracks(chain, on, for_tracks)
        whitened = jax.jit(jax.value_and_grad(lambda x: _log_density(*unpack(x), track, on)))
        here = jnp.concatenate([jnp.zeros(size), chain.z])
        start = State(here, *whitened(here))
        end, statistics = transition(whitened, start, chain.step_size, tuning, for_trajectory)
        point, z = unpack(end.point)
        point = jumps.make(
            lambda x: _log_density(x, z, track, on), point, end.log_density, for_jumps
        )
        # The draw is taken between the two moves, where every star's place is known.
        statistics |= {"lp": start.log_density, "n_steps": statistics["n_steps"] + 1}
        draw = History(chain.point, statistics, placed.place, start.gradient[:size])  # type: ignore[arg-type]
        return _Chain(point, z, track, statistics["step_size"]), draw

    return record(step, first, count, seed)
