"""What the model predicts at many points, kept on the device for the stages that read it."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from cmdjax.model.population import Population
from cmdjax.model.rows import segment_traits
from cmdjax.parallel import device_map
from cmdjax.samplers.density import Space, lay_out
from cmdjax.stage import Stage

POINTS = 32


class Predictions(NamedTuple):
    """Populations on a leading axis, of which only so many are ``filled``.

    ``ends`` holds the `Traits` at the start and the end of each segment, and any drift in them.
    """

    populations: Population
    ends: Float[Array, "point end segment trait"]
    filled: Int[ArrayLike, ""]


def in_groups(points: Float[ArrayLike, "*n dim"]) -> list[Float[np.ndarray, "some dim"]]:
    """Points in groups that `predict` takes."""
    flat = np.reshape(points, (-1, np.shape(points)[-1]))
    return np.split(flat, range(POINTS, len(flat), POINTS))


def predict(group: Float[np.ndarray, "some dim"], space: Space) -> Predictions:
    count = np.asarray(len(group))
    populations, ends = _predict(np.resize(group, (POINTS, group.shape[1])), count, space)
    return Predictions(populations, ends, count)


def predict_one(
    point: Float[np.ndarray, " dim"], space: Space
) -> tuple[Population, Float[np.ndarray, "end segment trait"]]:
    """A population and its segments' ends, on the host."""
    return jax.tree.map(lambda x: np.asarray(x)[0].copy(), predict(point[None], space)[:2])


def traits_along(ends: Any, t: Any) -> Any:
    """The traits at positions ``t``, given those at each one's segment's two ends."""
    return ends[0] + t[..., None] * (ends[1] - ends[0])


@Stage
def _predict(
    points: Float[Array, "point dim"], count: Int[Array, ""], space: Space
) -> tuple[Population, Float[Array, "point end segment trait"]]:
    def at(point: Float[Array, " dim"]) -> tuple[Population, Array]:
        population, tracks = lay_out(point, space)
        if space.problem.ingredients.populations == 1:
            return population, segment_traits(tracks)
        return population, jax.numpy.concatenate(jax.vmap(segment_traits)(tracks), axis=1)

    return device_map(at, points, count)
