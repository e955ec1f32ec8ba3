"""Whether a fit can be trusted, and what its user should know."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr

from cmdjax.model.names import SPREAD, WD_AGE, WD_PHYSICS, cluster_names, plain_name
from cmdjax.model.problem import Problem
from cmdjax.model.stars import Stars
from cmdjax.samplers.chains import PAIR_ERROR_LIMIT
from cmdjax.samplers.cohort_check import COHORT_ERROR_LIMIT
from cmdjax.samplers.diagnostics import r_hat
from cmdjax.samplers.draws import Draws
from cmdjax.samplers.run import HIDDEN_R_HAT_LIMIT, R_HAT_LIMIT, hidden_r_hat

Statistics = dict[str, dict[str, float | None]]

_MASS_R_HAT_LIMIT = 1.1
_NOTABLE_MODE = 0.02
_CLEAR_OF_MAIN = 2.0
# In sd from the mean: 1 for a posterior that decays from a bound, 1.3 half-normal, 1.7 flat.
_NEAR_EDGE = 2.0
_PRESSED_ON_EDGE = 1.15
_NOTABLY_OUTSIDE = 0.05
_FEWEST_MEMBERS = 0.5
# A star this much likelier in log density as an outlier is not described by the model.
_MISFIT = 15.0
_MOST_MISFITS = 0.1


class Finding(NamedTuple):
    """A fit with any ``fatal`` finding has not converged."""

    text: str
    fatal: bool


def sampling_findings(draws: Draws, statistics: Statistics, ess: int) -> list[Finding]:
    """R-hat, ESS, divergences, the pair list, and further modes."""
    findings = [Finding(note, False) for note in draws.chains.notes]
    for name in cluster_names(statistics):
        size, disagreement = statistics[name]["ess_bulk"], statistics[name]["r_hat"]
        if disagreement is not None and disagreement > R_HAT_LIMIT:
            text = f"The chains disagree on {name}: R-hat is {disagreement:.3f}."
            findings.append(Finding(text, True))
        if size is not None and size < ess:
            findings.append(Finding(f"The ESS of {name} is {size:.0f}, short of {ess}.", True))
    if not (worst := hidden_r_hat(draws.history)) <= HIDDEN_R_HAT_LIMIT:
        text = f"The chains disagree on the model's other parameters: R-hat reaches {worst:.3f}."
        findings.append(Finding(text, True))

    diverging = draws.history.statistics.get("diverging", np.zeros(0))
    if diverging.any():
        text = f"{diverging.sum()} of {diverging.size} transitions diverged."
        findings.append(Finding(text, draws.history.diverges))
    if not draws.check.error <= PAIR_ERROR_LIMIT:
        text = (
            f"The fast likelihood departs from the full sum by {draws.check.error:.2g} in its log."
        )
        findings.append(Finding(text, True))
    if not draws.cohort_error <= COHORT_ERROR_LIMIT:
        text = (
            f"The fit still depends on the number of age nodes, by {draws.cohort_error:.2g} sd. "
            "The errors are too small for so wide a spread."
        )
        findings.append(Finding(text, True))

    return findings + _further_modes(draws)


def mass_findings(draws: Draws, mass: Float[np.ndarray, "chain draw star"]) -> list[Finding]:
    """Whether the chains agree on each mass. Exact draws, given the cluster, always do."""
    if draws.chains.listing:
        return []
    members = mass[..., np.isfinite(mass).mean(axis=(0, 1)) > 0.5]
    filled = np.where(np.isnan(members), np.nanmedian(members, axis=(0, 1)), members)
    disputed = sum(r_hat(x) > _MASS_R_HAT_LIMIT for x in np.moveaxis(filled, -1, 0))
    text = f"The chains disagree on {disputed} of the stars' masses. Use --sampler nuts."
    return [Finding(text, True)] if disputed else []


def _further_modes(draws: Draws) -> list[Finding]:
    """Modes with weight that stand clear of the main one, not ripples within it."""
    weights = np.bincount(draws.mode.ravel()) / draws.mode.size
    names = cluster_names(draws.parameters)
    values = np.stack([draws.parameters[name] for name in names], axis=-1)
    main, findings = values[draws.mode == weights.argmax()], []
    for mode in np.flatnonzero(weights >= _NOTABLE_MODE):
        centre = values[draws.mode == mode].mean(axis=0)
        if (np.abs(centre - main.mean(axis=0)) > _CLEAR_OF_MAIN * main.std(axis=0) + 1e-6).any():
            place = ", ".join(f"{name} {x:.2f}" for name, x in zip(names, centre, strict=True))
            text = f"A second mode holds {weights[mode]:.0%} of the posterior, at {place}."
            findings.append(Finding(text, False))
    return findings


def edge_findings(
    draws: Draws, problem: Problem, ranges: dict[str, tuple[float, float]]
) -> list[Finding]:
    """Posteriors that end at a limit of the models or of a prior, and not because of the data."""
    findings = []
    for name, prior in problem.priors.items():
        values = draws.parameters[name]
        if np.ptp(values) == 0:
            continue
        # No extinction and no spread are physical limits, and many clusters lie on them.
        edges = [prior.high] if plain_name(name) in ("a_v", SPREAD) else [prior.low, prior.high]
        for edge in edges:
            distance = abs(values.mean() - edge) / values.std()
            if distance < _NEAR_EDGE and np.abs(values - edge).min() < 0.1 * values.std():
                of_models = edge in ranges.get(plain_name(name), ())
                owner = "the models' range" if of_models else "its prior"
                text = f"The posterior of {name} runs into the edge of {owner}, at {edge:.4g}."
                findings.append(Finding(text, of_models and distance < _PRESSED_ON_EDGE))
    if problem.ingredients.age_spread:
        findings += _spread_findings(draws.parameters, *ranges["log_age"])
    return findings


def _spread_findings(parameters: dict[str, np.ndarray], low: float, high: float) -> list[Finding]:
    ages = [parameters[name] for name in cluster_names(parameters) if plain_name(name) == "log_age"]
    beyond = max(
        ndtr(np.maximum(low - x, x - high) / (parameters[SPREAD] + 1e-9)).mean() for x in ages
    )
    text = f"{beyond:.0%} of the ages lie outside the models' range, and are read at its edge."
    return [Finding(text, False)] if beyond > _NOTABLY_OUTSIDE else []


def white_dwarf_findings(problem: Problem, p_wd: Float[np.ndarray, " star"]) -> list[Finding]:
    asked = [n for n in (WD_AGE, *WD_PHYSICS) if n in problem.priors]
    free = ", ".join(name for name in asked if not problem.priors[name].fixed)
    text = f"No star is likely to be a white dwarf, so nothing measures {free}."
    return [Finding(text, False)] if free and p_wd.max() < 0.5 else []


def count_findings(counts: Sequence[dict[str, Any]]) -> list[Finding]:
    """Whether the evidence favours fewer populations than were fitted."""
    best = max(counts, key=lambda row: row["log_evidence"], default=None)
    if best is None or best is counts[-1]:
        return []
    text = (
        f"The evidence favours --populations {best['populations']}, by "
        f"{best['log_evidence'] - counts[-1]['log_evidence']:.1f} in its log."
    )
    return [Finding(text, False)]


def misfit_findings(
    problem: Problem,
    stars: Stars,
    p_member: Float[np.ndarray, " star"],
    log_likelihood: Float[np.ndarray, " star"],
) -> list[Finding]:
    """Signs that the chains agree on a model that misses the stars."""
    if problem.ingredients.field:
        if p_member.sum() >= _FEWEST_MEMBERS * np.sum(stars.membership):
            return []
        text = f"The model explains only {p_member.mean():.0%} of the stars as members."
        return [Finding(text, p_member.sum() < _FEWEST_MEMBERS**2 * np.sum(stars.membership))]
    misfits = log_likelihood < np.asarray(stars.log_field) - _MISFIT
    if not misfits.any():
        return []
    text = (
        f"{misfits.sum()} of {len(misfits)} stars lie far from the model and pull on the fit. "
        "Drop --ideal or --no-field to allow for outliers."
    )
    return [Finding(text, misfits.mean() > _MOST_MISFITS)]
