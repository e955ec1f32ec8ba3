"""What each command does. Each returns its exit status, and loads only what it needs."""

from pathlib import Path
from typing import Any

import cmdjax
from cmdjax.cache import cache_directory
from cmdjax.results import files

BAD_INPUT = 2
_NOT_CONVERGED = 3
_DEMO_CLUSTER: dict[str, Any] = {
    **{"stars": 400, "log_age": 8.9, "feh": -0.05, "modulus_v": 8.3, "av": 0.3},
    **{"bands": ("G_BP", "G", "G_RP"), "snr_magnitude": 21.0, "parallax_error": 0.05},
    **{"binary_fraction": 0.3, "field_fraction": 0.05, "depth_pc": 3.0, "av_scatter": 0.02},
}


def fit(
    catalog: Path, output: Path, plots: bool = True, overwrite: bool = False, **options: Any
) -> int:
    from rich.console import Console

    cmdjax.FitOptions(**options)
    inputs = catalog, options.get("field_sample"), options.get("completeness")
    files.require_spared(inputs, (output / name for name in files.RESULT))
    files.require_writable(output, overwrite)

    _keep_compiled_code()
    result = cmdjax.fit(catalog, **options)
    result.save(output, plots=plots, overwrite=overwrite)
    Console().print(result)
    print(f"Results are in {output}")
    return 0 if result.converged else _NOT_CONVERGED


def batch(catalogs: list[Path], output: Path, **options: Any) -> int:
    from cmdjax.batch.folders import TABLE
    from cmdjax.batch.report import Status

    _keep_compiled_code()
    result = cmdjax.fit_batch(catalogs, output, **options)
    print(f"{result}\nThe table is {output / TABLE}")
    if result.statuses[Status.BAD_INPUT]:
        return BAD_INPUT
    return 0 if result.converged else _NOT_CONVERGED


def simulate(output: Path, overwrite: bool = False, **options: Any) -> int:
    with files.staged(output.parent, overwrite, [output.name]) as staging:
        _keep_compiled_code()
        table = cmdjax.simulate(**options)
        table.write(staging / output.name, format="ascii.ecsv", delimiter=",")
    print(f"Wrote {len(table)} stars, {table['true_wd'].sum()} of them white dwarfs, to {output}")
    return 0


def demo(output: Path, overwrite: bool = False) -> int:
    files.require_writable(output, overwrite)
    catalog = output / "demo-cluster.ecsv"
    simulate(catalog, overwrite, **_DEMO_CLUSTER)
    status = fit(catalog, output, overwrite=overwrite)
    truth = (f"{name} {_DEMO_CLUSTER[name]}" for name in ("log_age", "feh", "modulus_v", "av"))
    print(f"The cluster was simulated with {', '.join(truth)}.")
    return status


def list_grids() -> int:
    from cmdjax.grids import list_sets

    for models in list_sets():
        state = "built in" if models.built_in else "fetched" if models.available else "not fetched"
        print(f"{models.name:8}{state:13}{models.description}")
    return 0


def fetch_grid(name: str) -> int:
    from cmdjax.grids import load_tables

    grid = load_tables(name).isochrones
    print(
        f"{name} is ready: log age {grid.log_age[0]:.2f} to {grid.log_age[-1]:.2f}, "
        f"[Fe/H] {grid.feh[0]:.2f} to {grid.feh[-1]:.2f}, bands {' '.join(grid.bands)}"
    )
    return 0


def _keep_compiled_code() -> None:
    """The command owns its process, so it may set JAX's global cache."""
    import jax

    jax.config.update("jax_compilation_cache_dir", str(cache_directory() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
