"""`simulate`: a synthetic cluster, observed as in von Hippel et al. (2006), section 2."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from cmdjax.catalog import Limits
from cmdjax.catalog.gaia import RELEASES
from cmdjax.catalog.table import MAX_STARS
from cmdjax.errors import InputError
from cmdjax.grids import load_tables
from cmdjax.options import require_seed
from cmdjax.preparation import parameter_ranges
from cmdjax.stage import Stage
from cmdjax.stellar.ifmr import HEAVIEST_PRECURSOR
from cmdjax.stellar.imf import draw_masses
from cmdjax.stellar.isochrone import isochrone
from cmdjax.stellar.models import Cluster, Models, load_models
from cmdjax.stellar.photometry import magnitudes

if TYPE_CHECKING:
    from astropy.table import Table

Columns = dict[str, np.ndarray]

_BATCH = 4096
_MOST_BATCHES = 2000
_MAG_PER_NOISE = 2.5 / np.log(10)
# Without the turn-off, the brightest star has the lesser of these masses: in Msun, and as a
# share of the heaviest star alive.
_UNEVOLVED_MASS = 0.85
_UNEVOLVED_SHARE = 0.7


@dataclass(frozen=True)
class SimulateOptions:
    """The keywords of `cmdjax.simulate`. The defaults give single members and DA white dwarfs.

    Attributes:
        stars: How many rows the catalogue has, field stars included.
        snr, snr_magnitude, max_snr: In each band, S/N is ``snr`` at that magnitude and rises
            as the root of the flux, up to ``max_snr``.
        limits: (band, bright, faint), on observed magnitudes. By default, V or else the first
            band, down to ``snr_magnitude``.
        turn_off: If false, the bright limit drops to the unevolved main sequence.
        binary_fraction: The share of living stars with a companion, uniform in mass ratio.
        field_fraction: The share of rows that are field stars.
        wd_abundance: The number of white dwarfs, over the number that the IMF gives.
        db_fraction: The share of white dwarfs with helium atmospheres.
        depth_pc, av_scatter: The sd of the members' distances, and of their A_V.
        parallax_error: In mas. If given, the catalogue has parallaxes, with Gaia DR3's zero point.
    """

    stars: int
    log_age: float
    feh: float
    modulus_v: float
    av: float
    bands: Sequence[str] = ("B", "V", "I")
    models: str = "parsec"
    seed: int = 0
    snr: float = 15.0
    snr_magnitude: float = 27.0
    max_snr: float = 200.0
    limits: Sequence[Any] | None = None
    turn_off: bool = True
    binary_fraction: float = 0.0
    field_fraction: float = 0.0
    db_fraction: float = 0.0
    wd_abundance: float = 1.0
    depth_pc: float = 0.0
    av_scatter: float = 0.0
    parallax_error: float | None = None

    def __post_init__(self) -> None:
        require_seed(self.seed)
        if not isinstance(self.stars, Integral):
            raise InputError(f"--stars needs a whole number; got {self.stars!r}.")
        ranges = parameter_ranges(load_tables(self.models))
        ranges |= {"av": ranges.pop("a_v"), "stars": (1, MAX_STARS), "snr_magnitude": (-10, 50)}
        ranges |= dict.fromkeys(("snr", "max_snr"), (1, 1e5)) | {"wd_abundance": (0, 1e4)}
        ranges |= dict.fromkeys(("binary_fraction", "field_fraction", "db_fraction"), (0, 1))
        ranges |= dict.fromkeys(("depth_pc", "av_scatter"), (0, 1e3)) | {
            "parallax_error": (1e-6, 1e3)
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name, None)
            if value is not None and not low - 1e-9 <= value <= high + 1e-9:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must lie from {low:.6g} to {high:.6g}; got {value}.")
        if (
            isinstance(self.bands, str)
            or len(set(self.bands)) != len(self.bands)
            or len(self.bands) < 2
        ):
            raise InputError(f"--bands needs two or more different bands; got {self.bands!r}.")
        if self.limits and (
            self.limits[0] not in self.bands or not self.limits[1] < self.limits[2]
        ):
            raise InputError(
                "--limits needs one of --bands, its bright limit, then its faint limit."
            )

    @property
    def cluster(self) -> Cluster:
        return Cluster(
            *np.array([self.log_age, self.feh, self.modulus_v - self.av, self.av], float)
        )


def simulate(**options: Any) -> "Table":
    """A catalogue that `cmdjax.fit` reads. The keywords are the fields of `SimulateOptions`.

    The truth is in ``meta["truth"]`` and the columns named ``true_*``; the cuts are in
    ``meta["limits"]``.
    """
    from astropy.table import Table

    setup = SimulateOptions(**options)
    models, rng = load_models(setup.models, setup.bands), np.random.default_rng(setup.seed)
    limits = _limits(setup, models)
    lightest = load_tables(setup.models).isochrones.mass[..., 0].max()

    def members() -> Columns:
        return _observe(setup, setup.cluster, models, lightest, rng)

    def field() -> Columns:
        return _observe(setup, _field_cluster(setup, rng), models, lightest, rng)

    in_field = round(setup.field_fraction * setup.stars)
    # Few stars come from each field population, so that together they trace no sequence.
    parts = _collect(members, setup.stars - in_field, _BATCH, limits)
    parts += _collect(field, in_field, 1 + in_field // 300, limits)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns["true_member"] = np.arange(setup.stars) < setup.stars - in_field
    order = rng.permutation(setup.stars)

    truth = {name: np.asarray(x).tolist() for name, x in asdict(setup).items() if name != "limits"}
    truth |= {"modulus": float(setup.modulus_v - setup.av), "a_v": truth.pop("av")}
    return Table(
        {"id": np.arange(1, setup.stars + 1)} | {name: x[order] for name, x in columns.items()},
        meta={"truth": truth, "limits": limits._asdict()},
    )


@Stage
def _light(
    mass: Float[Array, " star"],
    mass_ratio: Float[Array, " star"],
    helium: Bool[Array, " star"],
    cluster: Cluster,
    models: Models,
) -> tuple[Float[Array, "star band"], Float[Array, "star band"], Float[Array, ""]]:
    """Magnitudes, their change with A_V, and the heaviest mass alive."""

    def at(a_v: Float[Array, ""]) -> Float[Array, "star band"]:
        dimmed = cluster._replace(a_v=a_v)
        return magnitudes(mass, dimmed, models, mass_ratio=mass_ratio, helium_atmosphere=helium)

    light, by_a_v = jax.jvp(at, (cluster.a_v,), (1.0,))
    return light, by_a_v, isochrone(cluster, models).mass[-1]


def _limits(setup: SimulateOptions, models: Models) -> Limits:
    default = ("V" if "V" in setup.bands else setup.bands[0], -np.inf, setup.snr_magnitude)
    band, bright, faint = setup.limits or default
    if not setup.turn_off:

        def single(mass: float) -> tuple[Array, ...]:
            stars = np.full(_BATCH, mass), np.zeros(_BATCH), np.zeros(_BATCH, bool)
            return _light(*stars, setup.cluster, models)

        unevolved = min(_UNEVOLVED_MASS, _UNEVOLVED_SHARE * float(single(1.0)[2]))
        bright = max(bright, round(float(single(unevolved)[0][0, setup.bands.index(band)]), 1))
    return Limits(band, float(bright), float(faint))


def _field_cluster(setup: SimulateOptions, rng: np.random.Generator) -> Cluster:
    """Disc stars in front of and behind the cluster."""
    modulus = setup.modulus_v - setup.av + rng.uniform(-3, 3)
    return Cluster(
        *np.array(
            [
                rng.uniform(8.5, 10),
                rng.uniform(-0.8, 0.15),
                modulus,
                rng.uniform(0, 2 * setup.av + 0.3),
            ]
        )
    )


def _observe(
    setup: SimulateOptions,
    cluster: Cluster,
    models: Models,
    lightest: float,
    rng: np.random.Generator,
) -> Columns:
    """One batch of stars, before any cut."""
    mass = draw_masses(_BATCH, lightest, HEAVIEST_PRECURSOR, rng)
    ratio = rng.uniform(size=_BATCH) * (rng.uniform(size=_BATCH) < setup.binary_fraction)
    helium = rng.uniform(size=_BATCH) < setup.db_fraction
    light, by_a_v, last_mass = jax.device_get(_light(mass, ratio, helium, cluster, models))
    dead = mass > last_mass

    centre = 10 ** (1 + float(np.asarray(cluster.modulus)) / 5)
    distance = centre * np.exp(rng.normal(0, setup.depth_pc / centre, _BATCH))
    more_dust = np.maximum(rng.normal(0, setup.av_scatter, _BATCH), -np.asarray(cluster.a_v))
    light = light + 5 * np.log10(distance / centre)[:, None] + more_dust[:, None] * by_a_v

    snr = np.minimum(setup.snr * 10 ** (0.2 * (setup.snr_magnitude - light)), setup.max_snr)
    errors = _MAG_PER_NOISE / snr
    columns = dict(
        zip(setup.bands, (light + errors * rng.standard_normal(light.shape)).T, strict=True)
    )
    columns |= {f"e_{band}": error for band, error in zip(setup.bands, errors.T, strict=True)}
    if setup.parallax_error:
        zero_point = RELEASES["dr3"].parallax_zero_point
        columns["parallax"] = rng.normal(1000 / distance + zero_point, setup.parallax_error)
        columns["parallax_error"] = np.full(_BATCH, setup.parallax_error)
    columns |= {
        "true_mass": mass,
        "true_mass_ratio": ratio * ~dead,
        "true_wd": dead,
        "true_db": dead & helium,
    }
    odds = np.where(dead, setup.wd_abundance, 1.0) / max(setup.wd_abundance, 1.0)
    kept = rng.spawn(1)[0].uniform(size=_BATCH) < odds
    return {name: x[kept] for name, x in columns.items()}


def _collect(
    observe: Callable[[], Columns], count: int, per_batch: int, limits: Limits
) -> list[Columns]:
    """Observe until ``count`` stars have passed the cuts."""
    parts: list[Columns] = []
    wanted = count
    while wanted:
        if len(parts) == _MOST_BATCHES:
            raise InputError(
                f"Too few simulated stars have {limits.band} from {limits.bright:g} to "
                f"{limits.faint:g}. Widen --limits or lower --modulus-v."
            )
        columns = observe()
        seen = columns[limits.band]
        kept = np.flatnonzero((seen >= limits.bright) & (seen <= limits.faint))[
            : min(wanted, per_batch)
        ]
        parts.append({name: x[kept] for name, x in columns.items()})
        wanted -= len(kept)
    return parts
