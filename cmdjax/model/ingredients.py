"""Which parts of the model are switched on."""

from dataclasses import dataclass

import jax


@jax.tree_util.register_static
@dataclass(frozen=True)
class Ingredients:
    """Each combination compiles to its own program."""

    binaries: bool = True
    field: bool = True
    model_error: bool = True
    helium_atmospheres: bool = True
    parallaxes: bool = False
    # Part of the model error, left out only to calibrate the offsets against known clusters.
    scale_errors: bool = True
    # More than one if the stars' ages have a spread.
    age_nodes: int = 1
    populations: int = 1
    own_distances: bool = False
    fitted_correlation: bool = False
    incomplete: bool = False
    fitted_imf: bool = False
    # Whether the catalogue says which stars are white dwarfs.
    labelled: bool = False

    @property
    def age_spread(self) -> bool:
        return self.age_nodes > 1

    @property
    def one_isochrone(self) -> bool:
        return self.age_nodes == self.populations == 1
