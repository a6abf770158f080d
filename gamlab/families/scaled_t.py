"""Responses with heavy tails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.partitions import Partitions
from gamlab.errors import GamlabError
from gamlab.families.base import Distribution, Observations, is_fixed, learned, quietly, rounded
from gamlab.families.chained import ChainedFamily
from gamlab.families.classical import means_near
from gamlab.families.response import weighted_mean
from gamlab.families.special import LOG_2PI, stirling_error


@dataclass(frozen=True)
class ScaledT(ChainedFamily):
    """Responses whose ``(y - mu) / sigma`` is Student's t on nu degrees of freedom. mgcv's ``scat``.

    Parameters
    ----------
    theta : pair of float, optional
        Nu and sigma, fixed if both are positive. Otherwise they are estimated, starting from these sizes.
    link : str
        "identity", "log" or "inverse".
    min_df : float
        The lower limit of an estimated nu, at least 2.
    """

    theta: tuple[float, ...] | None = None
    link: str = "identity"
    min_df: float = 3.0
    estimate: tuple[float, ...] | None = learned(None)
    spread: float = learned(1.0)
    typical_size: float = learned(1.0)

    name = "scat"
    allowed_links = ("identity", "log", "inverse")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("min_df", np.nextafter(2, 0))
        self._check_vector("theta")
        if self.theta is None:
            return
        least = 2 if is_fixed(self.theta) else self.min_df
        if len(self.theta) != 2 or abs(self.theta[0]) <= least:
            raise GamlabError(f"scat: theta must be c(nu, sigma) with nu above {least:g}, not {self.theta}.")

    @property
    def params(self) -> dict[str, float]:
        nu, sigma = self.estimate or self.theta or (self.min_df + 4, self.spread)
        return {"nu": abs(nu), "sigma": abs(sigma)}

    @property
    def label(self) -> str:
        return f"Scaled t({rounded(self.params.values())})"

    @property
    def free_params(self) -> Array:
        nu, sigma = self.params.values()
        return np.empty(0) if is_fixed(self.theta) else np.log([nu - self.min_df, sigma])

    def _free_limits(self) -> list[tuple[float, float]]:
        return [(-12.0, 14.0), (np.log(self.spread) - 30, np.log(self.spread) + 10)]

    def with_free_params(self, values: Array) -> Self:
        if not len(values):
            return self
        return replace(self, estimate=(self.min_df + float(np.exp(values[0])), float(np.exp(values[1]))))

    def _learn(self, parts: Partitions[Observations]) -> Self:
        mean, size = weighted_mean(parts, lambda y: y), weighted_mean(parts, np.abs) or 1.0
        spread = weighted_mean(parts, lambda y: np.abs(y - mean)) or size
        return replace(self, estimate=None, spread=spread, typical_size=size)

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(means_near(observed.y, self.link, self.typical_size))[None]

    def _loss(self, y: Array, eta: Array) -> Array:
        nu, sigma = self.params.values()
        return (nu + 1) / 2 * np.log1p(np.square(y - self.links[0].inverse(eta)) / (nu * sigma**2))

    def _loss_slopes(self, y: Array, eta: Array) -> Iterator[Array]:
        nu, sigma = self.params.values()
        excess = self.links[0].inverse(eta) - y
        damping = 1 / (nu * sigma**2 + excess * excess)
        weight = (nu + 1) * damping
        yield weight * excess
        share = excess * excess * damping
        yield weight * (1 - 2 * share)
        yield weight * excess * damping * (8 * share - 6)

    def _mean_information(self, eta: Array) -> float:
        nu, sigma = self.params.values()
        return (nu + 1) / ((nu + 3) * sigma**2)

    def saturated(self, observed: Observations, scale: float) -> Array:
        nu, sigma = self.params.values()
        upper, lower = stirling_error(np.array([nu + 1, nu]) / 2)
        peak = (nu * np.log1p(1 / nu) - 1 - LOG_2PI) / 2 + upper - lower - np.log(sigma)
        return np.array([peak * observed.weights.sum(), 0.0, 0.0])

    def variance(self, eta: Array) -> Array:
        nu, sigma = self.params.values()
        return np.full(eta.shape[1], sigma**2 * nu / (nu - 2))

    @quietly
    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        return 2 * observed.weigh(self._loss(observed.y, eta[0]))

    def needs_null_fit(self, has_offset: bool) -> bool:
        return True

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        from scipy import stats

        nu, sigma = self.params.values()
        return stats.t(nu, self.mean(eta)[0], sigma)
