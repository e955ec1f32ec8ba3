"""The correlations between a star's errors, as users give them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from cmdjax.errors import InputError

_LEAST_EIGENVALUE = 1e-4


def correlation_matrix(given: Any, names: Sequence[str]) -> Float[np.ndarray, "n n"]:
    """From pairs such as ``{"B,V": 0.6}``, with 0 for the rest, or from a whole matrix."""
    try:
        matrix = _from_pairs(given, names) if isinstance(given, Mapping) else np.array(given, float)
    except InputError:
        raise
    except TypeError, ValueError:
        matrix = np.zeros(0)
    if not (
        matrix.shape == (len(names),) * 2
        and np.allclose(matrix, matrix.T)
        and np.allclose(matrix.diagonal(), 1)
    ):
        raise InputError(
            f"--correlation needs pairs such as {names[0]},{names[1]}=0.5, or a symmetric matrix "
            f"over {', '.join(names)} with 1 on its diagonal; got {given!r}."
        )
    if not np.linalg.eigvalsh(matrix)[0] > _LEAST_EIGENVALUE:
        raise InputError(
            "No errors can have these correlations: their matrix is not positive definite. "
            "Pairs that are not given count as 0."
        )
    return matrix


def _from_pairs(pairs: Mapping[str, float], names: Sequence[str]) -> Float[np.ndarray, "n n"]:
    matrix, done = np.eye(len(names)), set()
    for key, value in pairs.items():
        pair = frozenset(name.strip() for name in str(key).split(","))
        if len(pair) != 2 or not pair <= set(names) or pair in done:
            raise InputError(
                f"--correlation needs each pair once, as two of {', '.join(names)} joined by a "
                f"comma; got {key!r}."
            )
        first, second = map(names.index, pair)
        matrix[first, second] = matrix[second, first] = float(value)
        done.add(pair)
    return matrix
