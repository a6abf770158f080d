"""Responses with heavy tails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from gamlab.arrays import Array
from gamlab.data.partitions import Partitions
from gamlab.errors import GamlabError
from gamlab.families.base import Distribution, Observations, RFamily, learned
from gamlab.families.density import DensityFamily
from gamlab.families.numerics.special import LOG_2PI, stirling_error
from gamlab.families.response import weighted_mean
from gamlab.families.theta import ThetaFamily


@dataclass(frozen=True)
class ScaledT(ThetaFamily, DensityFamily):
    """Responses whose z = (y − μ) / σ is Student's t on ν degrees of freedom. mgcv's ``scat``.

    The log density is −(ν + 1) / 2 log(1 + z² / ν) − log(σ √ν B(ν / 2, 1 / 2)).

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
    title = "Scaled t"
    in_r = RFamily(packages=("mgcv",))
    theta_is_vector = True
    allowed_links = ("identity", "log", "inverse")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("min_df", np.nextafter(2, 0))
        if self.theta is None:
            return
        least = 2 if self.is_fixed else self.min_df
        if len(self.theta) != 2 or abs(self.theta[0]) <= least:
            raise GamlabError(f"scat: theta must be c(nu, sigma) with nu above {least:g}, not {self.theta}.")

    @property
    def params(self) -> dict[str, float]:
        nu, sigma = self.estimate or self.theta or (self.min_df + 4, self.spread)
        return {"nu": abs(nu), "sigma": abs(sigma)}

    def _unbounded(self) -> Array:
        nu, sigma = self.params.values()
        return np.log([nu - self.min_df, sigma])

    def _estimate_at(self, unbounded: Array) -> tuple[float, float]:
        return self.min_df + float(np.exp(unbounded[0])), float(np.exp(unbounded[1]))

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        return [(-12.0, 14.0), (np.log(self.spread) - 30, np.log(self.spread) + 10)]

    def learn(self, parts: Partitions[Observations]) -> Self:
        mean, size = weighted_mean(parts, lambda y: y), weighted_mean(parts, np.abs) or 1.0
        spread = weighted_mean(parts, lambda y: np.abs(y - mean)) or size
        return replace(self, estimate=None, spread=spread, typical_size=size)

    def loss(self, y: Array, mu: Array) -> Array:
        nu, sigma = self.params.values()
        return (nu + 1) / 2 * np.log1p(np.square(y - mu) / (nu * sigma**2))

    def loss_slopes(self, y: Array, mu: Array) -> Iterator[Array]:
        nu, sigma = self.params.values()
        excess = mu - y
        damping = 1 / (nu * sigma**2 + excess * excess)
        weight = (nu + 1) * damping
        yield weight * excess
        share = excess * excess * damping
        yield weight * (1 - 2 * share)
        yield weight * excess * damping * (8 * share - 6)

    def fisher_information(self, mu: Array) -> float:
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

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        nu, sigma = self.params.values()
        return scipy.stats.t(nu, self.mean(eta)[0], sigma)
