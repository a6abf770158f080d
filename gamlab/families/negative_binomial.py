"""Overdispersed counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.families.base import Distribution, Observations, RFamily, learned
from gamlab.families.exponential import ExponentialFamily, Means, Slope
from gamlab.families.interfaces import CountFamily
from gamlab.families.numerics.special import log_peak_probability, stirling_error, xlog1p
from gamlab.families.response import mean_and_variance, require_non_negative
from gamlab.families.theta import ThetaFamily


@dataclass(frozen=True)
class NegativeBinomial(ThetaFamily, ExponentialFamily):
    """Counts, with variance function V(μ) = μ + μ² / θ. mgcv's ``nb``.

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
    title = "Negative Binomial"
    in_r = RFamily(packages=("mgcv",))
    is_discrete = True
    mean_bounds = (0.0,)

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        # At the upper limit the variance is within a millionth of Poisson's.
        return [(np.log(1e-8), np.log(1e6 * max(self.mean_count, 1)))]

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_non_negative(frames, response, self.name)

    def learn(self, parts: Partitions[Observations]) -> Self:
        if self.is_fixed:
            return self
        mean, variance = mean_and_variance(parts)
        by_moments = 1 / float(np.clip((variance - mean) / mean**2, 0.05, 2))
        return replace(self, estimate=abs(self.theta or by_moments), mean_count=mean)

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(observed.y + 1 / 6)[None]

    def _variance(self, at: Means) -> Array:
        return at.mu * (1 + at.mu / self.current_theta)

    def _variance_slopes(self, at: Means) -> Iterator[Slope]:
        yield 1 + at.mu * (2 / self.current_theta)
        yield 2 / self.current_theta

    def _natural_slopes(self, at: Means, mu_1: Array, later: Iterator[Array]) -> Iterator[Array]:
        if self.link != "log":
            yield from super()._natural_slopes(at, mu_1, later)
            return
        theta = self.current_theta
        u = theta / (theta + at.mu)
        yield u
        u_1 = u * u * at.mu / -theta
        yield u_1
        yield u_1 * (2 * u - 1)

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        # Both terms are no larger than the lesser of theta and the count, however large the other is.
        y, mu, theta = observed.y, at.mu, self.current_theta
        residual = y - mu
        return xlog1p(y, theta * residual / (mu * (y + theta))) - theta * np.log1p(residual / (mu + theta))

    def saturated(self, observed: Observations, scale: float) -> Array:
        counts, weights = observed.tally
        return np.array([weights @ log_peak(counts, self.current_theta), 0.0, 0.0])

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.nbinom(
            self.current_theta, self.current_theta / (self.current_theta + self.mean(eta)[0])
        )


@dataclass(frozen=True)
class FixedNegativeBinomial(NegativeBinomial, CountFamily):
    """V(μ) = μ + μ² / θ with a known θ, which also has GCV and UBRE. mgcv's ``negbin``.

    Parameters
    ----------
    theta : float
        Positive.
    link : str
        "log", "identity" or "sqrt".
    """

    name = "negbin"
    extended = False
    overdispersed = ("nb",)

    def __post_init__(self) -> None:
        self._check_number("theta", 0, advice=' To estimate it, use family="nb".')
        super().__post_init__()


def log_peak(counts: Array, theta: float) -> Array:
    """The negative binomial's log probability of each count when it is also the mean."""
    spread = stirling_error(counts + theta) - stirling_error(theta) - np.log1p(counts / theta) / 2
    return log_peak_probability(counts) + spread
