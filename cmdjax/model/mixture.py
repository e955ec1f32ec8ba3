"""Several populations in one catalogue: each one's parameters, their shares and their order."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.linalg import helmert

from cmdjax.model.ingredients import Ingredients
from cmdjax.model.names import of_population
from cmdjax.model.priors import Parameters
from cmdjax.stellar.models import Cluster

# Of the log odds between any two populations.
_SHARE_SD = 1.0
# Weights for `log_order`.
BY_AGE = np.array([100.0, 0.0, 0.0, 0.0])


def shares(z: Float[Array, " population-1"]) -> Parameters:
    """Each population's share of the catalogue's members, from unit normals."""
    logits = (z[:, None] * helmert(len(z) + 1)).sum(axis=0) * _SHARE_SD / math.sqrt(2)
    return {f"share_{index + 1}": x for index, x in enumerate(jax.nn.softmax(logits))}


def log_order(
    parameters: Parameters, weights: Float[ArrayLike, " 4"], ingredients: Ingredients
) -> Float[Array, ""]:
    """A factor that numbers the populations by a weighted sum of their `Cluster` values.

    It is smooth, and averages to 1 over all orders, so it leaves the evidence as it is.
    """
    own = _by_population(parameters, ingredients)
    keys = sum(jnp.asarray(weights)[n] * own[name] for n, name in enumerate(Cluster._fields))
    places = [jax.nn.log_softmax(-jnp.asarray(keys)[n:])[0] for n in range(ingredients.populations)]
    return jnp.stack(places).sum() + math.lgamma(ingredients.populations + 1)


def each_population(
    function: Callable[..., Any], parameters: Parameters, ingredients: Ingredients, *own: Any
) -> Any:
    """Call a function of one population's parameters. With several, results and ``own`` have a
    leading axis."""
    if ingredients.populations == 1:
        return function(parameters, *own)
    return jax.vmap(lambda changed, *rest: function(parameters | changed, *rest))(
        _by_population(parameters, ingredients), *own
    )


def _by_population(parameters: Parameters, ingredients: Ingredients) -> Parameters:
    indices = range(ingredients.populations)
    own = {
        name: [parameters.get(of_population(name, n), parameters[name]) for n in indices]
        for name in Cluster._fields
    }
    own["share"] = [parameters[f"share_{n + 1}"] for n in indices]
    own["population"] = [n + 1.0 for n in indices]
    return {name: jnp.array(values) for name, values in own.items()}
