"""From draws to a `Fit`: the summary, the table of stars, and the groups of ArviZ's layout."""

import json
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Float

from cmdjax.model.offset import DWARF_KNOTS, GIANT_KNOTS
from cmdjax.model.tracks import Kind, Traits
from cmdjax.preparation import Prepared, parameter_ranges
from cmdjax.results import verdict
from cmdjax.results.fit import FORMAT_VERSION, Fit
from cmdjax.samplers.density import CLUSTER_PARAMETERS
from cmdjax.samplers.diagnostics import ess_bulk, r_hat
from cmdjax.samplers.predictions import predict_one
from cmdjax.samplers.run import Draws

# Stars times draws. Past this, the saved draws are thinned; the summary still uses them all.
MOST_STAR_DRAWS = 30_000_000
_LIKELY_WHITE_DWARF = 0.1
_EMPTY_SEGMENT = 25.0
_DIMENSIONS = {
    "band_scatter": ("magnitude_bin",),
    "grey_scatter": ("magnitude_bin",),
    "mass_function_steps": ("mass_function_step",),
    "offset": ("knot", "band"),
}


def assemble(
    prepared: Prepared, draws: Draws, settings: dict[str, Any], rng: np.random.Generator
) -> Fit:
    """Draw every star, and judge the fit."""
    thin = -(-draws.mode.size * len(prepared.fitted) // MOST_STAR_DRAWS)
    traits = draws.stars(thin, rng)
    columns = _star_columns(traits)

    statistics = describe_parameters(draws.parameters)
    findings = [
        *verdict.sampling_findings(draws, statistics, settings["ess"]),
        *verdict.mass_findings(draws, np.asarray(traits.mass)),
        *verdict.edge_findings(draws, prepared.problem, parameter_ranges(prepared.tables)),
        *verdict.misfit_findings(
            prepared.problem, prepared.stars, columns["p_member"], draws.check.log_likelihood
        ),
    ]
    if thin > 1:
        text = (
            f"Only one draw in {thin} is saved, and used for the table of stars, to spare memory."
        )
        findings.append(verdict.Finding(text, False))
    converged = not any(finding.fatal for finding in findings)
    summary = {
        "converged": converged,
        "warnings": [finding.text for finding in sorted(findings, key=lambda f: not f.fatal)],
        "notes": list(prepared.catalog.notes),
        "n_stars": int(prepared.fitted.sum()),
        "parameters": statistics,
        "sampler": draws.chains.name,
        "evaluations": int(draws.history.statistics["n_steps"].sum()),
        "evidence": draws.evidence() if converged else None,
    }

    def by_row(x: Any, unfitted: float = np.nan) -> np.ndarray:
        rows = np.full((*x.shape[:-1], len(prepared.fitted)), unfitted, x.dtype)
        rows[..., prepared.fitted] = x
        return rows

    per_star = {
        "mass": by_row(traits.mass),
        "mass_ratio": by_row(traits.mass_ratio),
        "kind": by_row(traits.kind.astype(np.int8), -1),
    }
    star_table = {"id": prepared.catalog.ids.astype(str)} | {
        n: by_row(x) for n, x in columns.items()
    }
    groups = {
        "posterior": _posterior(prepared, draws, thin, per_star),
        "sample_stats": _sample_stats(draws, thin),
        "observed_data": _observed_data(prepared),
        "stars": xr.Dataset({name: ("star", x) for name, x in star_table.items()}),
        "tracks": _tracks(draws),
    }
    provenance = {
        "format_version": FORMAT_VERSION,
        "settings": json.dumps(settings, default=lambda x: np.asarray(x).tolist()),
        "versions": json.dumps({name: version(name) for name in ("cmdjax", "jax", "numpyro")}),
        "grid_hashes": json.dumps(prepared.tables.hashes),
        "thinning": thin,
    }
    return Fit(summary, groups, provenance)


def describe_parameters(parameters: dict[str, np.ndarray]) -> verdict.Statistics:
    scalars = {name: parameters[name] for name in CLUSTER_PARAMETERS}
    scalars |= {name: values for name, values in parameters.items() if values.ndim == 2}

    def describe(values: np.ndarray) -> dict[str, float | None]:
        q16, q50, q84 = np.quantile(values, [0.16, 0.5, 0.84])
        row = {
            "mean": values.mean(),
            "sd": (values - q50).std(),
            "q16": q16,
            "q50": q50,
            "q84": q84,
        }
        row |= {"ess_bulk": ess_bulk(values), "r_hat": r_hat(values)}
        return {name: None if np.isnan(x) else float(x) for name, x in row.items()}

    return {name: describe(values) for name, values in scalars.items()}


def _star_columns(traits: Traits) -> dict[str, Float[np.ndarray, " star"]]:
    kind = np.asarray(traits.kind)
    member, binary, dwarf = kind != Kind.FIELD, kind == Kind.BINARY, kind >= Kind.DA
    p_wd = dwarf.mean(axis=(0, 1))

    def mean(values: Any, among: np.ndarray) -> np.ndarray:
        count = among.sum(axis=(0, 1))
        return np.sum(values, axis=(0, 1), where=among, dtype=float) / np.where(
            count, count, np.nan
        )

    def of_white_dwarfs(values: Any, convert: Any = np.asarray) -> np.ndarray:
        likely, column = p_wd >= _LIKELY_WHITE_DWARF, np.full(len(p_wd), np.nan)
        column[likely] = mean(convert(values[..., likely]), dwarf[..., likely])
        return column

    mass = mean(traits.mass, member)
    return {
        "mass": mass,
        "mass_sd": np.sqrt(mean((traits.mass - mass.astype(np.float32)) ** 2, member)),
        "p_member": member.mean(axis=(0, 1)),
        "p_binary": binary.mean(axis=(0, 1)),
        "mass_ratio": mean(traits.mass_ratio, binary),
        "p_wd": p_wd,
        "p_db": (kind == Kind.DB).mean(axis=(0, 1)),
        "wd_mass": of_white_dwarfs(traits.wd_mass),
        "wd_teff": of_white_dwarfs(traits.log_teff, lambda x: 10**x),
        "wd_cooling_age": of_white_dwarfs(traits.log_cooling_age, lambda x: 10**x),
    }


def _by_draw(variables: dict[str, tuple[tuple[str, ...], np.ndarray]]) -> xr.Dataset:
    dataset = xr.Dataset(
        {name: (("chain", "draw", *dims), x) for name, (dims, x) in variables.items()}
    )
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def _posterior(
    prepared: Prepared, draws: Draws, thin: int, per_star: dict[str, np.ndarray]
) -> xr.Dataset:
    variables = {
        name: (_DIMENSIONS.get(name, ()), x[:, ::thin]) for name, x in draws.parameters.items()
    }
    posterior = _by_draw(variables | {name: (("star",), x) for name, x in per_star.items()})
    posterior["kind"].attrs["meaning"] = ", ".join(
        ["-1 not fitted", *(f"{k} {k.name}" for k in Kind)]
    )
    labels = {
        "magnitude_bin": [
            f"{a:.2f} to {b:.2f}" for a, b in pairwise(np.asarray(prepared.problem.selection.edges))
        ],
        "knot": [f"dwarf {t} K" for t in DWARF_KNOTS] + [f"giant {t} K" for t in GIANT_KNOTS],
        "band": list(prepared.catalog.bands),
    }
    return posterior.assign_coords({dim: x for dim, x in labels.items() if dim in posterior.dims})


def _sample_stats(draws: Draws, thin: int) -> xr.Dataset:
    return _by_draw({name: ((), x[:, ::thin]) for name, x in draws.history.statistics.items()})


def _observed_data(prepared: Prepared) -> xr.Dataset:
    catalog, selection = prepared.catalog, prepared.problem.selection
    used = np.zeros(catalog.values.shape, bool)
    used[prepared.fitted] = np.transpose(prepared.stars.seen)
    variables: dict[str, Any] = {
        "used": (("star", "measurement"), used),
        "value": (("star", "measurement"), catalog.values),
        "error": (("star", "measurement"), catalog.errors),
        "projection": (("measurement", "band"), catalog.projection),
    }
    if catalog.parallaxes:
        variables["parallax"] = ("star", catalog.parallaxes.values)
        variables["parallax_error"] = ("star", catalog.parallaxes.errors)
    if catalog.membership is not None:
        variables["membership"] = ("star", catalog.membership)
    return xr.Dataset(
        variables,
        coords={"measurement": list(catalog.measurements), "band": list(catalog.bands)},
        attrs={
            "limited": catalog.measurements[selection.column],
            "limits": selection.limits,
        },
    )


def _tracks(draws: Draws) -> xr.Dataset:
    """The model's segments at the centre of the main mode, with and without the offset."""
    main = draws.mode == np.bincount(draws.mode.ravel()).argmax()
    centre, fitted = draws.history.point[main].mean(axis=0), draws.chains.space
    problem = fitted.problem
    no_offset = jax.device_put(jax.tree.map(np.zeros_like, problem.offset_prior))
    spaces = {
        "fitted": fitted,
        "without_offset": fitted._replace(problem=replace(problem, offset_prior=no_offset)),
    }

    variables: dict[str, Any] = {}
    for name, space in spaces.items():
        population, ends = predict_one(centre, space)
        start, change = np.split(population.segments[:-1, :-2], 2, axis=1)
        variables[name] = (
            ("segment", "end", "measurement"),
            np.stack([start, start + change], axis=1),
        )
    traits = Traits(*ends.T)
    variables |= {
        name: (("segment", "end"), getattr(traits, name)) for name in ("mass", "log_teff")
    }
    variables |= {name: ("segment", getattr(traits, name)[:, 0]) for name in ("kind", "mass_ratio")}
    # No star lies on a jump, such as the one from the giant tip to the horizontal branch.
    log_density = population.segments[:-1, -2]
    variables["populated"] = ("segment", log_density > log_density.max() - _EMPTY_SEGMENT)
    return xr.Dataset(variables)
