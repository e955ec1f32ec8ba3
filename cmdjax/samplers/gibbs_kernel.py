"""The Gibbs sampler of Baines (2008), in which every star has an age of its own.

It reads each star's isochrone from a table of ages, and uses neither cohorts nor pair lists.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from scipy.special import softmax

from cmdjax.model import segment
from cmdjax.model.cohorts import at_ages
from cmdjax.model.likelihood import Explanations, explain
from cmdjax.model.names import SPREAD
from cmdjax.model.noise import directions_of
from cmdjax.model.population import Population, cut_and_count
from cmdjax.model.priors import AgePrior
from cmdjax.model.rows import Segments, segment_traits
from cmdjax.model.stars import Stars
from cmdjax.samplers.density import Space, free_parameters, log_prior, parameters_of, with_values
from cmdjax.samplers.jumps import Jumps
from cmdjax.samplers.predictions import traits_along
from cmdjax.samplers.random_walk import adapt, chance, draw_moves
from cmdjax.samplers.recording import where
from cmdjax.samplers.star_draws import field_traits
from cmdjax.stellar.interpolation import Axis

# The table's ages, in sd from the mean.
_Z = np.linspace(-4.5, 4.5, 25)
# Its kernel is constant in the mean and the sd.
_FLAT = AgePrior(0.0, 0.0, -2.0, 0.0)
_MOST_TRIALS = 1000


class GibbsState(NamedTuple):
    """``z`` is each star's log age, in sd from the mean."""

    point: Any
    z: Any
    parameter_steps: Any
    age_steps: Any


class Sweep(NamedTuple):
    """A draw, the stars that go with it, and the share of parameter moves accepted."""

    point: Float[Array, " dim"]
    traits: Float[Array, "star trait"]
    log_density: Float[Array, ""]
    acceptance: Float[Array, ""]


class _Table(NamedTuple):
    """By age: the segments, their traits, and how many stars are catalogued."""

    population: Population
    ends: Float[Array, "age 2 segment trait"]
    counts: Float[Array, " age"]


