"""A star's likelihood by brute force: `cmdjax.magnitudes` on a fine grid of masses, in float64.

Nothing here knows of tracks, segments, whitening or closed forms.
"""

from functools import cache
from typing import NamedTuple

import jax
import numpy as np
from scipy import stats
from scipy.special import logsumexp, ndtr

import cmdjax
from cmdjax.catalog import Catalog, Limits
from cmdjax.model.tracks import Kind

BANDS = ("B", "V", "I")
LIGHTEST, HEAVIEST = 0.1, 8.0
STARS = 64

YOUNG = cmdjax.Cluster(8.47, -0.13, 11.3, 0.4)
OLD = cmdjax.Cluster(9.55, 0.11, 12.2, 0.15)
NO_CUTS = Limits("V", -np.inf, np.inf)
# Each cuts the giants, the main sequence and the white dwarfs.
YOUNG_CUTS = Limits("V", 9.0, 23.2)
OLD_CUTS = Limits("V", 12.0, 25.5)
SHARES = {
    "wd_abundance": 0.6,
    "db_fraction": 0.25,
    "binary_fraction": 0.4,
    "mass_ratio_power": 1.3,
    "field_fraction": 0.1,
}

_BATCH = 4096


class Branch(NamedTuple):
    """Stars of one kind and mass ratio. ``count`` is the number that each mass stands for."""

    kind: Kind
    mass_ratio: float
    mass: np.ndarray
    count: np.ndarray
    light: np.ndarray


def light(mass, cluster, mass_ratio=0.0, helium=False):
    """B, V and I in float64, for any number of stars, through one compiled shape."""
    columns = np.broadcast_arrays(np.atleast_1d(mass), mass_ratio, helium)
    count = len(columns[0])
    padded = [np.pad(x, (0, -count % _BATCH), "edge").reshape(-1, _BATCH) for x in columns]
    cluster = cmdjax.Cluster(*np.array(cluster, float))
    with jax.enable_x64():
        models = cmdjax.load_models("parsec", BANDS)
        batches = [
            np.asarray(cmdjax.magnitudes(m, cluster, models, mass_ratio=q, helium_atmosphere=db))
            for m, q, db in zip(*padded, strict=True)
        ]
    return np.concatenate(batches)[:count]


def imf(mass):
    """Miller and Scalo's dN/dm."""
    return stats.norm.pdf(np.log10(mass), -1.02, 0.67729) / mass


def error_at(magnitude, floor=0.005):
    """S/N 15 at 27 mag, as in von Hippel et al. (2006)."""
    return np.maximum(1.0857 / 15 * 10 ** (0.2 * (magnitude - 27)), floor)


@cache
def mass_grid(cluster, spacing):
    """Midpoints and widths of cells that are under ``spacing`` mag long, and which are dead."""
    edges = np.geomspace(LIGHTEST, HEAVIEST, 2000)
    while True:
        steps = np.diff(light(edges, cluster), axis=0)
        parts = np.clip(np.ceil(np.linalg.norm(steps, axis=1) / spacing), 1, 32).astype(int)
        parts[np.diff(edges) < 1e-11] = 1
        if (parts == 1).all():
            break
        index = np.r_[0, np.cumsum(np.repeat(1 / parts, parts))]
        edges = np.interp(index, np.arange(len(edges)), edges)
    smooth = np.linalg.norm(steps, axis=1) <= spacing
    mass, width = (edges[1:] + edges[:-1])[smooth] / 2, np.diff(edges)[smooth]
    dead = (light(mass, cluster) != light(mass, cluster, helium=True)).any(axis=1)
    return mass, width, np.maximum.accumulate(dead)


def branches(cluster, *, wd_abundance, db_fraction=0.0, companions=(), spacing=0.002):
    """The whole population. ``companions`` pairs mass ratios with their shares of living stars."""
    mass, width, dead = mass_grid(cluster, spacing)
    shares = [(Kind.SINGLE, 0.0, 1 - sum(share for _, share in companions))]
    shares += [(Kind.BINARY, ratio, share) for ratio, share in companions]
    shares += [(Kind.DA, 0.0, wd_abundance * (1 - db_fraction))]
    shares += [(Kind.DB, 0.0, wd_abundance * db_fraction)] * (db_fraction > 0)
    count, result = imf(mass) * width, []
    for kind, ratio, share in shares:
        part = dead if kind >= Kind.DA else ~dead
        magnitudes = light(mass[part], cluster, ratio, kind == Kind.DB)
        result.append(Branch(kind, ratio, mass[part], share * count[part], magnitudes))
    return result


def companions(edges, fraction, power):
    """Bins of mass ratio q, where the share of companions under q is q to that power."""
    return list(zip((edges[1:] + edges[:-1]) / 2, fraction * np.diff(edges**power), strict=True))


def observe(cluster, limits, *, binaries=False, floor=0.005):
    """Stars spread evenly along the sequences, so that many are giants and white dwarfs.

    Every fourth lacks a band, and every sixteenth has V alone.
    """
    rng = np.random.default_rng(5)
    mass = rng.choice(mass_grid(cluster, 0.002)[0], 8 * STARS)
    ratio = binaries * rng.uniform(size=len(mass)) * (rng.uniform(size=len(mass)) < 0.6)
    true = light(mass, cluster, ratio, binaries & (rng.uniform(size=len(mass)) < 0.3))
    errors = error_at(true, floor)
    values = rng.normal(true, errors)
    kept = np.flatnonzero((values[:, 1] > limits.bright) & (values[:, 1] < limits.faint))[:STARS]
    values, errors = values[kept], errors[kept]
    gaps = np.arange(0, STARS, 4)
    values[gaps, gaps % 3] = values[1::16, ::2] = np.nan
    errors[np.isnan(values)] = np.nan
    return Catalog(np.arange(STARS), BANDS, BANDS, np.eye(3), values, errors, limits=limits)


class Posterior(NamedTuple):
    """One star's log likelihood as a member, and the probability of each nearby grid point."""

    log_likelihood: float
    kind: np.ndarray
    mass_ratio: np.ndarray
    mass: np.ndarray
    probability: np.ndarray


def posteriors(catalog, population, floor=0.005):
    """Each star against every grid point within 12 sd of it in its first band."""
    kind, ratio, mass, count = (
        np.concatenate([np.broadcast_to(branch[field], branch.mass.shape) for branch in population])
        for field in range(4)
    )
    points = np.concatenate([branch.light for branch in population])
    v, (_, bright, faint) = points[:, 1], catalog.limits
    selected = count @ (
        ndtr((faint - v) / error_at(v, floor)) - ndtr((bright - v) / error_at(v, floor))
    )

    result = []
    for values, errors in zip(catalog.values, catalog.errors, strict=True):
        seen = np.flatnonzero(np.isfinite(values))
        near = np.flatnonzero(np.abs(points[:, seen[0]] - values[seen[0]]) < 12 * errors[seen[0]])
        noise = stats.multivariate_normal(values[seen], np.diag(errors[seen] ** 2))
        terms = noise.logpdf(points[np.ix_(near, seen)]) + np.log(count[near] / selected)
        total = logsumexp(terms)
        result.append(Posterior(total, kind[near], ratio[near], mass[near], np.exp(terms - total)))
    return result


def assert_below(errors, limit, label):
    """Also prints the worst error, for ``pytest -s``."""
    worst = np.max(np.abs(errors))
    print(f"\n{label}: {worst:.2g} (limit {limit:g})")
    assert worst < limit, f"{label}: {worst:.3g} at index {np.argmax(np.abs(errors))}"
