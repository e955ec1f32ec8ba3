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
