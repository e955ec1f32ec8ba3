"""Initial mass functions, as tables of the log of dN/dm. Their scale is arbitrary."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

LOG_MASS = np.linspace(-2.0, 2.6, 1151)
_LN_MASS = np.log(10) * LOG_MASS
_NO_STARS = 1e-12

Table = Float[np.ndarray, " log_mass"]


def _lognormal(centre: float, width: float, until: float = np.inf, alpha: float = 0.0) -> Table:
    """Normal in log10(mass), and continued by a power law above ``until``."""
    below = np.minimum(LOG_MASS, np.log10(until))
    bell = -0.5 * ((below - np.log10(centre)) / width) ** 2 - np.log(10) * below
    return bell - alpha * np.log(10) * (LOG_MASS - below)


def _power_laws(alphas: Sequence[float], breaks: Sequence[float]) -> Table:
    beyond = np.maximum(_LN_MASS[:, None] - np.log(breaks), 0)
    return -alphas[0] * _LN_MASS - beyond @ np.diff(alphas)


def from_function(density: Callable[[np.ndarray], np.ndarray]) -> Table:
    values = np.broadcast_to(density(10**LOG_MASS), LOG_MASS.shape)
    values = values / values[LOG_MASS > -1].max()
    return np.log(np.where(values < 0, np.nan, np.maximum(values, _NO_STARS)))


_MILLER_SCALO, _CHABRIER = "Miller & Scalo 1979, ApJS 41, 513", "Chabrier 2003, PASP 115, 763"
# Each with its reference.
IMFS: dict[str, tuple[Table, str]] = {
    "miller-scalo": (_lognormal(10**-1.02, 0.67729), _MILLER_SCALO),
    "miller-scalo-power": (_power_laws((1.25, 2.0, 2.3, 3.3), (1, 2, 10)), _MILLER_SCALO),
    "kroupa": (_power_laws((0.3, 1.3, 2.3), (0.08, 0.5)), "Kroupa 2001, MNRAS 322, 231"),
    "chabrier-2003-single": (_lognormal(0.079, 0.69, 1, 2.3), _CHABRIER),
    "chabrier-2003-system": (_lognormal(0.22, 0.57, 1, 2.3), _CHABRIER),
    "chabrier-2005": (_lognormal(0.2, 0.55, 1, 2.35), "Chabrier 2005, ASSL 327, 41"),
    "chabrier-2014": (
        _lognormal(0.18, (np.log10(11) / (1.35 * np.log(10))) ** 0.5, 1.98, 2.35),
        "Chabrier, Hennebelle & Charlot 2014, ApJ 796, 75",
    ),
}
