"""Non-negative responses with exact zeros."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Frame, Variable
from gamlab.data.partitions import Partitions
from gamlab.errors import GamlabError
from gamlab.families.base import Distribution, Observations, RFamily, learned
from gamlab.families.classical import PowerVariance
from gamlab.families.exponential import Means
from gamlab.families.links import means_near
from gamlab.families.numerics.tweedie_series import CompoundPoisson, log_peak_density
from gamlab.families.response import require_non_negative, weighted_mean
from gamlab.families.theta import ThetaFamily

#: Below this power the density has a mode for each number of amounts, which `log_y_rule` cannot follow.
_SMOOTH_POWER = 1.1
#: Fainter modes still add up over counts, which all lie on one lattice.
_UNIMODAL_POWER = 1.25


class TweedieFamily(PowerVariance):
    """A variance power between 1 and 2. As in mgcv, the likelihood counts a weight as copies of the row."""

    in_r = RFamily(packages=("mgcv",))
    is_discrete = True
    mean_bounds = point_masses = (0.0,)

    @property
    def params(self) -> dict[str, float]:
        return {"p": self.power}

    @property
    def is_multimodal_in_scale(self) -> bool:
        return self.power < _UNIMODAL_POWER

    @property
    def _amount_shape(self) -> float:
        return (2 - self.power) / (self.power - 1)

    def validate(self, frames: Partitions[Frame], response: Variable) -> None:
        require_non_negative(frames, response, self.name)

    def learn(self, parts: Partitions[Observations]) -> Self:
        return replace(self, typical_size=weighted_mean(parts, np.abs))  # type: ignore[type-var]

    def start(self, observed: Observations) -> Array:
        return self.links[0].link(means_near(observed.y, "log", self.typical_size))[None]

    def information_unit(self, scale: float, outcomes: Partitions[Any]) -> float:
        # φ (d log μ / dη)² at the mean response, so that information over this is the precision of log μ.
        link, mean = self.links[0], np.array([self.typical_size])
        return scale * float(np.square(link.inverse_deriv(link.link(mean)) / mean)[0])

    def _half_deviance(self, observed: Observations, at: Means) -> Array:
        p = self.power
        ratio = observed.y / at.mu
        box_cox = np.expm1((1 - p) * np.log(np.maximum(ratio, 1e-300))) / (1 - p)
        return np.exp((2 - p) * np.log(at.mu)) * (ratio * box_cox - (ratio - 1)) / (2 - p)

    def saturated(self, observed: Observations, scale: float) -> Array:
        p = self.power
        log_y, weights = observed.log_y_rule if p >= _SMOOTH_POWER else observed.positive_log_y()
        rate = np.exp((2 - p) * log_y) / ((2 - p) * scale)
        value, first, second = log_peak_density(rate, self._amount_shape) @ weights
        return np.array([value - weights @ log_y, -first, second])

    def distribution(self, eta: Array, weights: Array, scale: float) -> Distribution:
        mu = self.mean(eta)[0]
        # Fletcher's scale treats the weights as precisions, while the criterion's treats them as copies.
        dispersion = scale if self.extended else scale / weights
        return CompoundPoisson.of(mu, dispersion, self.power)


@dataclass(frozen=True)
class Tweedie(TweedieFamily):
    """Non-negative responses with variance function V(μ) = μᵖ, for a known p. mgcv's ``Tweedie``.

    Parameters
    ----------
    p : float
        Strictly between 1 and 2.
    link : str
        The link, by R's name.
    """

    p: float = 1.0
    link: str = "log"
    typical_size: float = learned(1.0)

    name = "Tweedie"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("p", 1, 2, ' Use "tw" to estimate it, "quasipoisson" for 1 or "Gamma" for 2.')

    @property
    def power(self) -> float:
        return self.p

    @property
    def label(self) -> str:
        return f"Tweedie({self.p:.15g})"


@dataclass(frozen=True)
class EstimatedTweedie(TweedieFamily, ThetaFamily):
    """Non-negative responses with variance function V(μ) = μᵖ, estimating p. mgcv's ``tw``.

    Parameters
    ----------
    theta : float, optional
        A positive value fixes p. Otherwise p is estimated, and a negative value is minus its start.
    link : str
        The link, by R's name.
    a, b : float
        The limits of p, strictly between 1 and 2.
    """

    theta: float | None = None
    link: str = "log"
    a: float = 1.01
    b: float = 1.99
    estimate: float | None = learned(None)
    typical_size: float = learned(1.0)

    name = "tw"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("a", 1, 2)
        self._check_number("b", self.a, 2)
        if self.theta and not self.a < abs(self.theta) < self.b:
            raise GamlabError(
                f"tw: theta is {self.theta:g}, but must lie between a={self.a:g} and b={self.b:g}."
            )

    @property
    def power(self) -> float:
        return self.estimate or abs(self.theta or (self.a + self.b) / 2)

    @property
    def label(self) -> str:
        return f"Tweedie(p={self._listed_params()})"

    def _unbounded(self) -> Array:
        return np.log([(self.power - self.a) / (self.b - self.power)])

    def _estimate_at(self, unbounded: Array) -> float:
        return self.a + (self.b - self.a) * float(special.expit(unbounded[0]))

    def _unbounded_limits(self) -> list[tuple[float, float]]:
        # On counts the likelihood rises steeply all the way to the lower limit, so p must get very near it.
        return [(-18.0, 12.0)]

    def learn(self, parts: Partitions[Observations]) -> Self:
        return replace(super().learn(parts), estimate=None)
