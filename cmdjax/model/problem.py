"""Everything that a fit holds constant, apart from the stars."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from cmdjax.grids import Detail, IsochroneGrid
from cmdjax.model.completeness import Completeness
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.offset import OffsetPrior, giant_share
from cmdjax.model.priors import AgePrior, JointNormal, Prior
from cmdjax.model.selection import Selection
from cmdjax.stellar.imf import Pareto
from cmdjax.stellar.models import Models
from cmdjax.stellar.white_dwarf import FULL_NODES


class _Counts(NamedTuple):
    white_dwarf_nodes: int
    mass_ratios: int


_COUNTS = {
    Detail.SEARCH: _Counts(16, 2),
    Detail.COARSE: _Counts(48, 6),
    Detail.FULL: _Counts(FULL_NODES, 32),
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Resolution:
    """How finely the tracks are drawn: which EEPs, which mass ratios, how many white dwarfs."""

    eeps: Int[ArrayLike, " node"]
    giant_share: Float[ArrayLike, " node"]
    mass_ratio_edges: Float[ArrayLike, " ratio+1"]
    white_dwarf_nodes: int = field(metadata={"static": True})

    @classmethod
    def of(cls, grid: IsochroneGrid, detail: Detail) -> Resolution:
        eeps = np.flatnonzero(grid.detail <= detail)
        counts = _COUNTS[detail]
        # Bins narrow towards equal masses, where a companion changes the light fastest.
        edges = np.linspace(0, 1, counts.mass_ratios + 1) ** 0.6
        return cls(eeps, giant_share(grid.phase)[eeps], edges, counts.white_dwarf_nodes)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """A pytree. ``priors`` has log_age, feh, a_v, and one of modulus and modulus_v; then those of
    further populations, any spread in age, the white dwarfs' own age and any physics.
    ``order`` weighs the key that numbers populations.
    With a spread and model error, stars with masses ``pooled_below`` a limit share one cohort.
    """

    models: Models
    resolution: Resolution
    projection: Float[ArrayLike, "measurement band"]
    selection: Selection
    priors: dict[str, Prior]
    offset_prior: OffsetPrior
    parallax_zero_point: Float[ArrayLike, " 2"]
    ingredients: Ingredients = field(metadata={"static": True})
    age_prior: AgePrior | None = None
    ifmr_prior: JointNormal | None = None
    pareto: Pareto | None = None
    correlation: Float[ArrayLike, "measurement measurement"] | None = None
    completeness: Completeness | None = None
    order: Float[ArrayLike, " 4"] | None = None
    pooled_below: float = 0.0


def on_device(problem: Problem) -> Problem:
    """The models are there already, and stay one object, which a batch's clusters then share."""
    return replace(jax.device_put(problem), models=problem.models)
