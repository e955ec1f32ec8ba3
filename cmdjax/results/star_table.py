"""What the draws say of each star."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from cmdjax.model.ingredients import Ingredients
from cmdjax.model.tracks import Kind, Traits

_LIKELY_WHITE_DWARF = 0.1


def star_columns(traits: Traits, ingredients: Ingredients) -> dict[str, Float[np.ndarray, " star"]]:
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

    def mean_and_sd(name: str, values: Any) -> dict[str, np.ndarray]:
        centre = mean(values, member)
        return {
            name: centre,
            f"{name}_sd": mean((values - centre.astype(np.float32)) ** 2, member) ** 0.5,
        }

    columns = mean_and_sd("mass", traits.mass) | {
        "p_member": member.mean(axis=(0, 1)),
        "p_binary": binary.mean(axis=(0, 1)),
        "mass_ratio": mean(traits.mass_ratio, binary),
        "p_wd": p_wd,
        "p_db": (kind == Kind.DB).mean(axis=(0, 1)),
        "wd_mass": of_white_dwarfs(traits.wd_mass),
        "wd_teff": of_white_dwarfs(traits.log_teff, lambda x: 10**x),
        "wd_cooling_age": of_white_dwarfs(traits.log_cooling_age, lambda x: 10**x),
    }
    if ingredients.age_spread:
        columns |= mean_and_sd("log_age", traits.log_age)
    for number in range(1, ingredients.populations + 1) if ingredients.populations > 1 else ():
        columns[f"p_population_{number}"] = (population_of(traits) == number).mean(axis=(0, 1))
    return columns


def per_star_draws(traits: Traits, ingredients: Ingredients) -> dict[str, np.ndarray]:
    """Those that are saved."""
    draws: dict[str, Any] = {
        "mass": traits.mass,
        "mass_ratio": traits.mass_ratio,
        "kind": traits.kind.astype(np.int8),
    }
    if ingredients.age_spread:
        draws["star_log_age"] = traits.log_age
    if ingredients.populations > 1:
        draws["population"] = population_of(traits)
    return draws


def population_of(traits: Traits) -> Int[np.ndarray, "*n"]:
    """0 for a field star."""
    return np.nan_to_num(np.asarray(traits.population)).round().astype(np.int8)
