"""The derivatives that all exponential families share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from itertools import tee
from typing import ClassVar, NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.families.base import Derivatives, Family, Observations, quietly
from gamlab.families.interfaces import CountMoments

Slope = Array | float


class Means(NamedTuple):
    """One predictor and its means. For probabilities, `complement` is one minus the mean."""

    eta: Array
    mu: Array
    complement: Array


class ExponentialFamily(Family):
    """A family defined by its variance function V, whose loss is half its deviance.

    If u is the slope of the natural parameter in `eta`, ``mu' / V(mu)``, then the gradient of the loss is
    ``(mu - y) u``. All else follows by the product rule, and a canonical link has constant u.
    """

    #: The canonical link, and the constant u that it has.
    canonical: ClassVar[tuple[str, float]] = ("", 1.0)

    @property
    def is_canonical(self) -> bool:
        return self.link == self.canonical[0]

    @abstractmethod
    def _variance(self, at: Means) -> Array:
        """V."""

    @abstractmethod
    def _variance_slopes(self, at: Means) -> Iterator[Slope]:
        """Yield the first two derivatives of V in the mean."""

    @abstractmethod
    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        """Each row's unweighted loss."""

    def _is_valid(self, at: Means) -> bool:
        return bool(at.mu.min(initial=1) > 0)

    def _means(self, eta: Array) -> Means:
        mu = self.links[0].inverse(eta[0])
        return Means(eta[0], mu, mu[:0])

    def _excess(self, observed: Observations, at: Means) -> Array:
        """``mu - y``."""
        return at.mu - observed.y

    def _natural_slopes(self, at: Means, mu_1: Array, later: Iterator[Array]) -> Iterator[Array]:
        """Yield u and its two derivatives, given the first derivative of the mean and the later ones."""
        variance, variance_slopes = self._variance(at), self._variance_slopes(at)
        u = mu_1 / variance
        yield u
        # With a = μ″ / V and b = u V′:  u′ = a − u b,  and  u″ = μ‴ / V − b (a + 2 u′) − u² μ′ V″.
        a, b = next(later) / variance, u * next(variance_slopes)
        u_1 = a - u * b
        yield u_1
        yield next(later) / variance - b * (a + 2 * u_1) - u * u * mu_1 * next(variance_slopes)

    def _chain(self, at: Means) -> tuple[Array, Iterator[Array], Iterator[Array]]:
        """The mean's first derivative, its later ones, and u with its derivatives."""
        slopes = self.links[0].slopes(at.eta, at.mu)
        mu_1 = next(slopes)
        later, shared = tee(slopes)
        return mu_1, later, self._natural_slopes(at, mu_1, shared)

    def _canonical(self, values: Array, power: int) -> Array:
        """Multiply by a power of the canonical link's u."""
        factor = self.canonical[1] ** power
        return values if factor == 1 else factor * values

    @quietly
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        at = self._means(eta)
        loss = observed.total(self._half_deviance(observed, at)) if self._is_valid(at) else np.inf
        excess = self._excess(observed, at)
        if self.is_canonical:
            gradient, hessian = self._canonical(excess, 1), self._canonical(self._variance(at), 2)
        else:
            mu_1, _, natural = self._chain(at)
            u = next(natural)
            gradient, hessian = excess * u, mu_1 * u + excess * next(natural)
        return Derivatives.single(loss, observed.weigh(gradient), observed.weigh(hessian))

    @quietly
    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        if self.is_canonical:
            return self.information_slope(observed, eta)
        at = self._means(eta)
        mu_1, later, (u, u_1, u_2) = self._chain(at)
        slope = next(later) * u + 2 * mu_1 * u_1 + self._excess(observed, at) * u_2
        return observed.weigh(slope)[None, None, None]

    @quietly
    def information(self, observed: Observations, eta: Array) -> Array:
        at = self._means(eta)
        if self.is_canonical:
            return observed.weigh(self._canonical(self._variance(at), 2))[None, None]
        mu_1, _, natural = self._chain(at)
        return observed.weigh(mu_1 * next(natural))[None, None]

    @quietly
    def information_slope(self, observed: Observations, eta: Array) -> Array:
        at = self._means(eta)
        if self.is_canonical:
            slope = self._canonical(self._variance(at) * next(self._variance_slopes(at)), 3)
        else:
            mu_1, later, natural = self._chain(at)
            slope = next(later) * next(natural) + mu_1 * next(natural)
        return observed.weigh(slope)[None, None, None]

    @quietly
    def variance(self, eta: Array) -> Array:
        return self._variance(self._means(eta))

    @quietly
    def variance_slope(self, eta: Array) -> Slope:
        """The derivative of `variance` in the mean."""
        return next(self._variance_slopes(self._means(eta)))

    def count_moments(self, observed: Observations, eta: Array) -> CountMoments:
        """Those that a `CountFamily` gives."""
        return CountMoments(observed.weights, self.mean(eta)[0], self.variance(eta), self.variance_slope(eta))

    @quietly
    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        return 2 * observed.weigh(self._half_deviance(observed, self._means(eta)))

    def _response_residuals(self, observed: Observations, eta: Array) -> Array:
        return -self._excess(observed, self._means(eta))

    def pearson_sums(self, observed: Observations, eta: Array) -> Array:
        at = self._means(eta)
        excess = self._excess(observed, at)
        ratio = excess / self._variance(at)
        return np.array([observed.total(ratio * excess), -(ratio * next(self._variance_slopes(at))).sum()])


def normal_saturated(observed: Observations, scale: float, constant: float = 0.0) -> Array:
    """`Family.saturated` for a density proportional to ``sqrt(weight / scale)``."""
    rows = len(observed.y) if observed.is_unweighted else np.count_nonzero(observed.weights)
    return np.array([(observed.log_weight_sum - rows * np.log(scale)) / 2 + constant, -rows / 2, 0.0])
