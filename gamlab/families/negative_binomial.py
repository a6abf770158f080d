"""Overdispersed counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.families.base import Distribution, Observations, is_fixed, learned, rounded
from gamlab.families.classical import require_non_negative
from gamlab.families.exponential import ExponentialFamily, Means, Slope
from gamlab.families.response import mean_and_variance
from gamlab.families.special import log_peak_probability, stirling_error, xlog1p


@dataclass(frozen=True)
class NegativeBinomial(ExponentialFamily):
    """Counts with variance ``mu + mu**2 / theta``. mgcv's ``nb``.

    Parameters
    ----------
    theta : float, optional
        A positive value is fixed. Otherwise theta is estimated, and a negative value is minus its start.
    link : str
        "log", "identity" or "sqrt".
    """

    theta: float | None = None
    link: str = "log"
    estimate: float | None = learned(None)
    mean_count: float = learned(1.0)

    name = "nb"
    allowed_links = ("log", "identity", "sqrt")
    extended = True
    is_discrete = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.theta is not None:
            self._check_number("theta")

    @property
    def size(self) -> float:
        """The current theta."""
        return self.estimate or abs(self.theta or 1.0)

    @property
    def label(self) -> str:
        return f"Negative Binomial({rounded([self.size])})"

    @property
    def params(self) -> dict[str, float]:
        return {"theta": self.size}

    @property
    def free_params(self) -> Array:
        return np.empty(0) if is_fixed(self.theta) else np.log([self.size])

    def _free_limits(self) -> list[tuple[float, float]]:
        # At the upper limit the variance is within a millionth of Poisson's.
        return [(np.log(1e-8), np.log(1e6 * max(self.mean_count, 1)))]

    def with_free_params(self, values: Array) -> Self:
        return replace(self, estimate=float(np.exp(values[0]))) if len(values) else self

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_non_negative(frames, response, self.name)

    def _learn(self, parts: Partitions[Observations]) -> Self:
        if is_fixed(self.theta):
            return self
        mean, variance = mean_and_variance(parts)
        by_moments = 1 / float(np.clip((variance - mean) / mean**2, 0.05, 2))
        return replace(self, estimate=abs(self.theta or by_moments), mean_count=mean)

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(observed.y + 1 / 6)[None]

    def _variance(self, at: Means) -> Array:
        return at.mu * (1 + at.mu / self.size)

    def _variance_slopes(self, at: Means) -> Iterator[Slope]:
        yield 1 + at.mu * (2 / self.size)
        yield 2 / self.size

    def _natural_slopes(self, at: Means, mu_1: Array, later: Iterator[Array]) -> Iterator[Array]:
        if self.link != "log":
            yield from super()._natural_slopes(at, mu_1, later)
            return
        u = self.size / (self.size + at.mu)
        yield u
        u_1 = u * u * at.mu / -self.size
        yield u_1
        yield u_1 * (2 * u - 1)

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        # Both terms are no larger than the lesser of theta and the count, however large the other is.
        y, mu, size = observed.y, at.mu, self.size
        residual = y - mu
        return xlog1p(y, size * residual / (mu * (y + size))) - size * np.log1p(residual / (mu + size))

    def saturated(self, observed: Observations, scale: float) -> Array:
        counts, weights = observed.tally
        spread = (
            stirling_error(counts + self.size) - stirling_error(self.size) - np.log1p(counts / self.size) / 2
        )
        return np.array([weights @ (log_peak_probability(counts) + spread), 0.0, 0.0])

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        from scipy import stats

        return stats.nbinom(self.size, self.size / (self.size + self.mean(eta)[0]))


@dataclass(frozen=True)
class FixedNegativeBinomial(NegativeBinomial):
    """The negative binomial with a known theta, which also has GCV and UBRE. mgcv's ``negbin``.

    Parameters
    ----------
    theta : float
        Positive.
    link : str
        "log", "identity" or "sqrt".
    """

    name = "negbin"
    extended = False

    def __post_init__(self) -> None:
        self._check_number("theta", 0, advice=' To estimate it, use family="nb".')
        super().__post_init__()
