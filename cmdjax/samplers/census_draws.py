"""Draws of the number of unseen members, and of the cluster's total mass."""

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from cmdjax.model.census import Unseen, present_mass, unseen
from cmdjax.model.tracks import Kind, Traits
from cmdjax.parallel import device_map, thread_map
from cmdjax.samplers.density import Space, parameters_of
from cmdjax.samplers.predictions import POINTS, in_groups
from cmdjax.stage import Stage


def draw_census(
    points: Float[np.ndarray, "*n dim"], traits: Traits, space: Space, rng: np.random.Generator
) -> dict[str, Float[np.ndarray, "*n"]]:
    """Under a prior of 1/N on the number of members, the unseen are negative binomial."""
    populations = np.arange(1, space.problem.ingredients.populations + 1)

    def at(group: Float[np.ndarray, "some dim"]) -> np.ndarray:
        found = _unseen(np.resize(group, (POINTS, group.shape[1])), np.asarray(len(group)), space)
        return np.array(jax.device_get(found), float)[:, : len(group)]

    shape = (len(Unseen._fields), *points.shape[:-1], len(populations))
    chance, mean, square = np.concatenate(thread_map(at, in_groups(points)), axis=1).reshape(shape)
    member = np.asarray(traits.kind) != Kind.FIELD
    number = member if traits.population is None else np.round(traits.population)
    seen = np.stack([np.sum(number == n, axis=-1) for n in populations], axis=-1)
    count = rng.negative_binomial(np.maximum(seen, 1e-9), np.clip(chance, 1e-9, 1))
    # The sum of their masses has this gamma's mean and variance.
    scale = np.maximum(square / mean - mean, 1e-6)
    lost = rng.gamma(count * mean / scale, scale).sum(axis=-1)
    weighed = np.sum(present_mass(traits), axis=-1, where=member, dtype=float)
    return {"unseen_stars": count.sum(axis=-1).astype(float), "total_mass": weighed + lost}


@Stage
def _unseen(points: Float[Array, "point dim"], count: Int[Array, ""], space: Space) -> Unseen:
    return device_map(lambda x: unseen(parameters_of(x, space), space.problem), points, count)
