"""Normal responses whose spread has a predictor of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import scipy

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import GamlabError
from gamlab.families.base import (
    Derivatives,
    Distribution,
    Observations,
    RFamily,
    learned,
    quietly,
)
from gamlab.families.distributional.floor import PlainFloor
from gamlab.families.links import LINKS, Link, LogB, LogExcess, means_near
from gamlab.families.numerics.special import LOG_2PI
from gamlab.families.response import mean_and_variance

#: Beyond this loss a step has shrunk the spread too far for halving to undo, so it counts as invalid.
_MAX_LOSS = 1e30


@dataclass(frozen=True)
class GaussianLocationScale(PlainFloor):
    """Normal responses with one predictor for the mean and one for the spread. mgcv's ``gaulss``.

    The log density is −(y − μ)² / (2σ²) − log(σ √(2π)), with σ = b + exp(η₂). As in mgcv, the second
    predicted column is 1 / σ.

    Parameters
    ----------
    link : pair of str
        The mean's link ("identity", "log", "inverse" or "sqrt"), then "logb".
    b : float, optional
        The least standard deviation. If it is not given, mgcv's 0.01 is kept only where the fitted standard
        deviations are at least ten times that, in all but a few rows. Otherwise it is zero.
    """

    link: tuple[str, str] = ("identity", "logb")
    b: float | None = None
    centre: float = learned(0.0)

    name = "gaulss"
    spread_name = "standard deviation"
    allowed_links = ("identity", "log", "inverse", "sqrt")
    in_r = RFamily(packages=("mgcv",))
    extended = True
    has_rsquared = False
    residual_kinds = ("response", "pearson", "deviance")

    def __post_init__(self) -> None:
        if not isinstance(self.link, tuple | list) or tuple(self.link[1:]) != ("logb",):
            raise GamlabError(f'gaulss: link must be a pair such as list("log", "logb"), not {self.link!r}.')
        object.__setattr__(self, "link", tuple(self.link))
        self._check_link(self.link[0])
        self._check_floor()

    @property
    def links(self) -> tuple[Link, ...]:
        return LINKS[self.link[0]], LogB(self.floor)

    @property
    def effect_links(self) -> tuple[Link, ...]:
        return self.links[0], LogExcess(self.floor)

    def predictor_name(self, response: Variable, predictor: int) -> str:
        return f"log spread of {response.name}" if predictor else super().predictor_name(response, 0)

    def mean_name(self, response: Variable, predictor: int) -> str:
        return f"Standard deviation of {response.name}" if predictor else super().mean_name(response, 0)

    def learn(self, parts: Partitions[Observations]) -> Self:
        mean, variance = mean_and_variance(parts)
        return replace(self._for_spread(float(np.sqrt(variance))), centre=mean)

    def start(self, observed: Observations) -> Array:
        # A mean equal to each response would ask for no spread at all, so start from the null model.
        location = self.links[0].link(means_near(np.array([self.centre]), self.link[0], self.spread))
        return np.outer([location[0], np.log(self.spread)], np.ones(len(observed.y)))

    def _slopes(self, observed: Observations, eta: Array, order: int) -> tuple[list[Array], ...]:
        """The loss is ``misfit(eta[0]) * precision(eta[1]) + log_sd(eta[1])``: each with its derivatives."""
        mu, tau = self.mean(eta)
        excess, mu_slopes = mu - observed.y, self.links[0].slopes(eta[0], mu)
        mu_1, mu_2 = next(mu_slopes), next(mu_slopes)
        s = 1 - self.floor * tau
        s_1, square = s * (1 - s), tau * tau
        misfit = [excess * excess / 2, excess * mu_1, mu_1 * mu_1 + excess * mu_2]
        precision = [square, -2 * s * square, (4 * s * s - 2 * s_1) * square]
        # The link caps σ, which a far outlier can reach. The loss must go on rising, as its slope says.
        log_sd = [np.maximum(-np.log(tau), eta[1]), s, s_1]
        if order == 3:
            misfit.append(3 * mu_1 * mu_2 + excess * next(mu_slopes))
            log_sd.append(s_1 * (1 - 2 * s))
            precision.append((s * (12 * s_1 - 8 * s * s) - 2 * log_sd[3]) * square)
        return misfit, precision, log_sd

    @staticmethod
    def _tensor(observed: Observations, slopes: tuple[list[Array], ...], order: int) -> Array:
        """All weighted derivatives of the loss of one order."""
        misfit, precision, log_sd = slopes
        distinct = [misfit[order - k] * precision[k] for k in range(order + 1)]
        distinct[-1] += log_sd[order]
        entries = np.array([distinct[sum(index)] for index in product((0, 1), repeat=order)])
        return observed.weigh(entries).reshape(*[2] * order, len(observed.y))

    @quietly
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        slopes = self._slopes(observed, eta, 2)
        loss, gradient, hessian = (self._tensor(observed, slopes, order) for order in range(3))
        total = float(loss.sum())
        return Derivatives(total if abs(total) < _MAX_LOSS else np.inf, gradient, hessian)

    @quietly
    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        return self._tensor(observed, self._slopes(observed, eta, 3), 3)

    def scoring_weights(self, observed: Observations, eta: Array) -> Array:
        tau = self.links[1].inverse(eta[1])
        weights = np.zeros((2, 2, len(tau)))
        weights[0, 0] = np.square(tau * self.links[0].inverse_deriv(eta[0]))
        weights[1, 1] = 2 * np.square(1 - self.floor * tau)
        return observed.weigh(weights)

    def saturated(self, observed: Observations, scale: float) -> Array:
        return np.array([-LOG_2PI / 2 * observed.weights.sum(), 0.0, 0.0])

    def variance(self, eta: Array) -> Array:
        return 1 / np.square(self.links[1].inverse(eta[1]))

    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        return np.square(self.residuals(observed, eta, "pearson"))

    def needs_null_fit(self, has_offset: bool) -> bool:
        return False

    def null_deviance(self, observed: Observations, eta: Array, sums: Array) -> float:
        return observed.total(np.square(observed.y - sums[1] / sums[0]) / self.variance(eta))

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        mu, tau = self.mean(eta)
        return scipy.stats.norm(mu, 1 / tau)
