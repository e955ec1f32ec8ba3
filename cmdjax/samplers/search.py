"""A search of the whole prior for places where the model meets the stars.

Differential evolution runs in each of several ranges of age, on coarse tracks and a subsample
of the stars. The scatter evolves too: it starts wide and anneals as the fit improves.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from cmdjax.grids import Detail, ModelTables, Phase
from cmdjax.model.priors import Parameters, nuisance_priors
from cmdjax.model.problem import Problem, Resolution, on_device
from cmdjax.model.selection import MAGNITUDE_BINS
from cmdjax.model.stars import Stars
from cmdjax.parallel import thread_map
from cmdjax.samplers.density import CLUSTER_PARAMETERS, free_parameters
from cmdjax.samplers.evolution import (
    GENERATIONS,
    MEMBERS,
    MOST_GROUPS,
    Island,
    Landscape,
    Newcomers,
    evolve,
)
from cmdjax.samplers.seeds import new_seed

_SAMPLE_SIZES = (64, 112)
_ODD_STARS = 10
_FEWEST_ISLANDS, _MOST_ISLANDS = 4, 16
_ISLAND_WIDTH = 0.22
# The share of the islands that goes into each round.
_SCHEDULE = (1, 9 / 16, 6 / 16)
_MIGRANTS = 3
_LOG_SCATTER = np.log([0.004, 0.5])
# Islands this far below the best, or this close in log age to a better one, are not followed up.
_HOPELESS = 10.0
_SAME_AGE = 0.1
_MOST_CANDIDATES = 4


def search(
    problem: Problem, stars: Stars, tables: ModelTables, rng: np.random.Generator
) -> Float[np.ndarray, "candidate free"]:
    """Promising values of the free cluster parameters, the best first."""
    names = [name for name in CLUSTER_PARAMETERS if name in problem.priors]
    sample, nuisances = _subsample(problem, stars, rng)
    ingredients = replace(
        problem.ingredients, field=True, model_error=True, helium_atmospheres=False
    )
    resolution = Resolution.of(tables.isochrones, Detail.SEARCH)
    rough = on_device(replace(problem, resolution=resolution, ingredients=ingredients))
    landscape = Landscape(rough, sample, nuisances)

    def advance(
        islands: list[Island], newcomers: list[Newcomers], generations: int
    ) -> list[Island]:
        """The best island first."""
        tasks = [(new_seed(rng), *pair) for pair in zip(islands, newcomers, strict=True)]
        evolved = thread_map(lambda task: evolve(*task, generations, landscape), tasks)
        return sorted(evolved, key=lambda island: -island.scores[0])

    bounds = _island_bounds(problem, names)
    guesses = _first_guesses(problem, stars, tables, bounds, rng)
    guesses = np.clip(guesses, bounds[:, :1], bounds[:, 1:]).reshape(-1, MOST_GROUPS, MEMBERS, 5)
    islands = [
        Island(points[0], np.full(MEMBERS, -np.inf), box)
        for points, box in zip(guesses, bounds, strict=True)
    ]
    newcomers = [Newcomers(points, MOST_GROUPS, MEMBERS) for points in guesses]
    for share in _SCHEDULE:
        kept = max(round(share * len(bounds)), _FEWEST_ISLANDS - 1)
        islands = advance(islands[:kept], newcomers[:kept], GENERATIONS)
        islands = advance(islands, [_migrants(x, islands[0].points[0]) for x in islands], 0)
        newcomers = [x._replace(groups=0) for x in newcomers]

    candidates: list[np.ndarray] = []
    for island in islands:
        best = island.points[0].astype(float)
        is_new = all(abs(best[0] - other[0]) > _SAME_AGE for other in candidates)
        if is_new and island.scores[0] >= islands[0].scores[0] - _HOPELESS:
            candidates.append(best)
    free = [names.index(name) for name in free_parameters(problem)]
    return np.array(candidates[:_MOST_CANDIDATES])[:, free]


def _island_bounds(problem: Problem, names: list[str]) -> Float[np.ndarray, "island 2 5"]:
    """The priors' ranges, cut into slices of age."""
    limits = [[float(problem.priors[name].low), float(problem.priors[name].high)] for name in names]
    youngest, oldest = limits[0]
    count = np.clip(np.ceil((oldest - youngest) / _ISLAND_WIDTH), _FEWEST_ISLANDS, _MOST_ISLANDS)
    edges = np.linspace(youngest, oldest, int(count) + 1)
    bounds = np.tile(np.transpose([*limits, _LOG_SCATTER]), (len(edges) - 1, 1, 1))
    bounds[:, 0, 0], bounds[:, 1, 0] = edges[:-1], edges[1:]
    return bounds


