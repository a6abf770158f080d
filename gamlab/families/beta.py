"""Proportions that are not counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.families.base import Distribution, Observations, RFamily, learned
from gamlab.families.density import DensityFamily
from gamlab.families.links import LINKS, PROBABILITY_LINKS
from gamlab.families.numerics.special import LOG_2PI, stirling_error, tetragamma, trigamma, xlog1p
from gamlab.families.response import mean_and_variance, refuse_rows, require_numbers
from gamlab.families.theta import ThetaFamily

_NEWTON_STEPS = 30
_MGCV_EPS = 100 * 2.0**-52
#: Shares that add up to one can miss it by this much.
ROUNDING = 1e-15


@dataclass(frozen=True)
class Beta(ThetaFamily, DensityFamily):
    """Responses between 0 and 1, with variance μ (1 − μ) / (1 + θ). mgcv's ``betar``.

    The log density is (μθ − 1) log y + (θ − μθ − 1) log(1 − y) − log B(μθ, θ − μθ).

    Parameters
    ----------
    theta : float, optional
        A positive value is fixed. Otherwise theta is estimated, and a negative value is minus its start.
    link : str
        "logit", "probit", "cloglog" or "cauchit".
    eps : float, optional
        Responses are moved to at least this far from 0 and 1. Without it, responses of 0 or 1 are refused.
    """

    theta: float | None = None
    link: str = "logit"
    eps: float | None = None
    estimate: float | None = learned(None)

    name = "betar"
    title = "Beta regression"
    in_r = RFamily(packages=("mgcv",))
    allowed_links = PROBABILITY_LINKS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eps is not None:
            self._check_number("eps", 2.0**-53, 0.5)

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        return [(np.log(1e-4), np.log(1e12))]

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_numbers(frames, response, self.name)
        remedy = "The betar family needs proportions. Divide percentages by 100."
        refuse_rows(frames, response, lambda y: (y < 0) | (y > 1), "is not between 0 and 1", remedy)
        if self.eps is None:
            remedy = (
                "No beta distribution gives those, and the fit would depend on how far they are moved. "
                'Use family="ordbeta", which allows them, or set eps to the resolution of the data, as in '
                '"betar(eps=0.001)".'
            )
            refuse_rows(frames, response, lambda y: (y == 0) | (y > 1 - ROUNDING), "is 0 or 1", remedy)

    def observe(self, frame: Frame, response: Variable) -> Observations:
        observed, eps = super().observe(frame, response), self.eps or _MGCV_EPS
        return Observations(np.clip(observed.y, eps, 1 - eps), observed.weights)

    def learn(self, parts: Partitions[Observations]) -> Self:
        if self.is_fixed:
            return self
        mean, variance = mean_and_variance(parts)
        by_moments = 1 / float(np.clip(variance / (mean * (1 - mean)), 1e-8, 0.5)) - 1
        return replace(self, estimate=abs(self.theta or by_moments))

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(self._near_best_mean(observed.y))[None]

    def _near_best_mean(self, y: Array) -> Array:
        return (self.current_theta * y + 0.5) / (self.current_theta + 1)

    def _mean(self, eta: Array) -> tuple[Array, Array]:
        """μ and 1 − μ, each to full precision."""
        return self.links[0].tails(eta[0])

    def loss(self, y: Array, mean: tuple[Array, Array]) -> Array:
        (mu, complement), theta, other = mean, self.current_theta, 1 - y
        divergence = xlog1p(mu, (mu - y) / y) + xlog1p(complement, (y - mu) / other)
        stirling = stirling_error(theta * mu) + stirling_error(theta * complement) - stirling_error(theta)
        spread = np.log(np.square(y * other) / (mu * complement)) + (LOG_2PI - np.log(theta))
        return theta * divergence + spread / 2 + stirling

    def loss_slopes(self, y: Array, mean: tuple[Array, Array]) -> Iterator[Array]:
        (mu, complement), theta = mean, self.current_theta
        a, b = theta * mu, theta * complement
        yield theta * (special.digamma(a) - special.digamma(b) - np.log(y / (1 - y)))
        yield theta**2 * (trigamma(a) + trigamma(b))
        yield theta**3 * (tetragamma(a) - tetragamma(b))

    def fisher_information(self, mean: tuple[Array, Array]) -> Array:
        (mu, complement), theta = mean, self.current_theta
        return theta**2 * (trigamma(theta * mu) + trigamma(theta * complement))

    def variance(self, eta: Array) -> Array:
        mu, complement = self._mean(eta)
        return mu * complement / (1 + self.current_theta)

    def least_loss(self, y: Array) -> Array:
        # Newton's method on the logit of the mean.
        logit = LINKS["logit"]
        position = logit.link(self._near_best_mean(y))
        for _ in range(_NEWTON_STEPS):
            mu, complement = logit.tails(position)
            slopes = self.loss_slopes(y, (mu, complement))
            step = np.clip(next(slopes) / (next(slopes) * mu * complement), -1, 1)
            position -= step
            # The error left in the loss is about the fourth power of the step.
            if np.abs(step).max(initial=0) < 1e-4:
                break
        return self.loss(y, logit.tails(position))

    def needs_null_fit(self, has_offset: bool) -> bool:
        return False

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        mu, complement = self._mean(eta)
        return scipy.stats.beta(self.current_theta * mu, self.current_theta * complement)
