"""Binary responses and counts of successes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.data.values import Level, are_booleans
from gamlab.errors import DataError, warn
from gamlab.families.base import Distribution, Observations, RFamily
from gamlab.families.classical import Quasi
from gamlab.families.exponential import ExponentialFamily, Means, Slope
from gamlab.families.interfaces import CountFamily
from gamlab.families.links import PROBABILITY_LINKS
from gamlab.families.numerics.special import by_table, log_peak_probability, xlog1p
from gamlab.families.response import TRIALS, column_count, prior_weights, refuse_rows


@dataclass(frozen=True)
class Binomial(ExponentialFamily, CountFamily):
    """The share of trials that succeed, with V(μ) = μ (1 − μ) and scale 1. R's ``binomial``.

    The response is 0 and 1, booleans, two labels (the second is the success), ``cbind(successes, failures)``,
    or proportions with the trials as weights.

    Parameters
    ----------
    link : str
        The link, by R's name.
    """

    link: str = "logit"

    name = "binomial"
    allowed_links = (*PROBABILITY_LINKS, "log", "identity", "sqrt")
    in_r = RFamily(packages=("mgcv", "gam"))
    is_discrete = True
    response_form = TRIALS
    overdispersed = ("quasibinomial",)
    mean_bounds = (0.0, 1.0)
    canonical = ("logit", 1.0)

    @property
    def is_self_concordant(self) -> bool:
        return self.link == "logit"

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        columns = column_count(frames, response)
        if columns > 2:
            raise DataError(
                f"The response {response.name!r} has {columns} columns. Give cbind(successes, failures)."
            )
        if columns == 2:
            remedy = "Give cbind(successes, failures), where the failures are the trials less the successes."
            refuse_rows(
                frames, response, lambda y: (y[:, 0] < 0) | (y[:, 1] < 0), "has a negative count", remedy
            )
            if not frames.total(lambda frame: int(frame.values[response.name].any())):
                raise DataError(f"The response {response.name!r} has no trials in any row. {remedy}")
        elif response.levels is None:
            remedy = "Code it as 0 and 1, or give cbind(successes, failures) for counts."
            refuse_rows(frames, response, lambda y: (y < 0) | (y > 1), "is not between 0 and 1", remedy)
        elif len(response.levels) != 2 and not are_booleans(response.levels):
            raise DataError(
                f"The {self.name} family needs two labels, but the response {response.name!r} has "
                f'{len(response.levels)}. Compare it with one label, as in I(y == "yes"), or use '
                'family="multinom" or "ocat".'
            )
        if self.scale_known and response.levels is None:
            self._warn_of_fractions(frames, response)

    def _warn_of_fractions(self, frames: Partitions[Frame], response: Variable) -> None:
        def count(frame: Frame) -> int:
            observed = self.observe(frame, response)
            if observed.is_binary:
                return 0
            successes = observed.y * _trials(observed)
            return int(np.count_nonzero(np.abs(successes - np.rint(successes)) > 1e-3))

        if rows := frames.total(count):
            warn(
                f"The response {response.name!r} is not a whole number of successes in {rows:,} of the rows. "
                'Give the trials as weights, or use family="quasibinomial" or "betar" for other proportions.'
            )

    def observe(self, frame: Frame, response: Variable) -> Observations:
        values = frame.values[response.name]
        if values.ndim == 1:
            return super().observe(frame, response)
        trials = values[:, 0] + values[:, 1]
        return Observations(
            values[:, 0] / np.where(trials > 0, trials, 1), prior_weights(frame) * trials, trials
        )

    def event(self, response: Variable) -> Level | None:
        return None if response.levels is None else are_booleans(response.levels) or response.levels[-1]

    def for_classes(self, count: int) -> Self:
        return self

    def predictor_name(self, response: Variable, predictor: int) -> str:
        return super().predictor_name(replace(response, name="success") if response.suffixes else response, 0)

    def mean_name(self, response: Variable, predictor: int) -> str:
        name, event = "success" if response.suffixes else response.name, self.event(response)
        return f"Probability of {name}" + ("" if event is None or event is True else f" = {event}")

    def start(self, observed: Observations) -> Array:
        # Weights on a binary response may be of any size, so they are not taken for trials.
        y = observed.y
        trials = (
            np.where((y > 0) & (y < 1), observed.weights, 1) if observed.trials is None else observed.trials
        )
        return self.links[0].link((trials * y + 0.5) / (trials + 1))[None]

    def _means(self, eta: Array) -> Means:
        return Means(eta[0], *self.links[0].tails(eta[0]))

    def _is_valid(self, at: Means) -> bool:
        return self.link in PROBABILITY_LINKS or (super()._is_valid(at) and at.complement.min(initial=1) > 0)

    def _excess(self, observed: Observations, at: Means) -> Array:
        return (1 - observed.y) * at.mu - observed.y * at.complement

    def _variance(self, at: Means) -> Array:
        return at.mu * at.complement

    def _variance_slopes(self, at: Means) -> Iterator[Slope]:
        yield at.complement - at.mu
        yield -2

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        y = observed.y
        if observed.is_binary:
            return -np.log(y * at.mu + (1 - y) * at.complement)
        excess = self._excess(observed, at)
        return xlog1p(y, -excess / at.mu) + xlog1p(1 - y, excess / at.complement)

    def saturated(self, observed: Observations, scale: float) -> Array:
        if observed.is_binary:
            return np.zeros(3)
        return np.array([self._rounded_log_likelihood(observed, observed.y, 1 - observed.y), 0.0, 0.0])

    def log_likelihood(self, observed: Observations, eta: Array, scale: float) -> float:
        if observed.is_binary and observed.is_unweighted:
            return -float(self._half_deviance(observed, self._means(eta)).sum())
        return self._rounded_log_likelihood(observed, *self.links[0].tails(eta[0]))

    @staticmethod
    def _rounded_log_likelihood(observed: Observations, mu: Array, complement: Array) -> float:
        """The log likelihood with successes and trials rounded to whole numbers, as R has it."""
        trials = _trials(observed)
        copies = observed.weights / np.where(trials > 0, trials, 1)
        successes, trials = np.rint(trials * observed.y), np.rint(trials)
        result = -by_table(log_peak_probability, trials)
        for count, chance in ((successes, mu), (trials - successes, complement)):
            expected = np.where(count > 0, trials * chance, 1)
            result += by_table(log_peak_probability, count) - xlog1p(count, count / expected - 1)
        return float(copies @ result)

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        return Proportion(np.maximum(np.rint(weights), 1), self.mean(eta)[0])

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float, *, left: bool = False) -> Array:
        shift = 0.5 / np.maximum(np.rint(weights), 1) if left else 0
        return super().cdf(y - shift, eta, weights, scale)


@dataclass(frozen=True)
class QuasiBinomial(Quasi, Binomial):
    """Proportions, with V(μ) = μ (1 − μ) and an estimated scale. R's ``quasibinomial``."""

    name = "quasibinomial"


class Proportion:
    """The distribution of the share of trials that succeed."""

    def __init__(self, trials: Array, chance: Array) -> None:
        self.trials, self.chance = trials, chance
        self.successes: Any = scipy.stats.binom(trials, chance)

    def cdf(self, y: Array) -> Array:
        # A proportion times its trials can round to just below the whole number.
        return self.successes.cdf(y * self.trials + 1e-3)

    def ppf(self, p: Array) -> Array:
        return self.successes.ppf(p) / self.trials

    def rvs(self, *, size: int, random_state: np.random.Generator) -> Array:
        return random_state.binomial(self.trials.astype(np.int64), self.chance, size) / self.trials


def _trials(observed: Observations) -> Array:
    return observed.weights if observed.trials is None else observed.trials
