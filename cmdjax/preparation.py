"""From a catalogue and options to the model's inputs. Every refusal comes before compilation."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from cmdjax.catalog import Catalog, Limits, read_catalog
from cmdjax.errors import InputError
from cmdjax.grids import Detail, ModelTables, load_tables
from cmdjax.model.gaia_faults import allow_for_gaia_faults
from cmdjax.model.ingredients import Ingredients
from cmdjax.model.offset import load_calibration, offset_prior
from cmdjax.model.priors import Prior
from cmdjax.model.problem import Problem, Resolution
from cmdjax.model.selection import FEWEST_STARS, describe_selection, limited_measurement
from cmdjax.model.stars import Stars, prepare_stars
from cmdjax.options import FitOptions
from cmdjax.stellar.models import load_models, require_bands

MODULUS_RANGE = (0.0, 25.0)
A_V_RANGE = (0.0, 10.0)
_FEH_WIDTH = 0.15

# A Gaussian prior centred further than this outside the models' range lies wholly outside it.
_PRIOR_REACH = 3.0
# Any narrower and float32 cannot resolve it, so the value is fixed.
_NARROWEST_PRIOR = 5e-5


class Prepared(NamedTuple):
    """`cluster_model` takes ``problem`` and ``stars``: the catalogue's rows that are ``fitted``."""

    problem: Problem
    stars: Stars
    catalog: Catalog
    fitted: Bool[np.ndarray, " row"]
    tables: ModelTables


def prepare(source: Any, options: FitOptions) -> Prepared:
    """Read a catalogue, and set up its model."""
    catalog = read_with(source, options)
    if options.limits is not None:
        catalog = replace(catalog, limits=Limits(*options.limits))
    if not options.parallaxes:
        catalog = replace(catalog, parallaxes=None)
    tables = load_tables(options.models)
    require_bands(tables, catalog.bands)

    catalog, fitted = _choose_rows(catalog)
    members = _rows(catalog, fitted)
    sample = None if options.field_sample is None else _field_sample(catalog, options)

    binaries, field, model_error = (
        on and not options.ideal for on in (options.binaries, options.field, options.model_error)
    )
    has_parallaxes = members.parallaxes is not None and np.isfinite(members.parallaxes.values).any()
    if not has_parallaxes:
        members = replace(members, parallaxes=None)

    if (
        field
        and members.membership is not None
        and np.count_nonzero(members.membership) < FEWEST_STARS
    ):
        raise InputError(
            f"A fit needs {FEWEST_STARS} stars with a membership probability above 0; found "
            f"{np.count_nonzero(members.membership)}. To ignore the column, use --band COLUMN=none."
        )
    helium = binaries or field or model_error
    ingredients = Ingredients(
        binaries=binaries,
        field=field,
        model_error=model_error,
        helium_atmospheres=helium,
        parallaxes=bool(has_parallaxes),
        scale_errors=model_error,
    )
    if model_error:
        members = allow_for_gaia_faults(members)
        catalog = replace(catalog, notes=members.notes)
    selection = describe_selection(members, ingredients)
    problem = Problem(
        resolution=Resolution.of(tables.isochrones, Detail.COARSE if model_error else Detail.FULL),
        projection=catalog.projection.astype(float),
        selection=selection,
        priors=_cluster_priors(options, tables),
        offset_prior=offset_prior(catalog.bands, load_calibration(options.models)),
        parallax_zero_point=np.array(members.parallaxes[2:] if members.parallaxes else (0.0, 0.0)),
        ingredients=ingredients,
        # Last, because it compiles.
        models=load_models(options.models, catalog.bands),
    )
    return Prepared(problem, prepare_stars(members, selection, sample), catalog, fitted, tables)


def read_with(source: Any, options: FitOptions) -> Catalog:
    """A catalogue, read as the options say unless it has been read already."""
    if isinstance(source, Catalog):
        return source
    return read_catalog(
        source, bands=options.bands, errors=options.errors, gaia_release=options.gaia_release
    )


