"""Overdispersed counts, mixed with zeros from another source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.data.partitions import Partitions
from gamlab.families.base import Distribution, Observations, learned, quietly
from gamlab.families.negative_binomial import log_peak
from gamlab.families.numerics.piecewise import piecewise
from gamlab.families.numerics.special import by_table
from gamlab.families.numerics.taylor import Quantity, softplus
from gamlab.families.response import weighted_mean
from gamlab.families.theta import ThetaFamily
from gamlab.families.two_part.base import ZeroModified, ZeroModifiedCounts

#: Log odds of an extra zero beyond this size are on their way to infinity.
_EXTREME = 12.0
#: The most rows of each kind that the prior adds.
_MOST_ROWS = 8


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(ThetaFamily, ZeroModifiedCounts):
    """A zero with probability π, and otherwise a negative binomial count with variance μ + μ² / θ.

    The predictors are log μ and the log odds of π. Predictions on the response scale are (1 − π) μ.

    Parameters
    ----------
    theta : float, optional
        A positive value is fixed. Otherwise theta is estimated, and a negative value is minus its start.
    link : pair of str
        "log" and "logit".
    """

    theta: float | None = None
    link: tuple[str, str] = ("log", "logit")
    estimate: float | None = learned(None)
    #: The rows of each kind, extra zero or not, that a prior adds for each unit of weight.
    prior: float = learned(0.0)
    total_weight: float = learned(1.0)

    name = "zinb"
    title = "Zero-inflated negative binomial"
    allowed_links = ("log",)
    later_links = (("logit",),)
    params_widen_errors = True

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        # At the upper limit the variance is within a millionth of Poisson's.
        return [(np.log(1e-4), np.log(1e6 * max(self.typical_size, 1)))]

    def predictor_name(self, response: Variable, predictor: int) -> str:
        name = response.name
        return f"extra zeros of {name} (logit scale)" if predictor else f"count part of {name} (log scale)"

    def ratio_name(self, response: Variable, predictor: int) -> str:
        name = response.name
        return (
            f"Odds ratio for extra zeros of {name}"
            if predictor
            else f"Rate ratio for the count part of {name}"
        )

    def learn(self, parts: Partitions[Observations]) -> Self:
        """Start with half of the zeros as extra ones."""
        extra = weighted_mean(parts, lambda y: y == 0) / 2
        mean = weighted_mean(parts, lambda y: y) / (1 - extra)
        initial = float(np.log(mean)), float(special.logit(extra))
        weight, theta = parts.total(lambda part: float(part.weights.sum())), abs(self.theta or 1.0)
        return replace(
            self, initial=initial, typical_size=mean, estimate=theta, prior=0.0, total_weight=weight
        )

    def revised(self, outcomes: Partitions[Any] | None, converged: bool) -> Self | None:
        """Add half a row of each kind where π runs to 0 or 1, since REML then has no optimum in θ.

        If that fit fails too, as it can where two modes meet, add more.
        """
        if self.prior:
            is_final = converged or self.prior * self.total_weight > _MOST_ROWS / 2
            return None if is_final else replace(self, prior=4 * self.prior)
        if (
            outcomes
            and converged
            and outcomes.reduce(lambda one: np.abs(one.eta[1]).max(initial=0), max) < _EXTREME
        ):
            return None
        return replace(self, prior=0.5 / self.total_weight)

    def notes(self, asked: Self) -> Iterator[str]:
        if rows := self.prior * self.total_weight:
            added = "half a row" if rows < 1 else f"{rows:.0f} rows"
            yield (
                f"The probability of an extra zero ran to 0 or 1, so the fit adds {added} of each kind. "
                'The data may need no extra zeros: compare with family="nb", or simplify the second formula.'
            )

    def parameters(self, eta: Sequence[Quantity] | Array) -> Sequence[Quantity]:
        return list(eta)

    def _log_zero(self, gamma: Quantity) -> Quantity:
        """The negative binomial's log probability of zero, −θ log(1 + μ / θ), from γ = log μ."""
        return -self.current_theta * softplus(gamma - np.log(self.current_theta))

    def _log_positive(self, y: Array, gamma: Quantity) -> Quantity:
        """Its log probability of a positive count, as the peak at μ = y less half the deviance."""
        theta = self.current_theta
        half_deviance = (y + theta) * np.log1p((np.exp(gamma) - y) / (y + theta)) - y * (gamma - np.log(y))
        return by_table(lambda counts: log_peak(counts, theta), y) - half_deviance

    def log_density(self, y: Array, gamma: Quantity, zeta: Quantity) -> Quantity:  # type: ignore[override]
        pieces = [
            (np.flatnonzero(y == 0), lambda y, gamma, zeta: np.logaddexp(zeta, self._log_zero(gamma))),
            (np.flatnonzero(y), lambda y, gamma, zeta: self._log_positive(y, gamma)),
        ]
        return piecewise(pieces, y, gamma, zeta) - softplus(zeta)

    def log_densities(self, observed: Observations, eta: Sequence[Quantity] | Array) -> Quantity:
        """With the prior's log π + log(1 − π)."""
        total = super().log_densities(observed, eta)
        return total + self.prior * (eta[1] - 2 * softplus(eta[1])) if self.prior else total

    def log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        return ZeroModifiedCounts.log_likelihood(replace(self, prior=0.0), observed, eta, scale)

    def best_log_density(self, y: Array, gamma: Array, zeta: Array) -> Array:  # type: ignore[override]
        """Over both predictors: a zero can be certain, and other counts are likeliest at μ = y and π = 0."""
        return by_table(lambda counts: log_peak(counts, self.current_theta), y)

    def _mean_of(self, gamma: Quantity, zeta: Quantity) -> Quantity:  # type: ignore[override]
        return np.exp(gamma - softplus(zeta))

    def expected_information(self, gamma: Array, zeta: Array) -> Sequence[Sequence[Any]]:  # type: ignore[override]
        theta, log_zero = self.current_theta, self._log_zero(gamma)
        rest, zero = special.expit(-zeta), np.exp(log_zero)
        # The negative binomial's own information, and the chance that a zero is an extra one.
        own, extra = theta * special.expit(gamma - np.log(theta)), special.expit(zeta - log_zero)
        cross = -rest * zero * own * extra
        return [
            [(rest + cross) * own, cross],
            [cross, special.expit(zeta) * rest * (2 * self.prior - np.expm1(log_zero) * extra)],
        ]

    @quietly
    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        theta = self.current_theta
        return ZeroModified(
            scipy.stats.nbinom(theta, theta / (theta + np.exp(eta[0]))), special.expit(-eta[1])
        )
