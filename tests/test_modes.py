"""The climb finds modes that the search's candidates do not lead to."""

import numpy as np

import cmdjax
from cmdjax.samplers.run import find_start


def test_a_second_ridge_in_metallicity_is_found(shared):
    """Chains that wandered there spent a third of their time at [Fe/H] +0.2."""
    options = cmdjax.FitOptions()
    prepared = cmdjax.prepare(shared / "clusters/survey/Trumpler_19_data_stars.csv", options)
    modes = find_start(prepared, options, np.random.default_rng(0), lambda *_: None).modes
    poorer, *_, richer = sorted(mode.centre[1] for mode in modes)
    assert poorer < 0 < 0.15 < richer
