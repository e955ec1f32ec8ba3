"""The real catalogues in the reference data, and their published parameters."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.table import Table

SHARED = Path(__file__).parents[2] / "shared"
CLUSTERS = SHARED / "clusters"
DR2_FILE = CLUSTERS / "nearby9_gaia_dr2/GaiaHRD_tab1a_DR2xmatch.csv"

_FILES = {
    "hyades": "hyades/Melotte_25_data_stars.csv",
    "coma_ber": "coma_ber/Melotte_111_data_stars.csv",
    "blanco1": "blanco1/Blanco_1_data_stars.csv",
    "pleiades": "pleiades/melotte_22_edr3.csv",
    "praesepe": "praesepe/cantat_gaudain2018.tsv",
    "ngc2516": "ngc2516/cluster.csv",
    "m67": "m67/Dungee_2022_apjac90bet2_mrt.txt",
    "ngc188": "ngc188/NGC_188.phot",
}
_IN_DR2_FILE = {
    **{"hyades": "Hyades", "coma_ber": "ComaBer", "blanco1": "Blanco1", "pleiades": "Pleiades"},
    **{"praesepe": "Praesepe", "ic2391": "IC2391", "ic2602": "IC2602", "ngc2451a": "NGC2451"},
    "alpha_per": "alphaPer",
}
WELL_STUDIED = [*_FILES, *(f"{name}/dr2" for name in _IN_DR2_FILE)]


def survey_names():
    """Sorted. The even places are the half that the priors were developed on."""
    return sorted(pd.read_csv(CLUSTERS / "survey_published.csv")["Cluster"])


def catalog(name):
    """A path or a table that `cmdjax.fit` reads."""
    if name.endswith("/dr2"):
        table = _dr2_table()
        return table[table["Cluster"] == _IN_DR2_FILE[name.removesuffix("/dr2")]]
    return CLUSTERS / _FILES.get(name, f"survey/{name}_data_stars.csv")


def published(name):
    """The median of the published values, NaN where there are none."""
    if name in WELL_STUDIED:
        table = pd.read_csv(CLUSTERS / "published.csv")
        rows = table[table["cluster"] == name.removesuffix("/dr2")]
        values = rows[["log_age", "feh", "dm0", "av"]].median()
    else:
        row = pd.read_csv(CLUSTERS / "survey_published.csv", index_col="Cluster").loc[name]
        values = row["age"], row["FeH"], 5 * np.log10(row["dist"] * 100), row["Av"]
    return dict(zip(("log_age", "feh", "modulus", "a_v"), map(float, values), strict=True))


@cache
def _dr2_table():
    table = Table.read(DR2_FILE)
    # The other rows are neighbours that the cross-match picked up.
    return table[table["Source"] == table["source_id"]]
