"""The normal, logistic and Poisson families for censored responses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import DataError, warn
from gamlab.families.base import Distribution, Observations, RFamily, learned, quietly
from gamlab.families.censoring import CensoredFamily, Limits
from gamlab.families.numerics.poisson_terms import log_poisson, log_poisson_tail
from gamlab.families.numerics.special import LOG_2PI
from gamlab.families.numerics.taylor import Quantity, softplus
from gamlab.families.response import describe_rows, mean_and_variance, refuse_rows, weighted_mean
from gamlab.families.theta import ThetaFamily

#: An interval narrower than this share of the responses' spread is lost in rounding, and counts as exact.
_NARROW = 1e-9
#: A step may predict a mean of zero or less, and its weight must still be a number.
_LEAST_MEAN = 1e-100


@dataclass(frozen=True)
class CensoredLocation(ThetaFamily, CensoredFamily):
    """Responses that are the mean plus symmetric errors of scale θ / √weight."""

    theta: float | None = None
    link: str = "identity"
    estimate: float | None = learned(None)
    spread: float = learned(0.0)

    weights_multiply_loss = False
    weights_are = "precisions"

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        return [(np.log(1e-8 * self.spread), np.log(1e8 * self.spread))]

    def learn(self, parts: Partitions[Observations]) -> Self:
        rows_known = parts.reduce(lambda part: np.isfinite(Limits.of(part).widths).any(), max)
        if not (rows_known or self.is_fixed or np.ptp(parts.reduce(_extremes, np.append))):
            raise DataError(
                "Every response is only known to lie above or below the same limit, so the scale cannot be "
                f'estimated. Fix it, as in "{self.name}(theta=1)", or use family="binomial".'
            )
        weight, rows = parts.total(lambda part: (float(part.weights.sum()), len(part.y)))
        size = weighted_mean(parts, np.abs) or 1.0
        spread = float(np.sqrt(mean_and_variance(parts)[1]) or size) * (weight / rows) ** 0.5
        return replace(self, estimate=abs(self.theta or spread), spread=spread, typical_size=size)

    def observe(self, frame: Frame, response: Variable) -> Observations:
        rows = Limits.of(super().observe(frame, response))
        is_narrow = rows.widths < _NARROW * self.spread / np.sqrt(rows.weights)
        return replace(rows, upper=np.where(is_narrow, rows.lower, rows.upper))

    def _scale(self, weights: Array) -> Array:
        return self.current_theta / np.sqrt(weights)

    def best_mean(self, lower: Array, upper: Array) -> Array:
        return (lower + upper) / 2

    def scoring_weights(self, observed: Observations, eta: Array) -> Array:
        return self.information(observed, eta)

    def information_unit(self, scale: float, outcomes: Partitions[Any]) -> float:
        """That of an exact response at the mean of all."""
        link = self.links[0]
        return (
            float(link.inverse_deriv(link.link(np.array([self.typical_size])))[0] / self.current_theta) ** 2
        )

    def mgcv_difference(self, method: str) -> str | None:
        return f"mgcv's log likelihood and AIC for {self.name} are not those of its fit."


@dataclass(frozen=True)
class CensoredNormal(CensoredLocation):
    """Normal responses that may be censored, as in Tobit and log-normal survival models. mgcv's ``cnorm``.

    Parameters
    ----------
    theta : float, optional
        The standard deviation. A positive value is fixed, and a negative value is minus its start.
    link : str
        "identity", "log" or "sqrt".
    """

    name = "cnorm"

    def log_density(self, y: Array, mu: Quantity, weights: Array) -> Quantity:  # type: ignore[override]
        scale = self._scale(weights)
        return np.square(y - mu) * (-0.5 / scale**2) - (np.log(scale) + LOG_2PI / 2)

    def log_tail(self, y: Array, mu: Array, weights: Array, is_upper: Array) -> Array:
        return special.log_ndtr(np.where(is_upper, mu - y, y - mu) / self._scale(weights))

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.norm(self.mean(eta)[0], self._scale(weights))


@dataclass(frozen=True)
class CensoredLogistic(CensoredLocation):
    """Logistic responses that may be censored, as in log-logistic survival models. mgcv's ``clog``.

    Parameters
    ----------
    theta : float, optional
        The scale, which is the standard deviation times √3 / π. A positive value is fixed, and a negative
        value is minus its start.
    link : str
        "identity", "log" or "sqrt".
    """

    name = "clog"

    def log_density(self, y: Array, mu: Quantity, weights: Array) -> Quantity:  # type: ignore[override]
        z = (y - mu) / (scale := self._scale(weights))
        return z - 2 * softplus(z) - np.log(scale)

    def log_tail(self, y: Array, mu: Array, weights: Array, is_upper: Array) -> Array:
        return -softplus(np.where(is_upper, y - mu, mu - y) / self._scale(weights))

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.logistic(self.mean(eta)[0], self._scale(weights))


@dataclass(frozen=True)
class CensoredPoisson(CensoredFamily):
    """Poisson counts that may be censored, at limits between whole numbers. mgcv's ``cpois``.

    Parameters
    ----------
    link : str
        "log", "identity" or "sqrt".
    """

    link: str = "log"

    name = "cpois"
    is_discrete = True
    mean_bounds = (0.0,)
    in_r = RFamily(packages=("mgcv",), takes_weights=False)

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        super().validate(frames, response)

        def test(rule: Callable[[Array, Array], Array]) -> Callable[[Array], Array]:
            """A test of the response, from one of its lower and upper limits."""
            return lambda y: rule(*np.sort(np.column_stack([y, y])[:, :2]).T)

        def is_positive(frame: Frame) -> bool:
            rows = Limits.of(self.observe(frame, response))
            return bool((rows.lower >= (rows.lower == rows.upper)).any())

        remedy = "The cpois family needs counts, and limits between them: cbind(2.5, Inf) means 3 or more."
        for fault, rule in {
            "is not a whole number": lambda a, b: (a == b) & ~_is_whole(a),
            "allows no count": lambda a, b: (b < 0) | (a < b) & (np.floor(a) == np.floor(b)),
            "allows every count": lambda a, b: (a < 0) & (b == np.inf),
        }.items():
            refuse_rows(frames, response, test(rule), fault, remedy)
        if not frames.reduce(is_positive, max):
            raise DataError(
                f"The response {response.name!r} may be zero in every row, so the cpois family has no mean "
                "to estimate. Include rows with positive values."
            )
        is_ambiguous = test(lambda a, b: (a < b) & (_is_whole(a) | _is_whole(b)))
        if rows := describe_rows(frames, response, is_ambiguous):
            warn(
                f"The response {response.name!r} has a whole number for a limit in {rows}. As in mgcv, the "
                f"count is then above the lower limit, and at most the upper. {remedy}"
            )

    def observe(self, frame: Frame, response: Variable) -> Observations:
        """Limits become the counts below them. An interval that holds one count is exact."""
        rows = Limits.of(super().observe(frame, response))
        lower, upper = np.floor(rows.lower), np.floor(rows.upper)
        is_exact = (upper - np.maximum(lower, -1) == 1) | (lower == upper)
        lower = np.where(is_exact, upper, np.where(lower < 0, -np.inf, lower))
        return replace(rows, y=np.where(is_exact, upper, np.maximum(rows.y, 0.5)), lower=lower, upper=upper)

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(observed.y + 0.1)[None]

    def log_density(self, y: Array, mu: Quantity, weights: Array) -> Quantity:  # type: ignore[override]
        return log_poisson(y, mu)

    def log_tail(self, y: Array, mu: Array, weights: Array, is_upper: Array) -> Array:
        return log_poisson_tail(y, mu, is_upper)

    def best_mean(self, lower: Array, upper: Array) -> Array:
        return np.exp((special.gammaln(upper + 1) - special.gammaln(lower + 1)) / (upper - lower))

    @quietly
    def scoring_weights(self, observed: Observations, eta: Array) -> Array:
        """Fisher's for an exact row, and for a censored one its curvature in log μ."""
        link, rows = self.links[0], Limits.of(observed)
        mu = np.maximum(link.inverse(eta[0]), _LEAST_MEAN)
        weights = observed.weigh(np.square(link.inverse_deriv(eta[0])) / mu)
        if len(rows.censored):
            rows, mu = rows.take(positions := rows.censored), mu[positions]
            curvature = replace(self, link="log").derivatives(rows, np.log(mu[None])).hessian[0, 0]
            # The curvature is μ less the variance of a count between the limits.
            weights[positions] *= np.clip(curvature / (mu * rows.weights), 0, 1)
        return weights[None, None]

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return scipy.stats.poisson(self.mean(eta)[0])


def _is_whole(x: Array) -> Array:
    return np.isfinite(x) & (x == np.rint(x))


def _extremes(observed: Observations) -> Array:
    return np.array([observed.y.min(), observed.y.max()] if len(observed.y) else [])
