"""Climbing from the search's candidates to the posterior's modes, and measuring their shape."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize

from cmdjax.model.likelihood import PairList
from cmdjax.model.names import WD_AGE, plain_name
from cmdjax.model.problem import Problem
from cmdjax.parallel import thread_map
from cmdjax.samplers import scatter
from cmdjax.samplers.density import (
    Space,
    dimension,
    free_parameters,
    nuisance_slices,
    parameters_at,
    value_and_gradient,
)
from cmdjax.samplers.pairs import PairFinder

_FIRST_WIDTH = 0.02
_FIRST_NUISANCE_WIDTH = 0.3
# No direction is much wider than a unit normal prior, however flat it seems.
_WIDEST = 1.2
# Of `band_scatter`, in mag.
_SCATTER_LEVELS = (0.15, 0.04)
_MOST_ROUNDS = 12
_SETTLED_GAIN = 0.5
# On a rippled peak, the axes never settle.
_MOST_IDLE_ROUNDS = 4
# Modes closer than this many sd are one, and those this far below the best have no weight.
_SAME_MODE = 2.5
_WEIGHTLESS = 6.0
MOST_MODES = 4
_AGE_HOPS = (-0.25, -0.12, 0.12, 0.25)
_HOPS = {"log_age": _AGE_HOPS, "feh": (-0.2, 0.2), WD_AGE: _AGE_HOPS}
# From these a free climb falls straight back, before the others have followed to a new ridge.
_HELD_HOPS = {"feh": (-0.3, 0.3)}
_LONGEST_HELD_HOP_SD = 20.0
_MOST_HOPS = 6
# The way to a large catalogue's best mode is found on a sample of its stars.
_MANY_STARS, _SAMPLED_STARS = 5000, 2000

# The log posterior and its gradient, at a point.
Gradient = Callable[[Any, Space, PairList], tuple[Any, Any]]
_Surface = Callable[[np.ndarray], tuple[Any, Any]]


class Mode(NamedTuple):
    """A Gaussian approximation: ``centre + axes @ unit normals``."""

    centre: Float[np.ndarray, " dim"]
    axes: Float[np.ndarray, "dim dim"]
    log_peak: float = -np.inf

    def draw(
        self, count: int, rng: np.random.Generator, inflation: float = 1.0
    ) -> Float[np.ndarray, "count dim"]:
        return (
            self.centre + inflation * rng.standard_normal((count, len(self.centre))) @ self.axes.T
        )

    def precision(self, free: int) -> Float[np.ndarray, "free free"]:
        """Of the ``free`` cluster parameters alone."""
        return np.linalg.inv(self.axes[:free] @ self.axes[:free].T)

    def distance(self, point: Float[np.ndarray, " dim"], free: int) -> float:
        """From the centre, in sd of the cluster parameters."""
        offset = (point - self.centre)[:free]
        return np.sqrt(offset @ self.precision(free) @ offset)


class _Terrain(NamedTuple):
    space: Space
    finder: PairFinder
    gradient: Gradient

    def near(self, points: list[np.ndarray]) -> _Surface:
        """The log posterior and its gradient, on a pair list that covers these points."""
        pairs = self.finder.cover(np.array(points), self.space).pairs
        return lambda point: self.gradient(point, self.space, pairs)


def find_modes(
    candidates: Float[np.ndarray, "candidate free"],
    problem: Problem,
    finder: PairFinder,
    rng: np.random.Generator,
    gradient: Gradient = value_and_gradient,
    rivals: int = 0,
) -> tuple[list[Mode], Space]:
    """The distinct modes that may hold weight, the highest first, and coordinates that suit it.

    The first candidate and its ``rivals`` are climbed afresh, and the rest from the best of them.
    """
    free = candidates.shape[1]
    widths = np.full(dimension(problem), _FIRST_NUISANCE_WIDTH)
    widths[:free] = _FIRST_WIDTH
    terrain = _Terrain(Space(problem, jax.device_put(widths[:free] / 4)), finder, gradient)
    if finder.count > _MANY_STARS:
        terrain = terrain._replace(finder=finder.sample(_SAMPLED_STARS, rng))

    fresh = np.pad(candidates[: 1 + rivals], ((0, 0), (0, len(widths) - free)))
    if rivals:
        fresh = np.array(thread_map(lambda start: _anneal(start, widths, terrain), fresh))
    climbed = [_climb(Mode(start, np.diag(widths)), terrain, rng) for start in fresh]
    first, *others = sorted(climbed, key=lambda mode: -mode.log_peak)
    first, terrain = _softened(first, terrain, rng)
    starts = [*(mode.centre for mode in others), *candidates[1 + rivals :]]
    modes = _hop(first, starts, terrain, rng)
    if terrain.finder is not finder:
        terrain = terrain._replace(finder=finder)
        first, terrain = _softened(_climb(modes[0], terrain, rng), terrain, rng)
        # Modes that lie close together are one in the sample.
        modes = _hop(first, [mode.centre for mode in modes[1:]], terrain, rng)
    # Jumps between modes are accepted only if their centres are precise.
    polished = thread_map(lambda mode: _slide(mode, terrain), modes[1 : MOST_MODES + 1])
    return _distinct([modes[0], *polished], free)[:MOST_MODES], terrain.space


def more_modes(
    points: Float[np.ndarray, "n dim"],
    modes: list[Mode],
    space: Space,
    finder: PairFinder,
    rng: np.random.Generator,
    gradient: Gradient,
) -> list[Mode]:
    """These modes, and any new ones above the points."""
    return _explore(list(points), modes, _Terrain(space, finder, gradient), rng)[:MOST_MODES]


def _softened(mode: Mode, terrain: _Terrain, rng: np.random.Generator) -> tuple[Mode, _Terrain]:
    """Near a bound, the posterior is closest to Gaussian when the bend is as wide as it is."""
    problem = terrain.space.problem
    for _ in range(2):
        values = parameters_at(mode.draw(200, rng), terrain.space)
        spread = np.maximum([values[name].std() for name in free_parameters(problem)], 1e-4)
        if (np.abs(np.log2(spread / np.asarray(terrain.space.softness))) < 1).all():
            break
        terrain = terrain._replace(space=Space(problem, jax.device_put(spread)))
        mode = _climb(mode, terrain, rng)
    return mode, terrain


def _hop(
    first: Mode,
    starts: list[Float[np.ndarray, " leading"]],
    terrain: _Terrain,
    rng: np.random.Generator,
) -> list[Mode]:
    """Explore the starts and the best mode's neighbours, for as long as that finds a better one."""
    modes = [first]
    for _ in range(_MOST_HOPS):
        best = modes[0]
        neighbours = [*_neighbours(best, terrain.space.problem), *_held_neighbours(best, terrain)]
        modes, starts = _explore([*starts, *neighbours], modes, terrain, rng), []
        if modes[0].log_peak < best.log_peak + 1:
            break
    return modes


