"""The families whose variance is a power of the mean."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import warn
from gamlab.families.base import Distribution, Family, Observations, learned, quietly
from gamlab.families.exponential import ExponentialFamily, Means, Slope, normal_saturated
from gamlab.families.links import LINKS, POWER_LINKS
from gamlab.families.numerics.special import (
    LOG_2PI,
    log_peak_probability,
    poisson_divergence,
    positive_quantile,
    stirling_error,
    stirling_error_slopes,
)
from gamlab.families.response import (
    describe_rows,
    require_non_negative,
    require_positive,
    weighted_mean,
)


class Quasi(Family):
    """A mean and variance with an estimated scale, but no distribution."""

    scale_known = False
    has_distribution = False

    def saturated(self, observed: Observations, scale: float) -> Array:
        return normal_saturated(observed, scale)

    def log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        return np.nan

    def information_unit(self, scale: float, outcomes: Partitions[Any]) -> float:
        # The responses may be in any units smaller than counts.
        return min(outcomes.reduce(lambda outcome: float(outcome.observed.y.max(initial=0)), max), 1) or 1

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return Family.distribution(self, eta, weights, scale)


class PowerVariance(ExponentialFamily):
    """A family with variance ``mu ** power``."""

    allowed_links: ClassVar[tuple[str, ...]] = POWER_LINKS
    r_packages: ClassVar[tuple[str, ...]] = ("mgcv", "gam")
    scale_known = False

    if TYPE_CHECKING:

        @property
        def power(self) -> float: ...

    @property
    def is_self_concordant(self) -> bool:
        return self.link == "log" and 1 <= self.power <= 2 and not len(self.free_params)

    def _variance(self, at: Means) -> Array:
        return _power(at.mu, self.power)

    def _variance_slopes(self, at: Means) -> Iterator[Slope]:
        p = self.power
        yield p * _power(at.mu, p - 1) if p not in (0, 1) else p
        yield p * (p - 1) * _power(at.mu, p - 2) if p not in (0, 1) else 0

    def _natural_slopes(self, at: Means, mu_1: Array, later: Iterator[Array]) -> Iterator[Array]:
        if self.link != "log":
            yield from super()._natural_slopes(at, mu_1, later)
            return
        rate = 1 - self.power
        u = _power(at.mu, rate)
        yield u
        yield rate * u
        yield rate * rate * u


@dataclass(frozen=True)
class Gaussian(PowerVariance):
    """Normal responses, with variance function V(μ) = 1. R's ``gaussian``.

    Parameters
    ----------
    link : str
        The link, by R's name.
    """

    link: str = "identity"
    typical_size: float = learned(1.0)

    name = "gaussian"
    weights_are = "precisions"
    allowed_links = tuple(LINKS)
    canonical = ("identity", 1.0)
    power = 0

    @property
    def is_least_squares(self) -> bool:
        return self.link == "identity"

    def learn(self, parts: Partitions[Observations]) -> Self:
        if self.is_least_squares:
            return self
        return replace(self, typical_size=weighted_mean(parts, np.abs) or 1.0)

    def _is_valid(self, at: Means) -> bool:
        return True

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        return 0.5 * np.square(observed.y - at.mu)

    def saturated(self, observed: Observations, scale: float) -> Array:
        return normal_saturated(observed, 2 * np.pi * scale)

    def likelihood_scale(
        self, deviance: float, nobs: int, criterion_scale: float | None, reported_scale: float
    ) -> float:
        return deviance / nobs

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.norm(self.mean(eta)[0], np.sqrt(scale / weights))


@dataclass(frozen=True)
class Poisson(PowerVariance):
    """Counts, with variance function V(μ) = μ and scale 1. R's ``poisson``.

    Parameters
    ----------
    link : str
        The link, by R's name.
    """

    link: str = "log"

    name = "poisson"
    scale_known = True
    is_discrete = True
    overdispersed = ("nb", "quasipoisson")
    mean_bounds = (0.0,)
    canonical = ("log", 1.0)
    power = 1

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_non_negative(frames, response, self.name)
        if self.scale_known and (rows := describe_rows(frames, response, lambda y: y != np.rint(y))):
            warn(
                f"The response {response.name!r} is not a whole number in {rows}, so the Poisson likelihood "
                'is only nominal. Model counts with an offset for exposure, or use family="quasipoisson".'
            )

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(observed.y + 0.1)[None]

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        return poisson_divergence(observed.y, at.mu)

    def saturated(self, observed: Observations, scale: float) -> Array:
        counts, weights = observed.tally
        return np.array([weights @ log_peak_probability(counts), 0.0, 0.0])

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.poisson(self.mean(eta)[0])


@dataclass(frozen=True)
class QuasiPoisson(Quasi, Poisson):
    """Non-negative responses, with V(μ) = μ and an estimated scale. R's ``quasipoisson``."""

    #: What stands for one count, in units far from counts.
    unit: float = learned(1.0)

    name = "quasipoisson"

    def learn(self, parts: Partitions[Observations]) -> Self:
        largest = parts.reduce(lambda part: part.y.max(initial=0), max)
        return replace(self, unit=float(np.clip(1, 1e-4 * largest, largest)))

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(observed.y + 0.1 * self.unit)[None]


