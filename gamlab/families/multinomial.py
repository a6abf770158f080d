"""Unordered categories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from gamlab.arrays import Array
from gamlab.data.frame import Variable
from gamlab.errors import GamlabError
from gamlab.families.base import Derivatives, Observations, RFamily, finite_or_inf, quietly
from gamlab.families.categorical import CategoricalFamily, category_totals
from gamlab.families.links import LINKS, Link


@dataclass(frozen=True)
class Multinomial(CategoricalFamily):
    """K + 1 categories, with a predictor for the log odds of each against the first. mgcv's ``multinom``.

    The response is 0 to K, or labels. With η₀ = 0, log P(y = j) = ηⱼ − log Σₖ exp(ηₖ).

    Parameters
    ----------
    K : int
        The number of predictors, and so of formulas.
    """

    K: int = 1

    name = "multinom"
    in_r = RFamily(packages=("mgcv",), has_same_criterion=False)
    residual_kinds = ("deviance",)

    def __post_init__(self) -> None:
        self._check_count("K", 1)

    @property
    def n_categories(self) -> int:
        return self.K + 1

    def _call_for(self, count: int) -> str:
        return f'family="multinom(K={count - 1})" with a list of {count - 1} formulas'

    @property
    def links(self) -> tuple[Link, ...]:
        return (LINKS[self.link],) * self.K

    def for_classes(self, count: int) -> Self:
        return replace(self, K=count - 1) if self.K == 1 else self

    def predictor_name(self, response: Variable, predictor: int) -> str:
        first, *others = self.categories(response)
        return f"log odds of {others[predictor]} to {first}"

    def mgcv_difference(self, method: str) -> str:
        return "mgcv's log likelihood, AIC and score are off by a constant, from the first category's rows."

    def start(self, observed: Observations) -> Array:
        # Half of the probability goes to the observed category, and the rest is shared by all.
        logs = self._indicators(observed) * np.log(self.K + 2)
        return logs[1:] - logs[0]

    @quietly
    def mean(self, eta: Array) -> Array:
        odds = np.concatenate([np.zeros((1, eta.shape[1])), eta])
        odds -= odds.max(axis=0)
        # The floor keeps every probability, and so the loss, finite under separation.
        odds = LINKS["log"].inverse(odds)
        odds /= odds.sum(axis=0)
        return odds

    def mean_slope(self, eta: Array) -> Array:
        return _covariance(self.mean(eta))[:, 1:]

    @quietly
    def derivatives(self, observed: Observations, eta: Array) -> Derivatives:
        chances, indicators = self.mean(eta), self._indicators(observed)
        loss = finite_or_inf(-observed.total(np.log((chances * indicators).sum(axis=0))))
        gradient = chances[1:] - indicators[1:]
        return Derivatives(loss, observed.weigh(gradient), observed.weigh(_covariance(chances[1:])))

    def third_derivative(self, observed: Observations, eta: Array) -> Array:
        chances = self.mean(eta)[1:]
        hessian = observed.weigh(_covariance(chances))
        contrast = np.eye(self.K)[:, :, None] - chances
        return contrast[:, :, None] * hessian[:, None] - chances[:, None, None] * hessian

    def unit_deviance(self, observed: Observations, eta: Array) -> Array:
        return -2 * observed.weigh(np.log((self.mean(eta) * self._indicators(observed)).sum(axis=0)))

    def _deviance_signs(self, observed: Observations, eta: Array) -> Array:
        return np.where(self.mean(eta).argmax(axis=0) == observed.y, 1.0, -1.0)

    def check_quantiles(self, levels: Sequence[float]) -> None:
        raise GamlabError(f"The categories of the {self.name} family have no order, and so no quantiles.")

    def needs_null_fit(self, has_offset: bool) -> bool:
        return False

    def null_sums(self, observed: Observations) -> Array:
        return category_totals(observed)

    def null_deviance(self, observed: Observations, eta: Array, sums: Array) -> float:
        return -2 * float(special.xlogy(category_totals(observed), sums / sums.sum()).sum())


def _covariance(chances: Array) -> Array:
    """The covariance of the categories' indicators, which is also the slope of their probabilities."""
    return chances[:, None] * (np.eye(len(chances))[:, :, None] - chances)