def _subsample(
    problem: Problem, stars: Stars, rng: np.random.Generator
) -> tuple[Stars, Parameters]:
    """Stars that favour the sparse magnitudes, and nuisance parameters that allow for that."""
    bins = np.asarray(stars.magnitude_bin)
    counts = np.bincount(bins, minlength=MAGNITUDE_BINS)
    weights = (0.05 + np.asarray(stars.membership)) / counts[bins] ** 1.2
    priority = np.log(weights) + rng.gumbel(size=len(bins))
    if not problem.ingredients.field:
        # With no field to blame, the oddest stars are the rare members that set the age.
        priority[np.argsort(stars.log_field)[:_ODD_STARS]] = np.inf
    size = _SAMPLE_SIZES[len(bins) > _SAMPLE_SIZES[0]]
    chosen = np.argsort(-priority)[:size]
    sample = stars.take(np.resize(chosen, size))
    # A small catalogue is padded with stars that show nothing and belong to the field.
    real = np.arange(size) < len(chosen)
    sample = sample._replace(
        seen=sample.seen * real,
        membership=np.where(problem.ingredients.field, sample.membership, 1.0) * real,
        log_field=sample.log_field * real,
    )

    priors = nuisance_priors(
        replace(problem.ingredients, field=True, model_error=True, scale_errors=False)
    )
    nuisances: Parameters = {name: np.asarray(prior.median) for name, prior in priors.items()}
    kept = (np.bincount(bins[chosen], minlength=MAGNITUDE_BINS) + 1) / (counts + 1)
    nuisances["mass_function_steps"] = np.diff(np.log(kept))
    nuisances["offset"] = np.asarray(problem.offset_prior.mean) * problem.ingredients.model_error
    nuisances["parallax_zero_point"] = np.asarray(problem.parallax_zero_point)[0]
    return sample, nuisances


def _first_guesses(
    problem: Problem,
    stars: Stars,
    tables: ModelTables,
    bounds: Float[np.ndarray, "island 2 5"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "island guess 5"]:
    """Draws from the prior, most moved in distance to put the main sequence on a typical star."""
    shape = (len(bounds), MOST_GROUPS * MEMBERS)
    points = rng.uniform(bounds[:, :1], bounds[:, 1:], (*shape, 5))
    points[..., 3] *= rng.uniform(size=shape) ** 3
    points[..., 4] = rng.uniform(np.log(0.02), np.log(0.15), shape)
    for column, name in enumerate(n for n in CLUSTER_PARAMETERS if n in problem.priors):
        prior = problem.priors[name]
        if prior.shape != "uniform":
            draws = float(prior.centre) + float(prior.width) * rng.standard_t(2, shape)
            points[..., column] = np.clip(draws, float(prior.low), float(prior.high))

    grid, dust = tables.isochrones, tables.extinction
    projection, bands = np.asarray(problem.projection), problem.models.bands
    age, feh = (
        np.abs(points[..., column, None] - nodes).argmin(axis=-1)
        for column, nodes in enumerate((grid.log_age, grid.feh))
    )
    dwarfs = grid.magnitudes[:, :, grid.phase == Phase.MAIN_SEQUENCE]
    light = dwarfs[..., [grid.bands.index(band) for band in bands]][feh, age]
    ratio = np.median(dust.ratio, axis=0)[[dust.bands.index(band) for band in bands]]
    a_v = points[..., 3]
    predicted = (light + a_v[..., None, None] * ratio) @ projection.T

    # The typical star is the median of the middle third in brightness.
    middle = np.array_split(np.argsort(stars.brightness), 3)[1]
    values = np.ma.masked_array(stars.values, np.asarray(stars.seen) == 0)[:, middle]
    typical = np.ma.median(values, axis=1)
    seen = ~np.ma.getmaskarray(typical)
    gap, grey = (typical.data - predicted)[..., seen], projection.sum(axis=1)[seen]
    modulus = gap @ grey / max(grey @ grey, 1)
    mismatch = ((gap - modulus[..., None] * grey) ** 2).sum(axis=-1)
    modulus = np.take_along_axis(modulus, mismatch.argmin(axis=-1)[..., None], -1)[..., 0]

    if problem.ingredients.parallaxes:
        parallax = np.median(np.asarray(stars.parallax)[np.asarray(stars.has_parallax) > 0])
        modulus[:, ::2] = 10 - 5 * np.log10(max(parallax, 0.01))
    moved = rng.uniform(size=shape) < 0.8
    points[moved, 2] = (modulus + a_v * ("modulus_v" in problem.priors))[moved]
    return points


def _migrants(island: Island, leader: Float[np.ndarray, " 5"]) -> Newcomers:
    """The best point of all, at ages across the island.

    Where a few stars set the age, this keeps an island from losing by its fit to the rest.
    """
    points = np.tile(leader, (MOST_GROUPS, MEMBERS, 1))
    points[..., 0] = np.linspace(island.bounds[0, 0], island.bounds[1, 0], MEMBERS)
    return Newcomers(points, 1, _MIGRANTS)
