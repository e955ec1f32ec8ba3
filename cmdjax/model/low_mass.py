"""The lower main sequence, without the detail that the models get wrong.

Kinks and ripples slide along the sequence as age and [Fe/H] change. Its stars are so many that
each would steer the fit, or cut the posterior into several modes.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from cmdjax.stellar.interpolation import exp10, small_product
from cmdjax.stellar.isochrone import Track

_BELOW_THE_GRID = (0.55, 0.7, 0.85)
_KINKS_BELOW = 0.6
# The smoothing's width in dex of mass, at the top of that range and at the lightest star.
_KINK_WIDTHS = (0.08, 0.16)
# The atmospheres end near here, and the grids hold colours constant below.
_COOLEST_TRUSTED = 2600.0
_RIPPLES_BELOW = 0.9
_RIPPLE_MAG = 1.0


def smoothed_and_extended(track: Track) -> Track:
    """The M dwarfs by local linear regression in log mass, carried on below the grid's end."""
    low = len(track.mass) // 3
    lighter = track.mass[0] * jnp.array(_BELOW_THE_GRID)
    mass = jnp.concatenate([lighter, track.mass])
    known, wanted = jnp.log10(track.mass[:low]), jnp.log10(mass[: len(lighter) + low, None])

    centre = jnp.maximum(wanted, known[0])
    narrow, wide = _KINK_WIDTHS
    width = narrow + (wide - narrow) * jnp.exp((known[0] - centre) / 0.2)
    trust = 0.51 + 0.49 * jnp.tanh((exp10(track.log_teff[:low]) - _COOLEST_TRUSTED) / 100)
    spacing = jnp.asarray(jnp.gradient(known)) + 1e-6
    near = jnp.exp(-0.5 * ((known - centre) / width) ** 2) * trust * spacing
    near /= near.sum(axis=1, keepdims=True)
    middle = (near * known).sum(axis=1, keepdims=True)
    spread = (near * (known - middle) ** 2).sum(axis=1, keepdims=True) + 1e-8
    weights = near * (1 + (wanted - middle) * (known - middle) / spread)
    smooth = small_product(weights, track.magnitudes[:low])

    heaviest = jnp.minimum(_KINKS_BELOW, track.mass[low - 1])
    share = jnp.clip(3 * (1 - track.mass[:low, None] / heaviest), 0, 1)
    extension, smooth = jnp.split(smooth, [len(lighter)])
    blended = share * smooth + (1 - share) * track.magnitudes[:low]
    return Track(
        mass,
        jnp.concatenate([jnp.diff(lighter, append=track.mass[0]), track.mass_step]),
        jnp.pad(track.log_teff, (len(lighter), 0), mode="edge"),
        jnp.concatenate([extension, blended, track.magnitudes[low:]]),
    )


def smoothed_steps(track: Track, brightness: Float[Array, " node"]) -> Float[Array, " node-1"]:
    """Mass steps that put no ripples in the counts of the lightest stars."""
    middle = (brightness[1:] + brightness[:-1]) / 2
    length = jnp.sqrt(jnp.diff(brightness) ** 2 + 1e-4)
    near = jnp.exp(-0.5 * ((middle[:, None] - middle) / _RIPPLE_MAG) ** 2)
    smooth = length * (near * track.mass_step).sum(axis=1) / (near * length).sum(axis=1)
    # Relative to the last mass too, so that the oldest turn-offs are left as they are.
    heaviest = jnp.minimum(_RIPPLES_BELOW, 0.75 * track.mass[-1])
    share = jnp.clip(5 * (1 - track.mass[1:] / heaviest), 0, 1)
    return track.mass_step + share * (smooth - track.mass_step)
