"""A fit as the tables that singlePopMcmc, sampleMass and sampleWDMass write."""

import numpy as np
import pandas as pd

from cmdjax.grids.ifmr import PIVOT
from cmdjax.model.names import WD_AGE
from cmdjax.results.fit import Fit

_POSTERIOR_STAGE = 3
_NO_MASS = 99.99
_MOST_LINES = 500_000
_COLUMNS = {
    **{"log_age": "logAge", "feh": "FeH", "modulus_v": "modulus", "a_v": "absorption"},
    **{"carbon_fraction": "carbonicity", "ifmr_intercept": "IFMRconst", "ifmr_slope": "IFMRlin"},
    **{"ifmr_curvature": "IFMRquad", "ifmr_slope_above": "IFMRquad"},
}
_EVEN_IF_FIXED = ("feh", "modulus_v", "a_v")


def chain(fit: Fit, in_parallax: bool, ifmr_pivot: float) -> pd.DataFrame:
    """The chains, one after another."""
    posterior = fit.groups["posterior"]
    table = pd.DataFrame(
        {
            column: posterior[name].values.ravel()
            for name, column in _COLUMNS.items()
            if name in _EVEN_IF_FIXED or (name in posterior and np.ptp(posterior[name].values) > 0)
        }
    )
    if in_parallax:
        table["modulus"] = 10 ** (-1 - posterior["modulus"].values.ravel() / 5)
        table = table.rename(columns={"modulus": "parallax"})
    if "IFMRconst" in table:
        table["IFMRconst"] += (ifmr_pivot - PIVOT) * table["IFMRlin"]
    log_posterior = fit.groups["sample_stats"]["lp"].values.ravel()
    return table.assign(logPost=log_posterior, stage=_POSTERIOR_STAGE)


def masses(fit: Fit) -> pd.DataFrame:
    """A draw in which a star is no member has BASE-9's mark for no mass."""
    posterior, stars = fit.groups["posterior"], fit.groups["stars"]
    rows = np.flatnonzero(stars["p_member"].notnull())
    columns = {
        "mass": np.nan_to_num(posterior["mass"].values[..., rows], nan=_NO_MASS),
        "massRatio": np.nan_to_num(posterior["mass_ratio"].values[..., rows]),
        "membership": stars["p_member"].values[rows],
    }
    return _long(fit, rows, columns)


def white_dwarfs(fit: Fit) -> pd.DataFrame:
    """Only the draws in which a star is a white dwarf of the cluster."""
    posterior, dwarfs = fit.groups["posterior"], fit.groups["white_dwarfs"]
    rows, cooling = dwarfs["white_dwarf"].values, dwarfs["log_cooling_age"].values.astype(float)
    log_age = posterior[WD_AGE if WD_AGE in posterior else "log_age"].values[..., None]
    log_age = log_age + np.asarray(posterior.get("log_age_error", 0.0))[..., None]
    columns = {
        "mass": posterior["mass"].values[..., rows],
        "clustMembr": fit.groups["stars"]["p_member"].values[rows],
        "precLogAge": np.log10(np.maximum(10**log_age - 10**cooling, 1.0)),
        "coolLogAge": cooling,
        "logTeff": dwarfs["log_teff"].values,
        "logg": np.asarray(dwarfs.get("log_g", np.nan)),
    }
    return _long(fit, rows, columns).dropna(subset="coolLogAge")


def _long(fit: Fit, rows: np.ndarray, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A line for each star at each row of the chain, or at every so many rows if they are many."""
    shape = fit.groups["posterior"]["log_age"].shape
    iteration = np.arange(np.prod(shape)).reshape(*shape, 1)
    labels = {"iteration": iteration, "starId": fit.groups["stars"]["id"].values[rows]}
    step = max(-(-iteration.size * len(rows) // _MOST_LINES), 1)
    return pd.DataFrame(
        {
            name: np.broadcast_to(x, (*shape, len(rows)))[:, ::step].ravel()
            for name, x in (labels | columns).items()
        }
    )
