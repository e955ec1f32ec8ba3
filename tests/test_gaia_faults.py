"""Which of Gaia's BP magnitudes are trusted."""

import numpy as np
import pandas as pd
import pytest

import cmdjax
from cmdjax.model.gaia_faults import allow_for_gaia_faults

# BP, G, RP: a bright M dwarf, a fainter one, a faint one whose BP reads far too bright, and a
# white dwarf as faint.
STARS = [(17.0, 15.2, 13.95), (19.9, 18.1, 16.85), (19.3, 18.9, 17.55), (18.9, 18.9, 18.9)]


@pytest.mark.parametrize(("release", "dropped"), [("dr3", [2]), ("dr2", [1, 2])])
def test_bp_is_dropped_where_it_should_be_faint_however_it_reads(release, dropped):
    table = pd.DataFrame(STARS, columns=["BPmag", "Gmag", "RPmag"])
    values = allow_for_gaia_faults(cmdjax.read_catalog(table, gaia_release=release)).values
    assert np.argwhere(np.isnan(values)).tolist() == [[row, 0] for row in dropped]
