"""Where a fit leans on more than its tables hold, and for which stars."""

import jax
import numpy as np
from jaxtyping import Bool, Float, Shaped

from cmdjax.grids import IsochroneGrid, ModelTables
from cmdjax.model.tracks import Kind, Traits
from cmdjax.results.verdict import Finding, Statistics

_MOST_DRAWS = 100
_MOST_IDS = 10
# A star this close to a table's end, as a share of the mass, is on it.
_ROUNDING = 0.995
# Steps between nodes that are too long to trust, and how near a node is near enough.
_WIDE_GAPS, _NEAR_A_NODE = {"log_age": 0.35, "feh": 0.7}, 0.05


def extrapolated(
    traits: Traits, statistics: Statistics, tables: ModelTables, ids: Shaped[np.ndarray, " star"]
) -> tuple[Float[np.ndarray, " star"], list[Finding]]:
    """Each star's chance of lying beyond a table, and a warning for each table."""
    step = -(-np.shape(traits.kind)[1] // _MOST_DRAWS)
    some = jax.tree.map(lambda x: x[:, ::step], traits)
    cluster = {name: float(statistics[name]["mean"] or 0.0) for name in _WIDE_GAPS}
    causes, findings = _beyond(some, cluster, tables), _gap_findings(cluster, tables.isochrones)
    for cause, beyond in causes.items():
        if len(stars := ids[beyond.mean(axis=(0, 1)) > 0.5]):
            more = ", ... (see p_extrapolated)" if len(stars) > _MOST_IDS else ""
            listed = ", ".join(map(str, stars[:_MOST_IDS])) + more
            text = f"{cause}, for {len(stars)} of the stars: {listed}."
            findings.append(Finding(text, False))
    return np.any(list(causes.values()), axis=0).mean(axis=(0, 1)), findings


def _beyond(
    stars: Traits, cluster: dict[str, float], tables: ModelTables
) -> dict[str, Bool[np.ndarray, "chain draw star"]]:
    grid, cooling, atmosphere = tables.isochrones, tables.cooling, tables.atmosphere
    kind, mass, _, log_teff, final, cooled = map(np.asarray, stars[:6])
    rows, columns = _around(grid.feh, cluster["feh"]), _around(grid.log_age, cluster["log_age"])
    first = grid.mass[..., 0] if grid.tabulated_from is None else grid.tabulated_from
    lightest, heaviest = first[rows, columns].max(), grid.mass[rows, 0, -1].max()
    dwarf, parts = kind >= Kind.DA, tables.parts
    coolest, hottest = atmosphere.log_teff_range.T[:, (kind == Kind.DB).astype(int)]
    return {
        f"The isochrones are extrapolated below {lightest:.2f} Msun": (
            ~dwarf & (mass < _ROUNDING * lightest)
        ),
        f"Lifetimes are extrapolated above {heaviest:.2f} Msun": dwarf & (mass > heaviest),
        f"The {parts['ifmr']} initial-final mass relation is extrapolated": (
            dwarf & _outside(mass, *tables.ifmr.mass_range)
        ),
        f"The {parts['wd_cooling']} cooling tracks are extrapolated": (
            _outside(final, *cooling.mass_range)
            | (cooled > np.interp(final, cooling.mass, cooling.oldest))
        ),
        f"The {parts['wd_atmosphere']} atmospheres are extrapolated": (
            dwarf & (_outside(final, *atmosphere.mass_range) | _outside(log_teff, coolest, hottest))
        ),
    }


def _gap_findings(cluster: dict[str, float], grid: IsochroneGrid) -> list[Finding]:
    findings = []
    for name, value in cluster.items():
        nodes = getattr(grid, name)[_around(getattr(grid, name), value)]
        if np.ptp(nodes) > _WIDE_GAPS[name] and np.abs(nodes - value).min() > _NEAR_A_NODE:
            text = (
                f"The models have no isochrone between {name} {nodes[0]:.2f} and {nodes[-1]:.2f}, "
                "where the fit lies. Every star leans on interpolation across that gap."
            )
            findings.append(Finding(text, False))
    return findings


def _around(nodes: Float[np.ndarray, " node"], value: float) -> slice:
    above = int(np.searchsorted(nodes, value))
    return slice(max(above - 1, 0), above + 1)


def _outside(x: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    return (x < low) | (x > high)
