"""The blocked Metropolis kernel of von Hippel et al. (2006), section 3.1."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from numpyro.infer.mcmc import MCMCKernel

from cmdjax.model.latent import Placed, place
from cmdjax.model.population import Population
from cmdjax.model.ruler import Ruler, mass_ruler
from cmdjax.model.stars import Stars
from cmdjax.samplers.density import Space, lay_out, log_prior
from cmdjax.samplers.random_walk import FIRST_STEP, adapt, chance, draw_moves
from cmdjax.samplers.recording import where
from cmdjax.samplers.track_choices import TrackChoices, of_track

# Finite, so that a star that starts off its track can still be compared with a better place.
_OFF_TRACK = 1e6


class Decorrelation(NamedTuple):
    """Equation 12: a star's mass is ``centre + slopes @ regressors + width * z``.

    Two changes of variable remove what is not linear in age: an ``evolved`` star's mass counts
    from the heaviest star alive, and white dwarfs are measured ``by_cooling``. Each parameter
    moves along its row of ``directions``.
    """

    origin: Float[ArrayLike, " free"]
    centre: Float[ArrayLike, "star track"]
    slopes: Float[ArrayLike, "star track term"]
    width: Float[ArrayLike, "star track"]
    evolved: Float[ArrayLike, "star track"]
    directions: Float[ArrayLike, "dim dim"]
    by_cooling: Bool[ArrayLike, ""]


def regressors(offset: Any) -> Float[Array, "*n term"]:
    """The cluster's parameters less their origin, and the square and cube of the first, the age."""
    age = offset[..., :1]
    return jnp.concatenate([offset, age**2, age**3], axis=-1)


class MetropolisState(NamedTuple):
    """``acceptance`` is the last sweep's, over the parameters."""

    point: Any
    z: Any
    track: Any
    parameter_steps: Any
    mass_steps: Any
    log_density: Any
    place: Any
    acceptance: Any
    rng_key: Any


class BlockedMetropolis(MCMCKernel):
    """One sweep moves all masses at once, then all tracks, then each parameter in turn.

    Its one model argument is the gain with which step sizes adapt; it is valid when that is 0.
    """

    sample_field = "point"
    default_fields = ("point", "place")

    def __init__(
        self, space: Space, stars: Stars, choices: TrackChoices, decorrelation: Decorrelation
    ) -> None:
        self.space, self.stars = space, stars
        self.choices, self.decorrelation = choices, decorrelation

    def init(
        self,
        rng_key: Any,
        num_warmup: int,
        init_params: Float[np.ndarray, " dim"],
        model_args: tuple = (),
        model_kwargs: dict | None = None,
    ) -> MetropolisState:
        track = self.choices.likeliest()
        zero, zeros = np.zeros(()), np.zeros(len(track))
        steps = np.full(len(init_params), FIRST_STEP), np.full(len(track), FIRST_STEP)
        return MetropolisState(init_params, zeros, track, *steps, zero, zeros, zero, rng_key)

    def sample(
        self, state: MetropolisState, model_args: tuple = (), model_kwargs: dict | None = None
    ) -> MetropolisState:
        gain = model_args[0] if model_args else 0.0
        key, for_parameters, for_masses, for_tracks = jax.random.split(state.rng_key, 4)
        setting = self._lay_out(state.point)
        now = log_prior(state.point, self.space), self._place(state.z, state.track, *setting)

        z, placed, chances = self._move_masses(state, now[1], setting, for_masses)
        track, placed = self._move_tracks(z, state.track, placed, setting, for_tracks)
        state = state._replace(z=z, track=track, mass_steps=adapt(state.mass_steps, chances, gain))
        (point, prior, placed), chances = self._move_parameters(
            state, (now[0], placed), for_parameters
        )
        return state._replace(
            point=point,
            parameter_steps=adapt(state.parameter_steps, chances, gain),
            log_density=prior + placed.log_density.sum(),
            place=placed.place,
            acceptance=chances.mean(),
            rng_key=key,
        )

    def evaluate(self, point: Array, state: MetropolisState) -> tuple[Float[Array, ""], Placed]:
        """The log prior and the stars, at a point."""
        placed = self._place(state.z, state.track, *self._lay_out(point))
        return log_prior(point, self.space), placed

    def _lay_out(self, point: Float[Array, " dim"]) -> tuple[Array, Population, Ruler]:
        population, tracks = lay_out(point, self.space)
        return point, population, mass_ruler(tracks, self.decorrelation.by_cooling)

    def _place(
        self,
        z: Float[Array, " star"],
        track: Int[Array, " star"],
        point: Float[Array, " dim"],
        population: Population,
        ruler: Ruler,
    ) -> Placed:
        origin, *tables, _, _ = self.decorrelation
        centre, slopes, width, evolved = (of_track(table, track) for table in tables)
        centre += (slopes * regressors(point[: np.size(origin)] - origin)).sum(axis=1)
        frame = centre + (1 - evolved) * ruler.start[0], width
        ingredients = self.space.problem.ingredients
        placed = place(z, track, frame, population, ruler, self.stars, ingredients)
        off_track = -_OFF_TRACK - z * z
        return placed._replace(log_density=jnp.where(placed.inside, placed.log_density, off_track))

    def _move_masses(
        self, state: MetropolisState, placed: Placed, setting: tuple, key: Array
    ) -> tuple[Float[Array, " star"], Placed, Float[Array, " star"]]:
        steps, needed = draw_moves(key, len(state.z))
        z = state.z + state.mass_steps * steps
        proposed = self._place(z, state.track, *setting)
        gained = proposed.log_density - placed.log_density
        z, placed = where(gained > needed, (z, proposed), (state.z, placed))
        return z, placed, chance(gained)

    def _move_tracks(
        self, z: Array, track: Array, placed: Placed, setting: tuple, key: Array
    ) -> tuple[Int[Array, " star"], Placed]:
        other, needed = self.choices.propose(track, key)
        proposed = self._place(z, other, *setting)
        accepted = proposed.log_density - placed.log_density > needed
        return where(accepted, (other, proposed), (track, placed))

    def _move_parameters(
        self, state: MetropolisState, now: tuple[Array, Placed], key: Array
    ) -> tuple[tuple[Array, Array, Placed], Float[Array, " dim"]]:
        def move(old: tuple, draw: tuple[Array, Array]) -> tuple[tuple, Array]:
            shift, needed = draw
            point = old[0] + shift
            prior, placed = self.evaluate(point, state)
            # Star by star, so that float32 does not round the difference of two large sums.
            gained = prior - old[1] + (placed.log_density - old[2].log_density).sum()
            return where(gained > needed, (point, prior, placed), old), chance(gained)

        steps, needed = draw_moves(key, len(state.point))
        shifts = (state.parameter_steps * steps)[:, None] * self.decorrelation.directions
        return jax.lax.scan(move, (state.point, *now), (shifts, needed))