def _field_sample(catalog: Catalog, options: FitOptions) -> Catalog:
    sample = read_with(options.field_sample, options)
    if sample.measurements != catalog.measurements:
        raise InputError(
            f"The field sample has {', '.join(sample.measurements)}, but the catalogue has "
            f"{', '.join(catalog.measurements)}. They must match."
        )
    if np.isfinite(sample.values).all(axis=1).sum() < FEWEST_STARS:
        raise InputError(f"The field sample needs at least {FEWEST_STARS} stars with every band.")
    return sample


def _choose_rows(catalog: Catalog) -> tuple[Catalog, Bool[np.ndarray, " row"]]:
    """The rows to fit, and the catalogue with a note of the others."""
    reasons = {"no photometry": np.isnan(catalog.values).all(axis=1)}
    if limits := catalog.limits:
        values = catalog.values[:, limited_measurement(catalog, limits)]
        outside = (values < limits.bright) | (values > limits.faint)
        reasons[f"{limits.band} outside {limits.bright:g} to {limits.faint:g}"] = outside
    notes = [
        f"Not fitted: {rows.sum()} rows with {why}." for why, rows in reasons.items() if rows.any()
    ]
    fitted = ~np.any(list(reasons.values()), axis=0)
    coloured = (np.isfinite(catalog.values[fitted]).sum(axis=1) > 1).sum()
    if coloured < FEWEST_STARS:
        raise InputError(
            " ".join(
                [
                    f"A fit needs {FEWEST_STARS} stars with two bands or more; found {coloured}.",
                    *notes,
                ]
            )
        )
    return replace(catalog, notes=(*catalog.notes, *notes)), fitted


def _rows(catalog: Catalog, keep: Bool[np.ndarray, " row"]) -> Catalog:
    parallaxes = catalog.parallaxes
    return replace(
        catalog,
        ids=catalog.ids[keep],
        values=catalog.values[keep],
        errors=catalog.errors[keep],
        membership=None if catalog.membership is None else catalog.membership[keep],
        parallaxes=parallaxes
        and parallaxes._replace(values=parallaxes.values[keep], errors=parallaxes.errors[keep]),
    )


def parameter_ranges(tables: ModelTables) -> dict[str, tuple[float, float]]:
    """Where each cluster parameter may lie."""
    grid = tables.isochrones
    return {
        "log_age": (float(grid.log_age[0]), float(grid.log_age[-1])),
        "feh": (float(grid.feh[0]), float(grid.feh[-1])),
        "modulus": MODULUS_RANGE,
        "modulus_v": (MODULUS_RANGE[0], MODULUS_RANGE[1] + A_V_RANGE[1]),
        "a_v": A_V_RANGE,
    }


def _cluster_priors(options: FitOptions, tables: ModelTables) -> dict[str, Prior]:
    ranges = parameter_ranges(tables)

    def within_range(name: str, low: float, high: float) -> tuple[float, float]:
        lowest, highest = ranges[name]
        if high < lowest - 1e-6 or low > highest + 1e-6:
            raise InputError(
                f"The prior on {name} lies outside the range of the {tables.name} models, "
                f"{lowest:.4g} to {highest:.4g}."
            )
        return float(np.clip(low, lowest, highest)), float(np.clip(high, lowest, highest))

    low, high = within_range(
        "log_age", *(ranges["log_age"] if options.log_age is None else options.log_age)
    )
    priors = {
        "log_age": Prior("uniform", low, high)
        if high - low > _NARROWEST_PRIOR
        else Prior("fixed", low, low, low),
        "feh": Prior("student-t", *ranges["feh"], 0.0, _FEH_WIDTH),
        "a_v": Prior("uniform", *A_V_RANGE),
    }
    if options.modulus_v is None:
        priors["modulus"] = Prior("uniform", *MODULUS_RANGE)
    given = {
        "feh": options.feh,
        "a_v": options.av,
        "modulus": options.modulus,
        "modulus_v": options.modulus_v,
    }
    for name, prior in given.items():
        if prior is not None:
            mean, sd = map(float, prior)
            low = np.mean(
                within_range(name, mean - _PRIOR_REACH * sd, mean + _PRIOR_REACH * sd)
            ).item()
            priors[name] = (
                Prior("normal", *ranges[name], mean, sd)
                if sd > _NARROWEST_PRIOR
                else Prior("fixed", low, low, low)
            )
    return priors
