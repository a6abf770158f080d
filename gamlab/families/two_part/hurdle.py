"""Hurdle models: a count is positive with some probability, and then follows a truncated Poisson."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from gamlab.arguments import is_number
from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import GamlabError
from gamlab.families.base import Distribution, Observations, RFamily, learned, quietly
from gamlab.families.interfaces import CountFamily, CountMoments
from gamlab.families.numerics.piecewise import piecewise
from gamlab.families.numerics.special import by_table, log_peak_probability
from gamlab.families.numerics.taylor import Quantity
from gamlab.families.response import weighted_mean
from gamlab.families.theta import ThetaFamily
from gamlab.families.two_part.base import ZeroModified, ZeroModifiedCounts

#: Below the first of these log rates, the chance of an event is the rate. Above the second, it is one.
_RARE, _CERTAIN = -36.0, 6.0
#: Below this log mean, a positive count is one in all but a billionth of the draws.
_ONLY_ONES = -20.0


def log_presence(log_rate: Quantity) -> Quantity:
    """log(1 − exp(−λ)), the log probability that a Poisson count is positive, from log λ."""
    if np.any((log_rate < _RARE) | (log_rate > _CERTAIN)):
        return log_presence(np.minimum(np.maximum(log_rate, _RARE), _CERTAIN)) + np.minimum(
            log_rate - _RARE, 0
        )
    return np.log(-np.expm1(-np.exp(log_rate)))


class HurdlePoisson(ZeroModifiedCounts, CountFamily):
    """Its parameters are γ = log λ for the truncated Poisson, and ζ = log(−log P(y = 0))."""

    allowed_links = ("identity",)
    in_r = RFamily(packages=("mgcv",), takes_weights=False)
    takes_exposure = True
    overdispersed = ("zinb",)

    def log_density(self, y: Array, gamma: Quantity, zeta: Quantity) -> Quantity:  # type: ignore[override]
        pieces = [
            (np.flatnonzero(y == 0), lambda y, gamma, zeta: -np.exp(zeta)),
            (np.flatnonzero(y), lambda y, gamma, zeta: log_presence(zeta) + _log_truncated(y, gamma)),
        ]
        return piecewise(pieces, y, gamma, zeta)

    def _mean_of(self, gamma: Quantity, zeta: Quantity) -> Quantity:  # type: ignore[override]
        return np.exp(log_presence(zeta) + gamma - log_presence(gamma))

    def expected_information(self, gamma: Array, zeta: Array) -> Sequence[Sequence[Any]]:  # type: ignore[override]
        """P(y > 0) times the variance of a positive count, and that of a binary response by cloglog."""
        presence, variance = log_presence(zeta), _truncated_moments(gamma)[1]
        return [[np.exp(presence) * variance, 0], [0, np.exp(2 * zeta - np.exp(zeta) - presence)]]

    @quietly
    def count_moments(self, observed: Observations, eta: Array) -> CountMoments:
        """Those of the positive counts, since zeros have no variance of their own to exceed."""
        gamma = np.maximum(eta[0], _ONLY_ONES)
        (mean, variance), rate = _truncated_moments(gamma), np.exp(gamma)
        excess = mean * np.exp(-rate)  # m − λ
        slope = np.where(rate < 1e-5, 1, 1 - 2 * excess + rate * (mean / variance - 1))
        return CountMoments(observed.weights * (observed.y > 0), mean, variance, slope)

    def fitted(self, eta: Array) -> Array:
        return eta

    def predictor_name(self, response: Variable, predictor: int) -> str:
        name = response.name
        return f"presence of {name} (cloglog scale)" if predictor else f"Poisson mean of {name} (log scale)"

    @quietly
    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        gamma, zeta = self.parameters(eta)
        gamma = np.maximum(gamma, _ONLY_ONES)
        return ZeroModified(
            scipy.stats.poisson(np.exp(gamma)), np.exp(log_presence(zeta) - log_presence(gamma))
        )


def _truncated_moments(gamma: Array) -> tuple[Array, Array]:
    """The mean m of a positive count, and its variance m (1 + λ − m)."""
    rate, mean = np.exp(gamma), np.exp(gamma - log_presence(gamma))
    return mean, np.where(rate < 1e-5, rate / 2, mean * (1 - mean * np.exp(-rate)))


def _log_truncated(y: Array, gamma: Quantity) -> Quantity:
    """The log probability of a positive count, given that it is positive."""
    constant = y + by_table(log_peak_probability, y)
    return y * (gamma - np.log(y)) - np.exp(gamma) + constant - log_presence(gamma)


def _start(parts: Partitions[Observations]) -> tuple[float, float]:
    """Constant γ and ζ that suit the counts, roughly."""
    share, mean = weighted_mean(parts, np.sign), weighted_mean(parts, lambda y: y)
    positive = mean / share
    return float(np.log(positive - 1 / positive + 1e-3)), float(np.log(-np.log1p(-share)))


@dataclass(frozen=True)
class LinkedHurdle(ThetaFamily, HurdlePoisson):
    """Counts with a hurdle at zero that follows the same predictor. mgcv's ``ziP``.

    The predictor is γ = log λ, and the probability of a positive count has the complementary log-log
    θ₁ + (b + exp(θ₂)) γ. Predictions on the response scale are expected counts.

    Parameters
    ----------
    theta : pair of float, optional
        θ₁ and θ₂, if they are known.
    link : str
        "identity".
    b : float
        The least slope, which is zero or more.
    """

    theta: tuple[float, float] | None = None
    link: str = "identity"
    b: float = 0.0
    estimate: tuple[float, float] | None = learned(None)

    name = "ziP"
    title = "Zero inflated Poisson"
    theta_is_vector = True
    params_move_mean = True
    is_canonical = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("b")
        if self.b < 0:
            raise GamlabError(f"ziP: b is the least slope, so cannot be {self.b:g}.")

    def _check_vector(self) -> None:
        entries = list(self.theta) if np.iterable(self.theta) else []  # type: ignore[arg-type]
        if not (len(entries) == 2 and all(is_number(one) and abs(one) < 100 for one in entries)):
            raise GamlabError(f"ziP: theta must be two numbers, such as c(-1, 0), not {self.theta!r}.")
        object.__setattr__(self, "theta", tuple(map(float, entries)))

    @property
    def is_fixed(self) -> bool:
        return self.theta is not None

    def _unbounded(self) -> Array:
        return np.array(self.theta or self.estimate or (0.0, 0.0))

    def _estimate_at(self, unbounded: Array) -> Any:
        return tuple(unbounded.tolist())

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        return [(-200.0, 30.0), (-20.0, 3.0)]

    @property
    def params(self) -> dict[str, float]:
        intercept, log_slope = self._unbounded().tolist()
        return {"intercept": intercept, "slope": self.b + float(np.exp(log_slope))}

    def parameters(self, eta: Sequence[Quantity] | Array) -> Sequence[Quantity]:
        intercept, slope = self.params.values()
        return eta[0], intercept + slope * eta[0]

    def learn(self, parts: Partitions[Observations]) -> Self:
        gamma, zeta = _start(parts)
        return replace(self, initial=(gamma,), estimate=(zeta - (self.b + 0.5) * gamma, float(np.log(0.5))))

    def start(self, observed: Observations) -> Array:
        # A zero says little of λ, which may be large in every row.
        return np.where(observed.y > 0, np.log(np.maximum(observed.y, 1)), self.initial[0] - 1)[None]

    def information(self, observed: Observations, eta: Array) -> Array:
        return self.scoring_weights(observed, eta)

    def best_log_density(self, y: Array, gamma: Array, zeta: Array) -> Array:  # type: ignore[override]
        counts, rows = np.unique(y, return_inverse=True)
        best, positive = np.zeros(len(counts)), counts[counts > 0]
        best[counts > 0] = self._highest_log_density(positive, np.log(positive))
        return best[rows]


@dataclass(frozen=True)
class TwoPredictorHurdle(HurdlePoisson):
    """Counts with a hurdle at zero that has a predictor of its own. mgcv's ``ziplss``.

    The predictors are the log of the truncated Poisson's parameter λ, and the complementary log-log of the
    probability of a positive count. Predictions on the response scale are expected counts.

    Parameters
    ----------
    link : pair of str
        Both "identity".
    """

    link: tuple[str, str] = ("identity", "identity")

    name = "ziplss"
    later_links = (("identity",),)

    def learn(self, parts: Partitions[Observations]) -> Self:
        return replace(self, initial=_start(parts))

    def best_log_density(self, y: Array, gamma: Array, zeta: Array) -> Array:  # type: ignore[override]
        """Over both predictors, as in mgcv. A zero or a one can be certain. Otherwise y = E(y | y > 0)."""
        counts, rows = np.unique(np.maximum(y, 2), return_inverse=True)
        rate = counts + scipy.special.lambertw(-counts * np.exp(-counts)).real
        return np.where(y > 1, _log_truncated(counts, np.log(rate))[rows], 0)
