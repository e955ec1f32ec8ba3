"""A finished run, and what is drawn or estimated from it afterwards."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from cmdjax.model.tracks import Traits
from cmdjax.samplers.bridge import bridged_evidence
from cmdjax.samplers.chains import Chains, History
from cmdjax.samplers.pair_check import PairCheck
from cmdjax.samplers.star_draws import describe_places, draw_stars


class Draws(NamedTuple):
    """The last run after warm-up, the chains that made it, and what is needed to judge it."""

    chains: Chains
    history: History
    parameters: dict[str, Float[np.ndarray, "chain draw *shape"]]
    mode: Int[np.ndarray, "chain draw"]
    check: PairCheck
    mixed: bool
    seconds: float
    cpu_seconds: float
    cohort_error: float

    def stars(
        self, thin: int, rng: np.random.Generator
    ) -> tuple[Traits, Float[np.ndarray, "chain draw star"] | None]:
        """Every star, at one draw in ``thin``; and its log likelihood, if there is a list."""
        points, chains = self.history.point[:, ::thin], self.chains
        if self.history.traits is not None:
            return Traits(*np.moveaxis(self.history.traits[:, ::thin], -1, 0)), None
        if chains.listing:
            return draw_stars(points, chains.space, chains.listing, rng)
        places = np.asarray(self.history.place)[:, ::thin, : chains.finder.count]
        return describe_places(points, places, chains.space), None

    def evidence(self, bridge: bool = False) -> dict[str, float] | None:
        """The log of the marginal likelihood and its error: the sampler's own, or by ``bridge``."""
        if not (listed := self.chains.evidence() or (bridge and self._bridged())):
            return None
        shortfall = self.check.shortfall
        error = np.hypot(listed[1], shortfall.std() / len(shortfall) ** 0.5)
        return {"log": listed[0] + float(shortfall.mean()), "error": float(error)}

    def _bridged(self) -> tuple[float, float] | None:
        chains, history = self.chains, self.history
        if (listing := chains.listing) is None:
            return None

        def log_density(point: np.ndarray) -> np.ndarray:
            return type(chains).gradient(point, chains.space, listing.pairs)[0]

        values = history.statistics["lp"]
        return bridged_evidence(
            log_density, history.point, values, self.mode, chains.axes, chains.rng
        )
