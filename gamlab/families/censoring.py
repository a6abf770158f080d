"""Responses that are known, in some rows, only to lie between two limits."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import DataError
from gamlab.families.base import Observations, RFamily, quietly
from gamlab.families.log_density import LogDensityFamily
from gamlab.families.numerics.piecewise import piecewise
from gamlab.families.numerics.taylor import Jet, Quantity, value_of, variables
from gamlab.families.response import ResponseForm, column_count, prior_weights, refuse_rows, require_numbers

_SPELLING = (
    "Give cbind(y, y) for an exact value, cbind(y, Inf) for one above y, cbind(y, -Inf) for one below y, and "
    "cbind(lower, upper) for an interval. From a status, write cbind(y, ifelse(status == 1, y, Inf))."
)
#: A drawn probability stays this far from 0 and 1, so that its quantile is finite.
_TAIL = 1e-15


@dataclass(frozen=True)
class Limits(Observations):
    """Responses with ``lower < response <= upper``, or exact where the two are equal.

    In a censored row, `y` is the finite limit or the middle of the interval.
    """

    lower: Array = field(kw_only=True)
    upper: Array = field(kw_only=True)

    @classmethod
    def of(cls, observed: Observations) -> Limits:
        """The same rows. Those that have no limits, such as simulated ones, are exact."""
        if isinstance(observed, Limits):
            return observed
        return cls(observed.y, observed.weights, lower=observed.y, upper=observed.y)

    @property
    def signature(self) -> Array:
        # The arctangents are finite, and zero for an exact response.
        return self.y + np.arctan(self.upper - self.y) + np.e * np.arctan(self.y - self.lower)

    @property
    def widths(self) -> Array:
        """Zero for exact rows, and infinite for those with one limit."""
        return self.upper - self.lower

    @cached_property
    def exact(self) -> Array:
        """The positions of the exact rows."""
        return np.flatnonzero(self.lower == self.upper)

    @cached_property
    def censored(self) -> Array:
        """The positions of the others."""
        return np.flatnonzero(self.lower != self.upper)


class CensoredFamily(LogDensityFamily):
    """A distribution with one predictor, whose censored rows count by the probability of their interval.

    Its distribution function F must fall with the mean as fast as its density f: ∂F(y)/∂μ = −f(y). That holds
    for every location family and for Poisson's, and then all derivatives follow from `log_density`.
    """

    allowed_links = ("identity", "log", "sqrt")
    in_r = RFamily(packages=("mgcv",))
    response_form = ResponseForm(holds_limits=True)
    residual_kinds = ("response", "deviance", "working")
    has_rsquared = False
    can_separate = True
    allows_serial_errors = False

    @abstractmethod
    def log_density(self, y: Array, mu: Quantity, weights: Array, /) -> Quantity:  # type: ignore[override]
        """The log density of exact responses."""

    @abstractmethod
    def log_tail(self, y: Array, mu: Array, weights: Array, is_upper: Array, /) -> Array:
        """The log probability of a response up to a finite `y`, or where `is_upper` of one above it."""

    @abstractmethod
    def best_mean(self, lower: Array, upper: Array, /) -> Array:
        """The mean that makes a finite interval most probable."""

    # The response

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        if (columns := column_count(frames, response)) == 1:
            require_numbers(frames, response, self.name)
            return refuse_rows(frames, response, np.isinf, "is infinite", _SPELLING)
        if columns > 2:
            raise DataError(f"The response {response.name!r} has {columns} columns. {_SPELLING}")
        refuse_rows(frames, response, lambda y: np.isinf(y[:, 0]), "starts with an infinite value", _SPELLING)
        fault = "has an upper limit below the lower"
        refuse_rows(frames, response, lambda y: (y[:, 1] < y[:, 0]) & (y[:, 1] > -np.inf), fault, _SPELLING)
        for side, end in (("right", np.inf), ("left", -np.inf)):
            if frames.reduce(lambda frame, end=end: (frame.values[response.name][:, 1] == end).all(), min):  # type: ignore[misc]
                raise DataError(
                    f"The response {response.name!r} is {side}-censored in every row, so the {self.name} "
                    "family has no mean to estimate. Include rows with known values."
                )

    def observe(self, frame: Frame, response: Variable) -> Observations:
        if (values := frame.values[response.name]).ndim == 1:
            return Limits.of(super().observe(frame, response))
        first, second = np.array(values.T, dtype=float)
        y = np.where(np.isinf(second), first, (first + second) / 2)
        return Limits(
            y, prior_weights(frame), lower=np.minimum(first, second), upper=np.maximum(first, second)
        )

    def response_columns(self, observed: Observations) -> Array:
        rows = Limits.of(observed)
        return np.where(rows.lower == rows.upper, rows.y, np.nan)[None]

    # The likelihood

    def log_densities(self, observed: Observations, eta: Sequence[Quantity] | Array) -> Quantity:
        return self._log_likelihoods(Limits.of(observed), *self.parameters(eta))

    def _log_likelihoods(self, rows: Limits, mu: Quantity) -> Quantity:
        pieces = [
            (rows.exact, lambda mu, y, lower, upper, weights: self.log_density(y, mu, weights)),
            (rows.censored, lambda mu, y, lower, upper, weights: self._log_chance(lower, upper, mu, weights)),
        ]
        weights = 1.0 if rows.is_unweighted else rows.weights
        total = piecewise(pieces, mu, rows.y, rows.lower, rows.upper, weights)
        # Sums multiply each row by its weight, which as a precision has already had its effect.
        return total if self.weights_multiply_loss or rows.is_unweighted else total / weights

    def _log_chance(self, lower: Array, upper: Array, mu: Quantity, weights: Any) -> Quantity:
        """log P for P = F(upper) − F(lower), whose derivative in the mean is f(lower) − f(upper)."""
        value = self._log_probability(lower, upper, value_of(mu), weights)
        if not isinstance(mu, Jet):
            return value

        def share(at: Jet, limit: Array, value: Array, weights: Any) -> Quantity:
            return np.exp(self.log_density(limit, at, weights) - value)

        (at,) = variables([mu.value], max(mu.order - 1, 1))
        rising, falling = (
            piecewise([(np.flatnonzero(np.isfinite(limit)), share)], at, limit, value, weights)
            for limit in (lower, upper)
        )
        slope = rising - falling
        slopes = [slope.value, *(slope.derivatives(order, 1).ravel() for order in range(1, mu.order))]
        return value + np.log(mu.compose([np.ones(len(value)), *slopes]))

    def _log_probability(self, lower: Array, upper: Array, mu: Array, weights: Any) -> Array:
        """An interval's is the difference of the two tails on its side of the mean, which are the smaller."""
        is_upper = np.isinf(upper) | (lower > mu)
        near, far = np.where(is_upper, lower, upper), np.where(is_upper, upper, lower)
        value, rows = self.log_tail(near, mu, weights, is_upper), np.flatnonzero(np.isfinite(far))
        beyond = self.log_tail(far[rows], mu[rows], np.broadcast_to(weights, len(mu))[rows], is_upper[rows])
        value[rows] += np.log(-np.expm1(beyond - value[rows]))
        return value

    @property
    def is_canonical(self) -> bool:
        return self.link == "identity"

    @quietly
    def information(self, observed: Observations, eta: Array) -> Array:
        """As in mgcv, the second derivative in the mean, which is never negative, times the link's slope²."""
        link = self.links[0]
        loss = -self._log_likelihoods(Limits.of(observed), *variables([link.inverse(eta[0])], 2))
        return observed.weigh(np.maximum(loss.derivatives(2, 1), 0) * np.square(link.inverse_deriv(eta[0])))

    @quietly
    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        rows = Limits.of(observed)
        is_interval = np.isfinite(rows.widths) & (rows.widths > 0)
        means = np.where(is_interval, self.best_mean(rows.lower, rows.upper), rows.y)
        # Some mean makes a response beyond one limit certain.
        best = np.where(np.isinf(rows.widths), 0, self._log_likelihoods(rows, means))
        return 2 * observed.weigh(best - self.log_densities(rows, eta))

    def _deviance_signs(self, observed: Observations, eta: Array) -> Array:
        return -self.derivatives(observed, eta).gradient[0]

    # Checks

    @quietly
    def completed(self, observed: Observations, eta: Array, rng: np.random.Generator) -> Observations:
        if not len(positions := Limits.of(observed).censored):
            return observed
        rows, y = Limits.of(observed).take(positions), observed.y.copy()
        arguments = eta[:, positions], rows.weights, 1.0
        below, up_to = (self.cdf(limit, *arguments) for limit in (rows.lower, rows.upper))
        drawn = self.quantile(np.clip(rng.uniform(below, up_to), _TAIL, 1 - _TAIL), *arguments)
        y[positions] = np.clip(drawn, rows.lower + self.is_discrete, rows.upper)
        return Observations(y, observed.weights)
