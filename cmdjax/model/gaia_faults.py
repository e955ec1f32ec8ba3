"""Known faults of Gaia's photometry that its formal errors leave out (Riello et al. 2021)."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.ndimage import median_filter

from cmdjax.catalog import Catalog

# Transits under a flux threshold are discarded, which biases BP bright beyond these magnitudes.
# DR2 also subtracts too little background (Evans et al. 2018).
_FAINTEST_BP = {("G_BP", "G", "G_RP"): 20.3, ("G_BP_DR2", "G_DR2", "G_RP_DR2"): 19.5}
# G - RP, and the BP - G that goes with it, along PARSEC's main sequence.
_USUAL_COLOURS = ((0.0, 0.65, 0.93, 1.18, 1.41), (0.0, 0.48, 0.88, 1.49, 2.49))
# EDR3's BP and RP zero points less G's: together, those two fluxes nearly equal G's.
_ZERO_POINTS = (-0.349, -0.939)
_NEIGHBOURS = 25
_ORDINARY_SCATTER = 0.003
_SIGNIFICANT = 2.0
# G follows from BP and RP to a millimagnitude, which no model matches. Taken at face value,
# that one relation would outweigh the whole colour-magnitude diagram.
_REDUNDANT_G = 0.05


def allow_for_gaia_faults(catalog: Catalog) -> Catalog:
    """The same stars, without their faintest BP magnitudes and with wider errors where blended."""
    values, errors, notes = catalog.values.copy(), catalog.errors.copy(), catalog.notes
    for triple, faintest in _FAINTEST_BP.items():
        if not set(triple) <= set(catalog.measurements):
            continue
        columns = np.array([catalog.measurements.index(band) for band in triple])
        rows = np.flatnonzero(np.isfinite(values[:, columns]).all(axis=1))
        cells = np.ix_(rows, columns)
        if len(rows) >= _NEIGHBOURS:
            errors[cells] = _blended_errors(values[cells], errors[cells])
        blue, green, red = values[cells].T
        # A cut on the measured BP alone would keep the very values that are most biased.
        expected = green + np.interp(green - red, *_USUAL_COLOURS)
        biased = rows[np.maximum(blue, expected) > faintest]
        redundant = np.setdiff1d(rows, biased)
        errors[redundant, columns[1]] = np.hypot(errors[redundant, columns[1]], _REDUNDANT_G)
        values[biased, columns[0]] = errors[biased, columns[0]] = np.nan
        if len(biased):
            notes += (f"Not used: {len(biased)} biased values of {triple[0]} past {faintest}.",)
    return replace(catalog, values=values, errors=errors, notes=notes)


def _blended_errors(
    values: Float[np.ndarray, "star 3"], errors: Float[np.ndarray, "star 3"]
) -> Float[np.ndarray, "star 3"]:
    """BP and RP collect light from neighbours that G resolves. Such a star is no less a member,
    but its magnitudes are uncertain by about as much as they disagree."""
    blue, green, red = values.T
    fluxes = 10 ** (-0.4 * (np.transpose([blue - green, red - green]) - _ZERO_POINTS))
    excess = _unusual(2.5 * np.log10(fluxes.sum(axis=1)), blue - red)
    shares = np.insert(fluxes / fluxes.sum(axis=1, keepdims=True), 1, 1.0, axis=1)
    expected = ((shares * errors) ** 2).sum(axis=1) + _ORDINARY_SCATTER**2
    return np.sqrt(errors**2 + np.maximum(excess**2 - _SIGNIFICANT**2 * expected, 0)[:, None])


def _unusual(excess: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """The excess, less that of stars of similar colour."""
    order = np.lexsort((excess, colour))
    usual = np.empty_like(excess)
    usual[order] = median_filter(excess[order], _NEIGHBOURS, mode="nearest")
    return excess - usual
