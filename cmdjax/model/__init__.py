"""The statistical model: tracks, likelihood, selection, priors and the NumPyro program."""
