"""What the search starts from: a subsample of the stars, and first guesses at the cluster."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from cmdjax.grids import ModelTables, Phase
from cmdjax.model.names import CLUSTER_PARAMETERS
from cmdjax.model.priors import Parameters, Shape, nuisance_priors
from cmdjax.model.problem import Problem
from cmdjax.model.selection import MAGNITUDE_BINS
from cmdjax.model.stars import Stars
from cmdjax.samplers.evolution import MEMBERS, MOST_GROUPS

_SAMPLE_SIZES = (64, 112)
_ODD_STARS = 10
# In log age, [Fe/H], modulus and A_V: how far a fit of too few populations may lie from each.
_COMPROMISE = np.array([0.1, 0.05, 0.05, 0.03])


def subsample(
    problem: Problem, stars: Stars, among: Int[np.ndarray, " some"], rng: np.random.Generator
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
    chosen = among[np.argsort(-priority[among])[:size]]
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


def first_guesses(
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
        if prior.shape != Shape.UNIFORM:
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


def with_another_population(
    leader: Float[np.ndarray, " gene"],
    fresh: Float[np.ndarray, "island guess 5"],
    own: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, "island guess genes"]:
    """The best fit so far, loosened, and the first ``own`` values of a new population.

    That has the age of a ``fresh`` guess. Half have its other values too, and half the leader's.
    """
    shape = fresh.shape[:2]
    scale = np.concatenate([_COMPROMISE, np.resize(_COMPROMISE[:own], len(leader) - 5)])
    known = leader[:-1] + scale * rng.standard_normal((*shape, len(scale))) * rng.random(
        (*shape, 1)
    )
    new = fresh[..., :own].copy()
    new[:, ::2, 1:] = known[:, ::2, 1:own]
    return np.concatenate([known, new, fresh[..., -1:]], axis=-1)