def _neighbours(mode: Mode, problem: Problem) -> list[Float[np.ndarray, " free"]]:
    """Other ages and metallicities along the mode's ridge, where the grid's ripples hide modes."""
    names = free_parameters(problem)
    precision = np.linalg.inv(mode.axes @ mode.axes.T)
    ridges = np.linalg.inv(precision[: len(names), : len(names)])
    return [
        mode.centre[: len(names)] + hop * ridges[index] / ridges[index, index]
        for index, name in enumerate(names)
        for hop in _HOPS.get(plain_name(name), ())
        if problem.priors[name].low < mode.centre[index] + hop < problem.priors[name].high
    ]


def _held_neighbours(mode: Mode, terrain: _Terrain) -> list[Float[np.ndarray, " dim"]]:
    """The best points with one loosely known parameter held at a distant value."""
    problem, starts = terrain.space.problem, []
    for index, name in enumerate(free_parameters(problem)):
        prior, sd = problem.priors[name], np.linalg.norm(mode.axes[index])
        along = mode.axes @ mode.axes[index] / sd
        across = mode.axes - np.outer(along, mode.axes[index] / sd)
        for hop in _HELD_HOPS.get(plain_name(name), ()):
            inside = np.clip(mode.centre[index] + hop, float(prior.low), float(prior.high))
            if _SAME_MODE < abs(steps := (inside - mode.centre[index]) / sd) < _LONGEST_HELD_HOP_SD:
                starts.append(Mode(mode.centre + steps * along, across))
    return thread_map(lambda start: _slide(start, terrain).centre, starts)


