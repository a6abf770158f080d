"""Link functions, with the derivatives of their inverses."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import special

from gamlab.arrays import Array

# Means stay above about exp(-_MAX_LOG), so that their squares and reciprocals are still numbers.
_MAX_LOG = 300.0


class Link(ABC):
    """A monotone map from the mean to the linear predictor."""

    name: str
    #: The ends of the means' range that no finite predictor reaches.
    asymptotes: tuple[float, ...] = (0.0, 1.0)
    #: Whether the predictor is the logarithm of the mean, or of its odds.
    is_log = is_logit = False

    @abstractmethod
    def link(self, mu: Array) -> Array:
        """The linear predictor at these means."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """The mean at these linear predictors, or NaN where there is none."""

    @abstractmethod
    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        """Yield three derivatives of `inverse`, each on demand, given ``mu = inverse(eta)``."""

    def inverse_deriv(self, eta: Array) -> Array:
        """The first derivative of `inverse`."""
        return next(self.slopes(eta, self.inverse(eta)))

    def tails(self, eta: Array) -> tuple[Array, Array]:
        """The mean and one minus the mean, each to full precision."""
        mu = self.inverse(eta)
        return mu, 1 - mu

    def mean_limits(self, eta: Array, reach: Array) -> Array:
        """The least and greatest means for a predictor within `reach` of `eta`, of shape (2, n)."""
        with np.errstate(over="ignore"):
            return np.sort([self.inverse(eta - reach), self.inverse(eta + reach)], axis=0)

    def __repr__(self) -> str:
        return f"<{self.name} link>"


class Identity(Link):
    name = "identity"
    asymptotes = ()

    def link(self, mu: Array) -> Array:
        return mu

    def inverse(self, eta: Array) -> Array:
        return eta

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        for value in (1.0, 0.0, 0.0):
            yield np.full(np.shape(eta), value)


class Log(Link):
    name = "log"
    is_log = True
    asymptotes = (0.0,)

    def link(self, mu: Array) -> Array:
        return np.log(mu)

    def inverse(self, eta: Array) -> Array:
        return np.exp(np.maximum(eta, -_MAX_LOG))

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        return iter((mu, mu, mu))


class Power(Link):
    """The link ``mu ** exponent``."""

    def __init__(self, name: str, exponent: float) -> None:
        self.name, self.exponent, self.asymptotes = name, exponent, (0.0,) * (exponent < 0)

    def link(self, mu: Array) -> Array:
        return mu**self.exponent

    def inverse(self, eta: Array) -> Array:
        if self.exponent == -1:
            return 1 / eta
        return np.where(eta > 0, eta, np.nan) ** (1 / self.exponent)

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        for order in count():
            mu = (1 / self.exponent - order) * mu / eta
            yield mu

    @np.errstate(all="ignore")
    def mean_limits(self, eta: Array, reach: Array) -> Array:
        # The link is monotone only on each side of η = 0, where the mean is zero or infinite.
        limits = np.stack([eta - reach, eta + reach])
        at_zero = np.sign(self.inverse(eta)) * (0 if self.exponent > 0 else np.inf)
        return np.sort(np.where(limits * eta > 0, self.inverse(limits), at_zero), axis=0)


class Logit(Link):
    name = "logit"
    is_logit = True

    def link(self, mu: Array) -> Array:
        return np.log(mu / (1 - mu))

    def inverse(self, eta: Array) -> Array:
        return 1 / (1 + self._odds_against(eta))

    def tails(self, eta: Array) -> tuple[Array, Array]:
        odds = self._odds_against(eta)
        mu = 1 / (1 + odds)
        return mu, odds * mu

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        first = self._odds_against(eta) * mu * mu
        yield first
        yield first * (1 - 2 * mu)
        yield first * (1 - 6 * first)

    @staticmethod
    def _odds_against(eta: Array) -> Array:
        return np.exp(-np.clip(eta, -_MAX_LOG, _MAX_LOG))


class Probit(Link):
    name = "probit"
    _max_eta = np.sqrt(2 * _MAX_LOG)

    def link(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def inverse(self, eta: Array) -> Array:
        return special.ndtr(np.maximum(eta, -self._max_eta))

    def tails(self, eta: Array) -> tuple[Array, Array]:
        small = self.inverse(-np.abs(eta))
        gap = 1 - 2 * small
        return small + gap * (eta > 0), small + gap * (eta < 0)

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        eta = np.clip(eta, -self._max_eta, self._max_eta)
        square = eta * eta
        first = np.exp(-0.5 * square) / np.sqrt(2 * np.pi)
        yield first
        yield -eta * first
        yield (square - 1) * first


class CLogLog(Link):
    name = "cloglog"

    def link(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: Array) -> Array:
        return -np.expm1(-self._hazard(eta))

    def tails(self, eta: Array) -> tuple[Array, Array]:
        log_survival = -self._hazard(eta)
        return -np.expm1(log_survival), np.exp(log_survival)

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        hazard = self._hazard(eta)
        first = hazard * np.exp(-hazard)
        yield first
        yield first * (1 - hazard)
        yield first * (1 + hazard * (hazard - 3))

    @staticmethod
    def _hazard(eta: Array) -> Array:
        return np.exp(np.clip(eta, -_MAX_LOG, np.log(_MAX_LOG)))


class Cauchit(Link):
    name = "cauchit"

    def link(self, mu: Array) -> Array:
        return np.tan(np.pi * (mu - 0.5))

    def inverse(self, eta: Array) -> Array:
        return np.arctan2(1, -eta) / np.pi

    def tails(self, eta: Array) -> tuple[Array, Array]:
        return self.inverse(eta), self.inverse(-eta)

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        decay = 1 / (1 + eta * eta)
        first = decay / np.pi
        yield first
        yield -2 * eta * decay * first
        yield (6 - 8 * decay) * decay * first


@dataclass(frozen=True, repr=False)
class LogB(Link):
    """The link ``log(1 / mu - b)`` of a precision, which keeps the standard deviation above `b`."""

    b: float
    name: str = "logb"

    def link(self, mu: Array) -> Array:
        return np.log(1 / mu - self.b)

    def inverse(self, eta: Array) -> Array:
        return 1 / (self.b + np.exp(np.clip(eta, -_MAX_LOG, _MAX_LOG)))

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        share = 1 - self.b * mu
        first = -share * mu
        yield first
        yield first * (1 - 2 * share)
        yield first * (1 - 6 * share * (1 - share))


@dataclass(frozen=True, repr=False)
class LogExcess(Link):
    """The link ``log(sd - b)`` of the standard deviation whose precision has the link `LogB`."""

    b: float
    name: str = "logb"

    def link(self, mu: Array) -> Array:
        return np.log(mu - self.b)

    def inverse(self, eta: Array) -> Array:
        return self.b + np.exp(np.clip(eta, -_MAX_LOG, _MAX_LOG))

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        return iter([mu - self.b] * 3)


@dataclass(frozen=True, repr=False)
class LogEB(Link):
    """The link ``log(exp(mu) - b)`` of the log of a spread, which keeps the spread above `b`."""

    b: float
    name: str = "logeb"
    asymptotes = ()

    def link(self, mu: Array) -> Array:
        return mu + np.log1p(-self.b * np.exp(-mu))

    def inverse(self, eta: Array) -> Array:
        return np.log(self.b + np.exp(np.clip(eta, -_MAX_LOG, _MAX_LOG)))

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        yield (share := np.exp(np.clip(eta, -_MAX_LOG, _MAX_LOG) - mu))
        yield (second := share * (1 - share))
        yield second * (1 - 2 * share)


@dataclass(frozen=True, repr=False)
class BoundedLogit(Link):
    """The logit of a parameter's place between two limits."""

    lower: float
    upper: float
    name: str = "logit"

    def link(self, mu: Array) -> Array:
        return np.log((mu - self.lower) / (self.upper - mu))

    def inverse(self, eta: Array) -> Array:
        return self.lower + (self.upper - self.lower) * Logit().inverse(eta)

    def slopes(self, eta: Array, mu: Array) -> Iterator[Array]:
        return ((self.upper - self.lower) * slope for slope in Logit().slopes(eta, Logit().inverse(eta)))


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Identity(),
        Log(),
        Logit(),
        Probit(),
        CLogLog(),
        Cauchit(),
        Power("inverse", -1),
        Power("sqrt", 0.5),
        Power("1/mu^2", -2),
    )
}
POWER_LINKS = ("identity", "log", "inverse", "sqrt", "1/mu^2")
PROBABILITY_LINKS = ("logit", "probit", "cloglog", "cauchit")

_POWER_CALL = re.compile(r"power\((\d{1,2}(?:\.\d+)?)\)")


def link_named(name: str) -> Link | None:
    """One of `LINKS`, or R's ``power(exponent)`` for a positive exponent. None if there is no such link."""
    if name in LINKS:
        return LINKS[name]
    call = _POWER_CALL.fullmatch(name)
    exponent = float(call[1]) if call else 0
    return Power(f"mu^{round(exponent, 3):g}", exponent) if exponent else None


def means_near(y: Array, link: str, typical_size: float) -> Array:
    """Means that the link accepts, close to responses that may have any sign."""
    if link == "identity":
        return y
    if link in PROBABILITY_LINKS:
        return np.clip(y, 0.05, 0.95)
    least = 0.1 * typical_size
    return np.copysign(np.maximum(np.abs(y), least), y) if link == "inverse" else np.maximum(y, least)