class Gibbs(NamedTuple):
    """``directions`` has a row for each parameter's Metropolis move."""

    space: Space
    stars: Stars
    directions: Float[ArrayLike, "dim dim"]
    jumps: Jumps

    def sweep(self, state: GibbsState, gain: ArrayLike, key: Array) -> tuple[GibbsState, Sweep]:
        """Each star's age and mass, the unseen stars, the hyperparameters, then each parameter."""
        for_ages, for_masses, for_hyperparameters, for_parameters = jax.random.split(key, 4)
        table, point = self._table(state.point), state.point
        z, chances = self._move_ages(state, table, for_ages)
        state = state._replace(z=z, age_steps=adapt(state.age_steps, chances, gain))
        traits, member, total = self._draw_masses(z, table, for_masses)
        if "log_age" in free_parameters(self.space.problem):
            state = self._draw_hyperparameters(state, member, table, for_hyperparameters)
        moved, chances = self._move_parameters(state, for_parameters)
        state = state._replace(
            point=moved, parameter_steps=adapt(state.parameter_steps, chances, gain)
        )
        log_density = log_prior(point, self.space) + total.sum() - 0.5 * z @ z
        return state, Sweep(point, traits, log_density, chances.mean())

    def _table(self, point: Float[Array, " dim"]) -> _Table:
        parameters, problem = parameters_of(point, self.space), self.space.problem
        by_age = at_ages(_Z, parameters, problem)
        segments, counts = jax.vmap(lambda x: cut_and_count(x, parameters, problem))(by_age)
        log_count = jnp.log(softmax(-0.5 * _Z**2) @ counts)
        rows = jax.vmap(Segments.packed)(
            segments._replace(log_density=segments.log_density - log_count)
        )
        population = Population(rows, directions_of(parameters, problem), parameters)
        return _Table(population, jax.vmap(segment_traits)(by_age), counts)

    def _explain(self, z: Float[Array, " star"], table: _Table) -> tuple[Array, Explanations]:
        """Each star's log likelihood at its own age, and its parts."""
        rows = _at(z, lambda age: table.population.segments[age]).swapaxes(0, 1)
        ingredients = replace(self.space.problem.ingredients, age_nodes=1)
        found = explain(table.population, rows, self.stars, ingredients)
        return jnp.logaddexp(jax.nn.logsumexp(found.on_segment, axis=0), found.in_field), found

    def _move_ages(self, state: GibbsState, table: _Table, key: Array) -> tuple[Array, Array]:
        """A draw from the prior, then a step. The mass is proposed with the age, from its
        conditional there, so that only the integral over mass enters the ratio."""

        def move(now: tuple[Array, Array], turn: tuple[Array, Array]) -> tuple[Any, Array]:
            (z, total), (kind, (for_step, for_prior)) = now, (turn[0], jax.random.split(turn[1]))
            steps, needed = draw_moves(for_step, len(z))
            options = z, jax.random.normal(for_prior, z.shape), z + state.age_steps * steps
            proposed = jax.lax.select_n(kind, *options)
            found = self._explain(proposed, table)[0]
            gained = found - total + jnp.where(kind == 2, 0.5 * (z * z - proposed**2), 0.0)
            return where(gained > needed, (proposed, found), now), chance(gained)

        # The first turn only evaluates, so that the likelihood is compiled once.
        first = state.z, jnp.full_like(state.z, -jnp.inf)
        (z, _), chances = jax.lax.scan(move, first, (jnp.arange(3), jax.random.split(key, 3)))
        return z, chances[-1]

    def _draw_masses(self, z: Array, table: _Table, key: Array) -> tuple[Array, Array, Array]:
        total, found = self._explain(z, table)
        for_segment, for_position = jax.random.uniform(key, (2, len(z)), minval=1e-7)
        running = jnp.cumsum(jnp.exp(found.on_segment - total), axis=0)
        target = for_segment * (running[-1] + jnp.exp(found.in_field - total))
        chosen, member = (running[:-1] < target).sum(axis=0), target <= running[-1]
        position = jax.tree.map(lambda x: x[chosen, jnp.arange(len(z))], found.position)
        ends = _at(z, lambda age: table.ends[age, :, chosen]).swapaxes(0, 1)
        traits = traits_along(ends, segment.quantile(position, for_position))
        return jnp.where(member[:, None], traits, field_traits(traits)), member, total

    def _draw_hyperparameters(
        self, state: GibbsState, member: Bool[Array, " star"], table: _Table, key: Array
    ) -> GibbsState:
        """The conjugate draw, given every age. It is refused only where the prior differs."""
        for_unseen, for_draw, for_luck = jax.random.split(key, 3)
        problem, parameters = self.space.problem, table.population.parameters
        mean, sd = parameters["log_age"], parameters[SPREAD]
        count, first, second = _powers(state.z).sum(1) + _impute(member, table.counts, for_unseen)
        conjugate = problem.age_prior or _FLAT
        given = count, mean + sd * first / count, sd**2 * (second - first**2 / count)
        drawn = dict(zip(("log_age", SPREAD), conjugate.given(*given).draw(for_draw), strict=True))

        proposed = state._replace(
            point=with_values(state.point, drawn, self.space),
            z=(mean - drawn["log_age"] + sd * state.z) / drawn[SPREAD],
        )
        densities = [problem.priors[name].distribution().log_prob for name in drawn]
        gained = sum(f(drawn[n]) - f(parameters[n]) for f, n in zip(densities, drawn, strict=True))
        inside = jnp.isfinite(proposed.point).all()
        return where(inside & (gained > -jax.random.exponential(for_luck)), proposed, state)

    def _move_parameters(self, state: GibbsState, key: Array) -> tuple[Array, Array]:
        """The ages move with the mean and the sd, which suits the stars that say little of them."""
        count = len(state.point)
        steps, needed = draw_moves(key, count)
        shifts = (state.parameter_steps * steps)[:, None] * self.directions

        def move(index: Int[Array, ""], carry: tuple) -> tuple:
            (point, prior, total), chances = carry
            jump = self.jumps.propose(point, jax.random.fold_in(key, index + 1))
            step = point + (index >= 0) * shifts[index], needed[index]
            proposal, threshold = where(index < count, step, jump)
            new = log_prior(proposal, self.space), self._explain(state.z, self._table(proposal))[0]
            gained = new[0] - prior + (new[1] - total).sum()
            kept = where(gained > threshold, (proposal, *new), carry[0])
            return kept, jnp.where(jnp.arange(count) == index, chance(gained), chances)

        unevaluated = (state.point, jnp.array(-jnp.inf), jnp.zeros_like(state.z)), jnp.zeros(count)
        (point, *_), chances = jax.lax.fori_loop(-1, count + self.jumps.per_draw, move, unevaluated)
        return point, chances


def _at(z: Float[Array, " star"], read: Any) -> Float[Array, "star *rest"]:
    """Interpolate in the table, given what reads each star's entry at an index of age."""
    cell, t = Axis(_Z[0], _Z[1] - _Z[0]).locate(z, len(_Z))
    younger, older = read(cell), read(cell + 1)
    return younger + jnp.clip(t, 0, 1).reshape(-1, *(1,) * (younger.ndim - 1)) * (older - younger)


def _powers(z: Float[Array, " star"]) -> Float[Array, "3 star"]:
    return jnp.stack([jnp.ones_like(z), z, z * z])


def _impute(member: Bool[Array, " star"], counts: Float[Array, " age"], key: Array) -> Array:
    """The unseen stars' number, and their sums of z and of its square.

    For each member, stars are drawn until one is seen. Those that would be lost at any age say
    nothing of age, and are left out.
    """

    def trial(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        done, waiting, sums = carry
        for_age, for_luck = jax.random.split(jax.random.fold_in(key, done))
        z = jax.random.normal(for_age, waiting.shape)
        seen = counts.max() * jax.random.uniform(for_luck, z.shape) < _at(z, counts.__getitem__)
        return done + 1, waiting & ~seen, sums + (_powers(z) * (waiting & ~seen)).sum(axis=1)

    first = jnp.zeros((), int), member, jnp.zeros(3)
    return jax.lax.while_loop(lambda x: x[1].any() & (x[0] < _MOST_TRIALS), trial, first)[2]