def _explore(
    starts: list[Float[np.ndarray, " leading"]],
    modes: list[Mode],
    terrain: _Terrain,
    rng: np.random.Generator,
) -> list[Mode]:
    """Add the modes above the starts, if they turn out new and high."""
    best, free = modes[0], np.size(terrain.space.softness)

    def slide_from(start: np.ndarray) -> Mode:
        return _slide(
            best._replace(centre=np.concatenate([start, best.centre[len(start) :]])), terrain
        )

    for found in sorted(thread_map(slide_from, starts), key=lambda mode: -mode.log_peak):
        if not _redundant(found, modes, free, _WEIGHTLESS + 2):
            # The best mode's axes serve the lesser ones, which only need a centre.
            if found.log_peak > modes[0].log_peak + 1:
                found = _climb(found, terrain, rng)
            modes = _distinct([*modes, found], free)
    return modes


def _distinct(modes: list[Mode], free: int) -> list[Mode]:
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.log_peak):
        if not kept or not _redundant(mode, kept, free, _WEIGHTLESS):
            kept.append(mode)
    return kept


def _redundant(mode: Mode, others: list[Mode], free: int, margin: float) -> bool:
    return any(
        mode.log_peak < other.log_peak - margin
        or (mode.log_peak < other.log_peak + 1 and other.distance(mode.centre, free) < _SAME_MODE)
        for other in others
    )


def _climb(mode: Mode, terrain: _Terrain, rng: np.random.Generator) -> Mode:
    """Alternate between listing pairs, measuring curvature and quasi-Newton steps.

    A list understates the density away from where it was made, so every round is uphill.
    """
    idle = 0
    for _ in range(_MOST_ROUNDS):
        surface = terrain.near([mode.centre, *mode.draw(2, rng)])
        axes, reshaped = _measure_axes(mode, surface)
        mode, gain = _ascend(mode._replace(axes=axes), surface)
        idle = idle + 1 if gain < _SETTLED_GAIN else 0
        if (idle and not reshaped) or idle == _MOST_IDLE_ROUNDS:
            break
    return mode


def _anneal(
    start: Float[np.ndarray, " dim"], widths: Float[np.ndarray, " dim"], terrain: _Terrain
) -> Float[np.ndarray, " dim"]:
    """Let the offsets reach the stars under a wide scatter, before the field can claim them."""
    slices, widths = nuisance_slices(terrain.space.problem), widths.copy()
    for name in slices.keys() & {*scatter.SITES, "field_fraction", "mass_function_steps"}:
        widths[slices[name]] = 0
    for level in _SCATTER_LEVELS:
        start = start.copy()
        for name, value in zip(scatter.SITES, scatter.coordinates_of(level), strict=True):
            start[slices[name]] = value
        start = _slide(Mode(start, np.diag(widths)), terrain).centre
    return start


def _slide(mode: Mode, terrain: _Terrain) -> Mode:
    """Climb with the axes that the mode came with."""
    for _ in range(_MOST_ROUNDS // 3):
        mode, gain = _ascend(mode, terrain.near([mode.centre]))
        if gain < 6 * _SETTLED_GAIN:
            break
    return mode


def _measure_axes(mode: Mode, surface: _Surface) -> tuple[Float[np.ndarray, "dim dim"], bool]:
    """New axes from the gradient's change over one sd, and whether they differ much from the old.

    The Hessian at a point feels every corner of the tracks, and may not even be definite.
    """
    probes = mode.centre + np.concatenate([mode.axes.T, -mode.axes.T])
    gradients = thread_map(lambda point: surface(point)[1], probes)
    ahead, behind = np.split(np.array(gradients, float), 2)
    curvature = (behind - ahead) @ mode.axes / 2
    stiffness, turn = np.linalg.eigh((curvature + curvature.T) / 2)
    stiffness = np.maximum(np.abs(stiffness), 0.1)
    axes, widths, _ = np.linalg.svd(mode.axes @ turn / np.sqrt(stiffness))
    axes *= np.minimum(widths, _WIDEST)
    change = np.linalg.svd(np.linalg.solve(mode.axes, axes), compute_uv=False)
    return axes, bool(np.abs(np.log2(change)).max() > 1)


def _ascend(mode: Mode, surface: _Surface) -> tuple[Mode, float]:
    def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = jax.device_get(surface(mode.centre + mode.axes @ step))
        return -float(value), -gradient @ mode.axes

    still = np.zeros_like(mode.centre)
    options = {"maxfun": 40, "gtol": 0.05, "maxls": 8}
    found = minimize(cost, still, jac=True, method="L-BFGS-B", options=options)
    gain = cost(still)[0] - found.fun
    return Mode(mode.centre + mode.axes @ found.x, mode.axes, -found.fun), gain