class PositiveFamily(PowerVariance):
    """A family of positive responses."""

    weights_are = None

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_positive(frames, response, self.name, "tw")

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(observed.y)[None]


@dataclass(frozen=True)
class Gamma(PositiveFamily):
    """Positive responses, with variance function V(μ) = μ². R's ``Gamma``.

    Parameters
    ----------
    link : str
        The link, by R's name.
    """

    link: str = "inverse"

    name = "Gamma"
    canonical = ("inverse", -1.0)
    power = 2

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        ratio = observed.y / at.mu
        return ratio - 1 - np.log(ratio)

    def saturated(self, observed: Observations, scale: float) -> Array:
        shape, copies = observed.weights / scale, 1
        if observed.is_unweighted:
            shape, copies = np.array([1 / scale]), len(observed.y)
        first, second = stirling_error_slopes(shape)
        correction = copies * np.array([-stirling_error(shape).sum(), first.sum(), -second.sum()])
        return normal_saturated(observed, 2 * np.pi * scale, -observed.log_y_sum) + correction

    def log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        # mgcv's logLik counts a weight as copies of the row, though its criteria count it as a precision.
        peak = -(LOG_2PI + np.log(scale)) / 2 - stirling_error(1 / scale) - np.log(observed.y)
        return observed.total(peak - self._half_deviance(observed, self._means(eta)) / scale)

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.gamma(weights / scale, scale=self.mean(eta)[0] * scale / weights)


@dataclass(frozen=True)
class InverseGaussian(PositiveFamily):
    """Positive responses, with variance function V(μ) = μ³. R's ``inverse.gaussian``.

    Parameters
    ----------
    link : str
        The link, by R's name.
    """

    link: str = "1/mu^2"

    name = "inverse.gaussian"
    canonical = ("1/mu^2", -0.5)
    power = 3

    def _is_valid(self, at: Means) -> bool:
        # This deviance stays finite as the mean grows without limit.
        return super()._is_valid(at) and at.mu.max(initial=0) < np.inf

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        return np.square(observed.y / at.mu - 1) / (2 * observed.y)

    def saturated(self, observed: Observations, scale: float) -> Array:
        return normal_saturated(observed, 2 * np.pi * scale, -1.5 * observed.log_y_sum)

    def criterion_log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        # mgcv counts weights as copies, and takes D = φ Σw. Of the estimates of φ, only REML's and ML's come
        # close to that: Pearson's can be several times D / n.
        return -0.5 * observed.total(1 + LOG_2PI + np.log(scale) + 3 * np.log(observed.y))

    def mgcv_difference(self, method: str) -> str | None:
        note = "Under GCV, mgcv's log likelihood and AIC for inverse.gaussian do not use the deviance."
        return note if method == "GCV" else None

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.invgauss(self.mean(eta)[0] * scale / weights, scale=weights / scale)

    @quietly
    def quantile(self, p: Array | float, eta: Array, weights: Array, scale: float) -> Array:
        # SciPy's search fails in long tails. Markov's inequality gives the bound.
        bound = np.log(self.mean(eta)[0] / (1 - p))
        return positive_quantile(
            lambda y, own, weights: self.cdf(y, own[None], weights, scale), p, bound, eta[0], weights
        )


def _power(base: Array, exponent: float) -> Array:
    """``base ** exponent``, avoiding NumPy's slow general power."""
    if exponent < 0:
        return 1 / _power(base, -exponent)
    if exponent == 0:
        return np.ones_like(base)
    if exponent == int(exponent):
        return base if exponent == 1 else base * _power(base, exponent - 1)
    return np.exp(exponent * np.log(base))
