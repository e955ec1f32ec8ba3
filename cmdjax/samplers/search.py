"""A search of the whole prior for places where the model meets the stars.

Differential evolution runs in each of several ranges of age, on coarse tracks and a subsample
of the stars. The scatter evolves too: it starts wide and anneals as the fit improves.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmdjax.grids import Detail, ModelTables, Phase
from cmdjax.model.likelihood import all_pairs
from cmdjax.model.population import populate
from cmdjax.model.priors import Parameters, nuisance_priors
from cmdjax.model.problem import Problem, Resolution
from cmdjax.model.selection import MAGNITUDE_BINS
from cmdjax.model.stars import Stars
from cmdjax.model.tracks import families
from cmdjax.parallel import thread_map
from cmdjax.samplers.density import CLUSTER_PARAMETERS, free_parameters
from cmdjax.stage import stage

_SAMPLE_SIZES = (64, 112)
_ODD_STARS = 10
_ISLANDS = 16
_MEMBERS = 16
_FIRST_GUESSES = 64
# (islands kept, generations)
_SCHEDULE = ((16, 14), (9, 14), (6, 14))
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
    rough = replace(problem, resolution=resolution, ingredients=ingredients)
    arguments = jax.device_put((rough, sample, nuisances))

    def score(points: Float[np.ndarray, "island member 5"]) -> Float[np.ndarray, "island member"]:
        batches = points.reshape(-1, _MEMBERS, points.shape[-1])
        scores = thread_map(lambda batch: _score(batch, *arguments), batches)
        return np.nan_to_num(np.reshape(scores, points.shape[:2]), nan=-np.inf)

    limits = [[float(problem.priors[name].low), float(problem.priors[name].high)] for name in names]
    bounds = np.tile(np.transpose([*limits, _LOG_SCATTER]), (_ISLANDS, 1, 1))
    edges = np.linspace(limits[0][0], limits[0][1], _ISLANDS + 1)
    bounds[:, 0, 0], bounds[:, 1, 0] = edges[:-1], edges[1:]

    points = np.clip(
        _first_guesses(problem, stars, tables, bounds, rng), bounds[:, :1], bounds[:, 1:]
    )
    points, scores = _best_first(points, score(points))
    points, scores = points[:, :_MEMBERS], scores[:, :_MEMBERS]
    for islands, generations in _SCHEDULE:
        kept = np.argsort(-scores[:, 0])[:islands]
        points, scores, bounds = points[kept], scores[kept], bounds[kept]
        for _ in range(generations):
            trials = _mutate(points, bounds, rng)
            trial_scores = score(trials)
            better = trial_scores > scores
            points[better], scores[better] = trials[better], trial_scores[better]
            points, scores = _best_first(points, scores)
        trials = _migrate(points, bounds, points[scores[:, 0].argmax(), 0])
        trials, trial_scores = _best_first(trials, score(trials))
        points[:, -_MIGRANTS:], scores[:, -_MIGRANTS:] = (
            trials[:, :_MIGRANTS],
            trial_scores[:, :_MIGRANTS],
        )
        points, scores = _best_first(points, scores)

    candidates: list[np.ndarray] = []
    for island in np.argsort(-scores[:, 0]):
        best = points[island, 0]
        is_new = all(abs(best[0] - other[0]) > _SAME_AGE for other in candidates)
        if is_new and scores[island, 0] >= scores.max() - _HOPELESS:
            candidates.append(best)
    free = [names.index(name) for name in free_parameters(problem)]
    return np.array(candidates[:_MOST_CANDIDATES])[:, free]


@stage
def _score(
    points: Float[Array, "member 5"], problem: Problem, stars: Stars, nuisances: Parameters
) -> Float[Array, " member"]:
    names = [name for name in CLUSTER_PARAMETERS if name in problem.priors]

    def log_posterior(point: Float[Array, " 5"]) -> Float[Array, ""]:
        parameters = nuisances | dict(zip(names, point[:-1], strict=True))
        if "modulus_v" in parameters:
            parameters["modulus"] = parameters["modulus_v"] - parameters["a_v"]
        scatter = jnp.exp(point[-1])
        parameters["band_scatter"] = scatter * np.linspace(1.0, 2.0, MAGNITUDE_BINS)
        parameters["grey_scatter"] = jnp.sqrt(scatter) * np.linspace(0.5, 1.0, MAGNITUDE_BINS)
        parameters["a_v_scatter"] = 2 * scatter
        population = populate(families(parameters, problem), parameters, problem)
        log_prior = sum(
            problem.priors[name].distribution().log_prob(parameters[name])
            for name in free_parameters(problem)
        )
        return all_pairs(population, stars, problem.ingredients)[0].sum() + log_prior

    return jax.lax.map(log_posterior, points)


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
    shape = (_ISLANDS, _FIRST_GUESSES)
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


def _best_first(points: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-scores, axis=1)
    return np.take_along_axis(points, order[..., None], 1), np.take_along_axis(scores, order, 1)


def _mutate(
    points: Float[np.ndarray, "island member 5"],
    bounds: Float[np.ndarray, "island 2 5"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "island member 5"]:
    """Step towards one of the island's best, and along the difference between two members."""
    shape = points.shape[:2]
    leader, first, second = (
        np.take_along_axis(points, rng.integers(among, size=shape)[..., None], 1)
        for among in (_MEMBERS // 4, _MEMBERS, _MEMBERS)
    )
    trials = points + rng.uniform(0.4, 1.0, (*shape, 1)) * (leader - points + first - second)
    inside = np.clip(trials, bounds[:, :1], bounds[:, 1:])
    return np.where(trials == inside, trials, (points + inside) / 2)


def _migrate(
    points: Float[np.ndarray, "island member 5"],
    bounds: Float[np.ndarray, "island 2 5"],
    leader: Float[np.ndarray, " 5"],
) -> Float[np.ndarray, "island member 5"]:
    """The best point of all, at ages across every island.

    Where a few stars set the age, this keeps an island from losing by its fit to the rest.
    """
    trials = np.broadcast_to(leader, points.shape).copy()
    trials[..., 0] = np.linspace(bounds[:, 0, 0], bounds[:, 1, 0], _MEMBERS, axis=1)
    return trials
